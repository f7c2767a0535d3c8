"""Hand-made features: a YUV pyramid, and a descriptor of each 2x2 pixels in it.

Trained weights depend on every number here.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.ops import luma

COARSEST_CELLS = 12  # halving stops when the shorter side has no more cells than this
CHANNELS = 5  # of a descriptor: Y, U and V, then luma's gradient across and down
COLOURS = 3


def halve(image: Tensor) -> Tensor:
    """Filter with (1, 3, 3, 1) and take every other pixel, padding so that the sizes stay even."""
    height, width = image.shape[-2:]
    if not image.is_cpu:  # antialiasing has those weights, but for the outermost pixels
        x = functional.pad(image, (2, 2 + -width % 4, 2, 2 + -height % 4), "replicate")
        x = functional.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)
        return x[..., 1:-1, 1:-1]
    x = functional.pad(image, (1, 1 + -width % 4, 1, 1 + -height % 4), "replicate")
    x = (x[..., :-3:2, :] + x[..., 3::2, :]).add_(x[..., 1:-2:2, :] + x[..., 2:-1:2, :], alpha=3)
    x = (x[..., :-3:2] + x[..., 3::2]).add_(x[..., 1:-2:2] + x[..., 2:-1:2], alpha=3)
    return x / 64


def yuv_pyramid(frame: Tensor) -> list[Tensor]:
    """From RGB (N, 3, H, W): (Y - 0.5, B - Y, R - Y) at half the size, a quarter and so on."""
    rgb = halve(frame)
    y = luma(rgb)
    levels = [torch.cat([y - 0.5, rgb[:, 2:] - y, rgb[:, :1] - y], 1)]
    while len(levels) < 2 or min(levels[-1].shape[-2:]) > 2 * COARSEST_CELLS:
        levels.append(halve(levels[-1]))
    return levels


def describe(yuv: Tensor) -> Tensor:
    """The descriptor of the cell around every pixel corner, (N, 5, H + 1, W + 1)."""
    x = functional.pad(yuv, (1, 1, 1, 1), "replicate")
    dx, dy = x[:, :1].diff(dim=3), x[:, :1].diff(dim=2)
    across, down = dx[:, :, 1:].lerp(dx[:, :, :-1], 0.5), dy[..., 1:].lerp(dy[..., :-1], 0.5)
    return torch.cat([_mean_2x2(x), across, down], 1)


def at_corners(pixels: Tensor) -> Tensor:
    """The mean of the cell around every pixel corner, (N, C, H + 1, W + 1)."""
    return _mean_2x2(functional.pad(pixels, (1, 1, 1, 1), "replicate"))


def _mean_2x2(x: Tensor) -> Tensor:
    if not x.is_cpu:
        return functional.avg_pool2d(x, 2, 1)
    rows = x[..., 1:, :] + x[..., :-1, :]
    return (rows[..., 1:] + rows[..., :-1]).mul_(0.25)


def own(descriptors: Tensor) -> Tensor:
    """The descriptors of the cells themselves, (N, 5, h, w)."""
    return descriptors[..., 1::2, 1::2]
