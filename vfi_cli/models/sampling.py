"""Backward and forward warping of (N, C, H, W) tensors, by OpenCV where it suits."""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.ops import constant, suits_opencv, table, to_integers

METHODS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
REMAP_LIMIT = 32767  # cv2.remap takes fewer rows and columns than this
REMAP_POINTS = 4096  # for fewer samples than this, torch's one call is the quicker
WHOLE_LATTICE_POINTS = 1 << 16


def warp(image: Tensor, flow: Tensor, mode: str = "bicubic") -> Tensor:
    """Backward warp: image(x + flow(x)). Flow is (N, 2, H, W) pixels, (dx, dy). Edges repeat."""
    if not _suits_remap(image, flow):
        warped = grid_warp(image, flow, mode)
        return to_integers(warped, 255) if image.dtype == torch.uint8 else warped
    warped = image.new_empty(image.shape)
    method = METHODS[mode] | cv2.WARP_RELATIVE_MAP
    for sources, (dx, dy), targets in zip(image.numpy(), flow.numpy(), warped.numpy(), strict=True):
        for source, target in zip(sources, targets, strict=True):
            cv2.remap(source, dx, dy, method, target, cv2.BORDER_REPLICATE)
    return warped


def grid_warp(image: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """`warp` by torch alone, which is the faster for feature maps of many channels."""
    flow = flow.float()  # float16 has no fractional part beyond column 1024
    return _grid_sample(image.float(), flow, Lattice(), mode)


class Lattice(NamedTuple):
    """Point i of a flow leads to the place `start + step * i + gain * flow`, on either axis."""

    start: int = 0
    step: int = 1
    gain: float = 1

    def places(self, flow: Tensor, within: tuple[int, ...] | None = None) -> Tensor:
        """Columns and rows, shaped as the flow, (N, 2, h, w) or (N, 2, K, h, w).

        `within` a picture of that size, they run from -1 to 1 between its edges.
        """
        terms = _lattice_terms(self, flow.shape[-2:], within, flow.device)
        gains, origins, *rest = (x[:, None] for x in terms) if flow.ndim == 5 else terms
        places = torch.addcmul(origins, flow, gains)
        for rows in rest:
            places[:, 1:].add_(rows)
        return places


@functools.cache
def _lattice_terms(
    lattice: Lattice, shape: torch.Size, within: tuple[int, ...] | None, device: torch.device
) -> list[Tensor]:
    """The gains and the points' own places, whose rows are kept apart if the lattice is large."""
    scale = np.ones(2) if within is None else 2 / np.array(within[::-1])
    shift = np.zeros(2) if within is None else scale / 2 - 1
    columns, rows = np.zeros((2, 1, shape[-1])), np.zeros((2, shape[-2], 1))
    for axis, line in enumerate((columns[0, 0], rows[1, :, 0])):
        line[:] = (lattice.start + lattice.step * np.arange(len(line))) * scale[axis] + shift[axis]
    parts = [columns, rows[1:]] if shape.numel() > WHOLE_LATTICE_POINTS else [columns + rows]
    gains = constant(tuple(lattice.gain * scale), device)[:, None, None]
    return [gains, *(table(part, device) for part in parts)]


def sample(values: Tensor, flow: Tensor, lattice: Lattice) -> Tensor:
    """Bilinear samples (N, C, ..., h, w) where a flow (N, 2, ..., h, w) leads. Edges repeat."""
    is_large = math.prod(flow.shape[2:]) >= REMAP_POINTS
    is_worth_it = _is_interleaved(values) or (values.shape[1] <= 8 and is_large)
    if is_worth_it and _suits_remap(values, flow.flatten(2, -2)):
        remap = _remap_interleaved if _is_interleaved(values) else _remap
        found = remap(values, lattice.places(flow).flatten(2, -2))
    else:
        found = _grid_sample(values, flow, lattice, "bilinear")
    return found.unflatten(2, flow.shape[2:-1])


def _grid_sample(values: Tensor, flow: Tensor, lattice: Lattice, mode: str) -> Tensor:
    grid = _grid(flow, lattice, values.shape[-2:])
    return functional.grid_sample(values, grid, mode, "border", align_corners=False)


def _grid(flow: Tensor, lattice: Lattice, size: tuple[int, ...]) -> Tensor:
    return lattice.places(flow, size).flatten(2, -2).permute(0, 2, 3, 1)


def _suits_remap(*tensors: Tensor) -> bool:
    return suits_opencv(*tensors) and all(max(x.shape[-2:]) < REMAP_LIMIT for x in tensors)


def _is_interleaved(values: Tensor) -> bool:
    return values.stride(1) == 1 and not values.is_contiguous()


def _remap(values: Tensor, places: Tensor) -> Tensor:
    """OpenCV takes a fifth of torch's time, and is quickest with one channel or four."""
    found = values.new_empty(*values.shape[:2], *places.shape[2:])
    step = 1 if values.shape[1] == 2 else 4
    arrays = (tensor.numpy() for tensor in (values, found, places))
    for planes, targets, (columns, rows) in zip(*arrays, strict=True):
        for start in range(0, len(planes), step):
            group, wanted = list(planes[start : start + step]), list(targets[start : start + step])
            if len(group) == 3:
                group, wanted = [*group, group[0]], [*wanted, wanted[0]]
            image = cv2.merge(group) if len(group) > 1 else group[0]
            image = cv2.remap(image, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            cv2.split(image, wanted)
    return found


def _remap_interleaved(values: Tensor, places: Tensor) -> Tensor:
    found = values.new_empty(len(values), *places.shape[2:], values.shape[1])
    arrays = (tensor.numpy() for tensor in (values.permute(0, 2, 3, 1), found, places))
    for image, target, (columns, rows) in zip(*arrays, strict=True):
        cv2.remap(image, columns, rows, cv2.INTER_LINEAR, target, cv2.BORDER_REPLICATE)
    return found.permute(0, 3, 1, 2)


def splat(values: Tensor, flow: Tensor, lattice: Lattice) -> Tensor:
    """Summation splatting: add values (N, C, h, w) to the four points around where a flow leads."""
    if values.is_cuda and not values.requires_grad:
        # That is the adjoint of bilinear sampling, for which torch has one kernel.
        grid = _grid(flow, lattice, values.shape[-2:])
        return torch.ops.aten.grid_sampler_2d_backward(
            values, values, grid, 0, 0, False, (True, False)
        )[0]
    # A margin of one takes whatever leaves the picture.
    places = lattice._replace(start=lattice.start + 1).places(flow)
    count, channels, height, width = values.shape
    limits = constant(((0, 0), (width + 1 - 1e-3, height + 1 - 1e-3)), places.device)
    # NaN would be an index out of bounds, after which a CUDA process cannot go on.
    places = places.nan_to_num(1).clamp(*limits[..., None, None])
    corner, pitch = places.floor(), width + 2
    part = places - corner
    across, down = torch.stack([1 - part, part], 2).unbind(1)
    weights = (down[:, :, None] * across[:, None]).flatten(1, 2)
    corners = constant((0, 1, pitch, pitch + 1), places.device)[:, None, None]
    index = (corner[:, :1].add(corner[:, 1:], alpha=pitch) + corners).long().view(count, 1, -1)
    parts = (values[:, :, None] * weights[:, None]).flatten(2)
    totals = values.new_zeros(count, channels, (height + 2) * pitch)
    totals = totals.scatter_add_(2, index.expand_as(parts), parts)
    return totals.unflatten(2, (height + 2, pitch))[..., 1:-1, 1:-1]
