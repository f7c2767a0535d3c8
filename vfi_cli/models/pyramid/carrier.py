"""Carry both frames' cells to a time in between, so that a pair is matched only once."""

from typing import NamedTuple

import torch
from torch import Tensor

from vfi_cli.models.base import Shared
from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.chooser import Level
from vfi_cli.models.pyramid.evidence import squash
from vfi_cli.models.pyramid.moving import outside, sample, splat

NOTES = 5  # channels of the chooser's memory that the polisher reads
NEARNESS, SUSPICION, HIDDENNESS = 0, NOTES, 1  # memory's channels with a meaning of their own


class Cargo(NamedTuple):
    """The finest cells of both frames, each (2N, C, h, w)."""

    motion: Tensor  # from the first frame to the second, for the cells of both
    acceleration: Tensor  # with the pair's duration as the unit of time
    weight: Tensor  # where cells collide, the heavier is in front
    doubt: Tensor  # from 0 to 1: how far the other frame's motion contradicts this one
    notes: Tensor

    @classmethod
    def within(cls, shared: Shared) -> "Cargo":
        return cls(*(shared[name] for name in cls._fields))


class Carried(NamedTuple):
    """The cells of a new frame, each (N, C, h, w)."""

    motion: Tensor
    detour: Tensor  # from where even motion would put the cell
    weight: Tensor
    crowds: Tensor  # how many cells arrive from each frame, less one
    lead: Tensor  # how much more the first frame is to be trusted than the second, as a logit
    memory: Tensor  # what is known of the cell's place in each frame


def pack(level: Level) -> Cargo:
    """Cargo in even motion. What moves unlike its surroundings is likely in front."""
    plain, memory = level.motion.detach(), level.memory[:, : NOTES + 1].float().contiguous()
    round_trip = plain + sample(cells.swapped(plain), plain)
    doubt = squash(cells.span(round_trip) / (1 + 0.1 * cells.span(plain)), 1)
    apart = squash(cells.span(plain - cells.surroundings(plain, 3)), 2)
    nearness = 2 * apart + 4 * memory[:, NEARNESS, None]
    nearness = nearness - doubt * (2 + 4 * memory[:, SUSPICION, None])
    weight = (5 * (nearness / 5).tanh()).exp()
    onward, back = cells.sides(level.motion)
    motion = cells.paired(onward, -back)
    return Cargo(motion, torch.zeros_like(plain), weight, doubt, memory[:, :NOTES])


def ends(motion: Tensor, detour: Tensor, t: Tensor) -> Tensor:
    """The ways from a new frame's grid to both frames, (2N, 2, h, w)."""
    back = torch.addcmul(-detour, motion, -t)
    return cells.paired(back, back + motion)


def carry(cargo: Cargo, t: Tensor) -> Carried:
    """Move each cell along its path. The nearer of two wins, and the farther fills gaps."""
    elapsed = cells.paired(t, t - 1)
    closeness = 1 - elapsed.abs()
    detour = cargo.acceleration * (closeness * (closeness - 1) / 2)
    paths, weight = torch.cat([cargo.motion, detour], 1), cargo.weight * closeness
    loads = torch.cat([paths * weight, weight, torch.ones_like(weight)], 1)
    arrived = splat(loads, torch.addcmul(detour, cargo.motion.detach(), elapsed))
    crowds = arrived[:, -1:].detach()
    crowd = torch.add(*cells.sides(crowds * closeness))
    moved, weight = torch.add(*cells.sides(arrived[:, :-1])).split([4, 1], 1)
    moved = moved / (weight + 1e-8)
    unmoved = torch.add(*cells.sides(paths * closeness))
    filler = _spread(moved, crowd.square() / (weight + 1e-8), unmoved)
    motion, detour = torch.lerp(filler, moved, (crowd * 6).clamp_(max=1)).chunk(2, 1)

    plain, detour = motion.detach(), detour.detach()
    ways = ends(plain, detour, t)
    there = sample(torch.cat([cargo.motion, 2 * cargo.doubt - 1, cargo.notes], 1), ways)
    # Where a frame's own cell moves otherwise, something else hides this place in that frame.
    dissent = cells.span(there[:, :2].detach() - cells.paired(plain, plain))
    beyond = outside(ways)
    left, right = cells.sides(
        2 * squash(dissent, 2) + 3 * beyond + 2 * there[:, 3 + HIDDENNESS, None]
    )
    memory = cells.side_by_side(torch.cat([there[:, 2:], 2 * squash(dissent, 1) - 1, beyond], 1))
    return Carried(motion, detour, weight, cells.side_by_side(crowds - 1), right - left, memory)


def _spread(values: Tensor, weight: Tensor, last_resort: Tensor) -> Tensor:
    """The weighted mean of the closest cells that have any weight."""
    votes = torch.cat([values * weight, weight], 1)
    near, far = (cells.surroundings(votes, halvings) for halvings in (1, 3))
    votes = cells.box(votes).add(near, alpha=1 / 30).add(far, alpha=1 / 1000)
    return votes[:, :-1].add(last_resort, alpha=1e-6) / (votes[:, -1:] + 1e-6)
