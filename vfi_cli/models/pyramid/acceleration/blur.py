"""A shaking camera's acceleration, read from the two frames' motion blur.

The frame that is more blurred along the motion was taken at the higher speed, so the frames in
between lie farther from it than even motion would put them. A turn shows as a turn of the blur.
Lengths are in the finest level's pixels, unless they say otherwise.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.grid import length
from vfi_cli.models.sampling import warp

BLOCK_CELLS = 8
MISMATCH = 0.03  # in luma: beyond it, a place is taken to be hidden or wrongly matched
HALF_VOTE_BLUR = 0.1  # a change of the blur's variance, where the blur itself is too faint to see
FAINTEST_BLUR = 0.05
HALF_VOTE_UNEVENNESS = 0.08
LEAST_ESTIMATE, RAMP = 0.035, 0.06  # shake counts from the first, and in full after both
LUCK = 0.8  # n blocks that vote at random seldom reach this over the root of n
STRONGEST, HALF_WAY_SPEED = 48, 7.5  # of the acceleration


def acceleration_from_blur(corner_luma: Tensor, flow: Tensor) -> Tensor:
    """(2N, 2, h, w), from `SplatInputs.flow` and the finest descriptors' luma, (2N, 1, 2h, 2w).

    What is still has none.
    """
    estimate = grid.twice(_global_estimate(corner_luma, torch.lerp(*grid.sides(flow), 0.5)))
    speed = length(flow)
    return estimate * -STRONGEST * (speed / (speed + HALF_WAY_SPEED))


def _global_estimate(corner_luma: Tensor, flow: Tensor) -> Tensor:
    """For the whole picture, (N, 2, 1, 1), shorter than 1. It is 0 unless blocks agree."""
    aligned = _align(corner_luma, flow)
    change = _blur_change(aligned)
    # A long blur changes much with a small change of speed.
    knee = HALF_VOTE_BLUR + 2 * (_blur(aligned) - FAINTEST_BLUR).relu()
    blocks = functional.avg_pool2d(flow, BLOCK_CELLS, ceil_mode=True)
    speed, uneven = length(blocks), _unevenness(blocks).square()
    # A pan made by resampling blurs frames unequally too, but it moves every block alike.
    filmed = speed / (speed + 1) * uneven / (uneven + HALF_VOTE_UNEVENNESS**2)
    estimate = (change / (length(change) + knee) * filmed).mean((2, 3), keepdim=True)
    least = max(LEAST_ESTIMATE, LUCK / math.sqrt(speed[0].numel()))
    return estimate * ((length(estimate) - least) / RAMP).clamp(0, 1)


class Aligned(NamedTuple):
    """Both frames' luma, moved half way to meet."""

    luma: Tensor
    gradient: Tensor  # (2N, 2, h, w): along the motion, and across it
    curvature: Tensor  # likewise, the second derivative
    hessian: Tensor  # (2N, 3, h, w): the Hessian times the motion's direction, and its trace


def _align(corner_luma: Tensor, flow: Tensor) -> Aligned:
    height, width = flow.shape[-2:]
    half_way = grid.upsample2x(flow / 2, (2 * height, 2 * width))
    luma = warp(corner_luma, grid.paired(0.5 - half_way, 0.5 + half_way), "bilinear")
    padded = functional.pad(luma, (1, 0, 1, 0), "replicate")

    def near(x: int, y: int) -> Tensor:
        return padded[..., 1 + y :: 2, 1 + x :: 2][..., :height, :width]

    middle = near(0, 0)
    dx, dy = (near(1, 0) - near(-1, 0)) / 2, (near(0, 1) - near(0, -1)) / 2
    xx = (near(1, 0) + near(-1, 0)).sub_(middle, alpha=2)
    yy = (near(0, 1) + near(0, -1)).sub_(middle, alpha=2)
    xy, trace = (near(1, 1) + near(-1, -1) - near(1, -1) - near(-1, 1)) / 4, xx + yy
    u, v = grid.twice(flow / (length(flow) + 0.5)).split(1, 1)

    def along(x: Tensor, y: Tensor) -> Tensor:
        return torch.addcmul(x * u, y, v)

    hessian_x, hessian_y = along(xx, xy), along(xy, yy)
    curvature = along(hessian_x, hessian_y)
    return Aligned(
        middle,
        torch.cat([along(dx, dy), along(dy, -dx)], 1),
        torch.cat([curvature, trace * along(u, v) - curvature], 1),
        torch.cat([hessian_x, hessian_y, trace], 1),
    )


def _blur(aligned: Aligned) -> Tensor:
    """The variance of the whole picture's blur: how much coarser it is along than across."""
    # Products of the two frames leave out noise, which would pass for sharpness.
    gradient, curvature = (
        torch.mul(*grid.sides(x)).mean((2, 3)) for x in (aligned.gradient, aligned.curvature)
    )
    along, across = (gradient / curvature.clamp(min=1e-9))[..., None, None].split(1, 1)
    return (along - across) / 2


def _blur_change(aligned: Aligned) -> Tensor:
    """For each block, the vector by which the first frame's blur exceeds the second's.

    A small blur adds the picture's curvature to it, so this fits the frames' difference to that.
    """
    # Least squares per block: I0 - I1 = c . (H u, trace H), for Hessian H and direction u.
    # The third cause is blur with no direction, as from focus or compression. It is set aside.
    causes = torch.add(*grid.sides(aligned.hessian)) / 2
    effect = torch.sub(*grid.sides(aligned.luma))
    trusted = causes / (1 + grid.box(effect.square()) / MISMATCH**2).square()
    products = trusted[:, :, None] * torch.cat([causes, effect], 1)[:, None]
    sums = functional.avg_pool2d(products.flatten(1, 2), BLOCK_CELLS, ceil_mode=True)
    *columns, wanted = sums.unflatten(1, (3, 4)).unbind(2)
    ridge = 2e-6 * torch.eye(3, device=sums.device)[..., None, None]
    a, b, c = (column + extra for column, extra in zip(columns, ridge, strict=True))
    # Cramer's rule, since a solver would make a GPU wait.
    inverse = torch.stack([b.cross(c, 1), c.cross(a, 1)], 1)
    return (inverse * wanted[:, None]).sum(2) / (inverse[:, 0] * a).sum(1, keepdim=True)


def _unevenness(flow: Tensor) -> Tensor:
    """How much motion changes within a surface, from block to block: edges do not count."""
    padded = functional.pad(flow, (1, 1, 1, 1), "replicate")
    across = length(padded[..., 1:-1, :].diff(dim=3))
    down = length(padded[..., 1:-1].diff(dim=2))
    return across[..., 1:].minimum(across[..., :-1]) + down[:, :, 1:].minimum(down[:, :, :-1])
