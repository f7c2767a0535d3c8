"""The pyramid model's own losses."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.base import Prediction
from vfi_cli.models.pyramid import cells
from vfi_cli.models.pyramid.chooser import MIDDLE, Level
from vfi_cli.models.pyramid.network import PyramidPrediction
from vfi_cli.models.warp import agreement, luma, resize
from vfi_cli.training.batch import Batch

NEGLIGIBLE_MSE = 2e-5  # 47 dB


def length(vectors: Tensor) -> Tensor:
    """Along axis 1, and smooth at zero."""
    return (vectors.square().sum(1, keepdim=True) + 1e-4).sqrt()


def by_cell(samples: Tensor, zoom: int) -> Tensor:
    """Gather the samples inside each cell of a coarser grid: (N, C, zoom * zoom, h, w)."""
    padded = functional.pad(samples, (0, -samples.shape[-1] % zoom, 0, -samples.shape[-2] % zoom))
    return functional.pixel_unshuffle(padded, zoom).unflatten(1, (-1, zoom * zoom))


def importance(truth: Tensor, error: Tensor) -> Tensor:
    """A weight for each sample of motion, or a lost ball would be a rounding error.

    It is greater where the frame came out wrong, and for what moves unlike its surroundings.
    """
    around = resize(cells.box(functional.avg_pool2d(truth, 4)), truth.shape[-2:])
    apart = (length(truth - around) / 7).square().clamp(max=16)
    weight = (functional.avg_pool2d(error, 4) + 0.015) * (1 + apart)
    return weight / weight.mean()


def level_error(level: Level, truth: Tensor) -> Tensor:
    """How far the middle frame that a level would make is from the true one's descriptors."""
    places = cells.reach(level.motion[:, :, None], torch.full_like(truth[:, :1, :1, :1], MIDDLE))
    left, right = cells.sample(level.descriptors, places)[:, :, 0].chunk(2)
    made = torch.lerp(right, left, torch.sigmoid(level.lead))
    return (made - truth[..., 1::2, 1::2]).abs().sum(1, keepdim=True)


def motion_errors(level: Level, truth: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """A level's miss, and its surprise at the best candidates, given motion on the finest grid."""
    zoom = 2 ** round(math.log2(truth.shape[-1] / level.motion.shape[-1]))
    wanted, shares = by_cell(truth / (2 * zoom), zoom), by_cell(weight, zoom)
    miss = length(level.motion[:, :, None] - wanted).log1p()
    # Unlike the miss, this still teaches where the right candidate has almost no weight yet.
    distances = length(level.options[:, :, :, None] - wanted[:, :, None])[:, 0]
    nearness = (distances.amin(1, keepdim=True) - distances).clamp_(min=-8).exp_()
    chance = (level.scores.softmax(1)[:, :, None] * nearness).sum(1, keepdim=True)
    return (miss * shares).mean(), -(chance.log() * shares).mean()


def texture_error(frame: Tensor, truth: Tensor) -> Tensor:
    """The share of each patch's slope that is wrong, so faint texture counts like strong."""
    made, true = luma(frame), luma(truth)

    def energy(image: Tensor) -> Tensor:
        squares = image.diff(dim=2)[..., 1:].square() + image.diff(dim=3)[..., 1:, :].square()
        return functional.avg_pool2d(squares, 4)

    return (energy(made - true) / (energy(made) + energy(true) + NEGLIGIBLE_MSE)).mean()


def picture_losses(prediction: PyramidPrediction, frame: Tensor, batch: Batch) -> dict[str, Tensor]:
    truths = {truth.shape[2:]: truth for truth in cells.descriptor_pyramid(batch.middle)}
    errors = [
        (level_error(level, truths[level.descriptors.shape[2:]]) * (batch.t == MIDDLE)).mean()
        for level in prediction.levels
    ]
    squares = (frame - batch.middle).square().mean((1, 2, 3))
    mask = prediction.mask
    return {
        "coarse": torch.stack(errors).mean(),
        # As in PSNR, a tenth less error counts the same in an easy picture as in a hard one.
        "log_rmse": (squares / NEGLIGIBLE_MSE).log1p().mean() / 2,
        "texture": texture_error(frame, batch.middle),
        # Pixel by pixel, a lost limb costs less than a misplaced one. Over an area it costs more.
        "mass": cells.box(functional.avg_pool2d(frame - batch.middle, 8)).abs().mean(),
        "speckle": mask.diff(dim=2).abs().mean() + mask.diff(dim=3).abs().mean(),
    }


def flow_losses(prediction: PyramidPrediction, frame: Tensor, batch: Batch) -> dict[str, Tensor]:
    assert batch.flows is not None and prediction.flows is not None and prediction.still is not None
    exact, fine = (flows[:, 2:] - flows[:, :2] for flows in (batch.flows, prediction.flows))
    # Sampled, not averaged: at an edge, the mean of two motions is right for neither.
    truth = exact[..., 2::4, 2::4]
    weight = importance(truth, (frame.detach() - batch.middle).abs().mean(1, keepdim=True))
    middle = batch.t == MIDDLE  # the levels' grid is that of no other frame
    each = [motion_errors(level, truth, weight * middle) for level in prediction.levels]
    misses, choices = zip(*each, strict=True)
    last = (length(fine[..., 1::2, 1::2] - truth).log1p() * weight).mean()

    halved = functional.avg_pool2d(exact, 2)
    chosen = 2 * prediction.levels[-1].motion
    jitters = (fine - halved, (chosen - functional.avg_pool2d(halved, 2)) * middle)
    at_rest = (exact == 0).all(1, keepdim=True)
    agreed = agreement(luma(batch.first - batch.second))
    held, moved = (functional.avg_pool2d(agreed * part, 2) for part in (at_rest, ~at_rest))
    held = held * length(fine.detach()).clamp(max=1)  # elsewhere the flow holds it just as well
    return {
        "flow": torch.stack([last, *misses]).mean(),
        "choice": torch.stack(choices).mean(),
        # Steep near zero and flat far from it: this calms flow in faint texture, and leaves edges.
        "jitter": torch.stack([(length(x) * 8).log1p().mean() for x in jitters]).mean(),
        "still": (held * (1 - prediction.still) ** 2 + moved * prediction.still / 2).mean(),
    }


def pyramid_losses(prediction: Prediction, frame: Tensor, batch: Batch) -> dict[str, Tensor]:
    """Terms on the picture and, where the flow is known, on the motion."""
    assert isinstance(prediction, PyramidPrediction)
    terms = picture_losses(prediction, frame, batch)
    return terms if batch.flows is None else terms | flow_losses(prediction, frame, batch)
