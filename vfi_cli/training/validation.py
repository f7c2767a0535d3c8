"""Scoring a network in training on frames that it does not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import torch

from vfi_cli.datasets.layouts import Triplet, folder_triplets, read_triplet
from vfi_cli.engine.interpolator import Interpolator
from vfi_cli.errors import VfiError
from vfi_cli.metrics import psnr
from vfi_cli.models.base import Network
from vfi_cli.training.data.footage import spread
from vfi_cli.training.data.sources import find_sources
from vfi_cli.training.data.stills import shrink
from vfi_cli.training.data.synthetic import Scenes
from vfi_cli.training.recipe import Recipe, ValidationTable

if TYPE_CHECKING:
    from vfi_cli.training.data.excerpts import Excerpt

type Frames = Sequence[np.ndarray]  # first, middle and second: uint8 RGB, (H, W, 3)
SCENE_PIXELS = 128
SCENE_SEED = 1  # training's seeds are drawn from 2**63, so it never meets these scenes


@dataclass(frozen=True)
class ValidationSet:
    name: str
    triplets: list[Frames]

    def make(self, network: Network, device: torch.device) -> list[np.ndarray]:
        """The middle frames, made as a conversion makes them."""
        interpolator = Interpolator.of(network, device)
        return [interpolator.between(first, second, [0.5])[0] for first, _, second in self.triplets]

    def blend(self) -> list[np.ndarray]:
        return [cv2.addWeighted(first, 0.5, second, 0.5, 0) for first, _, second in self.triplets]

    def psnr(self, made: Sequence[np.ndarray]) -> float:
        pairs = zip(made, self.triplets, strict=True)
        return float(np.mean([psnr(frame, middle) for frame, (_, middle, _) in pairs]))


def generated_set(recipe: Recipe, device: torch.device) -> ValidationSet:
    scenes = Scenes([], recipe.scenes, device)
    batch = scenes.batch(recipe.validation.count, SCENE_PIXELS, SCENE_SEED, middle_only=True)
    frames = torch.stack([batch.first, batch.middle, batch.second], 1).permute(0, 1, 3, 4, 2)
    triplets = (frames.clamp(0, 1) * 255).round().byte().contiguous().cpu().numpy()
    return ValidationSet("scenes", [list(triplet) for triplet in triplets])


def read_set(path: Path, settings: ValidationTable) -> ValidationSet:
    """Triplets spread evenly over the videos, and the folders of three frames, under `path`."""
    videos = find_sources([path]).videos
    folders = folder_triplets(path) if path.is_dir() else []
    sources: list[Path | Triplet] = spread([*videos, *folders], settings.count)
    triplets: list[Frames] = []
    for source in sources:
        if isinstance(source, Path):
            triplets += _from_video(source, settings.count // len(sources), settings.short_side)
        else:
            triplets.append([shrink(frame, settings.short_side) for frame in read_triplet(source)])
    if not triplets:
        raise VfiError(f"{path} holds no moving video and no folder of three frames.")
    return ValidationSet(path.resolve().stem, triplets)


def held_out_set(excerpts: Sequence["Excerpt"], recipe: Recipe) -> ValidationSet | None:
    """At the size that training sees, unless the recipe gives another. None if nothing moves."""
    short_side = recipe.validation.short_side or recipe.footage.short_side
    triplets = _from_excerpts(excerpts, recipe.validation.count, short_side)
    return ValidationSet("held-out", triplets) if triplets else None


def _from_video(path: Path, count: int, short_side: int) -> list[Frames]:
    from vfi_cli.training.data.excerpts import list_excerpts  # only video needs PyAV

    return _from_excerpts(list_excerpts(path), count, short_side)


def _from_excerpts(excerpts: Sequence["Excerpt"], count: int, short_side: int) -> list[Frames]:
    excerpts = spread(excerpts, count)
    triplets: list[Frames] = []
    for excerpt in excerpts:
        runs = excerpt.moving_runs(short_side)
        found = [run[start : start + 3] for run in runs for start in range(len(run) - 2)]
        triplets += spread(found, count // len(excerpts))
    return triplets
