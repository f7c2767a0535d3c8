"""Where matches tear a thing, draw it whole instead: the nearer frame alone, bent by a smooth flow.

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
ALIGNING_STEPS = 2
LEAST_DAMPING = 5e-4
# In a picture with a shorter side than this, the margin spoils more, so a tear must be thicker.
SMALL_PIXELS, SMALL_HANDICAP = 480, 0.6
# Each pair is where a ramp leaves 0 and where it reaches 1.
GHOSTING = (0.018, 0.053)  # of a cell, for it to be torn
TORN_NEARBY = (0.32, 0.37)  # a thin line of torn cells is only an outline
MARGIN = (0.06, 0.16)  # so low that the seam lies well outside the tear
TORN_OVERALL = (0.4, 0.44)  # unrelated pictures are left to fade
FLASH = (0.04, 0.05)  # a mean change of YUV, with which one frame alone would be a blotch
STRAIN = (0.15, 0.3)  # pixels of flow for each pixel, for a wider blur to take over


def keep_whole(made: Prediction, yuv: Tensor, fb_error: Tensor, t: Tensor) -> Prediction:
    """`yuv` is both frames at half size, and `fb_error` is `SplattedFlow`'s."""
    assert made.flows is not None and made.residual is not None and made.soft_opacity is not None
    with grid.measuring(t):
        to_ends = made.flows.unflatten(1, (2, 2)).flatten(0, 1)
        warped = grid.sample(yuv, to_ends)
        share = _torn_places(made, yuv, warped, fb_error, t)
        if share.is_cpu and not share.any():
            return made

        def mixed(pairs: Tensor, firsts_share: Tensor) -> Tensor:
            first, second = grid.sides(pairs)
            return ops.resize(second.lerp(first, firsts_share), share.shape[-2:])

        is_first = (t <= 0.5).float()
        flow = _smoothed(mixed(to_ends, is_first))
        flow = _aligned(flow, mixed(yuv[:, :1], is_first), mixed(warped[:, :1], made.mask))
        share = share * (1 - grid.box(grid.outside(flow * (2 / BLOCK_PIXELS))))
        flow, share = ops.resize(torch.cat([flow, share], 1), to_ends.shape[-2:]).split([2, 1], 1)
        bent_share = grid.paired(share * is_first, share * (1 - is_first))
        return replace(
            made,
            flows=grid.side_by_side(to_ends.lerp(grid.paired(flow, flow), bent_share)),
            mask=made.mask.lerp(is_first, share),
            soft_opacity=made.soft_opacity * (1 - share),
            residual=made.residual * ops.resize(1 - share, made.residual.shape[-2:]),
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
    light = grid.l1_norm(difference.mean((2, 3), keepdim=True))
    difference = grid.pool(grid.l1_norm(difference, overwrite=True) * (1 - held))
    mask = grid.pool(made.mask)
    both_shown = (mask * (1 - mask) / (t * (1 - t))).clamp_(max=1)
    torn = grid.pool(_ramp(difference * fb_error.square() * both_shown, GHOSTING))
    smallness = max(0, 1 - min(torn.shape[-2:]) * BLOCK_PIXELS / SMALL_PIXELS)
    tears = _ramp(grid.wide_blur(torn, 0) - SMALL_HANDICAP * smallness, TORN_NEARBY)
    overall = _ramp(torn.mean((2, 3), keepdim=True), TORN_OVERALL).maximum(_ramp(light, FLASH))
    return _ramp(grid.wide_blur(tears, 1), MARGIN) * (1 - overall)


def _smoothed(flow: Tensor) -> Tensor:
    """Blurred by about 10, 20 or 40 pixels: the least that does not fold the picture."""
    smooth = grid.wide_blur(flow, 0)
    for halvings in (1, 2):
        strain = grid.l1_norm(torch.cat(grid.gradients(smooth), 1)) / (2 * BLOCK_PIXELS)
        wider, strain = grid.wide_blur(torch.cat([flow, strain], 1), halvings).split([2, 1], 1)
        smooth = smooth.lerp(wider, _ramp(strain, STRAIN))
    return smooth


def _aligned(flow: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Smooth Lucas-Kanade steps that take the source's luma to where the prediction has things.

    Blurring alone holds a moving thing back towards its surroundings.
    """
    for _ in range(ALIGNING_STEPS):
        bent = grid.sample(source, flow * (2 / BLOCK_PIXELS))
        slope = torch.cat(grid.gradients((bent + target) / 4), 1)
        sums = grid.wide_blur(grid.slope_products(slope, target - bent), 0)
        step = grid.lucas_kanade(sums, LEAST_DAMPING)[0].clamp_(-1, 1)
        flow = flow.add(grid.wide_blur(step, 1), alpha=BLOCK_PIXELS)
    return flow


def _ramp(x: Tensor, ends: tuple[float, float]) -> Tensor:
    return (x - ends[0]).div_(ends[1] - ends[0]).clamp_(0, 1)
