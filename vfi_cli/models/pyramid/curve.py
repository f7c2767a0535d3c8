"""Acceleration, from how each cell moved in the pair before and goes on in the pair after."""

import torch
from torch import Tensor

from vfi_cli.models.base import Neighbour
from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.carrier import Cargo
from vfi_cli.models.pyramid.moving import sample

STRONGEST = 1.5  # times the motion. From 2, a thing would overshoot and come back.
DISSENT = 0.2  # how much the two sides' disagreement takes from their mean
LEAST_TRUST = 0.003
SMOOTHING = 0.1  # with more, a thing's rim takes after the background


def curve(cargo: Cargo, before: Neighbour | None, after: Neighbour | None) -> Tensor:
    """For the cells of both frames. Where neither side is trusted, the cargo's own is kept."""
    first, second = cells.sides(cargo.motion)
    known = cells.paired(_estimate(cargo, before, 0), _estimate(cargo, after, 1))
    known[:, 2:] *= _trust(cargo.doubt)
    own, trust = known.split([2, 1], 1)
    other, other_trust = sample(cells.swapped(known), cells.paired(first, -second)).split([2, 1], 1)
    total = trust + other_trust + 1e-6
    mean = (own * trust + other * other_trust) / total
    spread = cells.length(own - other).square() * (trust * other_trust / total.square())
    size = cells.length(mean).square() + 1e-8
    votes = torch.cat([mean * (total * size / (size + DISSENT * spread)), total], 1)
    votes.add_(cells.surroundings(votes, 1), alpha=SMOOTHING)
    found = votes[:, :2].add_(cargo.acceleration, alpha=LEAST_TRUST) / (votes[:, 2:] + LEAST_TRUST)
    room = STRONGEST * cells.length(cargo.motion) / (cells.length(found) + 1e-4)
    return found * room.clamp_(max=1)


def _estimate(cargo: Cargo, beside: Neighbour | None, end: int) -> Tensor:
    """The acceleration at the first (0) or second frame, and the trust in it, (N, 3, h, w)."""
    if beside is None:  # the other end alone would take uneven timing for a change of speed
        return torch.cat([cargo.acceleration[end::2], torch.ones_like(cargo.doubt[end::2])], 1)
    theirs = Cargo.within(beside.shared)
    motion, doubt = theirs.motion[1 - end :: 2], theirs.doubt[1 - end :: 2]
    outward = motion / beside.duration - cargo.motion[end::2]
    return torch.cat([outward * ((2 if end else -2) / (1 + beside.duration)), _trust(doubt)], 1)


def _trust(doubt: Tensor) -> Tensor:
    return (1 - doubt).square()
