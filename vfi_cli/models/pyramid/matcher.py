"""Flow between two frames from learned features, one pass over one level at a time.

A pass proposes flows from a cost volume, as PWC-Net does, and propagates its neighbours', as
PatchMatch does. It tests each candidate, and a network selects among them by a soft-argmax and adds
a correction. Trained weights depend on every number here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.layouts import interleaved, pixel_shuffle, pixel_unshuffle, planar
from vfi_cli.models.ops import constant
from vfi_cli.models.pyramid import cost_volume, features, grid
from vfi_cli.models.pyramid.grid import measuring, softsign
from vfi_cli.models.pyramid.levels import (
    FAR_NEIGHBOURS,
    NEIGHBOURS,
    Compared,
    Level,
    Search,
    inherit_flow,
    log_cost,
    propagate,
)
from vfi_cli.models.pyramid.trunk import Trunk, enlarge

HIDDEN_CHANNELS = 32  # that a coarse pass hands to the next
FINEST_HIDDEN_CHANNELS = 8  # that splatting reads
VOLUME_CHANNELS = 32
CONFIDENCE_DECAY = 12  # confidence = exp(-decay * L1 descriptor difference)
SCORE_GAIN = 6
COST_WEIGHTS = (0.3, 0.8, 0.3)  # before training: of the cell, of its 3x3 area, and of the distance
MEASUREMENTS = 2 * features.CHANNELS + 2 + 4  # channels of `_measure`
KNEES = (*[0.2] * features.CHANNELS, *[0.04] * features.CHANNELS, *[0.5] * 4, 4)  # of its softsign


class FeatureEncoder(nn.Module):
    """What one level of one frame offers to matching.

    keys (N, K, 2h + 1, 2w + 1) test a candidate flow. They are colour plus something learned, at
    every pixel corner, so that they can be sampled between cells.
    context (N, C, h, w) is shown to the network. On coarse levels it also fills the cost volume.
    """

    def __init__(self, width: int, dilations: Sequence[int], keys: int, context: int) -> None:
        super().__init__()
        self.keys = keys
        self.trunk = Trunk(16, 0, width, dilations, 4 * keys + context)

    def forward(self, yuv: Tensor) -> list[Tensor]:
        luma = yuv[:, :1]
        pixels = torch.cat([3 * yuv, softsign(luma - grid.box(luma), 0.02)], 1)
        outputs = planar(self.trunk([pixel_unshuffle(pixels, 2)]))
        keys, context = outputs.tensor_split([4 * self.keys], 1)
        colours = functional.pad(yuv, (0, 0, 0, 0, 0, self.keys - features.COLOURS))
        keys = colours.add(pixel_shuffle(keys, 2), alpha=0.25)
        return [features.at_corners(keys), context]


class LevelPair(NamedTuple):
    """What the passes over one level share."""

    descriptors: Tensor
    context: Tensor
    described: Compared
    keys: Compared
    unit: Compared | None  # the context's directions, for the cost volume. Its own are `tiled`.


class Matcher(nn.Module):
    """One pass over both frames. With `searches`, it has a cost volume and looks farther."""

    def __init__(self, width: int, dilations: Sequence[int], context: int, searches: bool) -> None:
        super().__init__()
        self.searches = searches
        self.neighbours = ((0, 0), *NEIGHBOURS, *(FAR_NEIGHBOURS if searches else ()))
        self.count = len(self.neighbours) + 4 + 3 * searches  # and current, zero, found, proposed
        self.hidden = HIDDEN_CHANNELS if searches else FINEST_HIDDEN_CHANNELS
        self.trunk = Trunk(
            MEASUREMENTS + searches + context + 4 * self.count,
            HIDDEN_CHANNELS + len(cost_volume.OFFSETS) * searches,
            width,
            dilations,
            self.hidden + 2 + len(COST_WEIGHTS) + self.count,
        )

    def prepare(self, descriptors: Tensor, keys: Tensor, context: Tensor) -> LevelPair:
        unit = None
        if self.searches:
            x = context[:, :VOLUME_CHANNELS]
            x = interleaved(x * (x.square().sum(1, keepdim=True) + 1e-6).rsqrt())
            unit = Compared(cost_volume.tiled(x), grid.swapped(x))
        described = Compared.of_corners(descriptors)
        return LevelPair(descriptors, context, described, Compared.of_corners(keys), unit)

    def forward(self, pair: LevelPair, before: Level | None, inverse_temperature: float) -> Level:
        flow, unblended = inherit_flow(before, pair.context)
        with measuring(flow):
            own, warped = pair.described.own, grid.sample(pair.described.other, flow.detach())
            measurements, found = _measure(own, warped, flow.detach())
        hidden = None if before is None else before.hidden
        if hidden is not None and hidden.shape[-2:] != flow.shape[-2:]:
            hidden = enlarge(hidden, flow.shape[-2:])
        search = None
        if pair.unit is not None:
            plain = unblended.detach()
            volume = cost_volume.correlate(pair.unit.own, grid.sample(pair.unit.other, plain))
            with measuring(flow):
                stray, strength = _search_unexplained(own, warped)
                offsets = torch.stack([*_peaks(volume), stray], 2)
                # An offset leads into the warped frame, so the way goes on by the flow there.
                found.append(grid.sample(plain, offsets).add_(offsets))
            search = Search(volume, plain)
            measurements.append(strength)
            hidden = torch.zeros_like(volume[:, :HIDDEN_CHANNELS]) if hidden is None else hidden
            hidden = torch.cat([hidden, volume], 1)

        here, neighbours = flow[:, :, None], propagate(unblended, self.neighbours)
        zero = constant((0,), flow.device).expand_as(here)
        candidates = torch.cat([here, *neighbours, zero, *found], 2)
        tried = candidates.detach()
        steps, distances = _steps(tried)
        costs = [*_costs(pair.keys, tried), distances]
        shown = [*measurements, pair.context, *costs[:2], steps]
        hidden, decision = self.trunk(shown, hidden).tensor_split([self.hidden], 1)
        change, weights, scores = planar(decision).split([2, len(costs), self.count], 1)
        # score_k = gain * (bias_k - sum_i weight_i * cost_ik). All candidates share the weights.
        weights = weights + constant(COST_WEIGHTS, flow.device)[:, None, None]
        gain = SCORE_GAIN * inverse_temperature
        scores = scores * gain
        for cost, weight in zip(costs, weights.split(1, 1), strict=True):
            scores.addcmul_(cost, weight, value=-gain)
        chosen = (candidates * scores.softmax(1)[:, None]).sum(2)
        return Level(chosen + change, hidden, tried, scores, pair.descriptors, search)


def _steps(candidates: Tensor) -> tuple[Tensor, Tensor]:
    """The softsign of the way from the current flow to each candidate, and of its L1 length."""
    steps = candidates - candidates[:, :, :1]
    sizes = steps.abs()
    distances = grid.saturate(torch.add(*sizes.unbind(1)), 3)
    return steps.div_(sizes.add_(2)).flatten(1, 2), distances


def _measure(own: Tensor, warped: Tensor, flow: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """How well a flow fits, and two candidates, each (2N, 2, 1, h, w).

    They are the reversed flow of the other frame's cells that arrive, and a Lucas-Kanade step.
    """
    difference = own - warped
    products = grid.slope_products(own[:, features.COLOURS :], difference[:, :1])
    step = grid.lucas_kanade(grid.box(products), 1e-5).clamp_(-1.5, 1.5)
    confidence = grid.l1_norm(difference).mul_(-CONFIDENCE_DECAY).exp_()
    ones = constant((1,), flow.device).expand_as(confidence)
    loads = torch.cat([ones, confidence, flow * confidence], 1)
    density, votes, arriving = grid.swapped(grid.splat(loads, flow)).split([1, 1, 2], 1)
    reverse = arriving.sub(flow, alpha=1e-4) / (-1e-4 - votes)
    # A cell that none arrives at is hidden in the other frame.
    unbounded = torch.cat([own, difference, step, density - 1, votes, grid.l1_norm(flow)], 1)
    bounded = softsign(unbounded, constant(KNEES, flow.device)[:, None, None])
    measurements = [bounded[:, :-1], grid.outside(flow), bounded[:, -1:]]
    return measurements, [reverse[:, :, None], (flow + step)[:, :, None]]


def _peaks(volume: Tensor) -> list[Tensor]:
    """The offsets to two peaks of the cosine volume.

    The first is each cell's own, which finds small things. The second fits 5x5 cells best.
    """
    wide = cost_volume.soft_argmax(functional.avg_pool2d(volume, 5, 2, 2))
    return [cost_volume.soft_argmax(volume), grid.upsample2x(wide, volume.shape[-2:])]


def _search_unexplained(own: Tensor, warped: Tensor) -> tuple[Tensor, Tensor]:
    """The offset between two places that the present flow leaves unexplained, and its strength.

    This finds a thrown ball or a snowflake, whose features are mostly those of its background. It
    leaves a colour difference d where it starts and -d where it ends, so the volume is
    (share d)(x) . ((share - 1) d)(x + offset). `share` is how much of the contrast is this frame's
    own, or a patch of background that flies against the ball would fit as well.
    """
    own, warped = own[:, : features.COLOURS], warped[:, : features.COLOURS]
    difference, around = own - warped, grid.wide_blur(own.lerp(warped, 0.5), 1)
    contrasts = torch.stack([own, warped]).sub_(around).square_()
    share = grid.saturate(*grid.fast_sum(contrasts, 2).add_(1e-5)[:, :, None])
    # Roots, so that a faint thing's own end is not outshone by a bright thing's.
    difference = difference * (grid.l1_norm(difference) + 1e-3).rsqrt()
    mine = difference * share
    offset, peak = cost_volume.peak_centroid(mine, mine - difference)
    return offset, log_cost(peak)


def _costs(keys: Compared, candidates: Tensor) -> list[Tensor]:
    """The mismatch of each cell and of its area: (2N, K, h, w) each."""
    cost = keys.mismatch(candidates)
    return [log_cost(cost), log_cost(grid.box(cost))]
