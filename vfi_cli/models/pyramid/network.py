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
SEARCH_RADIUS_CELLS = 4.3
LAST_SEARCH_RADIUS_CELLS = 1.5  # the finest level has three quarters of all cells
MATCH_CHANNELS = 2 * cells.CHANNELS + 4 + 1


@dataclass(frozen=True)
class PyramidSettings:
    width: int = 64
    dilations: tuple[int, ...] = (1, 2, 1, 1)  # one 3x3 convolution for each
    polish_width: int = 48
    polish_dilations: tuple[int, ...] = (1, 1, 1)


class Level(NamedTuple):
    """One level's result. Vectors are in its own pixels."""

    motion: Tensor  # (N, 2, h, w)
    memory: Tensor  # (N, MEMORY, h, w)
    options: Tensor  # (N, 2, CANDIDATES, h, w)
    scores: Tensor  # (N, CANDIDATES, h, w): the options' logits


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
        x = self.enter(torch.cat(measurements, 1).contiguous(memory_format=torch.channels_last))
        if memory is not None:
            x = x + self.recall(memory)
        for layer in self.layers:
            x = layer(functional.relu(x)).add_(x)
        return self.head(functional.relu(x))


def match(descriptors: Tensor, motion: Tensor, t: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Both frames' descriptors warped to t, and MATCH_CHANNELS that say how well they meet."""
    places = cells.reach(motion[:, :, None], t)
    pair = cells.sample(descriptors, places)[:, :, 0]
    left, right = pair.chunk(2)
    return pair, [
        squash(left + right, 0.4) * 2,
        squash(left - right, 0.04),
        evidence.visibility(places[:, :, 0]),
        (2 * t - 1).expand_as(left[:, :1]),
    ]


class Chooser(nn.Module):
    """Weighs candidate motions by how well each matches. One serves every level."""

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__()
        inputs = MATCH_CHANNELS + 2 * CANDIDATES + 2 * (CANDIDATES - len(NUDGES)) + 1
        self.trunk = Trunk(inputs, settings.width, settings.dilations, MEMORY + 2 + CANDIDATES)

    def forward(
        self, descriptors: Tensor, t: Tensor, motion: Tensor, memory: Tensor | None, radius: float
    ) -> Level:
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            pair, measurements = match(descriptors, motion, t)
            changes, merit = evidence.search(pair, t, radius)
            options = evidence.candidates(motion, changes)
            left, right = cells.sample(descriptors, cells.reach(options, t)).chunk(2)
            mismatch = left.sub_(right).abs_()
            colour, slope = mismatch[:, : cells.COLOURS].sum(1), mismatch[:, cells.COLOURS :].sum(1)
            leaps = options[:, :, len(NUDGES) :] - motion[:, :, None]
            measurements += [level_of(colour), level_of(slope), level_of(merit)]
            measurements.append(squash(leaps, 2).flatten(1, 2))
            fit = level_of(cells.box(colour.add_(slope)))
        outputs = self.trunk(measurements, memory)
        decision = outputs[:, MEMORY:].float().contiguous()
        scores = 4 * (decision[:, 2:] - fit)
        chosen = (options * scores.softmax(1)[:, None]).sum(2)
        return Level(chosen + decision[:, :2], outputs[:, :MEMORY], options, scores)


class Polisher(nn.Module):
    """Looks at warped luma pixel by pixel to correct both flows and to blend the frames."""

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__()
        inputs = MATCH_CHANNELS + 3 * 16 + 10 + 2 + 2
        self.trunk = Trunk(inputs, settings.polish_width, settings.polish_dilations, 4 * 5 + 16)

    def forward(
        self, lumas: Tensor, descriptors: Tensor, t: Tensor, level: Level
    ) -> PyramidPrediction:
        height, width = lumas.shape[-2:]
        motion = cells.double(2 * level.motion, (height // 2, width // 2))
        with torch.no_grad(), torch.autocast(t.device.type, enabled=False):
            _, measurements = match(descriptors, level.motion, t)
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
        change, shift, still = functional.pixel_shuffle(outputs[:, :20], 2).split(2, 1)
        lead = functional.pixel_shuffle(outputs[:, 20:], 4)
        motion, shift = motion + change, shift * (2 * t * (1 - t))
        return PyramidPrediction(
            flows=torch.cat([shift - t * motion, shift + (1 - t) * motion], 1),
            mask=torch.sigmoid(2 * lead - t.logit()),
            still=torch.sigmoid(4 * still - 2),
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
            size = cells.grid_size(descriptors)
            if levels:
                motion = cells.double(2 * levels[-1].motion.detach(), size)
                memory = cells.double(levels[-1].memory, size)
            else:
                motion, memory = t.new_zeros(len(t), 2, *size), None
            last = descriptors is pyramid[0]
            radius = LAST_SEARCH_RADIUS_CELLS if last else SEARCH_RADIUS_CELLS
            levels.append(self.chooser(descriptors, t, motion, memory, radius))
        prediction = self.polisher(lumas, pyramid[0], t, levels[-1])
        prediction.levels = levels
        return prediction
