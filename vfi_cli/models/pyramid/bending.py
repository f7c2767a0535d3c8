"""Where matches tear a thing, draw it whole instead: one frame alone, bent by a smooth flow.

That is further from the truth than a blur is, so no loss against the truth teaches it. But it looks
like a picture. The blend is one-sided, as in PerVFI (Wu et al., 2024). Nothing here is learned.
"""

from dataclasses import replace

import torch
from torch import Tensor

from vfi_cli.models import ops
from vfi_cli.models.base import Prediction
from vfi_cli.models.compose import static_similarity
from vfi_cli.models.pyramid import grid

BLOCK_PIXELS = 8  # a side of the blocks on which the smooth flow lies
ALIGNING_STEPS = 3
LEAST_DAMPING = 5e-4
AT_REST_PIXELS = 3  # both flows' lengths together
# In a picture with a shorter side than this, the margin spoils more, so a tear must be thicker.
SMALL_PIXELS, SMALL_HANDICAP = 480, 0.6
# Each pair is where a ramp leaves 0 and where it reaches 1.
GHOSTING = (0.018, 0.053)  # of a cell, for it to be torn
TORN_NEARBY = (0.24, 0.29)  # a thin line of torn cells is only an outline
MARGIN = (0.06, 0.16)  # so low that the seam lies well outside the tear
FLASH = (0.04, 0.05)  # a mean change of YUV, with which one frame alone would be a blotch
LARGEST_CHANGE = 0.1  # that counts towards it, or a bright thing that appears would be a flash
STRAIN = (0.06, 0.15)  # pixels of flow for each pixel, for a wider blur to take over
SHARED_EDGES = (0.01, 0.04)  # their strength in a block, for it to be sure
SURE_NEARBY = (0.3, 0.5)  # a lone sure block is a chance match
HELD_NEARBY = (0.1, 0.3)  # the share of an overlay around a block, for it to keep its flow too
ANCHORED = (0.3, 0.8)  # the share of anchors around a block, for it not to be bent
SLACK = 0.02  # the share of anchors that pulls a flow halfway to theirs
OUTSIDE_COST = 0.1  # the mismatch of what a frame does not show


def keep_whole(made: Prediction, yuv: Tensor, fb_error: Tensor, t: Tensor) -> Prediction:
    """`yuv` is both frames at half size, and `fb_error` is `SplattedFlow`'s."""
    assert made.flows is not None and made.residual is not None and made.soft_opacity is not None
    with grid.measuring(t):
        to_ends = grid.as_pairs(made.flows)
        warped = grid.sample(yuv, to_ends)
        share = _torn_places(made, yuv, warped, fb_error, t)
        if share.is_cpu and not share.any():
            return made

        blocks, anchors = share.shape[-2:], _anchors(warped[:, :1])
        first, second = grid.sides(warped)
        exact, sources = ops.resize(to_ends, blocks), ops.resize(yuv, blocks)
        target = grid.twice(ops.resize(second.lerp(first, made.mask), blocks))
        flows = _aligned(_smoothed(exact), sources[:, :1], target[:, :1])
        flows = _anchored(flows, exact, grid.twice(anchors.maximum(_overlaid(made))))
        share = grid.twice(share * (1 - grid.ramp(grid.box(anchors), ANCHORED)))

        # One frame serves the whole picture, or a thing could be shown twice or not at all.
        steps = flows * (2 / BLOCK_PIXELS)
        outside, mismatch = grid.outside(steps), grid.l1_norm(grid.sample(sources, steps) - target)
        costs = (mismatch.add_(outside, alpha=OUTSIDE_COST) * share).sum((2, 3), keepdim=True)
        is_first = torch.le(*grid.sides(costs * grid.paired(t, 1 - t).square()))
        share = share * (1 - grid.box(outside)) * grid.paired(is_first, ~is_first)
        flows, bent = ops.resize(torch.cat([flows, share], 1), to_ends.shape[-2:]).split([2, 1], 1)
        rest = 1 - torch.add(*grid.sides(bent))
        return replace(
            made,
            flows=grid.side_by_side(to_ends.lerp(flows, bent)),
            mask=torch.addcmul(grid.sides(bent)[0], made.mask, rest),
            soft_opacity=made.soft_opacity * rest,
            residual=made.residual * ops.resize(rest, made.residual.shape[-2:]),
        )


def _torn_places(
    made: Prediction, yuv: Tensor, warped: Tensor, fb_error: Tensor, t: Tensor
) -> Tensor:
    """From 0 to 1 for each block, with a wide margin."""
    assert made.static_mask is not None
    held = made.static_mask * static_similarity(torch.sub(*grid.sides(yuv[:, :1])))
    # ghosting = |first - second| fb_error² mask (1 - mask) / (t (1 - t)): both frames are shown,
    # they differ, and neither's flow leads back. An overlay that is held in place does not count.
    difference = torch.sub(*grid.sides(warped))
    light = grid.l1_norm(
        difference[..., ::4, ::4].clamp(-LARGEST_CHANGE, LARGEST_CHANGE).mean((2, 3), keepdim=True)
    )
    difference = grid.pool(grid.l1_norm(difference, overwrite=True) * (1 - held))
    mask = grid.pool(made.mask)
    both_shown = (mask * (1 - mask) / (t * (1 - t))).clamp_(max=1)
    torn = grid.pool(grid.ramp(difference * fb_error.square() * both_shown, GHOSTING))
    smallness = max(0, 1 - min(torn.shape[-2:]) * BLOCK_PIXELS / SMALL_PIXELS)
    tears = grid.ramp(grid.wide_blur(torn, 0) - SMALL_HANDICAP * smallness, TORN_NEARBY)
    return grid.ramp(grid.wide_blur(tears, 1), MARGIN) * (1 - grid.ramp(light, FLASH))


def _anchors(lumas: Tensor) -> Tensor:
    """From 0 to 1 for each block: both warped frames show its edges, so its flow is right."""
    first, second = grid.sides(torch.cat(grid.gradients(lumas), 1))
    shared = grid.minmod(first, second).abs_().sub_((first - second).abs_(), alpha=0.5)
    sure = grid.ramp(grid.pool(grid.pool(torch.add(*shared.split(1, 1)))), SHARED_EDGES)
    return grid.ramp(grid.box(sure), SURE_NEARBY) * sure.sqrt()


def _overlaid(made: Prediction) -> Tensor:
    """From 0 to 1 for each block: the refiner holds an overlay there, which may be changing."""
    assert made.flows is not None and made.static_mask is not None
    held = made.static_mask * (grid.l1_norm(made.flows) < AT_REST_PIXELS)
    return grid.ramp(grid.box(grid.pool(grid.pool(held))), HELD_NEARBY)


def _anchored(flow: Tensor, exact: Tensor, anchors: Tensor) -> Tensor:
    """The flow, pulled to the exact one around anchors, or a background would wobble."""
    votes = torch.cat([(exact - flow) * anchors, anchors], 1)
    near, far = (grid.wide_blur(votes, halvings) for halvings in (0, 1))
    votes = grid.box(votes).add_(near, alpha=0.3).add_(far, alpha=0.1)
    return flow.addcdiv(votes[:, :2], votes[:, 2:] + SLACK)


def _smoothed(flow: Tensor) -> Tensor:
    """Blurred by about 10, 20 or 40 pixels: the least that does not fold the picture."""
    smooth = grid.wide_blur(flow, 0)
    for halvings in (1, 2):
        strain = grid.l1_norm(torch.cat(grid.gradients(smooth), 1)) / (2 * BLOCK_PIXELS)
        wider, strain = grid.wide_blur(torch.cat([flow, strain], 1), halvings).split([2, 1], 1)
        smooth = smooth.lerp(wider, grid.ramp(strain, STRAIN))
    return smooth


def _aligned(flow: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Smooth Lucas-Kanade steps that take the source's luma to where the prediction has things.

    Blurring alone holds a moving thing back towards its surroundings.
    """
    for _ in range(ALIGNING_STEPS):
        bent = grid.sample(source, flow * (2 / BLOCK_PIXELS))
        slope = torch.cat(grid.gradients((bent + target) / 4), 1)
        sums = grid.wide_blur(grid.slope_products(slope, target - bent), 0)
        step = grid.lucas_kanade(sums, LEAST_DAMPING).clamp_(-1, 1)
        flow = flow.add(grid.wide_blur(step, 2), alpha=BLOCK_PIXELS)
    return flow
