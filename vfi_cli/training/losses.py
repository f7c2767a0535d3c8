"""The terms that a recipe's [losses] table can weigh."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from vfi_cli.errors import VfiError
from vfi_cli.models.base import Network, Prediction
from vfi_cli.training.adversary import ADVERSARIAL_TERMS
from vfi_cli.training.batch import Batch
from vfi_cli.training.perceptual import PerceptualLoss
from vfi_cli.training.pyramid_loss import pyramid_losses
from vfi_cli.training.recipe import Recipe

Terms = dict[str, Tensor]
CENSUS_SIDE = 7


def charbonnier(frame: Tensor, truth: Tensor) -> Tensor:
    return ((frame - truth).square() + 1e-6).sqrt().mean()


def rmse(frame: Tensor, truth: Tensor) -> Tensor:
    """Each picture's root mean square error, which follows PSNR more closely than L1 does."""
    return ((frame - truth).square().mean((1, 2, 3)) + 1e-6).sqrt().mean()


def census(frame: Tensor, truth: Tensor) -> Tensor:
    """How often a pixel is brighter than a neighbour in one picture and not in the other."""
    distance = (_soft_census(frame) - _soft_census(truth)).square()
    return (distance / (0.1 + distance)).mean()


def _soft_census(frame: Tensor) -> Tensor:
    patches = functional.unfold(frame.mean(1, keepdim=True), CENSUS_SIDE)
    contrast = 255 * (patches - patches[:, CENSUS_SIDE**2 // 2, None])  # in 8-bit levels
    return contrast * (0.81 + contrast.square()).rsqrt()


def shrink_to(image: Tensor, like: Tensor) -> Tensor:
    return functional.avg_pool2d(image, image.shape[-1] // like.shape[-1], ceil_mode=True)


def made_frames(prediction: Prediction, frame: Tensor) -> list[Tensor]:
    """The frame at each scale that the network makes one, coarse to fine."""
    return [*prediction.stages[:-1], frame] if prediction.flows is None else [frame]


def ma_vfi_losses(prediction: Prediction, frame: Tensor, batch: Batch) -> Terms:
    """Eq. 11 and 12, in the input's pixels and averaged over the blocks."""
    roughness, errors = [], []
    for flows in prediction.stages:
        spacing = frame.shape[-1] / flows.shape[-1]
        roughness.append(
            (flows.diff(dim=2).abs().mean() + flows.diff(dim=3).abs().mean()) / spacing
        )
        if batch.flows is not None:
            errors.append(functional.l1_loss(flows, shrink_to(batch.flows, flows)))
    terms = {"smooth": torch.stack(roughness).mean()}
    return terms | {"flow": torch.stack(errors).mean()} if errors else terms


def fi_msagan_losses(prediction: Prediction, frame: Tensor, batch: Batch) -> Terms:
    """Not in the paper: L1 on the coarser generators' frames, which speeds up a short run."""
    coarse = prediction.stages[:-1]
    errors = (functional.l1_loss(stage, shrink_to(batch.middle, stage)) for stage in coarse)
    return {"coarse": sum(errors, frame.new_zeros(()))}


FRAME_TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": functional.l1_loss,
    "charbonnier": charbonnier,
    "rmse": rmse,
    "census": census,
}
MODEL_TERMS: dict[str, Callable[[Prediction, Tensor, Batch], Terms]] = {
    "pyramid": pyramid_losses,
    "ma-vfi": ma_vfi_losses,
    "fi-msagan": fi_msagan_losses,
}


class Losses:
    """The terms with a weight above 0, but for the discriminators'."""

    def __init__(self, model: str, network: Network, recipe: Recipe, device: torch.device) -> None:
        self._model_terms = MODEL_TERMS[model]
        self.weights = {name: weight for name, weight in recipe.losses.items() if weight}
        trial = _trial(network, recipe.batch.crop, device)
        own = self._model_terms(*trial)
        self.frame_scales = len(made_frames(*trial[:2]))
        known = [*FRAME_TERMS, "vgg", *ADVERSARIAL_TERMS, *own]
        for name in recipe.losses:
            if name not in known:
                choices = ", ".join(known)
                raise VfiError(f"The recipe has an unknown key, losses.{name}. Use {choices}.")
        if self.weights.keys().isdisjoint([*FRAME_TERMS, "vgg", *own]):
            raise VfiError("The recipe's [losses] table gives no weight to the frame or its flow.")
        self._frame_terms = {
            name: FRAME_TERMS[name] for name in FRAME_TERMS if name in self.weights
        }
        if "vgg" in self.weights:
            self._frame_terms["vgg"] = PerceptualLoss(recipe.vgg).to(device)

    def __call__(self, prediction: Prediction, frame: Tensor, batch: Batch) -> Terms:
        own = self._model_terms(prediction, frame, batch)
        terms = {name: term(frame, batch.middle) for name, term in self._frame_terms.items()}
        return terms | {name: term for name, term in own.items() if name in self.weights}


@torch.no_grad()
def _trial(network: Network, crop: int, device: torch.device) -> tuple[Prediction, Tensor, Batch]:
    """A pass over blank frames, which shows what terms and scales the network has."""
    frame, flows = torch.zeros(1, 7, crop, crop, device=device).split([3, 4], 1)
    t = torch.full((1, 1, 1, 1), 0.5, device=device)
    batch = Batch(frame, frame, frame, t, flows, flows[..., ::4, ::4])
    return network(frame, frame, batch.t), frame, batch
