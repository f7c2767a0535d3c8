"""Intermediate motion, chosen among candidates from coarse to fine and then polished."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from vfi_cli.models.base import Features, Network, Prediction, Spec
from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.chooser import Chooser, Level
from vfi_cli.models.pyramid.polisher import Polisher
from vfi_cli.models.warp import luma

SEARCH_RADII_CELLS = (5.4, 2.3)  # a coarse level has a pass for each
FINEST_SEARCH_RADII_CELLS = (1.5,)  # the finest has three quarters of all cells


@dataclass(frozen=True)
class PyramidSettings:
    width: int = 64
    dilations: tuple[int, ...] = (1, 2, 3, 1)  # one 3x3 convolution for each
    polish_width: int = 48
    polish_dilations: tuple[int, ...] = (1, 1, 1)

    def __post_init__(self) -> None:
        sizes = (self.width, self.polish_width, *self.dilations, *self.polish_dilations)
        if not 1 <= min(sizes) <= max(sizes) <= 1024:
            raise ValueError("widths and dilations must be from 1 to 1024")


@dataclass
class PyramidPrediction(Prediction):
    levels: list[Level] = field(default_factory=list)  # coarse to fine


class Pyramid(Network):
    spec = Spec(size_multiple=4, motion_pixels=1024 * 576, scales=(1, 0.75), bytes_per_pixel=400)
    Settings = PyramidSettings

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__(settings)
        self.chooser = Chooser(settings.width, settings.dilations)
        self.polisher = Polisher(settings.polish_width, settings.polish_dilations)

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
        return PyramidPrediction(**vars(prediction), levels=levels)
