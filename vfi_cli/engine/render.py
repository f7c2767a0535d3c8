"""Apply a prediction to planes of any size and depth, with no round trip through RGB."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vfi_cli.engine.frames import Frame, coding, mix
from vfi_cli.models.base import Prediction, Shared
from vfi_cli.models.kernels import resize, warp
from vfi_cli.models.warp import agreement


@dataclass(eq=False)
class Pair:
    """Two frames, and the work on them that every time between them shares."""

    first: Frame
    second: Frame
    shared: Shared | None = None  # the estimator's work on this pair

    def stacks(self) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(self.first.stacks, self.second.stacks, strict=True)

    @functools.cached_property
    def unmoved(self) -> list[tuple[Tensor, Tensor]]:
        """For each stack: the frames' mean, and how far they agree at each sample."""
        layout, first, second = self.first.layout, self.first.planes, self.second.planes
        matrix, _ = coding(layout)
        if layout.colours == "rgb":
            red, blue = layout.luma_weights
            weights = np.array([[red, 1 - red - blue, blue]])
            change = mix([*first[:3], *second[:3]], np.hstack([weights, -weights]))
        else:
            change = first[0] - second[0]
        agreed = agreement(change, white=float(matrix[0].sum()))
        if layout.alpha:
            agreed *= agreement(first[-1] - second[-1], white=layout.peak)
        return [(a.lerp(b, 0.5), resize(agreed, a.shape[-2:])) for a, b in self.stacks()]


def render(pair: Pair, prediction: Prediction) -> Frame:
    """The frame that a prediction describes. Its flows are in the first plane's pixels."""
    layout, stacks = pair.first.layout, []
    for index, (left, right) in enumerate(pair.stacks()):
        size = left.shape[-2:]
        if prediction.flows is not None:
            step = (1, 1) if size == pair.first.size else layout.chroma_step
            flows = scale_flows(prediction.flows, 1 / step[0], 1 / step[1])
            left = warp(left, resize(flows[:, :2], size))
            right = warp(right, resize(flows[:, 2:], size))
        stack = torch.lerp(right, left, resize(prediction.mask, size))
        if prediction.still is not None:
            mean, agreed = pair.unmoved[index]
            stack.lerp_(mean, resize(prediction.still, size) * agreed)
        stacks.append(stack)
    frame = Frame(stacks, layout)
    if prediction.residual is not None:
        _add_residual(frame, prediction.residual)
    return frame


def scale_flows(flows: Tensor, across: float, down: float) -> Tensor:
    scaled = flows * across
    if down != across:
        scaled[:, 1::2] *= down / across
    return scaled


def _add_residual(frame: Frame, residual: Tensor) -> None:
    # Without its mean, a residual cannot make new frames flicker against their neighbours.
    centred = residual - residual.mean((2, 3), keepdim=True)
    changes = mix(centred.split(1, 1), coding(frame.layout)[0]).split(1, 1)
    for plane, change in zip(frame.planes, changes, strict=False):  # alpha has none
        plane.add_(resize(change, plane.shape[-2:]))
