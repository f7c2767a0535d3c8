"""A wide blur of (N, C, H, W) tensors. Trained weights depend on its shape."""

import functools

import cv2
import numpy as np
import torch
from torch import Tensor

from vfi_cli.models.ops import planes_of, suits_opencv, table

TWO_BOXES = np.array([1, 2, 3, 2, 1], np.float32) / 9


def wide_blur(x: Tensor, halvings: int) -> Tensor:
    """A smooth mean over about 2 ** (halvings + 2) cells each way."""
    if suits_opencv(x):
        blurred = x.new_empty(x.shape)
        for source, target in planes_of(x, blurred):
            _blur_plane(source, halvings, target)
        return blurred
    # The blur is linear and separable, so it is a matrix on either side.
    planes = x.flatten(0, 1)
    down, across = (
        _blur_matrix(n, halvings, x.device).expand(len(planes), -1, -1) for n in x.shape[-2:]
    )
    with torch.autocast(x.device.type, enabled=False):
        return torch.bmm(torch.bmm(down.mT, planes), across).view(x.shape)


def _blur_plane(plane: np.ndarray, halvings: int, target: np.ndarray) -> None:
    """Halve, take the mean of each 3x3 neighbourhood twice, and enlarge. Edges repeat."""
    for _ in range(halvings):
        below, right = (n % 2 for n in plane.shape)
        if below or right:
            plane = cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE)
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    plane = cv2.sepFilter2D(plane, -1, TWO_BOXES, TWO_BOXES, borderType=cv2.BORDER_REFLECT)
    cv2.resize(plane, target.shape[::-1], target)


@functools.cache
def _blur_matrix(length: int, halvings: int, device: torch.device) -> Tensor:
    """Row i is the blur of a line that is 1 at i."""
    lines = np.eye(length, dtype=np.float32)[:, None]
    for line in lines:
        _blur_plane(line, halvings, line)
    return table(lines[:, 0], device)
