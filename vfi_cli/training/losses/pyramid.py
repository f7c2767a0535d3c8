"""The pyramid model's own losses."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.base import Prediction
from vfi_cli.models.compose import static_similarity
from vfi_cli.models.ops import constant, luma, resize
from vfi_cli.models.pyramid import features, grid
from vfi_cli.models.pyramid.cost_volume import INVERSE_TEMPERATURE, OFFSETS
from vfi_cli.models.pyramid.levels import Level
from vfi_cli.models.pyramid.network import PyramidPrediction
from vfi_cli.training.data.batch import Batch

NEGLIGIBLE_MSE = 2e-5  # 47 dB
NEGLIGIBLE_ERROR = 0.015  # of the frame: below it, every sample of flow counts alike
DISTINCT_PIXELS = 7  # flow that differs from its surroundings by this counts twice
FLOW_TERMS = ("flow", "choice", "volume", "jitter")
PYRAMID_TERMS = (
    *("coarse", "log_rmse", "texture", "mass", "speckle", "softness"),
    *("rim", "still", *FLOW_TERMS),
)


def length(vectors: Tensor) -> Tensor:
    """Along axis 1, and smooth at zero."""
    return (vectors.square().sum(1, keepdim=True) + 1e-4).sqrt()


def by_cell(samples: Tensor, zoom: int) -> Tensor:
    """Gather the samples inside each cell of a coarser grid: (N, C, zoom * zoom, h, w)."""
    padded = functional.pad(samples, (0, -samples.shape[-1] % zoom, 0, -samples.shape[-2] % zoom))
    return functional.pixel_unshuffle(padded, zoom).unflatten(1, (-1, zoom * zoom))


def flow_contrast(flow: Tensor, block: int) -> Tensor:
    """From 0 to 16: how unlike the flow of the 3x3 blocks around it each sample is."""
    around = resize(grid.box(functional.avg_pool2d(flow, block, ceil_mode=True)), flow.shape[-2:])
    return (length(flow - around) / DISTINCT_PIXELS).square().clamp(max=16)


def sample_weights(truth: Tensor, error: Tensor, known: Tensor) -> Tensor:
    """A weight for each sample of flow, or a lost ball would be a rounding error.

    It is greater where the frame came out wrong, and for what moves unlike its surroundings.
    """
    weight = (error + NEGLIGIBLE_ERROR) * (1 + flow_contrast(truth, 4)) * known
    return weight / (weight.mean() + 1e-9)


def robust_epe(flow: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return (length(flow - truth).log1p() * weight).mean()


def selection_nll(logits: Tensor, distances: Tensor) -> Tensor:
    """-log sum_k softmax(logits)_k exp(least distance - distance_k), along axis 1.

    Unlike the EPE, this still teaches where the right choice has almost no weight yet.
    """
    nearness = (distances.amin(1, keepdim=True) - distances).clamp_(min=-8).exp_()
    return -(logits.softmax(1) * nearness).sum(1, keepdim=True).log()


def level_errors(level: Level, truth: Tensor, weight: Tensor) -> dict[str, Tensor]:
    """Robust EPE, candidate NLL and the cost volume's NLL, given the finest grid's true flow."""
    zoom = 2 ** round(math.log2(truth.shape[-1] / level.flow.shape[-1]))
    wanted, weight = by_cell(truth / (2 * zoom), zoom), by_cell(weight, zoom)
    distances = length(level.candidates[:, :, :, None] - wanted[:, :, None])[:, 0]
    errors = {
        "flow": robust_epe(level.flow[:, :, None], wanted, weight),
        "choice": (selection_nll(level.scores[:, :, None], distances) * weight).mean(),
    }
    if level.search is None:
        return errors
    # A cell is to match by the sample in it that weighs most, if the search can reach that.
    weight, heaviest = weight.max(2, keepdim=True)
    volume, flow = level.search
    offsets = 2 * constant(OFFSETS, flow.device).T[None, :, :, None, None]
    reached = grid.sample(flow, offsets.expand(len(flow), -1, -1, *flow.shape[-2:])) + offsets
    distances = length(reached - wanted.take_along_dim(heaviest, 2))[:, 0]
    weight = weight[:, 0].sqrt() * (distances.amin(1, keepdim=True) < 2)
    nll = selection_nll(volume.float() * INVERSE_TEMPERATURE, distances)
    return errors | {"volume": (nll * weight).mean()}


def photometric_error(levels: Sequence[Level], batch: Batch) -> Tensor:
    """How unlike each cell is to the place that it passes in the middle frame."""
    described = map(features.describe, features.yuv_pyramid(batch.middle))
    truths = {truth.shape[2:]: grid.twice(truth) for truth in described}
    elapsed, errors = grid.paired(batch.t, 1 - batch.t), []
    for level in levels:
        passed = grid.sample(truths[level.descriptors.shape[2:]], level.flow * elapsed)
        errors.append((grid.l1_norm(passed - features.own(level.descriptors)) * 10).log1p().mean())
    return torch.stack(errors).mean() / 10


def texture_error(frame: Tensor, truth: Tensor) -> Tensor:
    """The share of each patch's gradient that is wrong, so faint texture counts like strong."""
    made, true = luma(frame), luma(truth)

    def energy(image: Tensor) -> Tensor:
        squares = image.diff(dim=2)[..., 1:].square() + image.diff(dim=3)[..., 1:, :].square()
        return functional.avg_pool2d(squares, 4)

    return (energy(made - true) / (energy(made) + energy(true) + NEGLIGIBLE_MSE)).mean()


def jitter(error: Tensor, known: Tensor) -> Tensor:
    """Steep near zero and flat far from it: this calms flow in faint texture, and leaves edges."""
    return ((length(error) * 8).log1p() * known).mean()


def flow_01(flows: Tensor | None) -> Tensor:
    """flow_t1 - flow_t0: the whole way from the first frame to the second."""
    assert flows is not None
    return flows[:, 2:] - flows[:, :2]


def static_error(stage: Prediction, batch: Batch, exact: Tensor) -> Tensor:
    """The static mask is to hold what is at rest but would be moved, and nothing else."""
    assert stage.static_mask is not None
    at_rest = (exact == 0).all(1, keepdim=True)
    agreed = static_similarity(luma(batch.first - batch.second)) * batch.flows_known
    held, moved = (functional.avg_pool2d(agreed * part, 2) for part in (at_rest, ~at_rest))
    held = held * length(flow_01(stage.flows).detach()).clamp(max=1)
    return (held * (1 - stage.static_mask) ** 2 + moved * stage.static_mask / 2).mean()


def stage_terms(stage: Prediction, frame: Tensor, batch: Batch) -> dict[str, Callable[[], Tensor]]:
    """Those of one refiner's prediction and frame, each worked out only if it is called."""
    exact, error, mask = flow_01(batch.flows), frame - batch.middle, stage.mask
    return {
        # As in PSNR, a tenth less error counts the same in an easy picture as in a hard one.
        "log_rmse": lambda: (error.square().mean((1, 2, 3)) / NEGLIGIBLE_MSE).log1p().mean() / 2,
        "texture": lambda: texture_error(frame, batch.middle),
        # Low-pass L1. Pixel by pixel a lost limb costs less than a misplaced one, but not so here.
        "mass": lambda: grid.box(functional.avg_pool2d(error, 8)).abs().mean(),
        # The mask's total variation.
        "speckle": lambda: mask.diff(dim=2).abs().mean() + mask.diff(dim=3).abs().mean(),
        # The soft layer blurs, so it must earn its place.
        "softness": lambda: (0 * mask if stage.soft_opacity is None else stage.soft_opacity).mean(),
        # Boundary EPE, since the frame's error alone would trim small things to spare the rest.
        "rim": lambda: robust_epe(
            resize(flow_01(stage.flows), exact.shape[-2:]),
            exact,
            flow_contrast(exact, 16) * batch.flows_known,
        ),
        "still": lambda: static_error(stage, batch, exact),
    }


def flow_terms(prediction: PyramidPrediction, frame: Tensor, batch: Batch) -> dict[str, Tensor]:
    """Against the true flow: of every level, of the splatted flow and of the refined one."""
    exact, fine, levels = flow_01(batch.flows), flow_01(prediction.flows), prediction.levels
    error = functional.avg_pool2d((frame.detach() - batch.middle).abs().mean(1, keepdim=True), 4)
    truth = exact[..., 2::4, 2::4]  # not averaged: at an edge, the mean of two flows is neither
    weight = sample_weights(truth, error, batch.flows_known)
    at_t = (fine[..., 1::2, 1::2], 2 * prediction.splatted.flow)
    epes = [robust_epe(flow, truth, weight) for flow in at_t]

    truth = grid.as_pairs(batch.end_flows)
    known = grid.as_pairs(batch.end_flows_known)
    # Hidden cells count in full: left to take the flow of what hides them, they make halos.
    passed = grid.sample(grid.twice(error), truth * grid.paired(batch.t, 1 - batch.t) / 2)
    weight = sample_weights(truth, passed, known)
    errors: dict[str, list[Tensor]] = defaultdict(list, flow=epes)
    for level in levels:
        for name, term in level_errors(level, truth, weight).items():
            errors[name].append(term)
    small_errors = jitter(fine - functional.avg_pool2d(exact, 2), batch.flows_known)
    is_exact = known * grid.twice(batch.flows_known)
    errors["jitter"] = [small_errors, jitter(2 * levels[-1].flow - truth, is_exact)]
    return {name: torch.stack(terms).mean() for name, terms in errors.items()}


def pyramid_losses(
    prediction: Prediction, frames: Sequence[Tensor], batch: Batch, wanted: Container[str]
) -> dict[str, Tensor]:
    assert isinstance(prediction, PyramidPrediction)
    stages = zip((*prediction.drafts, prediction), frames, strict=True)
    each = [stage_terms(stage, frame, batch) for stage, frame in stages]
    terms = {
        name: torch.stack([x[name]() for x in each]).mean() for name in each[0] if name in wanted
    }
    if "coarse" in wanted:
        terms["coarse"] = photometric_error(prediction.levels, batch)
    if any(name in wanted for name in FLOW_TERMS):
        terms |= flow_terms(prediction, frames[0], batch)
    return terms
