"""A still, see-through layer over a moving picture, which no one flow can describe.

There the frames fade in place, which keeps the layer exact, and a residual moves the luma behind
it. The layers are parted by their gradients, as in Dekel et al. (2017). Nothing here is learned.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models import ops, sampling
from vfi_cli.models.base import Prediction, Shared
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.splatting import SplatInputs

LEAST_PIXELS = 3  # of the half-size picture. Over a slower one, the refiner does better.
# What two layers leave of a mismatch must be under these multiples of:
OF_ONE_LAYER = 0.74  # what the best single flow leaves
OF_STILL_EDGES = 1.6  # the layer's edges that both frames show, which a changing subtitle lacks
NOISE = 0.003  # a gain that does not count
STILL_SHARE = 0.55  # of the layer's edges, or they are a thing that moves unevenly
# Each pair is where a ramp leaves 0 and where it reaches 1.
FOUND_NEARBY = (0.3, 0.35)
MARGIN = (0.1, 0.105)  # steep, since a share of a flow is neither
DAMPING = 1e-3  # of the Poisson equation, whose widest waves are mostly noise


class Watermark(NamedTuple):
    """Each is (N, C, H / 2, W / 2)."""

    watermarked: Tensor  # C = 1: where the picture is drawn as two layers, from 0 to 1
    behind: Tensor  # C = 2: each frame's luma without the still layer
    behind_flow: Tensor  # C = 2: flow_01 of that

    @classmethod
    def within(cls, shared: Shared) -> "Watermark":
        return cls(*(shared[name] for name in cls._fields))


def find_watermark(luma: Tensor, inputs: SplatInputs) -> Watermark:
    """From both frames' luma at half size."""
    with grid.measuring(luma):
        surrounding, is_fast = _surrounding_flow(inputs)
        behind, behind_flow = grid.side_by_side(luma), ops.resize(surrounding, luma.shape[2:])
        if is_fast.is_cpu and not is_fast.any():
            return Watermark(torch.zeros_like(behind[:, :1]), behind, behind_flow)
        edges, is_layered = _layer_edges(luma, inputs.outward_flow, behind_flow)
        found = grid.ramp(grid.wide_blur((is_layered & is_fast).float(), 1), FOUND_NEARBY)
        share = grid.ramp(ops.resize(grid.wide_blur(found, 1), luma.shape[2:]), MARGIN)
        if not share.is_cpu or found.any():
            behind = behind - _integrated(edges)
        return Watermark(share, behind, behind_flow)


def keep_watermark(made: Prediction, watermark: Watermark, t: Tensor) -> Prediction:
    assert made.flows is not None and made.residual is not None and made.soft_opacity is not None
    share, behind, flow = watermark
    if share.is_cpu and not share.any():
        return made
    with grid.measuring(t):
        # residual = behind, moved to time t, less behind, faded in place
        behind, size = grid.as_pairs(behind), made.residual.shape[2:]
        moved = sampling.warp(behind, grid.paired(-t * flow, (1 - t) * flow), "bilinear")
        residual, rest = torch.lerp(*grid.sides(moved.sub_(behind)), t), 1 - share
        return replace(
            made,
            flows=made.flows * rest,
            mask=made.mask.lerp(1 - t, share),
            soft_opacity=made.soft_opacity * rest,
            residual=made.residual.lerp(
                *ops.resize(torch.cat([residual, share], 1), size).chunk(2, 1)
            ),
        )


def _surrounding_flow(inputs: SplatInputs) -> tuple[Tensor, Tensor]:
    """The mean flow of the sure, moving cells around each cell, and whether it is fast enough."""
    speed = grid.l1_norm(inputs.flow).clamp_(max=LEAST_PIXELS)
    weight = speed.mul_(1 - inputs.fb_error).square_().square_()
    votes = grid.wide_blur(torch.add(*grid.sides(torch.cat([inputs.flow * weight, weight], 1))), 3)
    flow = votes[:, :2] / (votes[:, 2:] + 1e-4)
    return flow, grid.l1_norm(flow) > LEAST_PIXELS


def _layer_edges(luma: Tensor, flow: Tensor, behind_flow: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of a still layer, and the cells that need it, (N, 1, h, w).

    If frame = behind + layer, then frame(x) - other(x + flow) = layer(x) - layer(x + flow).
    That difference of the first frame and that of the second have only layer(x) in common.
    """
    other, both_ways = grid.swapped(luma), grid.paired(behind_flow, -behind_flow)
    mismatch = _slopes(luma - sampling.warp(other, both_ways, "bilinear"))
    edges, shown = grid.minmod(*grid.sides(mismatch)), grid.sides(_slopes(luma))
    # Each frame's own estimate of the edges, given those at the far end of its flow
    estimates = mismatch.add_(sampling.warp(grid.twice(edges), both_ways, "bilinear"))
    left = (estimates.unflatten(0, (-1, 2)) - edges[:, None]).flatten(1, 2)
    by_flow = _slopes(luma - sampling.warp(other, ops.resize(flow, luma.shape[2:]), "bilinear"))
    in_place, common = torch.sub(*shown), grid.minmod(*shown)
    parts = [left, grid.minmod(edges, common), edges, grid.side_by_side(by_flow), in_place]
    sizes = grid.fast_sum(grid.pool(torch.cat(parts, 1).abs_()).unflatten(1, (-1, 2)), 2)
    sizes = torch.cat([sizes[:, :4], sizes[:, 4:].amin(1, keepdim=True)], 1)
    first, second, still, every, one_layer = grid.wide_blur(sizes, 1).split(1, 1)
    limit = (OF_ONE_LAYER * one_layer - NOISE).minimum(OF_STILL_EDGES * still)
    a, b = grid.sides(estimates)
    median = common.clamp_(a.minimum(b), a.maximum(b))
    return median, (first.lerp(second, 0.5) < limit) & (still > STILL_SHARE * every)


def _slopes(x: Tensor) -> Tensor:
    """Forward differences across and down."""
    padded = functional.pad(x, (0, 1, 0, 1), "replicate")
    return torch.cat([padded[..., :-1, 1:], padded[..., 1:, :-1]], 1).sub_(x)


def _integrated(slopes: Tensor) -> Tensor:
    """The picture whose `_slopes` come nearest to these: a Poisson equation, solved by FFT."""
    size = slopes.shape[2:]
    spectrum = torch.fft.rfft2(slopes) * _inverse_derivative(size, slopes.device)
    return torch.fft.irfft2(spectrum.sum(1, keepdim=True), size)


@functools.cache
def _inverse_derivative(size: torch.Size, device: torch.device) -> Tensor:
    """conj(D) / (|D|² + DAMPING), with D = exp(2 pi i f) - 1 across and down."""
    with torch.inference_mode(False):
        frequencies = torch.fft.rfftfreq(size[1]), torch.fft.fftfreq(size[0])
        derivative = (
            torch.stack(torch.meshgrid(*frequencies, indexing="xy")) * 2j * math.pi
        ).exp() - 1
        return (derivative.conj() / (derivative.abs().square().sum(0) + DAMPING)).to(device)
