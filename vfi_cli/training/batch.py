"""What every source of training data yields."""

from dataclasses import dataclass

from torch import Tensor


@dataclass
class Batch:
    """Frames are float32 RGB, (N, 3, H, W) in [0, 1]."""

    first: Tensor
    middle: Tensor
    second: Tensor
    t: Tensor  # (N, 1, 1, 1): the middle frame's time
    flows: Tensor | None = None  # (N, 4, H, W): (dx, dy) in pixels from the middle to each input
    # (N, 4, H / 4, W / 4): from each input to the other, of the nearest thing in each 4x4 pixels
    crossings: Tensor | None = None
