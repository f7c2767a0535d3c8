"""The coherence term of bidirectional similarity (Simakov et al., 2008), along the predicted flows.

Each patch of the frame should be a patch of the truth or of a source, shifted but not bent. A tear,
a double outline and a blur are none of those. A whole thing a little out of place costs nothing.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models import ops
from vfi_cli.models.pyramid import grid
from vfi_cli.training.data.batch import Batch

PATCH_PIXELS = 16
FAINT = 0.008  # a difference in gradient that hardly shows


def incoherence(frame: Tensor, flows: Tensor | None, batch: Batch) -> Tensor:
    """The mean over patches of the least RMS difference in luma's gradient from those three."""
    assert flows is not None
    made = ops.luma(frame)
    with grid.measuring(frame):
        # A patch is shifted by the flow at its edges, since in a flat place any flow will do.
        edges = ops.resize(torch.hypot(*grid.gradients(made)).square() + 1e-6, flows.shape[-2:])
        votes = ops.resize(
            torch.cat([flows * edges, edges], 1), [n // PATCH_PIXELS for n in made.shape[-2:]]
        )
        shifts = functional.interpolate(votes[:, :4] / votes[:, 4:], made.shape[-2:])
        sources = zip((batch.first, batch.second), shifts.chunk(2, 1), strict=True)
        shifted = [ops.warp(ops.luma(source), shift) for source, shift in sources]
        models = torch.cat([ops.luma(batch.middle), *shifted], 1)
    patches = (made - models).unflatten(3, (-1, PATCH_PIXELS)).unflatten(2, (-1, PATCH_PIXELS))
    down, across = (patches.diff(dim=axis).square().mean((3, 5)) for axis in (3, 5))
    return ((down + across).amin(1) + FAINT**2).sqrt().mean() - FAINT


def detail_error(frame: Tensor, truth: Tensor) -> Tensor:
    """How far each patch's RMS gradient is from the truth's, across and down.

    `incoherence` alone is content with a flat patch where a thing should be.
    """
    lumas = ops.luma(torch.cat([frame, truth]))
    squares = torch.cat([lumas.diff(dim=2)[..., 1:], lumas.diff(dim=3)[..., 1:, :]], 1).square()
    energy = functional.avg_pool2d(functional.avg_pool2d(squares, 4), PATCH_PIXELS // 4, 1)
    made, true = (energy + FAINT**2).sqrt().chunk(2)
    return (made - true).abs().mean()
