"""Frames on the device, still in their own planes, and pairs of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from vfi_cli.frame import Layout
from vfi_cli.models.base import Features, Neighbour, Shared
from vfi_cli.models.compose import luma_change, static_similarity
from vfi_cli.models.ops import resize, to_integers

LARGEST_FLOAT_SAMPLE = 1e30  # weighted sums of such samples are still finite in float32
type Size = tuple[int, int]


@dataclass(eq=False)
class DeviceFrame:
    """Stacks (N, C, h, w) of the planes that share a size: unrounded float32, or else uint8."""

    stacks: list[Tensor]
    layout: Layout
    features: Features | None = None  # the estimator's work on this frame
    luma: Tensor | None = None  # likewise, at the fast quality
    shrunk: dict[tuple[int, Size], Tensor] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        height, width = self.stacks[0].shape[-2:]
        return height, width

    @property
    def planes(self) -> list[Tensor]:
        """Each is (N, 1, h, w)."""
        return [plane for stack in self.stacks for plane in stack.split(1, 1)]

    def shrink(self, index: int, size: Size) -> Tensor:
        """A stack at a smaller size, kept for all the frames that are made of this one."""
        if (index, size) not in self.shrunk:
            self.shrunk[index, size] = resize(self.stacks[index], size)
        return self.shrunk[index, size]


@dataclass(eq=False)
class FramePair:
    """Two frames in a row. Their match also serves the pairs on either side."""

    first: DeviceFrame
    second: DeviceFrame
    matched: Shared = field(default_factory=dict)  # filled in place, so neighbours can hold it

    def shrink(self, index: int, size: Size) -> list[Tensor]:
        return [end.shrink(index, size) for end in (self.first, self.second)]


@dataclass(eq=False)
class PairContext:
    """A pair to make frames in, and the work on it that all its times share."""

    pair: FramePair
    before: Neighbour | None = None
    after: Neighbour | None = None
    beside: Sequence[FramePair] = ()  # whose matches those two hold
    refined: Shared = field(default_factory=dict)  # the pair's match, corrected by theirs
    _similarity: dict[Size, Tensor] = field(default_factory=dict)

    def similarity(self, size: Size) -> Tensor:
        """The frames' `static_similarity`, for planes of this size."""
        if size not in self._similarity:
            whole = self.pair.first.size
            found = self._find_similarity() if size == whole else self.similarity(whole)
            self._similarity[size] = resize(found, size)
        return self._similarity[size]

    def _find_similarity(self) -> Tensor:
        first, second = self.pair.first, self.pair.second
        layout, (matrix, _) = first.layout, coding(first.layout)
        if layout.colours == "rgb":
            change = luma_change(first.stacks[0], second.stacks[0], layout)
        else:
            change = first.planes[0] - second.planes[0]
        similarity = static_similarity(change, white=float(matrix[0].sum()))
        if layout.alpha:
            similarity *= static_similarity(first.planes[-1] - second.planes[-1], white=layout.peak)
        return similarity


def coding(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The matrix (planes, 3) and offsets that turn RGB in [0, 1] into colour samples."""
    red, blue = layout.matrix_coefficients
    luma = np.array([red, 1 - red - blue, blue])
    step = (layout.peak + 1) / 256
    full = layout.full_range or layout.bits == 32
    black, span, swing = (
        (0, layout.peak, layout.peak) if full else (16 * step, 219 * step, 224 * step)
    )
    if layout.colours == "yuv":
        u, v = ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)
        return np.stack([luma * span, u * swing, v * swing]), np.array(
            [black, 128 * step, 128 * step]
        )
    rows = np.eye(3) if layout.colours == "rgb" else luma[None]
    return rows * span, np.full(len(rows), black)


def mix(planes: Sequence[Tensor], matrix: np.ndarray, offsets: np.ndarray | None = None) -> Tensor:
    """Weighted sums of (N, 1, h, w) planes, one channel for each row of the matrix."""
    mixed = planes[0].new_empty(len(planes[0]), len(matrix), *planes[0].shape[-2:])
    for index, channel in enumerate(mixed.split(1, 1)):
        channel.fill_(0 if offsets is None else float(offsets[index]))
        for plane, weight in zip(planes, matrix[index].tolist(), strict=True):
            if weight:
                channel.add_(plane, alpha=weight)
    return mixed


def model_input(frame: DeviceFrame, size: tuple[int, int]) -> Tensor:
    """What a viewer sees, (N, 3, h, w) in [0, 1], with anything transparent laid over grey."""
    matrix, offsets = coding(frame.layout)
    inverse = np.linalg.inv(matrix) if len(matrix) == 3 else np.ones((3, 1)) / matrix.sum()
    planes = [resize(plane, size).float() for plane in frame.planes]
    rgb = mix(planes[: len(matrix)], inverse, -inverse @ offsets).clamp_(0, 1)
    if frame.layout.alpha:
        rgb.sub_(0.5).mul_(planes[-1] / frame.layout.peak).add_(0.5)
    return rgb


def rgb_frame(rgb: Tensor) -> DeviceFrame:
    return DeviceFrame([rgb.float()], Layout("rgb", bits=32, full_range=True))


def finite(samples: Tensor) -> Tensor:
    """Float samples with NaN as black and infinity as white, since either would spread."""
    limit = min(LARGEST_FLOAT_SAMPLE, torch.finfo(samples.dtype).max)
    return samples.nan_to_num(0, 1, 0).clamp_(-limit, limit)


def rounded(frame: DeviceFrame) -> list[Tensor]:
    """The stacks in the layout's own type."""
    if frame.layout.bits == 32:
        return [stack.clamp(min=0) for stack in frame.stacks]
    return [to_integers(stack, frame.layout.peak) for stack in frame.stacks]
