"""Carry the middle frame's motion to another time, so that a pair is matched only once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.chooser import MIDDLE, lead_of
from vfi_cli.models.pyramid.evidence import squash
from vfi_cli.models.pyramid.trunk import MEMORY


class Carried(NamedTuple):
    """The finest level, on the grid of a new frame."""

    motion: Tensor
    memory: Tensor
    crowd: Tensor  # (N, 1, h, w): how many of the middle frame's cells arrive, less one


class Carrier(nn.Module):
    """Moves each cell along its motion. The nearer of two wins, and the farther fills gaps."""

    def __init__(self) -> None:
        super().__init__()
        self.depth = nn.Conv2d(MEMORY, 1, 1, bias=False)
        nn.init.zeros_(self.depth.weight)

    def forward(self, motion: Tensor, memory: Tensor, t: Tensor) -> Carried:
        unmoved = Carried(motion, memory.float(), torch.zeros_like(motion[:, :1]))
        if cells.known_zero(t - MIDDLE):
            return unmoved
        # A middle frame must come out the same, whatever times share its batch.
        both = zip(unmoved, self._carry(motion, unmoved.memory, (t - MIDDLE)[None]), strict=True)
        return Carried(*(torch.where(t == MIDDLE, *pair) for pair in both))

    def _carry(self, motion: Tensor, memory: Tensor, elapsed: Tensor) -> Carried:
        weight = self._nearness(motion.detach(), memory).clamp(-6, 6).exp()
        places = cells.follow(motion.detach()[:, :, None], elapsed)[:, :, 0]
        loads = torch.cat([motion * weight, weight, torch.ones_like(weight)], 1)
        moved, weight, crowd = cells.splat(places, loads).split([2, 1, 1], 1)
        moved = moved / (weight + 1e-8)
        filler = _spread(moved, crowd.square() / (weight + 1e-8), motion)
        motion = torch.lerp(filler, moved, (crowd * 4).clamp(max=1))
        origins = cells.follow(motion.detach()[:, :, None], -elapsed)
        return Carried(motion, cells.sample(memory, origins)[:, :, 0], crowd - 1)

    def _nearness(self, motion: Tensor, memory: Tensor) -> Tensor:
        """What both frames show, and what moves unlike its surroundings, is likely in front."""
        apart = (motion - cells.surroundings(motion, 8)).abs().sum(1, keepdim=True)
        hidden = squash(lead_of(memory).abs(), 2)
        return 4 * (squash(apart, 2) - hidden + self.depth(memory).float())


def _spread(motion: Tensor, weight: Tensor, last_resort: Tensor) -> Tensor:
    """The weighted mean of the closest cells that have any weight."""
    votes = torch.cat([motion * weight, weight], 1)
    near, far = (cells.surroundings(votes, step) for step in (2, 8))
    votes = cells.box(votes) + near / 30 + far / 1000
    return (votes[:, :2] + 1e-6 * last_resort) / (votes[:, 2:] + 1e-6)
