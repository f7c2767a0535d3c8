"""One pass over a level: gather candidate motions for each cell, and weigh them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vfi_cli.models.pyramid import cells, evidence
from vfi_cli.models.pyramid.candidates import Menu, search
from vfi_cli.models.pyramid.evidence import level_of, squash
from vfi_cli.models.pyramid.trunk import MEMORY, Trunk

MIDDLE = 0.5  # the time on whose grid motion is chosen
TRAITS = {  # of a candidate motion, with the weight that each has before training
    "colour mismatch": 0.2,
    "slope mismatch": 0.1,
    "leftover that it does not explain": 0.6,
    "ends already claimed": 0.1,
    "distance from the present motion": 0.3,
    "mismatch of the area": 0.8,
    "claims and leftover of the area": 0.3,
}
MATCH_CHANNELS = 2 * cells.CHANNELS + 8


def lead_of(memory: Tensor) -> Tensor:
    """How much more the first frame is to be trusted than the second, as a logit."""
    return 2 * memory[:, :1].float()


class Boldness(NamedTuple):
    """Favour for small, fast things beyond what was learned: losing one costs little error."""

    leftover: float = 0  # more weight on explaining it
    search: float = 0  # a head start for the motion that joins two unexplained places


class Level(NamedTuple):
    """One level's result. Vectors are in its own pixels."""

    motion: Tensor  # (N, 2, h, w)
    memory: Tensor  # (N, MEMORY, h, w)
    options: Tensor  # (N, 2, K, h, w)
    scores: Tensor  # (N, K, h, w): the options' logits
    descriptors: Tensor  # (2N, 5, 2h + 1, 2w + 1): of the first frames and then the second

    @property
    def lead(self) -> Tensor:
        return lead_of(self.memory)


class Match:
    """Both frames' descriptors warped to t, and MATCH_CHANNELS that say how well they meet."""

    def __init__(self, descriptors: Tensor, motion: Tensor, t: Tensor) -> None:
        places = cells.reach(motion[:, :, None], t)
        self.pair = torch.cat(cells.sample_channels(descriptors, places), 1)
        left, right = self.pair.chunk(2)
        difference = left - right
        self.leftover = evidence.unexplained(self.pair[:, : cells.COLOURS])
        mismatch = difference.abs().sum(1, keepdim=True)
        self.claims = evidence.claims(places[:, :, 0], mismatch, self.leftover)
        self.measurements = [
            squash(left + right, 0.4) * 2,
            squash(difference, 0.04),
            *squash(cells.sample(self.claims[:, :2], places)[:, :, 0] - 1, 0.5).chunk(2),
            *level_of(self.leftover).chunk(2),
            *evidence.outside(places[:, :, 0]).chunk(2),
        ]


def inherit(
    level: Level | None, count: int, descriptors: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The last pass's motion on the descriptors' grid, smooth and unblended, and its memory."""
    size = cells.grid_size(descriptors)
    if level is None:
        still = descriptors.new_zeros(count, 2, *size)
        return still, still, None
    motion = level.motion
    if motion.shape[-2:] == size:
        return motion, motion, level.memory
    smooth, unblended = (cells.double(2 * motion, size, mode) for mode in ("bilinear", "nearest"))
    return smooth, unblended, cells.double(level.memory, size)


def appraise(match: Match, descriptors: Tensor, options: Tensor, t: Tensor) -> list[Tensor]:
    """TRAITS of every option, each (N, K, h, w), and each the better for being low."""
    places = cells.reach(options, t)
    sides = (channel.chunk(2) for channel in cells.sample_channels(descriptors, places))
    y, u, v, across, down = ((left - right).abs_() for left, right in sides)
    colour, slope = y.add_(u).add_(v), across.add_(down)
    matched, leftover = (x.chunk(2) for x in cells.sample_channels(match.claims[:, 1:], places))
    taken = torch.maximum(*matched).clamp_(max=1.25).mul_(2).sub_(1.2)
    explained = torch.mul(*leftover).sqrt_().sub_(colour, alpha=0.5).relu_()
    gain = squash(explained, 0.05).mul_(-2)
    leap = squash((options - options[:, :, :1]).abs_().sum(1), 3)
    area = level_of(cells.box(colour + slope))
    return [level_of(colour), level_of(slope), gain, taken, leap, area, cells.box(taken + gain)]


class Chooser(nn.Module):
    """Weighs candidate motions for the middle frame by their traits, at a level of any size."""

    def __init__(self, width: int, dilations: tuple[int, ...], menu: Menu) -> None:
        super().__init__()
        self.menu, count = menu, len(menu)
        inputs = MATCH_CHANNELS + 4 * count + 2 * (count - len(menu.nudges)) + 1
        self.trunk = Trunk(inputs, width, dilations, MEMORY + 2 + len(TRAITS) + count)

    def forward(
        self, descriptors: Tensor, before: Level | None, radius: float, boldness: Boldness
    ) -> Level:
        menu, t = self.menu, descriptors.new_full((len(descriptors) // 2, 1, 1, 1), MIDDLE)
        motion, unblended, memory = inherit(before, len(t), descriptors)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            match = Match(descriptors, motion, t)
            changes, merit = search(match.pair, match.leftover, radius)
        options = menu.options(motion, unblended, changes)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            traits = appraise(match, descriptors, options, t)
            leaps = squash(options[:, :, len(menu.nudges) :] - motion[:, :, None], 2).flatten(1, 2)
        outputs = self.trunk([*match.measurements, *traits[:4], leaps, level_of(merit)], memory)
        decision = outputs[:, MEMORY:].float().contiguous()
        change, emphases, scores = decision.split([2, len(TRAITS), len(menu)], 1)
        # The network says how much each trait matters here, which serves for all options alike.
        scores = 4 * scores
        for index, usual in enumerate(TRAITS.values()):
            scores.addcmul_(traits[index], emphases[:, index, None] + usual, value=-4)
        if boldness.leftover:
            scores.add_(traits[2], alpha=-4 * boldness.leftover)
        scores[:, -2] += 4 * boldness.search
        chosen = (options * scores.softmax(1)[:, None]).sum(2)
        return Level(chosen + change, outputs[:, :MEMORY], options.detach(), scores, descriptors)
