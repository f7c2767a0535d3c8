"""The rendering formula, for training's RGB and for a video's own planes alike.

    moved = mask * first(x + flow_t0) + (1 - mask) * second(x + flow_t1)
    moved = lerp(moved, the same at a low resolution by the soft flows and mask, soft_opacity)
    frame = lerp(moved, (first + second) / 2, static_mask * similarity) + residual - mean(residual)

It is differentiable, and never makes the host wait for a GPU.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vfi_cli.frame import RGB, Layout
from vfi_cli.models.base import Prediction
from vfi_cli.models.ops import constant, fade_, resize, scale_flows, warp


class StaticPixels(NamedTuple):
    """What is known of two frames without any motion, whatever the time."""

    mean: Tensor  # (N, C, H, W)
    similarity: Tensor  # (N, 1, H, W), by `static_similarity`


def compose(first: Tensor, second: Tensor, prediction: Prediction) -> Tensor:
    """The frame that a prediction describes, from RGB (N, 3, H, W). It is not clamped."""
    static = None
    if prediction.static_mask is not None:
        similarity = static_similarity(luma_change(first, second, RGB))
        static = StaticPixels(first.lerp(second, 0.5), similarity)
    frame = warp_and_blend(first, second, prediction, static)
    return frame if prediction.residual is None else frame + centred(prediction.residual)


def warp_and_blend(
    first: Tensor,
    second: Tensor,
    prediction: Prediction,
    static: StaticPixels | None,
    mode: str = "bicubic",
    shrunk: Sequence[Tensor] | None = None,
) -> Tensor:
    """The formula up to the residual, for planes (N, C, H, W) with flows in their pixels.

    `mode` is the sharp layer's sampling. `shrunk` is both inputs on the soft layer's grid.
    """
    size = first.shape[-2:]
    frame = _layer(first, second, prediction.flows, prediction.mask, mode)
    if (opacity := prediction.soft_opacity) is not None:
        assert prediction.soft_flows is not None and prediction.soft_mask is not None
        height, width = opacity.shape[-2:]
        flows = scale_flows(prediction.soft_flows, width / size[1], height / size[0])
        first, second = shrunk or (resize(planes, (height, width)) for planes in (first, second))
        soft = _layer(first, second, flows, prediction.soft_mask, "bilinear")
        fade_(frame, resize(soft, size), opacity)
    if prediction.static_mask is None or static is None:
        return frame
    return fade_(frame, static.mean, resize(prediction.static_mask, size) * static.similarity)


def _layer(first: Tensor, second: Tensor, flows: Tensor | None, mask: Tensor, mode: str) -> Tensor:
    size = first.shape[-2:]
    if flows is None:
        return fade_(second.clone(), first, mask)
    first = warp(first, resize(flows[:, :2], size), mode)
    return fade_(warp(second, resize(flows[:, 2:], size), mode), first, mask)


def centred(residual: Tensor) -> Tensor:
    """Without its mean, a residual cannot make new frames flicker against their neighbours."""
    return residual - residual.mean((2, 3), keepdim=True)


def luma_change(first: Tensor, second: Tensor, layout: Layout) -> Tensor:
    """(N, 1, H, W), between two stacks that start with R, G and B."""
    red, blue = layout.matrix_coefficients
    weights = (red, 1 - red - blue, blue)
    change = torch.zeros_like(first[:, :1])
    for sign, frame in ((1, first), (-1, second)):
        for plane, weight in zip(frame.split(1, 1), weights, strict=False):
            change.add_(plane, alpha=sign * weight)
    return change


def static_similarity(difference: Tensor, white: float = 1) -> Tensor:
    """clamp((10 - |d|) / 8), for a difference d in 8-bit levels of luma: 1 up to 2, 0 from 10."""
    most = constant((10 / 8,), difference.device)
    return most.sub(difference.abs(), alpha=255 / 8 / white).clamp_(0, 1)
