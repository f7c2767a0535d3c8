"""Motions that many places share, by phase correlation, as in television's standards converters.

Snow and credits are too fine for the coarse levels, and move too far for the finest. But each part
of them moves like the rest, so together they make a peak. Nothing here is learned.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.pyramid import grid
from vfi_cli.models.pyramid.levels import Compared

PEAKS = 3
REACH_PIXELS = 32  # of the half-size picture
LEAST_HEIGHT = 35  # of a peak, in means of the surface
LEAST_SHARE = 0.55  # of the highest peak. Lines of text also match the next line, but less well.
# What a shared motion's mismatch over 3x3 cells must be under, as a share of each of these:
OF_FLOWS = 0.9  # the mismatch of the cells' own flows
OF_CONTRAST = 0.8  # their contrast, or background that is about to be hidden would fit by chance
NOISE = 0.005  # a gain that does not count
CELL_SLACK = 0.02  # by which the cell itself may fit worse


def with_shared_motions(flow: Tensor, luma: Tensor, keys: Compared) -> Tensor:
    """Each cell's flow (2N, 2, h, w), or a shared motion that fits better. Luma is (2h, 2w)."""
    with grid.measuring(flow):
        own = keys.mismatch(flow[:, :, None])
        around = grid.box(own)
        # Only detail that the flow leaves unexplained takes part.
        detail = (luma - grid.box(luma)) * grid.upsample2x(around, luma.shape[2:])
        motions, is_clear = correlation_peaks(detail)
        if is_clear.is_cpu and not is_clear.any():
            return flow
        motions = grid.paired(motions, -motions)[..., None, None]
        costs = keys.mismatch(motions.expand(-1, -1, -1, *flow.shape[2:]))
        allowed = (costs <= own + CELL_SLACK) & is_clear.repeat_interleave(2, 0)[..., None, None]
        least, index = torch.where(allowed, grid.box(costs), torch.inf).min(1, keepdim=True)
        contrast = grid.box(grid.l1_norm(keys.own - grid.wide_blur(keys.own, 1), overwrite=True))
        limit = (OF_FLOWS * around - NOISE).minimum(OF_CONTRAST * contrast)
        return torch.where(least < limit, motions.take_along_dim(index[:, None], 2)[:, :, 0], flow)


def correlation_peaks(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """The shifts from each first picture to its second, (N, 2, PEAKS), and which are clear."""
    # surface = F^-1 (cross / sqrt |cross|). Full whitening would let noise count like detail.
    first, second = grid.sides(torch.fft.rfft2(pictures))
    cross, size = second * first.conj(), pictures.shape[2:]
    surface = torch.fft.irfft2(cross * (cross.abs() + 1e-9).rsqrt(), size)
    down, across = (min(REACH_PIXELS, n // 2) for n in size)
    surface = surface.roll((down, across), (2, 3))[..., : 2 * down + 1, : 2 * across + 1]
    summits = (surface * (surface >= grid.dilate(surface))).flatten(1)
    heights, index = summits.topk(min(PEAKS, summits.shape[1]))
    least = (LEAST_HEIGHT * surface.abs().mean((2, 3))).maximum(LEAST_SHARE * heights[:, :1])

    # Between pixels, by a Gaussian through a peak and its two neighbours on each axis.
    patches = functional.unfold(surface, 3, padding=1).take_along_dim(index[:, None], 2)
    logs = (patches / (heights[:, None] + 1e-12)).clamp_(0.05, 1).log_()
    before, after = logs[:, 1:4:2].flip(1), logs[:, 5::2]
    fractions = (before - after) / (2 * (before + after) - 1e-6)
    width = surface.shape[3]
    pixels = torch.stack([index % width - across, index // width - down], 1)
    return pixels + fractions, heights > least
