"""Changes of memory layout. On a CPU, OpenCV makes them in a third of torch's time."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.ops import suits_opencv


def planar(activations: Tensor) -> Tensor:
    """In float32 and channel by channel, as flows and masks are worked on."""
    x = activations
    if not x.is_cpu or x.requires_grad or x.stride(1) != 1:
        return x.to(torch.float32, memory_format=torch.contiguous_format)
    return _transposed(x.flatten(2).mT).view(x.shape).float()


def interleaved(x: Tensor) -> Tensor:
    """Channels-last, where that is quicker to convolve, to sample and to cut into tiles."""
    if not x.is_cpu or x.requires_grad:
        return x
    return _transposed(x.flatten(2)).mT.unflatten(2, x.shape[2:])


def _transposed(matrices: Tensor) -> Tensor:
    """Of (N, rows, columns), as a copy."""
    made = matrices.new_empty(matrices.mT.shape)
    for source, target in zip(_bits(matrices).numpy(), _bits(made).numpy(), strict=True):
        cv2.transpose(source, target)
    return made


def select(x: Tensor, index: Tensor) -> Tensor:
    """x[..., index], for indices within range. On a CPU, NumPy takes a third of torch's time."""
    if not x.is_cpu or x.requires_grad:
        return x.gather(-1, index.expand(*x.shape[:-1], -1))
    return torch.from_numpy(_bits(x).numpy().take(index.numpy(), -1, mode="wrap")).view(x.dtype)


def _bits(x: Tensor) -> Tensor:
    return x.view(torch.int16) if x.itemsize == 2 else x  # NumPy has no bfloat16


def pixel_shuffle(x: Tensor, side: int) -> Tensor:
    """From (N, C side², h, w) to (N, C, h side, w side)."""
    if not suits_opencv(x):
        return functional.pixel_shuffle(x, side)
    count, _, height, width = x.shape
    rows = cv2.merge(list(x.reshape(-1, side, height * width).numpy().swapaxes(0, 1)))
    blocks = torch.from_numpy(rows).view(count, -1, side, height, width * side)
    return blocks.transpose(2, 3).flatten(2, 3)


def pixel_unshuffle(x: Tensor, side: int) -> Tensor:
    """From (N, C, h side, w side) to (N, C side², h, w)."""
    if not suits_opencv(x):
        return functional.pixel_unshuffle(x, side)
    height, width = (n // side for n in x.shape[-2:])
    rows = x.unflatten(2, (height, side)).transpose(2, 3).reshape(-1, height * width, side)
    planes = x.new_empty(len(rows), side, height * width)
    cv2.split(rows.numpy(), list(planes.numpy().swapaxes(0, 1)))
    return planes.view(len(x), -1, height, width)
