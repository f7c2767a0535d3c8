"""A local cost volume, as in PWC-Net (Sun et al., 2018), computed as matrix products."""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.layouts import select
from vfi_cli.models.ops import constant
from vfi_cli.models.pyramid.levels import Offsets, disc
from vfi_cli.models.pyramid.trunk import autocast_dtype

RADIUS_CELLS = 5.4  # Trained weights depend on this, the next three and NEARNESS.
OFFSETS = disc(RADIUS_CELLS)
INVERSE_TEMPERATURE = 24
PEAK_FLOOR = 0.65
TILE_CELLS = 8
REACH = int(RADIUS_CELLS)
WINDOW_CELLS = TILE_CELLS + 2 * REACH
SQUARE = tuple((x, y) for y in range(-REACH, REACH + 1) for x in range(-REACH, REACH + 1))
NEARNESS = tuple(((x, y) in OFFSETS) / (1 + (x * x + y * y) / 4) for x, y in SQUARE)


def tiled(x: Tensor, margin: int = 0) -> Tensor:
    """From (N, C, h, w) to (N, rows, columns, cells, C): each tile with a margin around it."""
    right, below = -x.shape[3] % TILE_CELLS, -x.shape[2] % TILE_CELLS
    x = x.permute(0, 2, 3, 1).to(autocast_dtype(x))  # before the margins multiply the bytes
    x = functional.pad(x, (0, 0, margin, margin + right, margin, margin + below))
    side = TILE_CELLS + 2 * margin
    return x.unfold(1, side, TILE_CELLS).unfold(2, side, TILE_CELLS).movedim(3, 5).flatten(3, 4)


def correlate(own_tiles: Tensor, other: Tensor) -> Tensor:
    """volume[k](x) = own(x) . other(x + OFFSETS[k]), from (N, C, h, w) to (N, K, h, w).

    Each of `tiled(own)` is multiplied with all of the window around it. That is three times the
    products needed, but one matrix product is far quicker than K shifted ones.
    """
    products = (tiled(other, REACH) @ own_tiles.mT).flatten(3)
    tiles = select(products, _wanted_products(other.device))
    volume = tiles.unflatten(3, (TILE_CELLS, TILE_CELLS, -1)).transpose(2, 3).flatten(3, 4)
    return volume.flatten(1, 2)[:, : other.shape[2], : other.shape[3]].permute(0, 3, 1, 2)


def soft_argmax(volume: Tensor) -> Tensor:
    """sum_k softmax(volume)_k OFFSETS[k], as (N, 2, h, w) in pixels, which are half cells."""
    # Cosines cannot overflow, and on a CPU torch's exp2 is far quicker than its exp or softmax.
    gain = constant((INVERSE_TEMPERATURE / math.log(2),), volume.device)
    return _mean_offset((volume * gain).exp2_(), OFFSETS)


def peak_centroid(own: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The centroid of what is near the peak of the correlation, and the peak's height.

    Of several alike, such as snowflakes, the nearest is taken. It has no gradients, and is for so
    few channels that shifted products are the quicker.
    """
    height, width = own.shape[-2:]
    shifted = functional.pad(other, (REACH,) * 4).unfold(2, height, 1).unfold(3, width, 1)
    first, *rest = zip(shifted.unbind(1), own[:, :, None, None].unbind(1), strict=True)
    scores = torch.mul(*first, out=own.new_empty(first[0].shape))
    for factors in rest:
        scores.addcmul_(*factors)
    scores = scores.flatten(1, 2).mul_(constant(NEARNESS, own.device)[:, None, None])
    peak = scores.amax(1, keepdim=True)  # at least the corners' 0
    weights = scores.sub_(peak, alpha=PEAK_FLOOR).relu_()
    return _mean_offset(weights, SQUARE, 1e-5), peak


def _mean_offset(weights: Tensor, offsets: Offsets, damping: float = 0) -> Tensor:
    table = constant(_in_pixels(offsets), weights.device)
    sums = torch.bmm(table.expand(len(weights), -1, -1), weights.flatten(2))
    moments, total = sums.unflatten(2, weights.shape[2:]).split([2, 1], 1)
    return moments / (total + damping if damping else total)


@functools.cache
def _in_pixels(offsets: Offsets) -> tuple:
    """Rows of dx, of dy and of ones."""
    return tuple(zip(*((2 * x, 2 * y, 1) for x, y in offsets), strict=True))


@functools.cache
def _wanted_products(device: torch.device) -> Tensor:
    """For each cell of a tile and each offset, its place among the tile's products."""
    cells = [(x, y) for y in range(TILE_CELLS) for x in range(TILE_CELLS)]
    places = [
        ((y + dy + REACH) * WINDOW_CELLS + x + dx + REACH) * len(cells) + cell
        for cell, (x, y) in enumerate(cells)
        for dx, dy in OFFSETS
    ]
    with torch.inference_mode(False):
        return torch.tensor(places, device=device)
