"""What can be measured about a motion without learning anything."""

import functools

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.pyramid.cells import COLOURS, box, double

NUDGES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))  # in pixels
NEIGHBOURS = (  # in cells
    *((0, 0), (2, 0), (-2, 0), (0, 2), (0, -2), (3, 3), (3, -3), (-3, 3), (-3, -3)),
    *((7, 0), (-7, 0), (0, 7), (0, -7)),
)
CANDIDATES = len(NUDGES) + len(NEIGHBOURS) + 3  # and no motion, and the two from `search`


@functools.cache
def constant(values: tuple, device: torch.device) -> Tensor:
    """A table kept on its device, since a CUDA graph cannot hold a copy from the host."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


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
    around = box(box(functional.avg_pool2d((left + right) / 2, 2, ceil_mode=True)))
    around = double(around, (pair.shape[-2], pair.shape[-1]))
    oddness = (torch.stack([left, right]) - around).square_().sum(2, keepdim=True).add_(1e-5)
    return (oddness * ((left - right).abs_().sum(1, keepdim=True) / oddness.sum(0))).flatten(0, 1)


def search(pair: Tensor, leftover: Tensor, t: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Try every whole-cell change of motion on descriptors (2N, C, h, w) already warped to t.

    Gives two changes, (N, 2, 2, h, w) in pixels, and the first one's merit. The first joins two
    places with much `leftover` from `unexplained`, which is how a thrown ball is found though
    the background behind it matches perfectly well. The second fits a wide area best.
    """
    count, (height, width), span = len(t), pair.shape[-2:], int(radius)
    window = range(-span, span + 1)
    inside = tuple((x, y) for y in window for x in window if x * x + y * y <= radius * radius)
    offsets = constant(inside, t.device)
    back = (offsets * -t.view(-1, 1, 1)).round()
    shifts = torch.cat([back, back + offsets]).long() + span

    padded = torch.cat([pair[:, :COLOURS], leftover.sqrt()], 1)
    padded = functional.pad(padded, (span,) * 4, "replicate")
    views = padded.unfold(2, height, 1).unfold(3, width, 1).permute(0, 2, 3, 1, 4, 5)
    frames = torch.arange(2 * count, device=t.device)[:, None]
    left, right = views[frames, shifts[..., 1], shifts[..., 0]].chunk(2)

    cost = left[:, :, :COLOURS].sub_(right[:, :, :COLOURS]).abs_().sum(2)
    gain = box((left[:, :, COLOURS] * right[:, :, COLOURS]).sub_(cost, alpha=0.5).relu_())
    merit = gain.amax(1, keepdim=True)
    wide = box(functional.avg_pool2d(cost, 2, ceil_mode=True))

    def mean_offset(weights: Tensor) -> Tensor:
        moments = (offsets.T @ weights.flatten(2)).unflatten(2, weights.shape[2:])
        return 2 * moments / weights.sum(1, keepdim=True).add_(1e-4)

    local = mean_offset(gain.sub_(merit, alpha=0.7).relu_())
    broad = mean_offset((wide.amin(1, keepdim=True) * 1.2 + 0.002 - wide).relu_())
    return torch.stack([local, double(broad, (height, width))], 2), merit


def candidates(motion: Tensor, unblended: Tensor, changes: Tensor) -> Tensor:
    """Motions worth trying at each cell, (N, 2, CANDIDATES, h, w). The first is the present one.

    Neighbours lend their `unblended` motion: at an edge, a blend of two motions is neither.
    """
    height, width = motion.shape[-2:]
    span = max(map(max, NEIGHBOURS))
    padded = functional.pad(unblended, (span,) * 4, "replicate")[:, :, None]
    around = [padded[..., span + y :, span + x :][..., :height, :width] for x, y in NEIGHBOURS]
    here = motion[:, :, None]
    nudged = here + constant(NUDGES, motion.device).T[..., None, None]
    return torch.cat([nudged, *around, torch.zeros_like(here), here + changes], 2)


def claims(places: Tensor, mismatch: Tensor, leftover: Tensor) -> Tensor:
    """What the cells that lead to each spot of the two frames say of it, (2N, 3, h, w).

    The channels are how many lead there, how many of those have a small mismatch (N, 1, h, w), and
    their mean leftover. A spot that two cells claim is hidden from one of them, and one that no
    good match claims is yet to be explained.
    """
    count, _, height, width = places.shape
    x = (places[:, 0] * (width / 2) + (width + 1) / 2).clamp_(0, width + 1 - 1e-3)
    y = (places[:, 1] * (height / 2) + (height + 1) / 2).clamp_(0, height + 1 - 1e-3)
    left, top, pitch = x.floor(), y.floor(), width + 2
    right_share, low_share = x - left, y - top
    across = torch.stack([1 - right_share, right_share], 1)
    shares = (torch.stack([1 - low_share, low_share], 1)[:, :, None] * across[:, None]).flatten(
        1, 2
    )
    quality = (mismatch * -12).exp_().repeat(2, 1, 1, 1)
    corners = constant((0, 1, pitch, pitch + 1), places.device)[:, None, None]
    index = (left.add_(top, alpha=pitch)[:, None] + corners).long().flatten(1)
    crowd, matched, left_over = (
        places.new_zeros(count, (height + 2) * pitch).scatter_add_(1, index, weights.flatten(1))
        for weights in (shares, shares * quality, shares * leftover)
    )
    totals = torch.stack([crowd, matched, left_over / (crowd + 0.1)], 1)
    return totals.unflatten(2, (height + 2, pitch))[..., 1:-1, 1:-1]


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
