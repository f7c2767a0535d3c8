"""Softmax splatting (Niklaus and Liu, 2020) of both frames' flow to a time in between.

Flow is splatted and not colour, so a pair is matched once, however many frames are made of it.
Trained weights depend on every number here.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from vfi_cli.models.base import Shared
from vfi_cli.models.layouts import planar
from vfi_cli.models.ops import constant
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.grid import l1_norm, saturate

KEPT_CHANNELS = 5  # of the matcher's hidden state, which the refiner reads
SPLATTED_CHANNELS = 2 * (KEPT_CHANNELS + 3)  # of `SplattedFlow.hidden`
IMPORTANCE, OCCLUSION_LOGIT, FB_GAIN = 0, 1, KEPT_CHANNELS  # hidden channels with a set meaning
FB_TOLERANCE = 0.1  # the forward-backward check forgives in proportion to the flow's length
LARGEST_Z = 5  # exp(Z) stays within a range that float32 can sum
FULL_DENSITY = 1 / 6  # a cell that less than this arrives at is partly a hole


class SplatInputs(NamedTuple):
    """The finest cells of both frames, each (2N, C, h, w)."""

    flow: Tensor  # C = 2: flow_01 at the first frame's cells, and -flow_10 at the second's
    acceleration: Tensor  # C = 2, with the pair's duration as the unit of time
    importance: Tensor  # C = 1: exp(Z). Where cells collide, the greater is in front.
    fb_error: Tensor  # C = 1: forward-backward inconsistency, in [0, 1)
    hidden: Tensor  # C = KEPT_CHANNELS

    @classmethod
    def within(cls, shared: Shared) -> "SplatInputs":
        return cls(*(shared[name] for name in cls._fields))

    @property
    def outward_flow(self) -> Tensor:
        """Each frame's flow to the other."""
        return _second_reversed(self.flow)

    @property
    def trust(self) -> Tensor:
        """In each cell's flow, from 0 to 1."""
        return (1 - self.fb_error).square()


class SplattedFlow(NamedTuple):
    """The cells of a new frame, each (N, C, h, w)."""

    flow: Tensor  # C = 2: flow_01 of what passes through the cell
    offset: Tensor  # C = 2: the quadratic offset from where constant speed would put it
    importance: Tensor  # C = 1: the sum of what arrived
    density: Tensor  # C = 2: the range map of each frame (how many cells arrive), less one
    mask_logit: Tensor  # C = 1: for the first frame against the second
    hidden: Tensor  # for each frame: fb_error, hidden state, flow disagreement, out of frame

    @property
    def fb_error(self) -> Tensor:
        """The lesser of the two frames', where the flow ends: (N, 1, h, w) in [0, 1)."""
        return torch.minimum(*self.hidden[:, :: SPLATTED_CHANNELS // 2].split(1, 1)).add_(1) / 2


def splat_inputs(flow: Tensor, hidden: Tensor) -> SplatInputs:
    """From each frame's flow to the other, (2N, 2, h, w), and 6 or more hidden channels.

    The acceleration is left at zero.
    """
    plain, hidden = flow.detach(), planar(hidden[:, : KEPT_CHANNELS + 1])
    # Forward-backward check: |f01(x) + f10(x + f01(x))| / (1 + FB_TOLERANCE |f01(x)|)
    round_trip = plain + grid.sample(grid.swapped(plain), plain)
    fb_error = saturate(l1_norm(round_trip), 1 + FB_TOLERANCE * l1_norm(plain))
    # Z = 2 contrast + 4 learned - fb_error (2 + 4 learned). What moves unlike its surroundings is
    # likely in front, and what fails the check is likely covered.
    contrast = saturate(l1_norm(plain - grid.wide_blur(plain, 3)), 2)
    z = 2 * contrast + 4 * hidden[:, IMPORTANCE, None]
    z = z - fb_error * (2 + 4 * hidden[:, FB_GAIN, None])
    importance = (LARGEST_Z * (z / LARGEST_Z).tanh()).exp()
    onward = _second_reversed(flow)
    return SplatInputs(
        onward, torch.zeros_like(plain), importance, fb_error, hidden[:, :KEPT_CHANNELS]
    )


def _second_reversed(flows: Tensor) -> Tensor:
    signs = constant((1, -1), flows.device)[:, None, None, None]
    return (flows.unflatten(0, (-1, 2)) * signs).flatten(0, 1)


def flows_to_ends(flow: Tensor, offset: Tensor, t: Tensor) -> Tensor:
    """flow_t0 = -t flow - offset and flow_t1 = flow_t0 + flow, paired as (2N, 2, h, w)."""
    flow_t0 = torch.addcmul(offset, flow, t).neg_()
    return grid.paired(flow_t0, flow_t0 + flow)


def splat_to_time(inputs: SplatInputs, t: Tensor) -> SplattedFlow:
    """Move each cell along its path to times t, (N, 1, 1, 1), and fill the holes."""
    elapsed = grid.paired(t, t - 1)
    closeness = 1 - elapsed.abs()
    # Quadratic interpolation: x(t) = x + elapsed flow + offset, with offset = a t (t - 1) / 2
    offset = inputs.acceleration * (closeness * (closeness - 1) / 2)
    # Softmax splatting: sum(w paths) / sum(w) over both frames, with w = exp(Z) closeness
    paths, weight = torch.cat([inputs.flow, offset], 1), inputs.importance * closeness
    loads = torch.cat([paths * weight, weight, torch.ones_like(weight)], 1)
    arrived = grid.splat(loads, torch.addcmul(offset, inputs.flow.detach(), elapsed))
    densities = arrived[:, -1:].detach()
    density = torch.add(*grid.sides(densities * closeness))
    moved, weight = torch.add(*grid.sides(arrived[:, :-1])).split([4, 1], 1)
    moved = moved / (weight + 1e-8)
    # A hole is uncovered background, so its least important neighbours fill it.
    unmoved = torch.add(*grid.sides(paths * closeness))
    filler = _fill_holes(moved, density.square() / (weight + 1e-8), unmoved)
    covered = (density * (1 / FULL_DENSITY)).clamp_(max=1)
    flow, offset = torch.lerp(filler, moved, covered).chunk(2, 1)

    plain, offset = flow.detach(), offset.detach()
    to_ends = flows_to_ends(plain, offset, t)
    at_ends = torch.cat([inputs.flow, grid.affine(inputs.fb_error, 2, -1), inputs.hidden], 1)
    their_flow, fb_error, hidden = grid.sample(at_ends, to_ends).tensor_split([2, 3], 1)
    # Where a frame's own cell moves otherwise, something else hides this place in that frame.
    disagreement = l1_norm(their_flow.detach() - grid.twice(plain))
    outside = grid.outside(to_ends)
    occluded_0, occluded_1 = grid.sides(
        2 * saturate(disagreement, 2) + 3 * outside + 2 * hidden[:, OCCLUSION_LOGIT, None]
    )
    hidden = torch.cat(
        [fb_error, hidden, grid.affine(saturate(disagreement, 1), 2, -1), outside], 1
    )
    densities, hidden = grid.side_by_side(densities - 1), grid.side_by_side(hidden)
    return SplattedFlow(flow, offset, weight, densities, occluded_1 - occluded_0, hidden)


def _fill_holes(values: Tensor, weight: Tensor, last_resort: Tensor) -> Tensor:
    """Normalised convolution at three scales, each counting only where the finer is empty."""
    votes = torch.cat([values * weight, weight], 1)
    near, far = (grid.wide_blur(votes, halvings) for halvings in (1, 3))
    votes = grid.box(votes).add(near, alpha=1 / 30).add(far, alpha=1 / 1000)
    return votes[:, :-1].add(last_resort, alpha=1e-6) / (votes[:, -1:] + 1e-6)
