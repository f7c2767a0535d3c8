"""Resizing, fading and rounding of (N, C, H, W) tensors.

Like the modules beside it, this chooses between OpenCV, which is several times faster on a CPU, and
torch, which has gradients and runs on any device. On a CPU, planes of uint8 stay as they are.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

LUMA = (0.299, 0.587, 0.114)  # BT.601. Trained weights depend on it.


def suits_opencv(*tensors: Tensor) -> bool:
    kinds = (torch.float32, torch.uint8)
    return all(x.is_cpu and x.dtype in kinds and not x.requires_grad for x in tensors)


def planes_of(*tensors: Tensor) -> Iterator[tuple[np.ndarray, ...]]:
    """Corresponding two-dimensional views."""
    return zip(*(itertools.chain(*x.numpy()) for x in tensors), strict=True)


@functools.cache
def constant(values: tuple, device: torch.device) -> Tensor:
    """A table kept on its device, since a CUDA graph cannot hold a copy from the host."""
    return table(np.array(values), device)


def table(values: np.ndarray, device: torch.device) -> Tensor:
    """For a cache, from which training may take what a conversion left."""
    with torch.inference_mode(False):
        return torch.from_numpy(values.astype(np.float32, order="C")).to(device)


def luma(frame: Tensor) -> Tensor:
    """(N, 1, H, W) from RGB."""
    red, green, blue = frame[:, 0:1], frame[:, 1:2], frame[:, 2:3]
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def half_log_(x: Tensor) -> Tensor:
    """log(x) / 2, of values above 0, which it may overwrite."""
    if not x.is_cpu:
        return torch.xlogy(constant((0.5,), x.device), x)
    if not (suits_opencv(x) and x.is_contiguous()):
        return x.log_().mul_(0.5)
    rows = x.view(-1, x.shape[-1]).numpy()
    cv2.log(rows, rows)
    return x.mul_(0.5)


def resize(image: Tensor, size: Sequence[int]) -> Tensor:
    """Shrink by averaging, or enlarge bilinearly. Values are not scaled, even a flow's."""
    height, width = size
    if image.shape[-2:] == (height, width):
        return image
    shrinking = height <= image.shape[-2] and width <= image.shape[-1]
    if not suits_opencv(image):
        (down, spare_rows), (across, spare_columns) = map(divmod, image.shape[-2:], size)
        if not (spare_rows or spare_columns):
            return functional.avg_pool2d(image, (down, across))
        # torch's "area" takes whole pixels only, which shifts them by up to half of one.
        return functional.interpolate(image, size, mode="bilinear", antialias=shrinking)
    resized = image.new_empty(*image.shape[:2], height, width)
    halvings, method = _shrinking(image.shape[-2:], size) if shrinking else (0, cv2.INTER_LINEAR)
    for source, target in planes_of(image, resized):
        for _ in range(halvings):
            source = cv2.resize(source, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        cv2.resize(source, (width, height), target, interpolation=method)
    return resized


def _shrinking(source: Sequence[int], target: Sequence[int]) -> tuple[int, int]:
    """How often to halve, and the method for the rest. Any other mean takes OpenCV far longer."""
    (rows, columns), (height, width), halvings = source, target, 0
    while rows > 2 * height and columns > 2 * width and rows % 2 == columns % 2 == 0:
        rows, columns, halvings = rows // 2, columns // 2, halvings + 1
    slight = max(rows / height, columns / width) < (1.4 if halvings else 1.2)  # too little to alias
    return halvings, cv2.INTER_LINEAR if slight else cv2.INTER_AREA


def fade_(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """lerp(start, end, weight) in place, for a float32 weight (N, 1, h, w) on any grid."""
    size = start.shape[-2:]
    if start.dtype != torch.uint8:
        return start.lerp_(end, resize(weight, size))
    shares = resize(to_integers(weight * 255, 255), size).expand_as(start)
    for faded, other, share in planes_of(start, end, shares):
        cv2.multiply(faded, ~share, faded, 1 / 255)
        cv2.add(faded, cv2.multiply(other, share, scale=1 / 255), faded)
    return start


def to_integers(samples: Tensor, peak: int) -> Tensor:
    """Rounded and clamped, in the narrowest type that holds `peak`."""
    dtype = torch.uint8 if peak <= 255 else torch.uint16
    if samples.dtype == dtype:
        return samples
    if peak != 255 or not suits_opencv(samples):
        return samples.clamp(0, peak).round_().to(dtype)
    integers = torch.empty(samples.shape, dtype=dtype)
    for source, target in planes_of(samples, integers):  # in one pass, where torch takes three
        cv2.addWeighted(source, 1, source, 0, 0, target, cv2.CV_8U)
    return integers


def scale_flows(flows: Tensor, across: float, down: float) -> Tensor:
    """For channels that alternate between dx and dy."""
    scaled = flows * across
    if down != across:
        scaled[:, 1::2] *= down / across
    return scaled


def resize_bilinear(image: Tensor, size: tuple[int, ...]) -> Tensor:
    """Unlike `resize`, this does not average when it shrinks, and always uses torch."""
    if image.shape[-2:] == size:
        return image
    return functional.interpolate(image, size, mode="bilinear")
