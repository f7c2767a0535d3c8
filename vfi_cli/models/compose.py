"""The rendering formula, for training's RGB and for a video's own planes alike.

    moved = mask * first(x + flow_t0) + (1 - mask) * second(x + flow_t1)
    moved = lerp(moved, the same at a low resolution by the soft flows and mask, soft_opacity)
    frame = lerp(moved, (first + second) / 2, static_mask * similarity) + residual - mean(residual)

It is differentiable, and never makes the host wait for a GPU.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from vfi_cli.frame import RGB, Layout
from vfi_cli.models.base import Prediction
from vfi_cli.models.ops import constant, fade_, resize, scale_flows
from vfi_cli.models.sampling import warp
from vfi_cli.models.windows import windows


def compose(first: Tensor, second: Tensor, prediction: Prediction) -> Tensor:
    """The frame that a prediction describes, from RGB (N, 3, H, W). It is not clamped."""
    frame = warp_and_blend(
        first, second, prediction, lambda: static_similarity(luma_change(first, second, RGB))
    )
    return frame if prediction.residual is None else frame + centred(prediction.residual)


def warp_and_blend(
    first: Tensor,
    second: Tensor,
    prediction: Prediction,
    similarity: Callable[[], Tensor],
    mode: str = "bicubic",
    shrunk: Callable[[tuple[int, int]], Sequence[Tensor]] | None = None,
) -> Tensor:
    """The formula up to the residual, for planes (N, C, H, W) with flows in their pixels.

    `mode` is the sharp layer's sampling. The functions are for what a pair's times can share:
    its `static_similarity` (N, 1, H, W), and both inputs at the soft layer's size.
    """
    size = first.shape[-2:]
    frame = _layer(first, second, prediction.flows, prediction.mask, mode)
    if (opacity := prediction.soft_opacity) is not None and (seams := windows(opacity, size)):
        assert prediction.soft_flows is not None and prediction.soft_mask is not None
        height, width = small = opacity.shape[-2], opacity.shape[-1]
        flows = scale_flows(prediction.soft_flows, width / size[1], height / size[0])
        left, right = shrunk(small) if shrunk else (resize(x, small) for x in (first, second))
        soft = _layer(left, right, flows, prediction.soft_mask, "bilinear")
        for window in seams:
            window.of(frame).lerp_(window.resized(soft, size), window.resized(opacity, size))
    if (static_mask := prediction.static_mask) is not None:
        for window in windows(static_mask, size):
            held = window.resized(static_mask, size) * window.of(similarity())
            window.of(frame).lerp_(window.of(first).lerp(window.of(second), 0.5), held)
    return frame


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
    weights = constant((red, 1 - red - blue, blue), first.device).expand(len(first), 1, -1)
    left, right = (frame[:, :3].flatten(2) for frame in (first, second))
    with torch.autocast(first.device.type, enabled=False):
        change = torch.bmm(weights, left).baddbmm_(weights, right, alpha=-1)
    return change.unflatten(2, first.shape[2:])


def static_similarity(difference: Tensor, white: float = 1) -> Tensor:
    """clamp((10 - |d|) / 8), for a difference d in 8-bit levels of luma: 1 up to 2, 0 from 10.

    It overwrites the difference.
    """
    sizes = difference.abs_()
    most = constant((10 / 8,), sizes.device)
    return torch.sub(most, sizes, alpha=255 / 8 / white, out=sizes).clamp_(0, 1)
