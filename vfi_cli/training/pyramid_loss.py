"""The pyramid model's own losses."""

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.models.base import Prediction
from vfi_cli.models.pyramid.network import PyramidPrediction
from vfi_cli.training.batch import Batch


def length(vectors: Tensor) -> Tensor:
    """Along axis 1, and smooth at zero."""
    return (vectors.square().sum(1) + 1e-4).sqrt()


def pyramid_losses(prediction: Prediction, frame: Tensor, batch: Batch) -> dict[str, Tensor]:
    """The error of the frame and, where the flow is known, of each level's motion and choice."""
    assert isinstance(prediction, PyramidPrediction) and prediction.flows is not None
    losses = {"frame": ((frame - batch.middle).square() + 1e-5).sqrt().mean()}
    if batch.flows is None:
        return losses
    truth = functional.avg_pool2d(batch.flows[:, 2:] - batch.flows[:, :2], 2)
    motion = prediction.flows[:, 2:] - prediction.flows[:, :2]
    errors, choices = [length(motion - truth).log1p().mean()], []
    for level in reversed(prediction.levels):
        truth = functional.avg_pool2d(truth, 2, ceil_mode=True) / 2
        errors.append(length(level.motion - truth).log1p().mean())
        # Unlike the error, this still teaches where the right candidate has almost no weight yet.
        misses = length(level.options - truth[:, :, None])
        nearness = -(misses - misses.amin(1, keepdim=True)).clamp(max=8)
        choices.append(-(level.scores.log_softmax(1) + nearness).logsumexp(1).mean())
    return losses | {"flow": torch.stack(errors).mean(), "choice": torch.stack(choices).mean()}
