"""Sampling pictures along flow."""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.base import Prediction

LUMA = (0.299, 0.587, 0.114)


def luma(frame: Tensor) -> Tensor:
    """(N, 1, H, W) from RGB."""
    red, green, blue = frame[:, 0:1], frame[:, 1:2], frame[:, 2:3]
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def agreement(difference: Tensor, white: float = 1) -> Tensor:
    """How nearly a difference in luma is no change: 1 up to two 8-bit levels, and 0 from ten."""
    return difference.abs().mul_(-255 / 8 / white).add_(10 / 8).clamp_(0, 1)


def resize(image: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize (N, C, h, w) bilinearly. The values are not scaled, even if they are a flow."""
    if image.shape[-2:] == size:
        return image
    return functional.interpolate(image, size, mode="bilinear")


def backward_warp(image: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """Sample image (N, C, H, W) along flow (N, 2, H, W), given in pixels as (dx, dy)."""
    height, width = image.shape[-2:]
    flow = flow.float()  # float16 has no fractional part beyond column 1024
    across = torch.arange(1 - width, width, 2, device=flow.device) / width
    down = torch.arange(1 - height, height, 2, device=flow.device)[:, None] / height
    x, y = across.add(flow[:, 0], alpha=2 / width), down.add(flow[:, 1], alpha=2 / height)
    grid = torch.stack([x, y], 1).permute(0, 2, 3, 1)
    return functional.grid_sample(image.float(), grid, mode, "border", align_corners=False)


def compose(first: Tensor, second: Tensor, prediction: Prediction) -> Tensor:
    """The frame that a prediction describes, from (N, C, H, W) inputs. It is not clamped."""
    size = first.shape[-2:]
    left, right = first, second
    if prediction.flows is not None:
        flows = resize(prediction.flows, size)
        left = backward_warp(first, flows[:, :2], "bicubic")
        right = backward_warp(second, flows[:, 2:], "bicubic")
    frame = torch.lerp(right, left, resize(prediction.mask, size))
    if prediction.still is not None:
        held = resize(prediction.still, size) * agreement(luma(first - second))
        frame = torch.lerp(frame, (first + second) / 2, held)
    return frame if prediction.residual is None else frame + prediction.residual
