"""Both frames' motion, chosen from coarse to fine, then carried to each time and polished."""

import itertools
from dataclasses import dataclass

from torch import Tensor

from vfi_cli.models.base import Features, Neighbour, Network, Prediction, Shared, Spec
from vfi_cli.models.pyramid import candidates, cells
from vfi_cli.models.pyramid.carrier import Cargo, Carried, carry, pack
from vfi_cli.models.pyramid.chooser import Chooser, Level
from vfi_cli.models.pyramid.curve import curve
from vfi_cli.models.pyramid.polisher import Polisher, View
from vfi_cli.models.pyramid.shake import shake
from vfi_cli.models.warp import luma

SEARCH_RADII_CELLS = (5.4, 2.3)  # a coarse level has a pass for each
# Scores are trained as odds, but a blend of two likely motions is neither, so they are raised to a
# power. It is lower in training, where an unlikely motion must still have some weight to learn by.
DECISIVENESS, TRAINING_DECISIVENESS = 2.0, 1.5


@dataclass(frozen=True)
class PyramidSettings:
    width: int = 48
    dilations: tuple[int, ...] = (1, 2, 4, 1, 2)  # one 3x3 convolution for each
    finest_width: int = 32  # that level has three quarters of all cells
    finest_dilations: tuple[int, ...] = (1, 2, 3, 1)
    polish_width: int = 48
    polish_dilations: tuple[int, ...] = (1, 2, 1)

    def __post_init__(self) -> None:
        dilations = (*self.dilations, *self.finest_dilations, *self.polish_dilations)
        sizes = (self.width, self.finest_width, self.polish_width, *dilations)
        if not 1 <= min(sizes) <= max(sizes) <= 1024:
            raise ValueError("widths and dilations must be from 1 to 1024")


@dataclass(kw_only=True)
class PyramidPrediction(Prediction):
    levels: list[Level]  # coarse to fine
    carried: Carried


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
        self.polisher = Polisher(settings.polish_width, settings.polish_dilations)

    def encode(self, frame: Tensor) -> Features:
        levels = cells.yuv_pyramid(frame)
        return [luma(frame), levels[0][:, 1:], *map(cells.describe, levels)]

    def match(self, first: Features, second: Features) -> Shared:
        view, levels = self._study(first, second, DECISIVENESS)
        cargo = pack(levels[-1])
        cargo = cargo._replace(acceleration=shake(levels[-1].descriptors, cargo.motion))
        return view._asdict() | cargo._asdict()

    def steer(self, shared: Shared, before: Neighbour | None, after: Neighbour | None) -> Shared:
        return shared | {"acceleration": curve(Cargo.within(shared), before, after)}

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        view = View(*(shared[name] for name in View._fields))
        return self.polisher(view, carry(Cargo.within(shared), t), t)

    def forward(self, first: Tensor, second: Tensor, t: Tensor) -> Prediction:
        """For training: with every level, and with no shake, which a crop is too small to show."""
        view, levels = self._study(self.encode(first), self.encode(second), TRAINING_DECISIVENESS)
        carried = carry(pack(levels[-1]), t)
        made = self.polisher(view, carried, t)
        return PyramidPrediction(**vars(made), levels=levels, carried=carried)

    def _study(
        self, first: Features, second: Features, decisiveness: float
    ) -> tuple[View, list[Level]]:
        lumas, chromas, largest, *smaller = map(cells.paired, first, second)
        levels: list[Level] = []
        level = None
        for descriptors, radius in itertools.product(reversed(smaller), SEARCH_RADII_CELLS):
            level = self.coarse(descriptors, level, decisiveness, radius)
            levels.append(level)
        return View.of(lumas, chromas), [*levels, self.finest(largest, level, decisiveness)]
