"""Lucas-Kanade steps on a prediction's flows, which mend the fractions that a tiny picture lost."""

import torch
from torch import Tensor

from vfi_cli.models.ops import resize
from vfi_cli.models.pyramid import grid
from vfi_cli.models.sampling import warp

ZOOM = 2  # the lumas' size, over that of the picture that the network saw
STEPS = 2
LONGEST_STEP_PIXELS = 2
NEIGHBOURS_SHARE = 0.7  # of a cell's sums
LEAST_DAMPING = 6e-6
MISMATCH_DAMPING = 0.06  # what no small step explains, such as an occlusion, is left as it is


def aligned(flows: Tensor, first: Tensor, second: Tensor, t: Tensor) -> Tensor:
    """Flows (N, 4, h, w) under which two lumas (N, 1, H, W) in [0, 1] meet more exactly.

    They are in the lumas' pixels. Each step lengthens flow_01 and keeps its crossing at time t.
    """
    lumas, size = grid.paired(first, second), first.shape[-2:]
    to_ends, shares = flows.reshape(-1, 2, *flows.shape[-2:]), grid.paired(-t, 1 - t)
    for _ in range(STEPS):
        left, right = grid.sides(warp(lumas, resize(to_ends, size), "bilinear"))
        d, (dx, dy) = left - right, grid.gradients((left + right).mul_(0.25))
        sums = grid.slope_means(dx, dy, d, flows.shape[-2:])
        sums[:, ::4].add_(resize(d * d, flows.shape[-2:]), alpha=MISMATCH_DAMPING)  # to xx and yy
        step = grid.lucas_kanade(sums.lerp_(grid.box(sums), NEIGHBOURS_SHARE), LEAST_DAMPING)
        step.clamp_(-LONGEST_STEP_PIXELS, LONGEST_STEP_PIXELS)
        to_ends = torch.addcmul(to_ends, grid.paired(step, step), shares)
    return grid.side_by_side(to_ends)
