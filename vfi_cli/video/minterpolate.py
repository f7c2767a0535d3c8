"""FFmpeg's own interpolator, as a baseline."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import av
import numpy as np

from vfi_cli.video.filters import filtered

_LEAST_SIDE = 32  # two of the filter's blocks


def minterpolate(
    first: np.ndarray, second: np.ndarray, times: Sequence[Fraction]
) -> list[np.ndarray]:
    """The frames at `times` in (0, 1). Images are uint8 RGB, (H, W, 3)."""
    rate = math.lcm(*(time.denominator for time in times))
    if rate <= 2 * (len(times) + 1):
        frames = _at_rate(first, second, Fraction(rate))
        return [frames[int(time * rate)] for time in times]
    return [_at_rate(first, second, 1 / time)[1] for time in times]


def _at_rate(first: np.ndarray, second: np.ndarray, rate: Fraction) -> list[np.ndarray]:
    height, width = first.shape[:2]
    chain = [
        ("format", "yuv444p"),
        ("minterpolate", f"fps={rate}:scd=none"),
        ("format", "rgb24"),
    ]
    # The filter works on a pair once it has seen one frame more.
    made = filtered(_frames(first, second, second), chain)
    return [frame.to_ndarray()[:height, :width] for frame in made]


def _frames(*images: np.ndarray) -> Iterator[av.VideoFrame]:
    for number, image in enumerate(images):
        padding = [(0, max(_LEAST_SIDE - side, 0)) for side in image.shape[:2]]
        frame = av.VideoFrame.from_ndarray(np.pad(image, [*padding, (0, 0)], "edge"), "rgb24")
        frame.pts, frame.time_base = number, Fraction(1)
        yield frame
