"""Sampling pictures along flow."""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.base import Prediction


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
    if prediction.flows is not None:
        flows = resize(prediction.flows, size)
        first = backward_warp(first, flows[:, :2], "bicubic")
        second = backward_warp(second, flows[:, 2:], "bicubic")
    frame = torch.lerp(second, first, resize(prediction.mask, size))
    return frame if prediction.residual is None else frame + prediction.residual
