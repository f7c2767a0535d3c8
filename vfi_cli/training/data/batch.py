"""What every source of training data yields."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Frames are float32 RGB, (N, 3, H, W) in [0, 1]. Flows are (dx, dy) in pixels."""

    first: Tensor
    middle: Tensor
    second: Tensor
    t: Tensor  # (N, 1, 1, 1): the middle frame's time
    flows: Tensor  # (N, 4, H, W): flow_t0 and flow_t1
    flows_known: Tensor  # (N, 1, 1, 1): 1 where `flows` holds the truth, and otherwise 0
    # (N, 4, H / 4, W / 4): flow_01 and flow_10, of the nearest thing in each 4x4 pixels
    end_flows: Tensor
    end_flows_known: Tensor  # (N, 2, H / 4, W / 4): the trust in each of them, from 0 to 1
    accelerations: Tensor  # of the same things, with the pair's duration as the unit of time

    @classmethod
    def unlabelled(cls, frames: Tensor, t: Tensor) -> "Batch":
        """From the frames of all three times, (N, 3, 3, H, W), with time on axis 2."""
        count, (height, width) = len(frames), frames.shape[-2:]
        flows, unknown = frames.new_zeros(count, 4, height, width), torch.zeros_like(t)
        first, middle, second = (frame.contiguous() for frame in frames.unbind(2))
        blocks = flows[..., ::4, ::4]
        return cls(first, middle, second, t, flows, unknown, blocks, blocks[:, :2], blocks)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        return cls(*map(torch.cat, zip(*batches, strict=True)))

    def part(self, rows: slice) -> "Batch":
        return Batch(*(field[rows] for field in self))
