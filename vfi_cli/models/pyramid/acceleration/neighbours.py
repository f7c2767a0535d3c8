"""Acceleration, from how each cell moved in the pair before and goes on in the pair after."""

import torch
from torch import Tensor

from vfi_cli.models.base import Neighbour
from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.splatting import SplatInputs

STRONGEST = 1.5  # times the flow. From 2, a thing would overshoot and come back.
SHRINKAGE = 0.2  # how much the two ends' variance takes from their mean
LEAST_TRUST = 0.003
SMOOTHING = 0.1  # unguided. With more, a thing's rim takes after the background.
FLOW_NOISE = 0.1  # the variance below which a neighbourhood moves as one


def acceleration_from_neighbours(
    inputs: SplatInputs, before: Neighbour | None, after: Neighbour | None, guided: bool
) -> Tensor:
    """(2N, 2, h, w). Where neither end is trusted, `inputs.acceleration` is kept.

    If `guided`, each cell takes after those around it that move like it. Otherwise it keeps its
    own, whose noise makes outlines ripple.
    """
    known = grid.paired(_estimate(inputs, before, 0), _estimate(inputs, after, 1))
    known[:, 2:] *= inputs.trust
    own, trust = known.split([2, 1], 1)
    other, other_trust = grid.sample(grid.swapped(known), inputs.outward_flow).split([2, 1], 1)
    # The mean of a path's two ends, shrunk by |mean|² / (|mean|² + SHRINKAGE variance)
    total = trust + other_trust + 1e-6
    mean = (own * trust + other * other_trust) / total
    variance = grid.length(own - other).square() * (trust * other_trust / total.square())
    size = grid.length(mean).square() + 1e-8
    votes = torch.cat([mean * (total * size / (size + SHRINKAGE * variance)), total], 1)
    return _settled(votes, inputs, guided)


def acceleration_from_labels(
    inputs: SplatInputs, acceleration: Tensor, trust: Tensor, guided: bool
) -> Tensor:
    """For training: each cell's own, smoothed and limited as the neighbours' estimate is."""
    return _settled(torch.cat([acceleration * trust, trust + 1e-6], 1), inputs, guided)


def _settled(votes: Tensor, inputs: SplatInputs, guided: bool) -> Tensor:
    """From weighted accelerations and their weight, (2N, 3, h, w)."""
    if guided:
        votes = _guided_filter(votes, inputs.flow)
    else:
        votes.add_(grid.wide_blur(votes, 1), alpha=SMOOTHING)
    found = votes[:, :2].add_(inputs.acceleration, alpha=LEAST_TRUST) / (votes[:, 2:] + LEAST_TRUST)
    room = STRONGEST * grid.length(inputs.flow) / (grid.length(found) + 1e-4)
    return found * room.clamp_(max=1)


def _guided_filter(votes: Tensor, flow: Tensor) -> Tensor:
    """Weighted accelerations and their weight, each as a local linear function of the flow.

    a = mean(a) + cov(a, flow) (flow - mean(flow)) / (var(flow) + FLOW_NOISE), after He et al., 2010
    """
    squares = grid.length(flow).square() * votes[:, 2:]
    moments = torch.cat([votes, (votes[:, :, None] * flow[:, None]).flatten(1, 2), squares], 1)
    moments = grid.wide_blur(moments, 2)
    weight = moments[:, 2:3]
    mean, _, products, mean_flow, squares = (moments / weight).split([2, 1, 4, 2, 1], 1)
    covariance = products.unflatten(1, (2, 2)) - mean[:, :, None] * mean_flow[:, None]
    variance = (squares - grid.length(mean_flow).square()).relu_()
    deviation = (flow - mean_flow) / (variance + FLOW_NOISE)
    filtered = mean + grid.fast_sum(covariance * deviation[:, None], 2)
    return torch.cat([filtered * weight, weight], 1)


def _estimate(inputs: SplatInputs, neighbour: Neighbour | None, end: int) -> Tensor:
    """The acceleration at the first (0) or second frame, and the trust in it, (N, 3, h, w)."""
    if neighbour is None:  # the other end alone would take uneven timing for a change of speed
        return torch.cat([inputs.acceleration[end::2], torch.ones_like(inputs.fb_error[end::2])], 1)
    theirs = SplatInputs.within(neighbour.shared)
    flow, trust = theirs.flow[1 - end :: 2], theirs.trust[1 - end :: 2]
    # a = 2 (speed after - speed before) / (sum of the two durations)
    outward = flow / neighbour.duration - inputs.flow[end::2]
    return torch.cat([outward * ((2 if end else -2) / (1 + neighbour.duration)), trust], 1)
