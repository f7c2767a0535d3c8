"""What can be measured about a motion without learning anything."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from vfi_cli.models.kernels import log_
from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.moving import outside, sample, splat


@contextmanager
def measuring(like: Tensor) -> Iterator[None]:
    """In float32, and with no gradients."""
    with torch.no_grad(), torch.autocast(like.device.type, enabled=False):
        yield


def squash(x: Tensor, knee: float) -> Tensor:
    """Into (-1, 1), with a half at the knee."""
    return x / x.abs().add_(knee)


def level_of(cost: Tensor) -> Tensor:
    """A mismatch on a logarithmic scale, roughly from -1 to 1."""
    return log_(cost + 0.004).mul_(0.5).add_(1.7)


class Match:
    """Each cell beside what its motion leads to in the other frame. All is (2N, C, h, w)."""

    CHANNELS = 2 * cells.CHANNELS + 5  # of `measurements`

    def __init__(self, descriptors: Tensor, motion: Tensor) -> None:
        self.others, self.own = cells.swapped(descriptors), cells.own(descriptors).contiguous()
        self.met = sample(self.others, motion)
        difference = self.own - self.met
        quality = cells.span(difference).mul_(-12).exp_()

        # A mismatch is left over on the side that stands out. Shared evenly, it would fit a patch
        # of background that flies against a ball as well as the ball.
        colours = torch.stack([self.own[:, : cells.COLOURS], self.met[:, : cells.COLOURS]])
        colours -= cells.surroundings(colours[0].lerp(colours[1], 0.5), 1)
        oddness = cells.total(colours.square_(), 2)[:, :, None].add_(1e-5)
        mismatch = cells.span(difference[:, : cells.COLOURS])
        self.leftover, self.met_leftover = oddness * (mismatch / cells.total(oddness, 0))

        # A cell that the other frame's cells do not reach is hidden there.
        vote = quality * (oddness[0].sqrt() + 0.02)
        loads = torch.cat([torch.ones_like(vote), quality, vote, motion * vote], 1)
        arrivals, votes, coming = cells.swapped(splat(loads, motion)).split([2, 1, 2], 1)
        self.answer = (motion * 1e-4 - coming) / (votes + 1e-4)  # the way back of those that do
        self.far = cells.swapped(torch.cat([motion, self.leftover, quality], 1))
        self.measurements = [
            squash(self.own, 0.2).mul_(2),
            squash(difference, 0.04),
            squash(arrivals - 1, 0.5),
            level_of(self.leftover),
            level_of(self.met_leftover),
            outside(motion),
        ]


def gradient_step(mean: Tensor, difference: Tensor) -> Tensor:
    """Lucas-Kanade steps and their structure tensors, (N, 10, H / 4, W / 4), from warped luma.

    One of each is for a 4x4 block alone, and one for the block with its neighbours.
    """
    dx, dy = cells.slopes(mean)
    products = (dx * dx, dy * dy, dx * dy, dx * difference, dy * difference)
    rows = torch.cat([cells.total(product.unflatten(2, (-1, 4)), 3) for product in products], 1)
    sums = cells.total(rows.unflatten(3, (-1, 4)), 4)
    xx, yy, xy, xd, yd = torch.stack([sums, cells.box(sums)], 2).unbind(1)
    damping = (xx + yy) * 0.03 + 1e-3
    xx, yy = xx + damping, yy + damping
    trace, determinant = xx + yy, xx * yy - xy * xy
    step = torch.cat([yy * xd - xy * yd, xx * yd - xy * xd], 1) / determinant.repeat(1, 2, 1, 1)
    shape = [(xx - yy) / trace, 2 * xy / trace, trace.log() / 4 + 0.7]
    return torch.cat([squash(step, 0.25) * 2, *shape], 1)
