"""One pass over a level: gather candidate motions for each cell of both frames, and weigh them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.candidates import NUDGES, Menu, search
from vfi_cli.models.pyramid.evidence import Match, level_of, measuring, squash
from vfi_cli.models.pyramid.moving import sample
from vfi_cli.models.pyramid.trunk import MEMORY, Trunk

TRAITS = {  # of a candidate motion, with the weight that each has before training
    "colour mismatch": 0.3,
    "mismatch of the area": 0.8,
    "leftover that it does not explain": 0.4,
    "its end is taken by another motion": 0.2,
    "distance from the present motion": 0.3,
    "slope mismatch": 0.1,
    "leftover and taken ends of the area": 0.3,
}
SHOWN_TRAITS = 4  # the network sees the first of them, and weighs them all


class Level(NamedTuple):
    """One pass's result. A cell's motion is the whole way to the other frame."""

    motion: Tensor  # (2N, 2, h, w)
    memory: Tensor  # (2N, MEMORY, h, w)
    options: Tensor  # (2N, 2, K, h, w)
    scores: Tensor  # (2N, K, h, w): the options' logits
    descriptors: Tensor  # (2N, 5, 2h + 1, 2w + 1)


def inherit(level: Level | None, descriptors: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    """The last pass's motion on the descriptors' grid, smooth and unblended, and its memory."""
    size = cells.own(descriptors).shape[-2:]
    if level is None:
        still = descriptors.new_zeros(len(descriptors), 2, *size)
        return still, still, None
    if level.motion.shape[-2:] == size:
        return level.motion, level.motion, level.memory
    motion = 2 * level.motion
    unblended = functional.interpolate(motion, scale_factor=2.0)[..., : size[0], : size[1]]
    return cells.double(motion, size), unblended, cells.double(level.memory, size)


def appraise(match: Match, options: Tensor) -> list[Tensor]:
    """TRAITS of every option, each (2N, K, h, w), and each the better for being low."""
    errors = sample(match.others, options).sub_(match.own[:, :, None]).abs_()
    y, u, v, across, down = errors.unbind(1)
    colour, slope = y.add_(u).add_(v), across.add_(down)
    far = sample(match.far, options)
    (dx, dy), (leftover, quality) = far[:, :2].add_(options).abs_().unbind(1), far[:, 2:].unbind(1)
    taken = squash(dx.add_(dy), 2).mul_(2).sub_(1).mul_(quality)
    explained = leftover.mul_(match.leftover).sqrt_().sub_(colour, alpha=0.5).relu_()
    gain = squash(explained, 0.05).mul_(-2)
    leap = squash(cells.total((options - options[:, :, :1]).abs_(), 1), 3)
    area = level_of(cells.box(colour + slope))
    return [level_of(colour), area, gain, taken, leap, level_of(slope), cells.box(taken + gain)]


class Chooser(nn.Module):
    """Weighs candidate motions by their traits, at a level of any size."""

    def __init__(self, width: int, dilations: tuple[int, ...], menu: Menu) -> None:
        super().__init__()
        self.menu, count = menu, len(menu)
        inputs = Match.CHANNELS + SHOWN_TRAITS * count + 2 * (count - len(NUDGES)) + 1
        self.trunk = Trunk(inputs, width, dilations, MEMORY + 2 + len(TRAITS) + count)

    def forward(
        self, descriptors: Tensor, before: Level | None, decisiveness: float, radius: float = 0
    ) -> Level:
        motion, unblended, memory = inherit(before, descriptors)
        with measuring(motion):
            match = Match(descriptors, motion.detach())
            found, merit = [match.answer[:, :, None]], match.leftover
            if radius:
                ways, merit = search(match, radius)
                found.append(sample(unblended.detach(), ways).add_(ways))
        options = self.menu.options(motion, unblended, found)
        with measuring(motion):
            traits = appraise(match, options.detach())
            leaps = squash(options[:, :, len(NUDGES) :] - motion[:, :, None], 2).flatten(1, 2)
        shown = [*match.measurements, *traits[:SHOWN_TRAITS], leaps, level_of(merit)]
        outputs = self.trunk(shown, memory)
        decision = outputs[:, MEMORY:].to(torch.float32, memory_format=torch.contiguous_format)
        change, emphases, scores = decision.split([2, len(TRAITS), len(self.menu)], 1)
        # The network says how much each trait matters here, which serves for all options alike.
        scores = 4 * scores
        for index, usual in enumerate(TRAITS.values()):
            scores.addcmul_(traits[index], emphases[:, index, None] + usual, value=-4)
        chosen = (options * (scores * decisiveness).softmax(1)[:, None]).sum(2)
        return Level(chosen + change, outputs[:, :MEMORY], options.detach(), scores, descriptors)
