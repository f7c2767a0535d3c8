"""Fetch values from where each cell's offset leads, or take them there.

Offsets are (dx, dy) in pixels, which are half cells: (N, 2, h, w), or (N, 2, K, h, w) for several.
"""

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.kernels import suits_opencv
from vfi_cli.models.pyramid.cells import constant

REMAP_LIMIT = 32767  # OpenCV's, on rows and columns


def _places(offsets: Tensor, start: int = 0, step: int = 1) -> tuple[Tensor, Tensor]:
    """The columns and rows reached, on a grid where cell i is at `start + step * i`."""
    height, width = offsets.shape[-2:]
    across = torch.arange(start, start + step * width, step, device=offsets.device).float()
    down = torch.arange(start, start + step * height, step, device=offsets.device).float()
    dx, dy = offsets.unbind(1)
    return across.add(dx, alpha=step / 2), down[:, None].add(dy, alpha=step / 2)


def sample(values: Tensor, offsets: Tensor) -> Tensor:
    """Bilinear samples of values given for each cell, or else for each pixel corner."""
    height, width = values.shape[-2:]
    places = _places(offsets, 1, 2) if width > offsets.shape[-1] else _places(offsets)
    x, y = (place.flatten(1, -2) for place in places)
    if suits_opencv(values, x) and max(height, width, x.shape[1]) < REMAP_LIMIT:
        found = _remap(values, x, y)
    else:
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], 1)
        found = functional.grid_sample(
            values, grid.permute(0, 2, 3, 1), "bilinear", "border", align_corners=False
        )
    return found.unflatten(2, offsets.shape[2:-1])


def _remap(values: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """OpenCV does one, three or four channels at a time, in a fifth of torch's time."""
    found = values.new_empty(*values.shape[:2], *x.shape[1:])
    step = 1 if values.shape[1] == 2 else 4
    arrays = (tensor.numpy() for tensor in (values, found, x, y))
    for planes, targets, columns, rows in zip(*arrays, strict=True):
        for start in range(0, len(planes), step):
            image = cv2.merge(list(planes[start : start + step]))
            image = cv2.remap(image, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            cv2.split(image, list(targets[start : start + step]))
    return found


def splat(values: Tensor, offsets: Tensor) -> Tensor:
    """Add each cell's values (N, C, h, w) to the four cells around where its offset leads."""
    count, channels, height, width = values.shape
    x, y = _places(offsets, 1)  # a margin takes what leaves the picture
    x, y = x.clamp_(0, width + 1 - 1e-3), y.clamp_(0, height + 1 - 1e-3)
    left, top, pitch = x.floor(), y.floor(), width + 2
    across, down = (torch.stack([1 - share, share], 1) for share in (x - left, y - top))
    shares = (down[:, :, None] * across[:, None]).flatten(1, 2)
    corners = constant((0, 1, pitch, pitch + 1), offsets.device)[:, None, None]
    index = (left.add_(top, alpha=pitch)[:, None] + corners).long().view(count, 1, -1)
    parts = (values[:, :, None] * shares[:, None]).flatten(2)
    totals = values.new_zeros(count, channels, (height + 2) * pitch)
    totals = totals.scatter_add_(2, index.expand_as(parts), parts)
    return totals.unflatten(2, (height + 2, pitch))[..., 1:-1, 1:-1]


def outside(offsets: Tensor) -> Tensor:
    """Whether they lead beyond the picture's edge, (N, 1, h, w) from 0 to 1."""
    (height, width), (x, y) = offsets.shape[-2:], _places(offsets)
    across = x.sub_((width - 1) / 2).abs_().sub_((width - 1) / 2)
    down = y.sub_((height - 1) / 2).abs_().sub_((height - 1) / 2)
    return across.maximum(down).clamp_(0, 1)[:, None]
