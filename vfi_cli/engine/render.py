"""Apply a prediction to planes of any size and depth, with no round trip through RGB."""

import functools
import math

import torch
from torch import Tensor

from vfi_cli.engine.frames import DeviceFrame, FramePair, PairContext, Size, coding
from vfi_cli.engine.gpu import CudaGraphCache
from vfi_cli.frame import Layout
from vfi_cli.models.base import Fields, Prediction
from vfi_cli.models.compose import centred, warp_and_blend
from vfi_cli.models.ops import resize

NEAREST_PIXELS = 1600 * 900  # from here up, half a pixel's error hardly shows


class Renderer:
    """On a CPU, a pair's times share what they can. On CUDA, each is one graph's replay."""

    def __init__(self, device: torch.device, fast: bool) -> None:
        self.fast = fast
        self._graphs = CudaGraphCache(_render_stacks) if device.type == "cuda" else None

    def __call__(self, context: PairContext, fields: Fields) -> DeviceFrame:
        if self._graphs is None:
            return render_planes(context, Prediction.of(fields), self.fast)
        first, second = context.pair.first, context.pair.second
        stacks = self._graphs(first.stacks, second.stacks, first.layout, fields, self.fast)
        return DeviceFrame(stacks, first.layout)


def _render_stacks(
    first: list[Tensor], second: list[Tensor], layout: Layout, fields: Fields, fast: bool
) -> list[Tensor]:
    pair = FramePair(DeviceFrame(first, layout), DeviceFrame(second, layout))
    return render_planes(PairContext(pair), Prediction.of(fields), fast).stacks


def render_planes(context: PairContext, prediction: Prediction, fast: bool) -> DeviceFrame:
    """The frame that a prediction describes. Its flows are in the first plane's pixels."""
    first, second = context.pair.first, context.pair.second
    frame = DeviceFrame([], first.layout)
    for index, (left, right) in enumerate(zip(first.stacks, second.stacks, strict=True)):
        scaled, size = prediction, (left.shape[-2], left.shape[-1])
        if size != first.size:
            across, down = first.layout.chroma_subsampling
            scaled = prediction.with_flows_scaled(1 / across, 1 / down)
        similarity = functools.partial(context.similarity, size)
        shrunk = functools.partial(context.pair.shrink, index)
        mode = _sampling(first.size, size != first.size, fast)
        frame.stacks.append(warp_and_blend(left, right, scaled, similarity, mode, shrunk))
    if prediction.residual is not None:
        _add_residual(frame, centred(prediction.residual))
    return frame


def _sampling(size: Size, is_subsampled: bool, fast: bool) -> str:
    """Subsampled chroma is too smooth to gain by bicubic sampling."""
    if fast and math.prod(size) >= NEAREST_PIXELS:
        return "nearest"
    return "bilinear" if fast or is_subsampled else "bicubic"


def _add_residual(frame: DeviceFrame, residual: Tensor) -> None:
    """Through the frame's own matrix. Alpha has none, and nor has chroma if it is grey."""
    matrix = coding(frame.layout)[0]
    if residual.shape[1] == 1:
        matrix = matrix.sum(1, keepdims=True)
    resized = functools.cache(lambda size: resize(residual, size).split(1, 1))
    for plane, row in zip(frame.planes, matrix.tolist(), strict=False):
        for channel, weight in enumerate(row):
            if abs(weight) > 1e-6:
                plane.add_(resized(plane.shape[-2:])[channel], alpha=weight)
