"""The image pyramid, described cell by cell.

A cell is 2x2 pixels of its level. Motion is one vector a cell, on the grid of a frame in
between: the whole way from the first frame to the second, as (dx, dy) in the level's pixels.
"""

import functools

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.warp import luma, resize

COARSEST_CELLS = 12  # halving stops when the shorter side has no more cells than this
CHANNELS = 5  # of a descriptor: Y, U and V, then luma's slope across and down
COLOURS = 3
REMAP_LIMIT = 32767  # OpenCV's, on rows and columns


@functools.cache
def constant(values: tuple, device: torch.device) -> Tensor:
    """A table kept on its device, since a CUDA graph cannot hold a copy from the host."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def known_zero(x: Tensor) -> bool:
    """Whether work on it can be left out. A GPU is never asked, since that would stall it."""
    return x.is_cpu and not x.any()


def halve(image: Tensor) -> Tensor:
    """Filter with (1, 3, 3, 1) and take every other pixel, padding so that the sizes stay even."""
    height, width = image.shape[-2:]
    x = functional.pad(image, (1, 1 + -width % 4, 1, 1 + -height % 4), "replicate")
    x = (x[..., :-3:2, :] + x[..., 3::2, :]).add_(x[..., 1:-2:2, :] + x[..., 2:-1:2, :], alpha=3)
    x = (x[..., :-3:2] + x[..., 3::2]).add_(x[..., 1:-2:2] + x[..., 2:-1:2], alpha=3)
    return x / 64


def describe(yuv: Tensor) -> Tensor:
    """The descriptor of the cell around every pixel corner, (N, 5, H + 1, W + 1)."""
    x = functional.pad(yuv, (1, 1, 1, 1), "replicate")
    rows, rise = x[..., 1:, :] + x[..., :-1, :], x[:, :1, 1:] - x[:, :1, :-1]
    colour = (rows[..., 1:] + rows[..., :-1]) / 4
    across = (rows[:, :1, :, 1:] - rows[:, :1, :, :-1]) / 2
    return torch.cat([colour, across, (rise[..., 1:] + rise[..., :-1]) / 2], 1)


def descriptor_pyramid(frame: Tensor) -> list[Tensor]:
    """Descriptors of an RGB frame at half its size, a quarter and so on."""
    rgb = halve(frame)
    y = luma(rgb)
    levels = [torch.cat([y - 0.5, rgb[:, 2:] - y, rgb[:, :1] - y], 1)]
    while min(levels[-1].shape[-2:]) > 2 * COARSEST_CELLS:
        levels.append(halve(levels[-1]))
    return [describe(level) for level in levels]


def grid_size(descriptors: Tensor) -> tuple[int, int]:
    """A level's height and width in cells."""
    return descriptors.shape[-2] // 2, descriptors.shape[-1] // 2


def follow(motions: Tensor, shares: Tensor) -> Tensor:
    """Where S shares (S, N, 1, 1, 1) of K motions (N, 2, K, h, w) lead from each cell.

    The result is (S * N, 2, K, h, w), with -1 and 1 at the picture's edges.
    """
    height, width = motions.shape[-2:]
    across = torch.arange(1 - width, width, 2, device=shares.device) / width
    down = torch.arange(1 - height, height, 2, device=shares.device)[:, None] / height
    x = torch.addcmul(across, motions[:, 0], shares / width)
    y = torch.addcmul(down, motions[:, 1], shares / height)
    return torch.stack([x, y], 2).flatten(0, 1)


def reach(motions: Tensor, t: Tensor) -> Tensor:
    """Where motions on the grid of time t lead in the first frames and then the second."""
    return follow(motions, torch.stack([-t, 1 - t]))


def sample(values: Tensor, places: Tensor) -> Tensor:
    """Values given for each cell or each pixel corner, at places from `reach`: (2N, C, K, h, w)."""
    grid, at_corners = places.flatten(2, 3).permute(0, 2, 3, 1), _at_corners(values, places)
    found = functional.grid_sample(values, grid, "bilinear", "border", at_corners)
    return found.unflatten(2, places.shape[2:4])


def sample_channels(values: Tensor, places: Tensor) -> list[Tensor]:
    """What `sample` gives, channel by channel and without gradients.

    On a CPU this is OpenCV's work, since it does four channels in a fifth of torch's time.
    """
    grid = places.flatten(2, 3)
    if not values.is_cpu or max(grid.shape) >= REMAP_LIMIT:
        return list(sample(values, places).unbind(1))
    last = torch.tensor([values.shape[-1] - 1, values.shape[-2] - 1]).view(2, 1, 1)
    maps = (grid * ((last + (not _at_corners(values, places))) / 2)).add_(last / 2).numpy()
    channels: list[Tensor] = []
    for group in values.split(4 if values.shape[1] >= 4 else 1, 1):
        found = values.new_empty(len(values), *grid.shape[2:], group.shape[1])
        for planes, (x, y), target in zip(group.numpy(), maps, found.numpy(), strict=True):
            cv2.remap(cv2.merge(list(planes)), x, y, cv2.INTER_LINEAR, target, cv2.BORDER_REPLICATE)
        channels += found.unflatten(1, places.shape[2:4]).unbind(-1)
    return channels


def _at_corners(values: Tensor, places: Tensor) -> bool:
    return values.shape[-1] > places.shape[-1]


def splat(places: Tensor, values: Tensor) -> Tensor:
    """Add each cell's values (N, C, h, w) to the four cells around its place (N, 2, h, w)."""
    count, channels, height, width = values.shape
    x = (places[:, 0] * (width / 2) + (width + 1) / 2).clamp_(0, width + 1 - 1e-3)
    y = (places[:, 1] * (height / 2) + (height + 1) / 2).clamp_(0, height + 1 - 1e-3)
    left, top, pitch = x.floor(), y.floor(), width + 2  # a margin takes what leaves the picture
    across, down = (torch.stack([1 - share, share], 1) for share in (x - left, y - top))
    shares = (down[:, :, None] * across[:, None]).flatten(1, 2)
    corners = constant((0, 1, pitch, pitch + 1), places.device)[:, None, None]
    index = (left.add_(top, alpha=pitch)[:, None] + corners).long().view(count, 1, -1)
    parts = (values[:, :, None] * shares[:, None]).flatten(2)
    totals = values.new_zeros(count, channels, (height + 2) * pitch)
    totals = totals.scatter_add_(2, index.expand_as(parts), parts)
    return totals.unflatten(2, (height + 2, pitch))[..., 1:-1, 1:-1]


def box(x: Tensor) -> Tensor:
    """The mean of each 3x3 neighbourhood."""
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    x = (x[..., :-2, :] + x[..., 1:-1, :]).add_(x[..., 2:, :])
    return (x[..., :-2] + x[..., 1:-1]).add_(x[..., 2:]).mul_(1 / 9)


def pool(x: Tensor) -> Tensor:
    """The mean of each 2x2 block, in a fraction of the time that torch's pooling takes."""
    if x.shape[-2] % 2 or x.shape[-1] % 2:
        x = functional.pad(x, (0, x.shape[-1] % 2, 0, x.shape[-2] % 2), "replicate")
    x = x[..., ::2, :] + x[..., 1::2, :]
    return (x[..., ::2] + x[..., 1::2]).mul_(0.25)


def surroundings(x: Tensor, step: int) -> Tensor:
    """A smooth mean over about four times `step` cells each way."""
    return resize(box(box(functional.avg_pool2d(x, step, ceil_mode=True))), x.shape[-2:])


def double(x: Tensor, size: tuple[int, int], mode: str = "bilinear") -> Tensor:
    """Values on the next finer grid, which may be a cell short of twice the size."""
    return functional.interpolate(x, scale_factor=2.0, mode=mode)[..., : size[0], : size[1]]
