"""Cut training triplets out of real frames: lively crops, panned, zoomed, turned and recoloured."""

import random
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.training.data.bank import FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE, Bank
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.synthetic.rng import BatchRng, each
from vfi_cli.training.recipe import FootageTable

GLANCE_STEP = 8  # a crop's liveliness is judged on every so many pixels


class Pick(NamedTuple):
    frames: tuple[int, int, int]  # first, middle and second, by their places in a bank
    t: Fraction


def cut_triplets(
    frames: Bank,
    picks: Sequence[Pick],
    crop: int,
    rng: random.Random,
    settings: FootageTable,
    device: torch.device,
    flows: Bank | None = None,
) -> Batch:
    """`flows` has flow_t0 and flow_t1 for each pick."""
    zoom = settings.max_zoom ** rng.uniform(-1, 1) if rng.random() < 0.7 else 1
    side, tries = round(crop / zoom), settings.crop_tries
    rows = np.array([_plan(frames, pick, side, rng, settings) for pick in picks])
    table = torch.from_numpy(rows).to(frames.device, non_blocking=True)
    index, pans, corners, orientation, backwards = table.split([3, 6, 2 * tries, 1, 1], 1)
    pans, orientation = pans.unflatten(1, (3, 2)), orientation[:, 0]
    corner = _liveliest(frames, index, corners.unflatten(1, (tries, 2)), side)

    def resized(squares: Tensor, mode: str) -> Tensor:
        squares = squares.to(device)
        if side == crop:
            return squares
        return functional.interpolate(squares, (crop, crop), mode=mode, antialias=True)

    places = (corner[:, None] + pans).flatten(0, 1)
    squares = frames.crop(index.flatten(), places, side, orientation.repeat_interleave(3))
    triplets = resized(squares, "bicubic").unflatten(0, (-1, 3)).transpose(1, 2) / 255
    if settings.recolour_share:
        colours = BatchRng(rng.getrandbits(63), len(picks), device)
        triplets = _recoloured(triplets.clamp_(0, 1), colours, settings.recolour_share)
    t = torch.tensor([float(pick.t) for pick in picks]).to(device, non_blocking=True)
    t, backwards = t.view(-1, 1, 1, 1), each(backwards.to(device) > 0, triplets)
    triplets = torch.where(backwards, triplets.flip(2), triplets).clamp_(0, 1)
    batch = Batch.unlabelled(triplets, torch.where(backwards[:, 0], 1 - t, t))
    if flows is None:
        return batch
    order = torch.arange(len(picks), device=flows.device)
    vectors = flows.crop(order, corner, side, orientation).unflatten(1, (2, 2))
    vectors = _turned(vectors - pans[:, ::2].flip(2)[..., None, None], orientation).to(device)
    vectors = torch.where(backwards, vectors.flip(1), vectors).flatten(1, 2)
    known = torch.ones_like(t)
    return batch._replace(flows=resized(vectors, "bilinear") * (crop / side), flows_known=known)


def _plan(
    frames: Bank, pick: Pick, side: int, rng: random.Random, settings: FootageTable
) -> list[int]:
    """The frames, each one's (row, column) in an even pan, corners to try, and how to turn it."""
    room, t = (frames.shapes[pick.frames[0]] - side).clip(min=0), pick.t
    reach = np.minimum(room, settings.pan) * rng.choice([0, rng.random()]) / t.denominator
    step = [int(rng.uniform(-most, most)) for most in reach.flat]
    pans = np.outer([-t.numerator, 0, t.denominator - t.numerator], step)
    limits = list(zip(-pans.min(0), room - pans.max(0), strict=True))
    corners = [rng.randint(*limit) for limit in limits * settings.crop_tries]
    return [*pick.frames, *pans.flat, *corners, rng.randrange(8), rng.randrange(2)]


def _liveliest(frames: Bank, index: Tensor, corners: Tensor, side: int) -> Tensor:
    """Of each triplet's corners (N, tries, 2), the one whose crop changes most."""
    count, tries, _ = corners.shape
    ends = index[:, None, ::2].expand(-1, tries, -1).flatten()
    places = corners.flatten(0, 1).repeat_interleave(2, 0)
    glances = frames.crop(ends, places, side // GLANCE_STEP, 0 * ends, GLANCE_STEP)
    change = (glances[::2] - glances[1::2]).abs_().view(count, tries, -1).sum(2)
    return corners.take_along_dim(change.argmax(1)[:, None, None], 1)[:, 0]


def _turned(vectors: Tensor, orientation: Tensor) -> Tensor:
    """Flows (N, 2, 2, H, W), with (dx, dy) on axis 2, as they point in a turned picture."""
    flips = torch.stack([orientation & FLIP_COLUMNS, orientation & FLIP_ROWS], 1) > 0
    vectors = vectors * torch.where(flips, -1, 1)[:, None, :, None, None]
    return torch.where(each(orientation & TRANSPOSE > 0, vectors), vectors.flip(2), vectors)


def _recoloured(triplets: Tensor, rng: BatchRng, share: float) -> Tensor:
    """Other hues and tones, so that a few videos cannot be learned by heart."""
    hues = torch.where(each(rng.chance(0.5), triplets), triplets.flip(1), triplets)
    toned = hues ** each(rng.log_uniform(0.6, 1.5), triplets) * rng.uniform(0.75, 1.15, 3, 1, 1, 1)
    return torch.where(each(rng.chance(share), triplets), toned, triplets)
