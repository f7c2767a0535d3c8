"""The middle frame's motion, chosen from coarse to fine, then carried to each time and polished."""

import itertools
from dataclasses import dataclass, field

import torch
from torch import Tensor

from vfi_cli.models.base import Features, Network, Prediction, Shared, Spec
from vfi_cli.models.pyramid import candidates, cells
from vfi_cli.models.pyramid.carrier import Carrier
from vfi_cli.models.pyramid.chooser import Boldness, Chooser, Level
from vfi_cli.models.pyramid.polisher import Polisher
from vfi_cli.models.pyramid.shake import measure_shake, shaken
from vfi_cli.models.warp import luma

SEARCH_RADII_CELLS = (5.4, 2.3)  # a coarse level has a pass for each
FINEST_RADIUS_CELLS = 3.2
COARSE_BOLDNESS, FINEST_BOLDNESS = Boldness(leftover=0.4), Boldness(search=0.4)


@dataclass(frozen=True)
class PyramidSettings:
    width: int = 64
    dilations: tuple[int, ...] = (1, 2, 3, 1, 4, 1)  # one 3x3 convolution for each
    finest_width: int = 48  # that level has three quarters of all cells
    finest_dilations: tuple[int, ...] = (1, 2, 3, 1)
    polish_width: int = 48
    polish_dilations: tuple[int, ...] = (1, 1, 1)

    def __post_init__(self) -> None:
        dilations = (*self.dilations, *self.finest_dilations, *self.polish_dilations)
        sizes = (self.width, self.finest_width, self.polish_width, *dilations)
        if not 1 <= min(sizes) <= max(sizes) <= 1024:
            raise ValueError("widths and dilations must be from 1 to 1024")


@dataclass
class PyramidPrediction(Prediction):
    levels: list[Level] = field(default_factory=list)  # coarse to fine, for the middle frame


class Pyramid(Network):
    spec = Spec(
        size_multiple=4,
        matches=True,
        motion_pixels=1024 * 576,
        scales=(1, 0.75),
        bytes_per_pixel=400,
    )
    Settings = PyramidSettings

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__(settings)
        self.coarse = Chooser(settings.width, settings.dilations, candidates.COARSE)
        self.finest = Chooser(settings.finest_width, settings.finest_dilations, candidates.FINEST)
        self.carrier = Carrier()
        self.polisher = Polisher(settings.polish_width, settings.polish_dilations)

    def encode(self, frame: Tensor) -> Features:
        return [luma(frame), *cells.descriptor_pyramid(frame)]

    def match(self, first: Features, second: Features) -> Shared:
        last = self._choose(first, second, COARSE_BOLDNESS, FINEST_BOLDNESS)[-1]
        with torch.autocast(last.motion.device.type, enabled=False):
            shake = measure_shake(last.descriptors, last.motion)
        return {"motion": last.motion, "memory": last.memory, "shake": shake}

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        made = self._polish(first, second, shared["motion"], shared["memory"], t)
        return made if cells.known_zero(shared["shake"]) else shaken(made, shared["shake"], t)

    def forward(self, first: Tensor, second: Tensor, t: Tensor) -> Prediction:
        """For training: with every level, and with no boldness, which it would only unlearn.

        Nor is there shake, which a crop is too small to show.
        """
        left, right = self.encode(first), self.encode(second)
        levels = self._choose(left, right, Boldness(), Boldness())
        made = self._polish(left, right, levels[-1].motion, levels[-1].memory, t)
        return PyramidPrediction(**vars(made), levels=levels)

    def _choose(
        self, first: Features, second: Features, coarse: Boldness, finest: Boldness
    ) -> list[Level]:
        largest, *smaller = (torch.cat(pair) for pair in zip(first[1:], second[1:], strict=True))
        levels: list[Level] = []
        level = None
        for descriptors, radius in itertools.product(reversed(smaller), SEARCH_RADII_CELLS):
            level = self.coarse(descriptors, level, radius, coarse)
            levels.append(level)
        return [*levels, self.finest(largest, level, FINEST_RADIUS_CELLS, finest)]

    def _polish(
        self, first: Features, second: Features, motion: Tensor, memory: Tensor, t: Tensor
    ) -> Prediction:
        lumas, descriptors = (torch.cat(pair) for pair in zip(first[:2], second[:2], strict=True))
        return self.polisher(lumas, descriptors, t, self.carrier(motion, memory, t))
