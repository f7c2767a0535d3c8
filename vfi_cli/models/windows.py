"""Rectangles of a picture, so that a layer which covers little of it costs little."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from vfi_cli.models.ops import resize, suits_opencv

BANDS = 4  # more windows would cover little less
LEAST_PIXELS = 1 << 16  # in a smaller picture, finding windows takes as long as they save


class Span(NamedTuple):
    """Along one axis: from `start` to `stop` of `steps` equal parts."""

    start: int = 0
    stop: int = 1
    steps: int = 1

    def within(self, length: int) -> slice:
        return slice(self.start * length // self.steps, self.stop * length // self.steps)

    def grown(self) -> "Span":
        return Span(max(self.start - 1, 0), min(self.stop + 1, self.steps), self.steps)


class Window(NamedTuple):
    """The same part of the picture on any grid whose size is a multiple of the steps."""

    rows: Span = Span()
    columns: Span = Span()

    def of(self, x: Tensor) -> Tensor:
        """A view."""
        rows, columns = self._within(x.shape[-2:])
        return x if self == WHOLE else x[..., rows, columns]

    def resized(self, field: Tensor, size: Sequence[int]) -> Tensor:
        """`of(resize(field, size))`, without resizing the rest."""
        grown = Window(*(span.grown() for span in self))
        outer, inner = grown._within(size), self._within(size)
        part = resize(grown.of(field), [span.stop - span.start for span in outer])
        rows, columns = (
            slice(span.start - around.start, span.stop - around.start)
            for span, around in zip(inner, outer, strict=True)
        )
        return part[..., rows, columns]

    def _within(self, size: Sequence[int]) -> list[slice]:
        return [span.within(length) for span, length in zip(self, size, strict=True)]


WHOLE = Window()


def windows(weight: Tensor, size: Sequence[int]) -> list[Window]:
    """Separate windows, outside which a weight (N, 1, h, w) is 0 when it is resized to `size`.

    On a GPU, which would have to wait to learn where they are, there is one: the whole picture.
    """
    if not suits_opencv(weight) or math.prod(size) < LEAST_PIXELS:
        return [WHOLE]
    down, across = map(math.gcd, weight.shape[-2:], size)
    # Interpolation carries a weight half way into the next cell.
    is_used = np.asarray(weight.numpy().any((0, 1)), np.uint8)
    cv2.dilate(is_used, np.ones((3, 3), np.uint8), is_used)
    tall, wide = len(is_used) // down, is_used.shape[1] // across
    found = []
    for top, bottom in itertools.pairwise(sorted({down * n // BANDS for n in range(BANDS + 1)})):
        x, y, width, height = cv2.boundingRect(is_used[top * tall : bottom * tall])
        if width:
            rows = Span(top + y // tall, top + math.ceil((y + height) / tall), down)
            found.append(Window(rows, Span(x // wide, math.ceil((x + width) / wide), across)))
    return found
