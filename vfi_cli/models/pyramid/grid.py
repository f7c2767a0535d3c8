"""Operations on grids of cells.

A cell is 2x2 pixels of its pyramid level, and flows are (dx, dy) in that level's pixels, which are
half cells. Both frames of a pair go together as a batch of 2N, each first frame before its second.

On a CPU, sums of slices take a fraction of the time of torch's pooling and reductions. On a GPU,
one kernel is quicker than several.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models import sampling
from vfi_cli.models.blur import wide_blur as wide_blur
from vfi_cli.models.ops import constant, resize
from vfi_cli.models.sampling import Lattice

CELLS, CORNERS = Lattice(0, 1, 0.5), Lattice(1, 2, 1)  # where flows lead, among either


@contextmanager
def measuring(like: Tensor) -> Iterator[None]:
    """In float32, and with no gradients."""
    with torch.no_grad(), torch.autocast(like.device.type, enabled=False):
        yield


def affine(x: Tensor, gain: float, offset: float) -> Tensor:
    """gain x + offset, in one pass."""
    return torch.rsub(x, offset, alpha=-gain)


def softsign(x: Tensor, knee: float | Tensor) -> Tensor:
    """x / (|x| + knee): into (-1, 1), with a half at the knee."""
    return x / x.abs().add_(knee)


def saturate(size: Tensor, knee: float | Tensor) -> Tensor:
    """`softsign` of what is never negative."""
    return size / (size + knee)


def ramp(x: Tensor, ends: tuple[float, float]) -> Tensor:
    """0 up to the first end, and 1 from the second."""
    gain = 1 / (ends[1] - ends[0])
    return affine(x, gain, -gain * ends[0]).clamp_(0, 1)


def minmod(a: Tensor, b: Tensor) -> Tensor:
    """What two gradients have in common: the nearer to 0, or 0 if their signs differ."""
    return a.clamp(b.clamp(max=0), b.clamp(min=0))


def paired(first: Tensor, second: Tensor) -> Tensor:
    """From two (N, ...) to one (2N, ...). `sides` undoes it."""
    return torch.stack([first, second], 1).flatten(0, 1)


def twice(x: Tensor) -> Tensor:
    """The same for both frames."""
    return paired(x, x)


def sides(pairs: Tensor) -> tuple[Tensor, Tensor]:
    return pairs[0::2], pairs[1::2]


def swapped(pairs: Tensor) -> Tensor:
    """For each frame, what the other one has."""
    return pairs.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


def side_by_side(pairs: Tensor) -> Tensor:
    """From (2N, C, h, w) to (N, 2C, h, w)."""
    return pairs.unflatten(0, (-1, 2)).flatten(1, 2)


def as_pairs(joined: Tensor) -> Tensor:
    """From (N, 2C, h, w) to (2N, C, h, w), which undoes `side_by_side`."""
    return joined.unflatten(1, (2, -1)).flatten(0, 1)


def fast_sum(x: Tensor, axis: int) -> Tensor:
    """The sum along an axis of two or more, which torch is slow at where it is short."""
    if not x.is_cpu:
        return x.sum(axis)
    first, second, *rest = x.unbind(axis)
    return functools.reduce(Tensor.add_, rest, first + second)


def l1_norm(vectors: Tensor, overwrite: bool = False) -> Tensor:
    """Along axis 1, which is kept: a cheap length."""
    if not vectors.is_cpu:
        return torch.linalg.vector_norm(vectors, 1, 1, keepdim=True)
    return fast_sum(vectors.abs_() if overwrite else vectors.abs(), 1)[:, None]


def length(vectors: Tensor) -> Tensor:
    return torch.hypot(vectors[:, :1], vectors[:, 1:])


def gradients(x: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences across and down, not halved: x[i + 1] - x[i - 1]."""
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    return x[..., 1:-1, 2:] - x[..., 1:-1, :-2], x[..., 2:, 1:-1] - x[..., :-2, 1:-1]


def box(x: Tensor) -> Tensor:
    """The mean of each 3x3 neighbourhood."""
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    if not x.is_cpu:
        return functional.avg_pool2d(x, 3, 1)
    x = (x[..., :-2, :] + x[..., 1:-1, :]).add_(x[..., 2:, :])
    return (x[..., :-2] + x[..., 1:-1]).add_(x[..., 2:]).mul_(1 / 9)


def dilate(x: Tensor) -> Tensor:
    """The greatest of each 3x3 neighbourhood."""
    if not x.is_cpu:
        return functional.max_pool2d(x, 3, 1, 1)
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    x = x[..., :-2, :].maximum(x[..., 1:-1, :]).maximum(x[..., 2:, :])
    return x[..., :-2].maximum(x[..., 1:-1]).maximum(x[..., 2:])


def pool(x: Tensor) -> Tensor:
    """The mean of each 2x2 block."""
    if not x.is_cpu:
        return functional.avg_pool2d(x, 2, ceil_mode=True)
    if x.shape[-2] % 2 or x.shape[-1] % 2:
        x = functional.pad(x, (0, x.shape[-1] % 2, 0, x.shape[-2] % 2), "replicate")
    x = x[..., ::2, :] + x[..., 1::2, :]
    return (x[..., ::2] + x[..., 1::2]).mul_(0.25)


def upsample2x(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Values on the next finer grid, which may be a cell short of twice the size."""
    return resize(x, (2 * x.shape[-2], 2 * x.shape[-1]))[..., : size[0], : size[1]]


def slope_products(slope: Tensor, difference: Tensor) -> Tensor:
    """What `lucas_kanade` wants sums of, from the gradient (N, 2, h, w) and d (N, 1, h, w)."""
    return (slope[:, :, None] * torch.cat([slope, difference], 1)[:, None]).flatten(1, 2)


def slope_means(dx: Tensor, dy: Tensor, difference: Tensor, size: Sequence[int]) -> Tensor:
    """`slope_products` shrunk to `size`, in fewer passes over a large picture."""
    products = (dx * dx, dx * dy, dy * dy, dx * difference, dy * difference)
    xx, xy, yy, xd, yd = (resize(product, size) for product in products)
    return torch.cat([xx, xy, xd, xy, yy, yd], 1)


def lucas_kanade(sums: Tensor, least_damping: float) -> Tensor:
    """step = (J + damping I)^-1 (xd, yd), for the structure tensor J = [[xx, xy], [xy, yy]].

    Axis 1 holds the rows (xx, xy, xd) and (xy, yy, yd): sums of products of the gradient and the
    difference d. Their xx and yy are damped in place. The step has dx and dy on axis 1.
    """
    diagonal = sums[:, ::4]
    diagonal.add_(affine(torch.add(*diagonal.split(1, 1)), 0.03, least_damping))
    # By Cramer's rule, the rows' cross product is (-dx, -dy, 1) times the determinant.
    scaled, determinant = torch.linalg.cross(*sums.chunk(2, 1), dim=1).split([2, 1], 1)
    return torch.addcdiv(constant((0,), sums.device), scaled, determinant, value=-1)


def sample(values: Tensor, flow: Tensor) -> Tensor:
    """Backward warp of values given per cell (N, C, h, w), or per pixel corner (2h + 1, 2w + 1).

    A flow (N, 2, h, w) gives (N, C, h, w). K flows (N, 2, K, h, w) give (N, C, K, h, w).
    """
    return sampling.sample(values, flow, CORNERS if values.shape[-1] > flow.shape[-1] else CELLS)


def splat(values: Tensor, flow: Tensor) -> Tensor:
    """Forward warp: the sum at each cell of the values (N, C, h, w) that the flow takes there."""
    return sampling.splat(values, flow, CELLS)


def outside(flow: Tensor) -> Tensor:
    """Whether it leads beyond the picture's edge, (N, 1, h, w) from 0 to 1."""
    height, width = flow.shape[-2:]
    half = constant((width / 2, height / 2), flow.device)[:, None, None]
    middle = constant(((1 - width) / 2, (1 - height) / 2), flow.device)[:, None, None]
    beyond = torch.addcmul(middle, CELLS.places(flow, (height, width)).abs_(), half)
    across, down = beyond.unbind(1)
    return across.maximum(down).clamp_(0, 1)[:, None]
