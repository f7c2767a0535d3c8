"""What can be measured about a motion without learning anything."""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.pyramid.cells import box, splat, surroundings


def squash(x: Tensor, knee: float) -> Tensor:
    """Into (-1, 1), with a half at the knee."""
    return x / x.abs().add_(knee)


def level_of(cost: Tensor) -> Tensor:
    """A mismatch on a logarithmic scale, roughly from -1 to 1."""
    return cost.add(0.004).log_().mul_(0.5).add_(1.7)


def unexplained(pair: Tensor) -> Tensor:
    """The mismatch of warped colours (2N, 3, h, w), laid on the frame that stands out there.

    Shared evenly, it would fit a patch of background that flies against a ball as well as the ball.
    """
    left, right = pair.chunk(2)
    around = surroundings((left + right) / 2, 2)
    oddness = (torch.stack([left, right]) - around).square_().sum(2, keepdim=True).add_(1e-5)
    return (oddness * ((left - right).abs_().sum(1, keepdim=True) / oddness.sum(0))).flatten(0, 1)


def claims(places: Tensor, mismatch: Tensor, leftover: Tensor) -> Tensor:
    """What the cells that lead to each spot of the two frames say of it, (2N, 3, h, w).

    The channels are how many lead there, how many of those have a small mismatch (N, 1, h, w), and
    their mean leftover. A spot that two cells claim is hidden from one of them, and one that no
    good match claims is yet to be explained.
    """
    quality = (mismatch * -12).exp_().repeat(2, 1, 1, 1)
    totals = splat(places, torch.cat([torch.ones_like(quality), quality, leftover], 1))
    totals[:, 2] /= totals[:, 0] + 0.1
    return totals


def outside(places: Tensor) -> Tensor:
    """Whether places (2N, 2, h, w) lie beyond the picture's edge, (2N, 1, h, w) from 0 to 1."""
    height, width = places.shape[-2:]
    beyond = torch.maximum((places[:, :1].abs() - 1) * width, (places[:, 1:].abs() - 1) * height)
    return (beyond / 2 + 0.5).clamp_(0, 1)


def gradient_step(mean: Tensor, difference: Tensor) -> Tensor:
    """Lucas-Kanade steps and their structure tensors, (N, 10, H / 4, W / 4), from warped luma.

    One of each is for a 4x4 block alone, and one for the block with its neighbours.
    """
    x = functional.pad(mean, (1, 1, 1, 1), "replicate")
    dx, dy = x[..., 1:-1, 2:] - x[..., 1:-1, :-2], x[..., 2:, 1:-1] - x[..., :-2, 1:-1]
    products = (dx * dx, dy * dy, dx * dy, dx * difference, dy * difference)
    rows = torch.cat([product.unflatten(2, (-1, 4)).sum(3) for product in products], 1)
    sums = (rows[..., 0::4] + rows[..., 1::4]).add_(rows[..., 2::4]).add_(rows[..., 3::4])
    xx, yy, xy, xd, yd = torch.stack([sums, box(sums)], 2).unbind(1)
    damping = (xx + yy) * 0.03 + 1e-3
    xx, yy = xx + damping, yy + damping
    trace, determinant = xx + yy, xx * yy - xy * xy
    step = torch.cat([yy * xd - xy * yd, xx * yd - xy * xd], 1) / determinant.repeat(1, 2, 1, 1)
    shape = [(xx - yy) / trace, 2 * xy / trace, trace.log() / 4 + 0.7]
    return torch.cat([squash(step, 0.25) * 2, *shape], 1)
