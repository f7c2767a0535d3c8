"""The image pyramid, described cell by cell.

A cell is 2x2 pixels of its level, and lengths are in that level's pixels. Both frames of a pair
are handled at once, as a batch of 2N in which each first frame is followed by its second.
"""

import functools

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.kernels import resize
from vfi_cli.models.warp import luma

COARSEST_CELLS = 12  # halving stops when the shorter side has no more cells than this
CHANNELS = 5  # of a descriptor: Y, U and V, then luma's slope across and down
COLOURS = 3


@functools.cache
def constant(values: tuple, device: torch.device) -> Tensor:
    """A table kept on its device, since a CUDA graph cannot hold a copy from the host."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def paired(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([first, second], 1).flatten(0, 1)


def sides(pairs: Tensor) -> tuple[Tensor, Tensor]:
    return pairs[0::2], pairs[1::2]


def swapped(pairs: Tensor) -> Tensor:
    """For each frame, what the other one has."""
    return paired(*reversed(sides(pairs)))


def side_by_side(pairs: Tensor) -> Tensor:
    """From (2N, C, h, w) to (N, 2C, h, w)."""
    return pairs.unflatten(0, (-1, 2)).flatten(1, 2)


def halve(image: Tensor) -> Tensor:
    """Filter with (1, 3, 3, 1) and take every other pixel, padding so that the sizes stay even."""
    height, width = image.shape[-2:]
    x = functional.pad(image, (1, 1 + -width % 4, 1, 1 + -height % 4), "replicate")
    x = (x[..., :-3:2, :] + x[..., 3::2, :]).add_(x[..., 1:-2:2, :] + x[..., 2:-1:2, :], alpha=3)
    x = (x[..., :-3:2] + x[..., 3::2]).add_(x[..., 1:-2:2] + x[..., 2:-1:2], alpha=3)
    return x / 64


def yuv_pyramid(frame: Tensor) -> list[Tensor]:
    """An RGB frame at half its size, a quarter and so on."""
    rgb = halve(frame)
    y = luma(rgb)
    levels = [torch.cat([y - 0.5, rgb[:, 2:] - y, rgb[:, :1] - y], 1)]
    while len(levels) < 2 or min(levels[-1].shape[-2:]) > 2 * COARSEST_CELLS:
        levels.append(halve(levels[-1]))
    return levels


def describe(yuv: Tensor) -> Tensor:
    """The descriptor of the cell around every pixel corner, (N, 5, H + 1, W + 1)."""
    x = functional.pad(yuv, (1, 1, 1, 1), "replicate")
    rows, rise = x[..., 1:, :] + x[..., :-1, :], x[:, :1, 1:] - x[:, :1, :-1]
    colour = (rows[..., 1:] + rows[..., :-1]) / 4
    across = (rows[:, :1, :, 1:] - rows[:, :1, :, :-1]) / 2
    return torch.cat([colour, across, (rise[..., 1:] + rise[..., :-1]) / 2], 1)


def own(descriptors: Tensor) -> Tensor:
    """The descriptors of the cells themselves, (N, 5, h, w)."""
    return descriptors[..., 1::2, 1::2]


def total(x: Tensor, axis: int) -> Tensor:
    """The sum along an axis of two or more, which torch is slow at where it is short."""
    first, second, *rest = x.unbind(axis)
    return functools.reduce(Tensor.add_, rest, first + second)


def span(vectors: Tensor) -> Tensor:
    """The sum of magnitudes along axis 1: a cheap length."""
    return total(vectors.abs(), 1)[:, None]


def length(vectors: Tensor) -> Tensor:
    return torch.hypot(vectors[:, :1], vectors[:, 1:])


def slopes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The change from each value's one neighbour to its other, across and down."""
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    return x[..., 1:-1, 2:] - x[..., 1:-1, :-2], x[..., 2:, 1:-1] - x[..., :-2, 1:-1]


def box(x: Tensor) -> Tensor:
    """The mean of each 3x3 neighbourhood."""
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    x = (x[..., :-2, :] + x[..., 1:-1, :]).add_(x[..., 2:, :])
    return (x[..., :-2] + x[..., 1:-1]).add_(x[..., 2:]).mul_(1 / 9)


def dilate(x: Tensor) -> Tensor:
    """The greatest of each 3x3 neighbourhood."""
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    x = x[..., :-2, :].maximum(x[..., 1:-1, :]).maximum(x[..., 2:, :])
    return x[..., :-2].maximum(x[..., 1:-1]).maximum(x[..., 2:])


def pool(x: Tensor) -> Tensor:
    """The mean of each 2x2 block. This and the two above take a fraction of torch's time."""
    if x.shape[-2] % 2 or x.shape[-1] % 2:
        x = functional.pad(x, (0, x.shape[-1] % 2, 0, x.shape[-2] % 2), "replicate")
    x = x[..., ::2, :] + x[..., 1::2, :]
    return (x[..., ::2] + x[..., 1::2]).mul_(0.25)


def surroundings(x: Tensor, halvings: int) -> Tensor:
    """A smooth mean over about 2 ** (halvings + 2) cells each way."""
    size = x.shape[-2:]
    for _ in range(halvings):
        x = pool(x)
    return resize(box(box(x)), size)


def double(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Values on the next finer grid, which may be a cell short of twice the size."""
    return resize(x, (2 * x.shape[-2], 2 * x.shape[-1]))[..., : size[0], : size[1]]
