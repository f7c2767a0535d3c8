"""Resizing and warping of (N, C, H, W) float32. The CPU uses OpenCV, which is twice as fast."""

from collections.abc import Sequence

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models import warp


def resize(image: Tensor, size: Sequence[int]) -> Tensor:
    """Shrink by averaging, or enlarge bilinearly."""
    height, width = size
    if image.shape[-2:] == (height, width):
        return image
    shrinking = height <= image.shape[-2] and width <= image.shape[-1]
    if not image.is_cpu:
        return functional.interpolate(image, size, mode="area" if shrinking else "bilinear")
    resized = image.new_empty(*image.shape[:2], height, width)
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    for source, target in zip(image.flatten(0, 1), resized.flatten(0, 1), strict=True):
        cv2.resize(source.numpy(), (width, height), target.numpy(), interpolation=method)
    return resized


def warp_bicubic(image: Tensor, flow: Tensor) -> Tensor:
    """Sample the image along flow (N, 2, H, W), in pixels. Beyond the edge, the edge repeats."""
    if not image.is_cpu:
        return warp.backward_warp(image, flow, "bicubic")
    warped = torch.empty(image.shape)
    method = cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP
    for sources, (dx, dy), targets in zip(image.numpy(), flow.numpy(), warped.numpy(), strict=True):
        for source, target in zip(sources, targets, strict=True):
            cv2.remap(source, dx, dy, method, target, cv2.BORDER_REPLICATE)
    return warped
