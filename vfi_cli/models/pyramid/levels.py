"""What a pass over one level of the pyramid takes from the pass before, and what it gives."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.ops import half_log_
from vfi_cli.models.pyramid import features, grid

type Offsets = tuple[tuple[int, int], ...]  # (dx, dy)
NEIGHBOURS = ((2, 0), (-2, 0), (0, 2), (0, -2), (3, 3), (3, -3), (-3, 3), (-3, -3))  # in cells
FAR_NEIGHBOURS = ((7, 0), (-7, 0), (0, 7), (0, -7))


class Compared(NamedTuple):
    """Values to match: each frame's at its own cells, and the other frame's to sample from."""

    own: Tensor
    other: Tensor

    @classmethod
    def of_corners(cls, values: Tensor) -> "Compared":
        return cls(features.own(values).contiguous(), grid.swapped(values))

    def mismatch(self, candidates: Tensor) -> Tensor:
        """|own(x) - other(x + candidate)|, from (2N, 2, K, h, w) to (2N, K, h, w)."""
        errors = grid.sample(self.other, candidates).sub_(self.own[:, :, None])
        return grid.l1_norm(errors, overwrite=True)[:, 0]


class Search(NamedTuple):
    """A learned cost volume, for training."""

    volume: Tensor  # (2N, K, h, w)
    flow: Tensor  # by which the other frame was warped first


class Level(NamedTuple):
    """One pass's result. Each frame's flow leads to the other frame."""

    flow: Tensor  # (2N, 2, h, w)
    hidden: Tensor  # (2N, C, h, w)
    candidates: Tensor  # (2N, 2, K, h, w)
    scores: Tensor  # (2N, K, h, w): the candidates' logits
    descriptors: Tensor  # (2N, 5, 2h + 1, 2w + 1)
    search: Search | None = None


def inherit_flow(level: Level | None, like: Tensor) -> tuple[Tensor, Tensor]:
    """The last pass's flow on the grid of `like`: smooth, and unblended (nearest neighbour)."""
    height, width = like.shape[-2:]
    if level is None:
        zero = torch.zeros(len(like), 2, height, width, device=like.device)
        return zero, zero
    if level.flow.shape[-2:] == (height, width):
        return level.flow, level.flow
    flow = 2 * level.flow
    unblended = functional.interpolate(flow, scale_factor=2.0)[..., :height, :width]
    return grid.upsample2x(flow, (height, width)), unblended


def propagate(unblended: Tensor, neighbours: Offsets) -> list[Tensor]:
    """PatchMatch's propagation: each neighbour's flow as a candidate, (2N, 2, 1, h, w).

    The flow is the unblended one because at an edge, a blend of two flows is neither.
    """
    (height, width), reach = unblended.shape[-2:], max(map(max, neighbours))
    padded = functional.pad(unblended, (reach,) * 4, "replicate")[:, :, None]
    corners = ((reach + x, reach + y) for x, y in neighbours)
    return [padded[..., top : top + height, left : left + width] for left, top in corners]


@functools.cache
def disc(radius: float) -> Offsets:
    window = range(-int(radius), int(radius) + 1)
    return tuple((x, y) for y in window for x in window if x * x + y * y <= radius * radius)


def log_cost(cost: Tensor) -> Tensor:
    """A mismatch on a logarithmic scale, roughly from -1 to 1. Trained weights depend on it."""
    # log(cost + 0.004) / 2 + 1.7, in one pass fewer
    gain = math.exp(2 * 1.7)
    return half_log_(grid.affine(cost, gain, 0.004 * gain))
