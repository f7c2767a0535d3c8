"""One step of training, and the state that it changes."""

import copy
import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.swa_utils import get_ema_multi_avg_fn

from vfi_cli.engine.device import autocast, training_precision
from vfi_cli.models.base import Network
from vfi_cli.models.compose import compose
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.distributed import DistributedContext
from vfi_cli.training.graph import ReplayedStep
from vfi_cli.training.losses.adversary import Discriminators
from vfi_cli.training.losses.terms import Losses, Terms, frame_at_each_scale
from vfi_cli.training.muon import Muon
from vfi_cli.training.recipe import OptimiserTable, Recipe, ScheduleTable


def lr_scale(schedule: ScheduleTable, step: int, progress: float) -> float:
    """The share of the full learning rate at a step that is `progress` of the way to the end."""
    fallen = max(0, progress - schedule.hold) / (1 - schedule.hold)
    if schedule.decay == "cosine":
        fallen = (1 - math.cos(math.pi * fallen)) / 2
    return min(1, (step + 1) / (schedule.warm_up + 1)) * (1 - fallen * (1 - schedule.final))


def build_optimiser(
    parameters: Iterable[nn.Parameter], settings: OptimiserTable, lr: Tensor
) -> Optimizer:
    if settings.name == "muon":
        return Muon(parameters, lr, settings.weight_decay)
    kind = AdamW if settings.name == "adamw" else Adam
    return kind(parameters, lr, settings.betas, weight_decay=settings.weight_decay, fused=True)


class Learner:
    """A module with its optimiser."""

    def __init__(
        self,
        module: nn.Module,
        settings: OptimiserTable,
        context: DistributedContext,
        dtype: torch.dtype,
    ) -> None:
        device = context.device
        self.module = module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.synchronised = context.synchronised(module)
        lr = torch.tensor(settings.rate, device=device)
        self._optimiser = build_optimiser(module.parameters(), settings, lr)
        self._scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)
        self._settings = settings
        self._muon_precision = autocast(device, dtype)  # only Muon multiplies matrices

    def step(self, loss: Tensor, lr_scale: Tensor) -> None:
        for group in self._optimiser.param_groups:
            group.update(lr=lr_scale * self._settings.rate, capturable=lr_scale.is_cuda)
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimiser)
        if self._settings.clip:
            nn.utils.clip_grad_norm_(self.module.parameters(), self._settings.clip)
        with self._muon_precision:
            self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()

    @property
    def parts(self) -> dict[str, Any]:
        return {"weights": self.module, "optimiser": self._optimiser, "scaler": self._scaler}


class Trainer:
    """The network in training, its moving average, its losses and any discriminators."""

    def __init__(
        self, model: str, network: Network, recipe: Recipe, context: DistributedContext
    ) -> None:
        self._device, self._decay = context.device, recipe.optimiser.average
        self._dtype = training_precision(recipe.optimiser.precision, context.device)
        self.network, self._context, self._tracked = network, context, recipe.footage.tracked
        self._generator = Learner(network, recipe.optimiser, context, self._dtype)
        self.averaged = copy.deepcopy(network).requires_grad_(False) if self._decay else network
        self._losses = Losses(model, recipe, context.device)
        self.discriminators = self._discriminators(recipe)
        self._last_batch: Batch | None = None
        self._names: list[str] = []
        self._adversary = self._replayed = None
        if self.discriminators is not None:
            settings = OptimiserTable(name="adam", rate=recipe.adversary.rate, betas=(0.5, 0.999))
            self._adversary = Learner(self.discriminators, settings, context, self._dtype)
        if self._device.type == "cuda" and context.world_size == 1 and self._dtype != torch.float16:
            self._replayed = ReplayedStep(self._learn, self._device)

    def _discriminators(self, recipe: Recipe) -> Discriminators | None:
        frames, sequence = (name in self._losses.weights for name in ("frame_gan", "sequence_gan"))
        if not (frames or sequence):
            return None
        scales = getattr(recipe.network, "scales", 1) if frames else 0
        return Discriminators(recipe.adversary, scales, sequence)

    def step(self, batch: Batch, step: int, lr_scale: float) -> Terms:
        """Learn from a batch. Gives the unweighted terms, and their weighted sum as "loss".

        They, and the weights, may be read only after `wait`.
        """
        self._last_batch, replayed = batch, self._replayed
        inputs = [torch.full((), lr_scale, device=self._device), *batch]
        values = replayed(inputs) if replayed else self._learn(*inputs)
        if self._decay:
            average = get_ema_multi_avg_fn(min(self._decay, step / (step + 10)))
            with torch.cuda.stream(replayed.stream) if replayed else nullcontext():
                average(list(self.averaged.parameters()), list(self.network.parameters()), None)
        return dict(zip(self._names, values, strict=True))

    def wait(self) -> None:
        if self._replayed:
            self._replayed.wait()

    def _learn(self, lr_scale: Tensor, *fields: Tensor) -> Tensor:
        batch = Batch(*fields)
        with autocast(self._device, self._dtype):
            told = [batch.accelerations, batch.end_flows_known] if self._tracked else []
            prediction = self._generator.synchronised(batch.first, batch.second, batch.t, *told)
            stages = (*prediction.drafts, prediction)
            frames = [compose(batch.first, batch.second, stage) for stage in stages]
            terms = self._losses(prediction, frames, batch)
            scales = frame_at_each_scale(prediction, frames[-1])
            if self.discriminators is not None:
                terms |= self.discriminators.generator_terms(scales, batch)
        loss = torch.stack([self._losses.weights[name] * x for name, x in terms.items()]).sum()
        if not self._replayed:  # before the backward pass, which on a CPU crashes on NaN flow
            self._require_finite([loss] if prediction.flows is None else [loss, prediction.flows])
        self._generator.step(loss, lr_scale)
        if self._adversary is not None:
            with autocast(self._device, self._dtype):
                own, accuracies = self._adversary.synchronised(scales, batch)
            self._adversary.step(torch.stack(list(own.values())).sum(), lr_scale)
            terms |= own | accuracies
        self._names = ["loss", *terms]
        return torch.stack([loss, *terms.values()]).detach()

    @torch.no_grad()
    def check_weights(self) -> None:
        """They must fit the exported float16, and make a finite frame of the last batch."""
        modules = nn.ModuleList([self.network, self.averaged, self.discriminators or nn.Identity()])
        values = [weight.half() for weight in modules.parameters()]
        if batch := self._last_batch:
            with autocast(self._device, self._dtype):
                prediction = self.averaged(batch.first, batch.second, batch.t)
            values.append(compose(batch.first, batch.second, prediction).half())
        self._require_finite(values)

    def _require_finite(self, values: list[Tensor]) -> None:
        finite = torch.stack([value.isfinite().all() for value in values]).all()
        if not self._context.gather([finite.item()]).all():
            raise FloatingPointError

    def _parts(self) -> dict[str, Any]:
        parts = self._generator.parts | {"averaged": self.averaged}
        if self._adversary is not None:
            parts |= {f"adversary {name}": part for name, part in self._adversary.parts.items()}
        return parts

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if state[name]:  # a run that was not in fp16 has no loss scale
                part.load_state_dict(state[name])
