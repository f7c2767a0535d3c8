"""What `vfi train` was asked to do, checked and read."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from vfi_cli.errors import VfiError
from vfi_cli.models import DEFAULT_MODEL, model_name, network_class
from vfi_cli.models.base import Network
from vfi_cli.training.checkpoint import CHECKPOINT_NAME, WAY_OUT, load_checkpoint
from vfi_cli.training.data.sources import Sources, find_sources
from vfi_cli.training.init import (
    freeze_all_but,
    load_init,
    mean_network,
    start_from,
    structured_init,
)
from vfi_cli.training.losses.terms import check_losses
from vfi_cli.training.recipe import VERSION, Recipe, load_recipe, validated
from vfi_cli.weights import Weights

TABLE_KEY = "recipe table [{}]"
HOLD_OUT_KEY = "holding out of frames"


@dataclass(frozen=True)
class Job:
    model: str
    recipe: Recipe
    sources: Sources
    out: Path
    steps: int | None  # the run ends at whichever of these two comes first
    minutes: float | None
    seed: int
    init: Sequence[Weights]  # the run starts from their mean
    validation: Sequence[Path]
    hold_out: bool  # some frames of the videos are validated on, and never trained on

    @classmethod
    def of(
        cls,
        model: str | None,
        *,
        recipe: str = "default",
        data: Sequence[Path] = (),
        out: Path | None = None,
        steps: int | None = None,
        minutes: float | None = None,
        seed: int = 0,
        init: Path | Sequence[Path] | None = None,
        validation: Sequence[Path] = (),
        hold_out: bool = False,
    ) -> "Job":
        if steps is not None and steps < (0 if init else 1):
            raise VfiError(f"--steps must be at least 1, or 0 with --init, not {steps}.")
        if minutes is not None and not 0 < minutes < float("inf"):
            raise VfiError(f"--minutes must be a number above 0, not {minutes}.")
        if not 0 <= seed < 2**63:
            raise VfiError(f"--seed must be from 0 to 2**63 - 1, not {seed}.")
        model = model and model_name(model)
        starts = load_init(model, [init] if isinstance(init, Path) else init or ())
        model = starts[0].model if starts else model or DEFAULT_MODEL
        out = out or Path("runs", model)
        # A run keeps the recipe version, the fitted batch and the held-out frames it began with.
        begun = _stored_key(out)
        network = asdict(starts[0].network.settings) if starts else None
        version = begun.get(TABLE_KEY.format("version"), VERSION)
        settings = load_recipe(model, recipe, network, version)
        if recipe.lower() == "finetune" and not starts:
            raise VfiError(f"The finetune recipe needs trained weights. Add --init {model}.")
        if settings.footage.tracked and not (starts and model == "pyramid"):
            raise VfiError("footage.tracked needs trained pyramid weights. Add --init pyramid.")
        if begun:
            hold_out, batch = begun.get(HOLD_OUT_KEY, False), begun[TABLE_KEY.format("batch")]
            settings = settings.fitted(batch["size"], batch["crop"])
        check_losses(model, settings)
        if steps is None and minutes is None:
            steps = settings.schedule.steps
        sources = find_sources(data, skip=[out, *validation])
        hold_out = hold_out and bool(sources.videos)
        return cls(
            model, settings, sources, out, steps, minutes, seed, starts, validation, hold_out
        )

    @property
    def weights_path(self) -> Path:
        return self.out / f"{self.model}.safetensors"

    @property
    def middle_only(self) -> bool:
        return self.recipe.batch.middle_only or "direct" not in network_class(self.model).spec.modes

    def progress(self, step: int, minutes: float) -> float:
        """From 0 at the start to 1 or more at the end."""
        if self.steps == 0:
            return 1
        return max(step / (self.steps or float("inf")), minutes / (self.minutes or float("inf")))

    def network(self) -> Network:
        torch.manual_seed(self.seed)
        network = network_class(self.model)(self.recipe.network)
        structured_init(network)
        if self.init:
            start_from(mean_network(self.init), network)
        freeze_all_but(network, self.recipe.optimiser.only)
        return network

    def tracker(self) -> Network | None:
        """The starting weights, if they are to label the footage."""
        return mean_network(self.init) if self.recipe.footage.tracked else None

    def data_summary(self) -> list[str]:
        """What is trained on, as counts with no paths."""
        sources, share = self.sources, self.recipe.footage.share
        counts = {"videos": len(sources.videos), "Vimeo-90K triplets": len(sources.triplets)}
        footage = [f"{count} {kind}" for kind, count in counts.items() if count and share]
        textures = f"{len(sources.stills)} stills" if sources.stills else "procedural textures"
        return (
            footage if footage and share == 1 else [*footage, f"generated scenes from {textures}"]
        )

    def key(self) -> dict[str, Any]:
        """What a checkpoint must share with this job. Its length and its reports may change."""
        free: dict[str, Any] = {"report": True, "validation": True}
        free |= {"schedule": {"steps"}, "batch": {"fit"}}
        tables = self.recipe.model_dump(mode="json", exclude=free)
        middles = [middle.parent for _, middle, _ in self.sources.triplets]
        names = sorted(path.name for path in [*self.sources.stills, *self.sources.videos, *middles])
        return {
            "model": self.model,
            "--init": " ".join(weights.sha256 for weights in self.init) or None,
            **{TABLE_KEY.format(name): table for name, table in tables.items()},
            "--data": hashlib.sha256(ascii(names).encode()).hexdigest(),
            "--seed": self.seed,
            HOLD_OUT_KEY: self.hold_out,
        }

    def check_same_run(self, stored: dict[str, Any]) -> None:
        """Refuse a checkpoint with another key. An earlier release's lacks the newer settings."""
        if stored["model"] == self.model:
            names = (name for name in Recipe.model_fields if TABLE_KEY.format(name) in stored)
            recipe = validated(self.model, {name: stored[TABLE_KEY.format(name)] for name in names})
            filled = replace(self, recipe=recipe).key().items()
            stored = {HOLD_OUT_KEY: False} | stored
            stored |= {name: table for name, table in filled if name.startswith("recipe")}
        for name, value in self.key().items():
            if stored.get(name) != value:
                raise VfiError(f"{self.out} holds a run whose {name} differs. {WAY_OUT}")


def _stored_key(out: Path) -> dict[str, Any]:
    """That of the run in a folder. Empty if there is none."""
    path = out / CHECKPOINT_NAME
    return load_checkpoint(path)[0] if path.is_file() else {}
