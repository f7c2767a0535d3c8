"""Operations on (N, C, H, W), by OpenCV where it can do them, since it is faster than torch."""

from collections.abc import Sequence

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.warp import backward_warp

METHODS = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}


def suits_opencv(*tensors: Tensor) -> bool:
    return all(x.is_cpu and x.dtype == torch.float32 and not x.requires_grad for x in tensors)


def log_(x: Tensor) -> Tensor:
    """In place, of values above 0."""
    if not (suits_opencv(x) and x.is_contiguous()):
        return x.log_()
    rows = x.view(-1, x.shape[-1]).numpy()
    cv2.log(rows, rows)
    return x


def resize(image: Tensor, size: Sequence[int]) -> Tensor:
    """Shrink by averaging, or enlarge bilinearly."""
    height, width = size
    if image.shape[-2:] == (height, width):
        return image
    shrinking = height <= image.shape[-2] and width <= image.shape[-1]
    if not suits_opencv(image):
        return functional.interpolate(image, size, mode="area" if shrinking else "bilinear")
    resized = image.new_empty(*image.shape[:2], height, width)
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    for source, target in zip(image.flatten(0, 1), resized.flatten(0, 1), strict=True):
        cv2.resize(source.numpy(), (width, height), target.numpy(), interpolation=method)
    return resized


def warp(image: Tensor, flow: Tensor, mode: str = "bicubic") -> Tensor:
    """Sample the image along flow (N, 2, H, W), in pixels. Beyond the edge, the edge repeats."""
    if not suits_opencv(image, flow):
        return backward_warp(image, flow, mode)
    warped = torch.empty(image.shape)
    method = METHODS[mode] | cv2.WARP_RELATIVE_MAP
    for sources, (dx, dy), targets in zip(image.numpy(), flow.numpy(), warped.numpy(), strict=True):
        for source, target in zip(sources, targets, strict=True):
            cv2.remap(source, dx, dy, method, target, cv2.BORDER_REPLICATE)
    return warped
