"""Bidirectional flow from coarse to fine, splatted to each time and refined there."""

import itertools
from dataclasses import dataclass, replace

from torch import Tensor, nn

from vfi_cli.models.base import Features, Neighbour, Network, Prediction, Shared, Spec
from vfi_cli.models.ops import luma
from vfi_cli.models.pyramid import features, grid
from vfi_cli.models.pyramid.acceleration import (
    acceleration_from_blur,
    acceleration_from_labels,
    acceleration_from_neighbours,
)
from vfi_cli.models.pyramid.bending import keep_whole
from vfi_cli.models.pyramid.evidence import RefinerInputs
from vfi_cli.models.pyramid.levels import Level
from vfi_cli.models.pyramid.matcher import FeatureEncoder, Matcher
from vfi_cli.models.pyramid.patchmatch import candidates
from vfi_cli.models.pyramid.patchmatch.refiner import FlowRefiner
from vfi_cli.models.pyramid.patchmatch.selector import FlowSelector
from vfi_cli.models.pyramid.phase_correlation import with_shared_motions
from vfi_cli.models.pyramid.refiner import Refiner, soft_only_at_seams, unwarped
from vfi_cli.models.pyramid.splatting import SplatInputs, SplattedFlow, splat_inputs, splat_to_time
from vfi_cli.models.pyramid.watermark import Watermark, find_watermark, keep_watermark


@dataclass(frozen=True)
class PyramidSettings:
    """Without `refiner_widths`, these describe the network of version 1: `PatchMatchPyramid`."""

    width: int = 48  # of the matcher that serves all the coarse levels
    dilations: tuple[int, ...] = (1, 2, 4, 1, 2)  # one 3x3 convolution for each
    finest_width: int = 32  # that level has three quarters of all cells
    finest_dilations: tuple[int, ...] = (1, 2, 3, 1)
    refiner_widths: tuple[int, ...] = ()  # of the U-Net's levels, from 4x4 pixels down
    best_widths: tuple[int, ...] = ()  # of a second U-Net, which only the best quality runs
    polish_width: int = 48  # these two are of version 1's refiner
    polish_dilations: tuple[int, ...] = (1, 2, 1)

    def __post_init__(self) -> None:
        stacks = (self.dilations, self.finest_dilations, self.polish_dilations)
        widths = (self.width, self.finest_width, self.polish_width)
        sizes = (*widths, *self.refiner_widths, *self.best_widths, *itertools.chain(*stacks))
        if not (all(stacks) and 1 <= min(sizes) <= max(sizes) <= 1024):
            raise ValueError("widths and dilations must be from 1 to 1024")
        if self.best_widths and not self.refiner_widths:
            raise ValueError("best_widths needs refiner_widths")


@dataclass(kw_only=True)
class PyramidPrediction(Prediction):
    levels: list[Level]  # coarse to fine
    splatted: SplattedFlow


class Pyramid(Network):
    """What both generations of the network share. The settings decide which of them is built."""

    spec = Spec(
        size_multiple=4,
        matches=True,
        motion_pixels=1024 * 576,
        scales=(1, 0.75),
        bytes_per_pixel=400,
    )
    Settings = PyramidSettings
    # Scores are trained as odds, but a blend of two likely flows is neither, so they are raised to
    # a power. It is lower in training, where an unlikely flow must have some weight to learn by.
    INVERSE_TEMPERATURE: float
    TRAINING_INVERSE_TEMPERATURE: float
    GUIDES_ACCELERATION: bool  # see `acceleration_from_neighbours`

    def __new__(cls, settings: PyramidSettings | None = None) -> "Pyramid":
        if settings is None:  # a copy
            return super().__new__(cls)
        return super().__new__(LearnedPyramid if settings.refiner_widths else PatchMatchPyramid)

    @property
    def qualities(self) -> tuple[str, ...]:
        return (*super().qualities, "best") if self.settings.best_widths else super().qualities

    def match(self, first: Features, second: Features) -> Shared:
        pictures, levels = self._estimate_flow(list(map(grid.paired, first, second)), False)
        shared = pictures | splat_inputs(levels[-1].flow, levels[-1].hidden)._asdict()
        return shared | {"corner_luma": levels[-1].descriptors[:, :1, :-1, :-1].contiguous()}

    def motion(self, shared: Shared) -> Shared:
        return {name: shared[name] for name in (*SplatInputs._fields, "corner_luma")}

    def refine_with_neighbours(
        self, shared: Shared, before: Neighbour | None, after: Neighbour | None
    ) -> Shared:
        inputs = SplatInputs.within(shared)
        if not (before and after) and self.quality != "fast":  # whose picture is too small for blur
            acceleration = acceleration_from_blur(shared["corner_luma"], inputs.flow)
            inputs = inputs._replace(acceleration=acceleration)
        if not (before or after):
            return {"acceleration": inputs.acceleration}
        guided = self.GUIDES_ACCELERATION
        return {"acceleration": acceleration_from_neighbours(inputs, before, after, guided)}

    def predict(self, first: Features, second: Features, shared: Shared, t: Tensor) -> Prediction:
        return self._refine(shared, splat_to_time(SplatInputs.within(shared), t), t, False)[-1]

    def forward(self, first: Tensor, second: Tensor, t: Tensor, *told: Tensor) -> Prediction:
        """For training: with every level. A pair cannot show acceleration, but it may be `told`:
        each frame's, (N, 4, H / 4, W / 4) in pixels, and the trust in them.

        A frozen matcher selects as it does in a conversion.
        """
        pairs = self.encode(grid.paired(first, second))
        pictures, levels = self._estimate_flow(pairs, _learns(self.get_submodule("finest")))
        inputs = splat_inputs(levels[-1].flow, levels[-1].hidden)
        if told:
            with grid.measuring(t):
                pixels, trust = map(grid.as_pairs, told)
                found = acceleration_from_labels(
                    inputs, pixels / 2, trust, self.GUIDES_ACCELERATION
                )
            inputs = inputs._replace(acceleration=found)
        splatted = splat_to_time(inputs, t)
        *drafts, made = self._refine(pictures, splatted, t, True)
        made.drafts = drafts
        return PyramidPrediction(**vars(made), levels=levels, splatted=splatted)

    def _estimate_flow(self, pairs: Features, training: bool) -> tuple[Shared, list[Level]]:
        """What `_refine` needs of the pictures, and every pass's result, from coarse to fine."""
        raise NotImplementedError

    def _refine(
        self, pictures: Shared, splatted: SplattedFlow, t: Tensor, training: bool
    ) -> list[Prediction]:
        """Each stage's prediction."""
        raise NotImplementedError


def _learns(part: nn.Module) -> bool:
    return any(weight.requires_grad for weight in part.parameters())


class LearnedPyramid(Pyramid):
    """Learned features, a cost volume and U-Nets."""

    spec = replace(Pyramid.spec, fits_int8=True)
    INVERSE_TEMPERATURE, TRAINING_INVERSE_TEMPERATURE = 1.5, 1.0
    GUIDES_ACCELERATION = True

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__(settings)
        self.coarse_encoder = FeatureEncoder(settings.width, (1, 2, 1), keys=8, context=48)
        self.finest_encoder = FeatureEncoder(settings.finest_width, (1, 1), keys=4, context=8)
        self.coarse = Matcher(settings.width, settings.dilations, context=48, searches=True)
        self.finest = Matcher(
            settings.finest_width, settings.finest_dilations, context=8, searches=False
        )
        self.refiner = Refiner(list(filter(None, (settings.refiner_widths, settings.best_widths))))

    def encode(self, frame: Tensor) -> Features:
        """Luma, half-size YUV, and descriptors, keys and context for each level from the finest."""
        levels = features.yuv_pyramid(frame)
        encoded = [luma(frame), levels[0]]
        for index, yuv in enumerate(levels):
            encoder = self.coarse_encoder if index else self.finest_encoder
            encoded += [features.describe(yuv), *encoder(yuv)]
        return encoded

    def match(self, first: Features, second: Features) -> Shared:
        shared = super().match(first, second)
        if self.quality == "fast":
            return shared
        return shared | find_watermark(shared["yuv"][:, :1], SplatInputs.within(shared))._asdict()

    def _estimate_flow(self, pairs: Features, training: bool) -> tuple[Shared, list[Level]]:
        power = self.TRAINING_INVERSE_TEMPERATURE if training else self.INVERSE_TEMPERATURE
        lumas, yuv, *encoded = pairs
        levels: list[Level] = []
        for index in reversed(range(len(encoded) // 3)):
            matcher = self.coarse if index else self.finest
            pair = matcher.prepare(*encoded[3 * index : 3 * index + 3])
            # A second pass doubles a level's reach. It costs little but on the largest of them.
            for _ in range(2 if index >= (1 if self.quality == "best" else 2) else 1):
                levels.append(matcher(pair, levels[-1] if levels else None, power))
        if not (training or self.quality == "fast"):
            flow = with_shared_motions(levels[-1].flow, yuv[:, :1], pair.keys)
            levels[-1] = levels[-1]._replace(flow=flow)
        pictures = RefinerInputs.of(lumas, yuv[:, 1:])._asdict()
        return pictures | {"unwarped": unwarped(lumas), "yuv": yuv}, levels

    def _refine(
        self, pictures: Shared, splatted: SplattedFlow, t: Tensor, training: bool
    ) -> list[Prediction]:
        stages = range(1, 2) if self.quality == "best" else range(1)
        if training and (learning := [i for i, x in enumerate(self.refiner.stages) if _learns(x)]):
            stages = range(learning[0], learning[-1] + 1)
        inputs = RefinerInputs.within(pictures)
        made = self.refiner(inputs, pictures["unwarped"], splatted, t, stages)
        if training or self.quality == "fast":  # whose picture is too small for such wide blurs
            return made
        whole = keep_whole(soft_only_at_seams(made[0]), pictures["yuv"], splatted.fb_error, t)
        return [keep_watermark(whole, Watermark.within(pictures), t)]


class PatchMatchPyramid(Pyramid):
    """The network of version 1 weights: hand-made descriptors and a small refiner."""

    SEARCH_RADII_CELLS = (5.4, 2.3)  # a coarse level has a pass for each
    INVERSE_TEMPERATURE, TRAINING_INVERSE_TEMPERATURE = 2.0, 1.5
    GUIDES_ACCELERATION = False

    def __init__(self, settings: PyramidSettings) -> None:
        super().__init__(settings)
        self.coarse = FlowSelector(settings.width, settings.dilations, candidates.COARSE)
        self.finest = FlowSelector(
            settings.finest_width, settings.finest_dilations, candidates.FINEST
        )
        self.polisher = FlowRefiner(settings.polish_width, settings.polish_dilations)

    @property
    def refiner(self) -> nn.Module:
        """The name that recipes know it by, in either generation."""
        return self.polisher

    def encode(self, frame: Tensor) -> Features:
        levels = features.yuv_pyramid(frame)
        return [luma(frame), levels[0][:, 1:], *map(features.describe, levels)]

    def _estimate_flow(self, pairs: Features, training: bool) -> tuple[Shared, list[Level]]:
        power = self.TRAINING_INVERSE_TEMPERATURE if training else self.INVERSE_TEMPERATURE
        lumas, chromas, largest, *smaller = pairs
        levels: list[Level] = []
        level = None
        for descriptors, radius in itertools.product(reversed(smaller), self.SEARCH_RADII_CELLS):
            level = self.coarse(descriptors, level, power, radius)
            levels.append(level)
        levels.append(self.finest(largest, level, power))
        return RefinerInputs.of(lumas, chromas)._asdict(), levels

    def _refine(
        self, pictures: Shared, splatted: SplattedFlow, t: Tensor, training: bool
    ) -> list[Prediction]:
        return [self.polisher(RefinerInputs.within(pictures), splatted, t)]
