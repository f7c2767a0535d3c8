"""Resizing, warping, sampling and splatting of (N, C, H, W) tensors.

This is the only place that chooses between OpenCV, which is several times faster on a CPU, and
torch, which has gradients and runs on any device. On a CPU, planes of uint8 are resized, warped and
faded as they are.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

METHODS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
REMAP_LIMIT = 32767  # cv2.remap takes fewer rows and columns than this
REMAP_POINTS = 4096  # for fewer samples than this, torch's one call is the quicker
WHOLE_LATTICE_POINTS = 1 << 16
TWO_BOXES = np.array([1, 2, 3, 2, 1], np.float32) / 9
LUMA = (0.299, 0.587, 0.114)  # BT.601. Trained weights depend on it.


def suits_opencv(*tensors: Tensor) -> bool:
    kinds = (torch.float32, torch.uint8)
    return all(x.is_cpu and x.dtype in kinds and not x.requires_grad for x in tensors)


def _planes(*tensors: Tensor) -> Iterator[tuple[np.ndarray, ...]]:
    """Corresponding two-dimensional views."""
    return zip(*(itertools.chain(*x.numpy()) for x in tensors), strict=True)


def _suits_remap(*tensors: Tensor) -> bool:
    return suits_opencv(*tensors) and all(max(x.shape[-2:]) < REMAP_LIMIT for x in tensors)


@functools.cache
def constant(values: tuple, device: torch.device) -> Tensor:
    """A table kept on its device, since a CUDA graph cannot hold a copy from the host."""
    return _table(np.array(values), device)


def _table(values: np.ndarray, device: torch.device) -> Tensor:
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
    for source, target in _planes(image, resized):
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


def wide_blur(x: Tensor, halvings: int) -> Tensor:
    """A smooth mean over about 2 ** (halvings + 2) cells each way."""
    if suits_opencv(x):
        blurred = x.new_empty(x.shape)
        for source, target in _planes(x, blurred):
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
    return _table(lines[:, 0], device)


def fade_(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """lerp(start, end, weight) in place, for a float32 weight (N, 1, h, w) on any grid."""
    size = start.shape[-2:]
    if start.dtype != torch.uint8:
        return start.lerp_(end, resize(weight, size))
    shares = resize(to_integers(weight * 255, 255), size).expand_as(start)
    for faded, other, share in _planes(start, end, shares):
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
    for source, target in _planes(samples, integers):  # in one pass, where torch takes three
        cv2.addWeighted(source, 1, source, 0, 0, target, cv2.CV_8U)
    return integers


def scale_flows(flows: Tensor, across: float, down: float) -> Tensor:
    """For channels that alternate between dx and dy."""
    scaled = flows * across
    if down != across:
        scaled[:, 1::2] *= down / across
    return scaled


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


def resize_bilinear(image: Tensor, size: tuple[int, ...]) -> Tensor:
    """Unlike `resize`, this does not average when it shrinks, and always uses torch."""
    if image.shape[-2:] == size:
        return image
    return functional.interpolate(image, size, mode="bilinear")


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
            places[:, 1:] += rows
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
    return [gains, *(_table(part, device) for part in parts)]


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
