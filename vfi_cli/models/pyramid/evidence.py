"""What a refiner is shown of the two frames, warped to the new frame's time.

Everything is given for each 4x4 pixels. Trained weights depend on every number here.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from vfi_cli.models import ops, sampling
from vfi_cli.models.base import Shared
from vfi_cli.models.compose import static_similarity
from vfi_cli.models.layouts import pixel_unshuffle
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.grid import affine, softsign
from vfi_cli.models.pyramid.splatting import SplattedFlow

CHANNELS = (1 + 16 + 16 + 10) + (8 + 8 + 16 + 8) + (1 + 2 + 2 + 4 + 2)  # luma, chroma and flow


class RefinerInputs(NamedTuple):
    """What the refiner looks at, whatever the time."""

    lumas: Tensor  # (2N, 1, H, W)
    chromas: Tensor  # (2N, 3, H / 2, W / 2): U, V and `static`
    static: Tensor  # (N, 16, H / 4, W / 4): where the lumas agree as they are, edges most

    @classmethod
    def within(cls, shared: Shared) -> "RefinerInputs":
        return cls(*(shared[name] for name in cls._fields))

    @classmethod
    def of(cls, lumas: Tensor, chromas: Tensor) -> "RefinerInputs":
        left, right = grid.sides(lumas)
        across, down = grid.gradients(left + right)
        gradient = across.abs_().add_(down.abs_())
        # Flat places agree by chance. An edge that stays is an overlay's mark.
        static = static_similarity(left - right).mul_(affine(grid.saturate(gradient, 0.8), 4, 0.8))
        chromas = torch.cat([chromas, grid.pool(static).repeat_interleave(2, 0)], 1)
        return cls(lumas, chromas, pixel_unshuffle(static, 4))


def upsampled(splatted: SplattedFlow, size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The flow and its quadratic offset for each 2x2 pixels, in the picture's pixels."""
    # At an edge, a blend of two flows is neither, so the one in front gets more of it.
    weight = (splatted.importance + 0.01).sqrt()
    votes = grid.upsample2x(torch.cat([splatted.flow * (2 * weight), weight], 1), size)
    return votes[:, :2] / votes[:, 2:], grid.upsample2x(2 * splatted.offset, size)


def evidence(
    inputs: RefinerInputs, splatted: SplattedFlow, to_ends: Tensor, t: Tensor
) -> list[Tensor]:
    """CHANNELS in all. `to_ends` is (2N, 2, H / 2, W / 2), from the new frame to both others."""
    with grid.measuring(t):
        to_ends = to_ends.detach()
        return [*_lumas(inputs, to_ends), *_chromas(inputs, to_ends), *_flows(splatted, t)]


def straight_through_clamp(x: Tensor, margin: float = 0.2) -> Tensor:
    """Stretch by a margin and clamp: exactly 0 or 1 where x is nearly so, with x's gradient."""
    clamped = affine(x.detach(), 1 + 2 * margin, -margin).clamp_(0, 1)
    return x + (clamped - x).detach() if x.requires_grad else clamped


def for_overlays(static_mask: Tensor, flow: Tensor) -> Tensor:
    """Widen `static_mask` where most of the surroundings move, and drop it where few do.

    An overlay needs the margin, since its edges fall between cells. Around a lone moving thing,
    holding the background would only eat into the thing's rim.
    """
    moving = grid.l1_norm(flow.detach()).clamp(max=1)
    amid_moving = affine(grid.wide_blur(moving, 2), 6, -0.75).clamp_(0, 1)
    return grid.dilate(static_mask) * ops.resize(amid_moving, static_mask.shape[-2:])


def _lumas(inputs: RefinerInputs, to_ends: Tensor) -> list[Tensor]:
    flows = ops.resize(to_ends, inputs.lumas.shape[-2:])
    left, right = grid.sides(sampling.warp(inputs.lumas, flows, "bilinear"))
    mean, difference = left.lerp(right, 0.5), left - right
    blocks = pixel_unshuffle(mean, 4)
    brightness = blocks.mean(1, keepdim=True)
    return [
        affine(brightness, 3, -1.5),
        softsign(blocks.sub_(brightness), 0.05),
        pixel_unshuffle(softsign(difference, 0.04), 4),
        _lucas_kanade(mean, difference),
    ]


def _chromas(inputs: RefinerInputs, to_ends: Tensor) -> list[Tensor]:
    # A flow that ends on what is static has probably run into an overlay.
    warped = grid.sample(inputs.chromas, to_ends)
    chromas, blocked = pixel_unshuffle(warped, 2).split([8, 4], 1)
    left, right = grid.sides(chromas)
    mean = left.lerp(right, 0.5).unflatten(1, (2, 4))
    return [
        softsign(mean.sub_(mean.mean(2, keepdim=True), alpha=0.8), 0.03).flatten(1, 2),
        softsign(left - right, 0.03),
        inputs.static,
        *grid.sides(blocked),
    ]


def _flows(splatted: SplattedFlow, t: Tensor) -> list[Tensor]:
    flow = splatted.flow
    return [
        affine(t, 2, -1).expand_as(splatted.mask_logit),
        softsign(flow - grid.box(flow), 0.25),
        softsign(flow, 0.5),
        *(softsign(gradient, 2) for gradient in grid.gradients(flow)),
        softsign(splatted.density, 0.5),
    ]


def _lucas_kanade(mean: Tensor, difference: Tensor) -> Tensor:
    """Lucas-Kanade steps and their structure tensors, (N, 10, H / 4, W / 4), from warped luma.

    One of each is for a 4x4 block alone, and one for the block with its neighbours.
    """
    dx, dy = grid.gradients(mean)
    sums = grid.slope_means(dx, dy, difference, [n // 4 for n in mean.shape[2:]]).mul_(16)
    sums = torch.stack([sums, grid.box(sums)], 2)
    step = grid.lucas_kanade(sums, 1e-3)
    xx, xy, _, _, yy, _ = sums.unbind(1)
    trace = xx + yy
    shape = [(xx - yy) / trace, 2 * xy / trace, affine(trace.log(), 1 / 4, 0.7)]
    return torch.cat([softsign(step.flatten(1, 2), 0.25) * 2, *shape], 1)
