"""Intermediate motion, chosen among candidates from coarse to fine and then polished."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.models.base import Features, Network, Prediction, Spec
from vfi_cli.models.pyramid import cells, evidence
from vfi_cli.models.pyramid.evidence import CANDIDATES, NUDGES, level_of, squash
from vfi_cli.models.warp import agreement, backward_warp, luma, resize

MEMORY = 16  # channels that a level hands to the next
SEARCH_RADII_CELLS = (5.4, 2.3)  # a coarse level has a pass for each
FINEST_SEARCH_RADII_CELLS = (1.5,)  # the finest has three quarters of all cells
TRAITS = {  # of a candidate motion, with the weight that each has before training
    "colour mismatch": 0.2,
    "slope mismatch": 0.1,
    "leftover that it does not explain": 0.6,
    "ends already claimed": 0.1,
    "distance from the present motion": 0.3,
    "mismatch of the area": 0.8,
    "claims and leftover of the area": 0.3,
}
MATCH_CHANNELS = 2 * cells.CHANNELS + 8 + 1


@dataclass(frozen=True)
class PyramidSettings:
    width: int = 64
    dilations: tuple[int, ...] = (1, 2, 3, 1)  # one 3x3 convolution for each
    polish_width: int = 48
    polish_dilations: tuple[int, ...] = (1, 1, 1)


class Level(NamedTuple):
    """One level's result. Vectors are in its own pixels."""

    motion: Tensor  # (N, 2, h, w)
    memory: Tensor  # (N, MEMORY, h, w)
    options: Tensor  # (N, 2, CANDIDATES, h, w)
    scores: Tensor  # (N, CANDIDATES, h, w): the options' logits
    descriptors: Tensor  # (2N, 5, 2h + 1, 2w + 1): of the first frames and then the second

    @property
    def lead(self) -> Tensor:
        """How much more the first frame is to be trusted than the second, as a logit."""
        return 2 * self.memory[:, :1].float()


@dataclass
class PyramidPrediction(Prediction):
    levels: list[Level] = field(default_factory=list)  # coarse to fine


class Trunk(nn.Module):
    """Residual convolutions from measurements and memory to outputs that start near zero."""

    def __init__(self, inputs: int, width: int, dilations: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.enter = nn.Conv2d(inputs, width, 1)
        self.recall = nn.Conv2d(MEMORY, width, 1, bias=False)
        self.layers = nn.ModuleList(nn.Conv2d(width, width, 3, 1, d, d) for d in dilations)
        self.head = nn.Conv2d(width, outputs, 1)
        for parameter in self.head.parameters():
            nn.init.normal_(parameter, std=0.004)

    def forward(self, measurements: list[Tensor], memory: Tensor | None) -> Tensor:
        # As a matrix product, the first convolution also turns the planes channels-last for free.
        planes = torch.cat(measurements, 1)
        weight = self.enter.weight.flatten(1).T.expand(len(planes), -1, -1)
        x = torch.bmm(planes.flatten(2).mT, weight).add_(self.enter.bias)
        x = x.unflatten(1, planes.shape[2:]).permute(0, 3, 1, 2)
        if memory is not None:
            x = x + self.recall(memory)
        for layer in self.layers:
            x = layer(functional.relu(x)).add_(x)
        return self.head(functional.relu(x))


class Match:
    """Both frames' descriptors warped to t, and MATCH_CHANNELS that say how well they meet."""

    def __init__(self, descriptors: Tensor, motion: Tensor, t: Tensor) -> None:
        places = cells.reach(motion[:, :, None], t)
        self.pair = cells.sample(descriptors, places)[:, :, 0]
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
            (2 * t - 1).expand_as(left[:, :1]),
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
    """TRAITS of every option, each (N, CANDIDATES, h, w), and each the better for being low."""
    places = cells.reach(options, t)
    sides = (cells.sample(part, places).chunk(2) for part in descriptors.split(4, 1))
    y, u, v, across, down = (x for left, right in sides for x in left.sub_(right).abs_().unbind(1))
    colour, slope = (y + u).add_(v), across + down
    taken = torch.maximum(*cells.sample(match.claims[:, 1:2], places)[:, 0].chunk(2))
    taken = taken.clamp_(max=1.25).sub_(0.6).mul_(2)
    leftover = torch.mul(*cells.sample(match.claims[:, 2:], places)[:, 0].chunk(2)).sqrt_()
    gain = squash(leftover.sub_(colour, alpha=0.5).relu_(), 0.05).mul_(-2)
    leap = squash((options - options[:, :, :1]).abs_().sum(1), 3)
    area = level_of(cells.box(colour + slope))
    return [level_of(colour), level_of(slope), gain, taken, leap, area, cells.box(taken + gain)]


class Chooser(nn.Module):
    """Weighs candidate motions by their traits. One serves every level."""

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__()
        inputs = MATCH_CHANNELS + 4 * CANDIDATES + 2 * (CANDIDATES - len(NUDGES)) + 1
        outputs = MEMORY + 2 + len(TRAITS) + CANDIDATES
        self.trunk = Trunk(inputs, settings.width, settings.dilations, outputs)

    def forward(self, descriptors: Tensor, t: Tensor, before: Level | None, radius: float) -> Level:
        motion, unblended, memory = inherit(before, len(t), descriptors)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            match = Match(descriptors, motion, t)
            changes, merit = evidence.search(match.pair, match.leftover, t, radius)
        options = evidence.candidates(motion, unblended, changes)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            traits = appraise(match, descriptors, options, t)
            leaps = squash(options[:, :, len(NUDGES) :] - motion[:, :, None], 2).flatten(1, 2)
        outputs = self.trunk([*match.measurements, *traits[:4], leaps, level_of(merit)], memory)
        decision = outputs[:, MEMORY:].float().contiguous()
        change, emphases, scores = decision.split([2, len(TRAITS), CANDIDATES], 1)
        # The network says how much each trait matters here, which serves for all options alike.
        for trait, usual, emphasis in zip(
            traits, TRAITS.values(), emphases.split(1, 1), strict=True
        ):
            scores = torch.addcmul(scores, trait, emphasis + usual, value=-1)
        scores = 4 * scores
        chosen = (options * scores.softmax(1)[:, None]).sum(2)
        return Level(chosen + change, outputs[:, :MEMORY], options.detach(), scores, descriptors)


def firm(share: Tensor) -> Tensor:
    """Exactly 0 or 1 where a share is nearly so, with the gradient left as it was."""
    return share + ((share * 1.4 - 0.2).clamp(0, 1) - share).detach()


class Polisher(nn.Module):
    """Looks at warped luma pixel by pixel to correct both flows and to blend the frames."""

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__()
        inputs = MATCH_CHANNELS + 3 * 16 + 10 + 2 + 2
        self.trunk = Trunk(inputs, settings.polish_width, settings.polish_dilations, 4 * 6)

    def forward(
        self, lumas: Tensor, descriptors: Tensor, t: Tensor, level: Level
    ) -> PyramidPrediction:
        height, width = lumas.shape[-2:]
        half = (height // 2, width // 2)
        motion = cells.double(2 * level.motion, half)
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            measurements = Match(descriptors, level.motion, t).measurements
            full = resize(motion, (height, width))
            flows = torch.cat([-t * full, (1 - t) * full])
            left, right = backward_warp(lumas, flows).chunk(2)
            mean, difference = (left + right) / 2, left - right
            unmoved = agreement(torch.sub(*lumas.chunk(2)))
            blocks = functional.pixel_unshuffle(mean, 4)
            measurements += [
                squash(blocks - blocks.mean(1, keepdim=True), 0.05),
                functional.pixel_unshuffle(squash(difference, 0.04), 4),
                functional.pixel_unshuffle(unmoved, 4),
                evidence.gradient_step(mean, difference),
                squash(level.motion - cells.box(level.motion), 0.25),
                squash(level.motion, 0.5),
            ]
        outputs = self.trunk(measurements, level.memory).float().contiguous()
        change, shift, lead, still = functional.pixel_shuffle(outputs, 2).split([2, 2, 1, 1], 1)
        lead = lead + cells.double(level.lead.contiguous(), half)
        motion, shift = motion + change, shift * (2 * t * (1 - t))
        return PyramidPrediction(
            flows=torch.cat([shift - t * motion, shift + (1 - t) * motion], 1),
            mask=torch.sigmoid(lead - t.logit()),
            still=firm(torch.sigmoid(4 * still - 2)),
        )


class Pyramid(Network):
    spec = Spec(size_multiple=4, motion_pixels=1024 * 576, bytes_per_pixel=400)
    Settings = PyramidSettings

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__(settings)
        self.chooser = Chooser(settings)
        self.polisher = Polisher(settings)

    def encode(self, frame: Tensor) -> Features:
        return [luma(frame), *cells.descriptor_pyramid(frame)]

    def predict(self, first: Features, second: Features, t: Tensor) -> Prediction:
        lumas, *pyramid = (torch.cat(pair) for pair in zip(first, second, strict=True))
        levels: list[Level] = []
        for descriptors in reversed(pyramid):
            finest = descriptors is pyramid[0]
            for radius in FINEST_SEARCH_RADII_CELLS if finest else SEARCH_RADII_CELLS:
                levels.append(self.chooser(descriptors, t, levels[-1] if levels else None, radius))
        prediction = self.polisher(lumas, pyramid[0], t, levels[-1])
        prediction.levels = levels
        return prediction
