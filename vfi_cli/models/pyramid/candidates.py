"""The motions that a pass tries at each cell."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.pyramid.cells import COLOURS, box, constant, double, pool

Offsets = tuple[tuple[int, int], ...]
NUDGES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))  # in pixels
NEIGHBOURS = ((0, 0), (2, 0), (-2, 0), (0, 2), (0, -2), (3, 3), (3, -3), (-3, 3), (-3, -3))  # cells
FAR_NEIGHBOURS = ((7, 0), (-7, 0), (0, 7), (0, -7))


@dataclass(frozen=True)
class Menu:
    """Nudges of the present motion, the neighbours' motions, none at all, and two from `search`."""

    nudges: Offsets
    neighbours: Offsets

    def __len__(self) -> int:
        return len(self.nudges) + len(self.neighbours) + 3

    def options(self, motion: Tensor, unblended: Tensor, changes: Tensor) -> Tensor:
        """(N, 2, len(self), h, w). The first is the present motion.

        Neighbours lend their `unblended` motion: at an edge, a blend of two motions is neither.
        """
        height, width = motion.shape[-2:]
        span = max(map(max, self.neighbours))
        padded = functional.pad(unblended, (span,) * 4, "replicate")[:, :, None]
        around = (padded[..., span + y :, span + x :] for x, y in self.neighbours)
        here = motion[:, :, None]
        parts = [
            here + constant(self.nudges, motion.device).T[..., None, None],
            *(neighbour[..., :height, :width] for neighbour in around),
            torch.zeros_like(here),
            here + changes,
        ]
        return torch.cat(parts, 2)


COARSE = Menu(NUDGES, NEIGHBOURS + FAR_NEIGHBOURS)
FINEST = Menu(NUDGES[:1], NEIGHBOURS)  # short, since this level has most of the cells


def search(pair: Tensor, leftover: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Try every whole-cell change of motion on descriptors (2N, C, h, w) warped to the middle.

    Gives two changes, (N, 2, 2, h, w) in pixels, and the first one's merit. The first joins two
    places with much `leftover` from `unexplained`, which is how a thrown ball is found though
    the background behind it matches perfectly well. The second fits a wide area best.
    """
    (height, width), span = pair.shape[-2:], int(radius)
    window = range(-span, span + 1)
    inside = tuple((x, y) for y in window for x in window if x * x + y * y <= radius * radius)
    offsets = constant(inside, pair.device)
    back = (offsets / -2).round()

    padded = torch.cat([pair[:, :COLOURS], leftover.sqrt()], 1)
    padded = functional.pad(padded, (span,) * 4, "replicate").contiguous()
    pitch = padded.shape[-1]
    # Every shift of the picture as one view, from which whole rows are copied quickly.
    shape = (2 * span * (pitch + 1) + 1, *padded.shape[:2], height, width)
    views = padded.as_strided(shape, (1, *padded.stride()))
    x, y = (torch.stack([back, back + offsets]).long() + span).unbind(2)
    sides = zip(views.chunk(2, 1), y * pitch + x, strict=True)
    left, right = (side.index_select(0, starts).transpose(0, 1) for side, starts in sides)

    cost = left[:, :, :COLOURS].sub_(right[:, :, :COLOURS]).abs_().sum(2)
    gain = box((left[:, :, COLOURS] * right[:, :, COLOURS]).sub_(cost, alpha=0.5).relu_())
    merit = gain.amax(1, keepdim=True)
    wide = box(pool(cost))

    def mean_offset(weights: Tensor) -> Tensor:
        moments = (offsets.T @ weights.flatten(2)).unflatten(2, weights.shape[2:])
        return 2 * moments / weights.sum(1, keepdim=True).add_(1e-4)

    local = mean_offset(gain.sub_(merit, alpha=0.7).relu_())
    broad = mean_offset((wide.amin(1, keepdim=True) * 1.2 + 0.002 - wide).relu_())
    return torch.stack([local, double(broad, (height, width))], 2), merit
