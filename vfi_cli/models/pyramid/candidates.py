"""The motions that a pass tries at each cell."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.pyramid.cells import COLOURS, box, constant, double, pool, total
from vfi_cli.models.pyramid.evidence import Match

Offsets = tuple[tuple[int, int], ...]
NUDGES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))  # in pixels
NEIGHBOURS = ((0, 0), (2, 0), (-2, 0), (0, 2), (0, -2), (3, 3), (3, -3), (-3, 3), (-3, -3))  # cells
FAR_NEIGHBOURS = ((7, 0), (-7, 0), (0, 7), (0, -7))


@dataclass(frozen=True)
class Menu:
    """Nudges of the present motion, the neighbours' motions, none at all, and some found ones."""

    neighbours: Offsets
    found: int  # the other frame's answer, and perhaps two from `search`

    def __len__(self) -> int:
        return len(NUDGES) + len(self.neighbours) + 1 + self.found

    def options(self, motion: Tensor, unblended: Tensor, found: list[Tensor]) -> Tensor:
        """(2N, 2, len(self), h, w). The first is the present motion.

        Neighbours lend their `unblended` motion: at an edge, a blend of two motions is neither.
        """
        height, width = motion.shape[-2:]
        reach = max(map(max, self.neighbours))
        padded = functional.pad(unblended, (reach,) * 4, "replicate")[:, :, None]
        around = (padded[..., reach + y :, reach + x :] for x, y in self.neighbours)
        here = motion[:, :, None]
        parts = [
            here + constant(NUDGES, motion.device).T[..., None, None],
            *(neighbour[..., :height, :width] for neighbour in around),
            torch.zeros_like(here),
            *found,
        ]
        return torch.cat(parts, 2)


COARSE = Menu(NEIGHBOURS + FAR_NEIGHBOURS, 3)
FINEST = Menu(NEIGHBOURS, 1)  # with no search, since this level has most of the cells


@functools.cache
def _disc(radius: float) -> Offsets:
    window = range(-int(radius), int(radius) + 1)
    return tuple((x, y) for y in window for x in window if x * x + y * y <= radius * radius)


def search(match: Match, radius: float) -> tuple[Tensor, Tensor]:
    """Compare each cell with what every cell within the radius has met in the other frame.

    Gives the ways to two of those cells, (2N, 2, 2, h, w) in pixels, and the first one's merit.
    The first joins two places that the present motion leaves unexplained, which is how a thrown
    ball is found. The second fits a wide area best.
    """
    (height, width), reach = match.met.shape[-2:], int(radius)
    offsets = constant(_disc(radius), match.met.device)
    padded = torch.cat([match.met[:, :COLOURS], match.met_leftover.sqrt()], 1)
    padded = functional.pad(padded, (reach,) * 4, "replicate").contiguous()
    pitch = padded.shape[-1]
    # Every shift of the picture as one view, from which whole rows are copied quickly.
    shape = (2 * reach * (pitch + 1) + 1, *padded.shape[:2], height, width)
    views = padded.as_strided(shape, (1, *padded.stride()))
    x, y = (offsets.long() + reach).unbind(1)
    shifted = views.index_select(0, y * pitch + x).transpose(0, 1)

    cost = total(shifted[:, :, :COLOURS].sub_(match.own[:, None, :COLOURS]).abs_(), 2)
    gain = box((match.leftover.sqrt() * shifted[:, :, COLOURS]).sub_(cost, alpha=0.5).relu_())
    merit = gain.amax(1, keepdim=True)
    wide = box(pool(cost))

    def mean_offset(weights: Tensor) -> Tensor:
        moments = (offsets.T @ weights.flatten(2)).unflatten(2, weights.shape[2:])
        return 2 * moments / weights.sum(1, keepdim=True).add_(1e-4)

    local = mean_offset(gain.sub_(merit, alpha=0.7).relu_())
    broad = mean_offset((wide.amin(1, keepdim=True) * 1.2 + 0.002 - wide).relu_())
    return torch.stack([local, double(broad, (height, width))], 2), merit
