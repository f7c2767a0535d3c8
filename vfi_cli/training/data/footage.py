"""Decoded videos, and the choice of triplets from them."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from tqdm import tqdm

from vfi_cli.engine.device import is_gpu
from vfi_cli.errors import VfiError
from vfi_cli.training.data.bank import Bank
from vfi_cli.training.data.crops import Pick
from vfi_cli.training.recipe import FootageTable

if TYPE_CHECKING:
    from vfi_cli.training.data.excerpts import Excerpt

# A change to these would make resumed runs validate on frames that they have trained on.
HELD_OUT_EXCERPTS, HELD_OUT_FRAMES, HELD_OUT_SHARE = 8, 10, 0.2  # each is a limit


def spread[Item](items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, evenly spaced."""
    count = min(count, len(items))
    return [items[len(items) * (2 * index + 1) // (2 * count)] for index in range(count)]


def split_held_out(excerpts: Sequence["Excerpt"]) -> tuple[list["Excerpt"], list["Excerpt"]]:
    """Those to train on, and the last frames of a few, to validate on. No seed has a say."""
    counts = {x: min(HELD_OUT_FRAMES, int(len(x.frames) * HELD_OUT_SHARE)) for x in excerpts}
    chosen = spread([x for x in excerpts if counts[x] >= 3], HELD_OUT_EXCERPTS)
    kept = [replace(x, frames=x.frames[: -counts[x]]) if x in chosen else x for x in excerpts]
    return kept, [replace(x, frames=x.frames[-counts[x] :]) for x in chosen]


class Runs:
    """Stretches of moving frames, one after another in a bank."""

    def __init__(self, runs: list[list[np.ndarray]], device: torch.device) -> None:
        """The list is emptied. Frames stay on the host unless the device has ample room."""
        self._lengths = [len(run) for run in runs]
        self._starts = [0, *itertools.accumulate(self._lengths)]
        frames = [frame for run in runs for frame in run]
        runs.clear()
        free_bytes = (
            torch.get_device_module(device).mem_get_info(device)[0] if is_gpu(device) else 0
        )
        fits = sum(frame.nbytes for frame in frames) < free_bytes / 4
        self.frames = Bank(frames, device if fits else torch.device("cpu"))

    def pick(self, rng: random.Random, settings: FootageTable, middle_only: bool) -> Pick:
        weights = [min(length - 2, settings.most_frames or length) for length in self._lengths]
        ((first, length),) = rng.choices(
            list(zip(self._starts, self._lengths, strict=False)), weights
        )
        middle_only = middle_only or rng.random() < settings.middle_share
        gap = rng.randrange(2, min(settings.max_gap, length - 1) + 1, 2 if middle_only else 1)
        start = first + rng.randrange(length - gap)
        offset = gap // 2 if middle_only else rng.randrange(1, gap)
        return Pick((start, start + offset, start + gap), Fraction(offset, gap))


class Videos:
    """Decoded excerpts of videos. If they do not all fit in memory, the step decides which do."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: FootageTable,
        seed: str,
        device: torch.device,
        hold_out: bool,
    ) -> None:
        from vfi_cli.training.data.excerpts import list_excerpts  # only video needs PyAV

        self._excerpts = [part for path in paths for part in list_excerpts(path)]
        self.held_out: list[Excerpt] = []
        if hold_out:
            self._excerpts, self.held_out = split_held_out(self._excerpts)
        self._settings, self._seed, self._device = settings, seed, device
        self.frame_count = sum(len(excerpt.frames) for excerpt in self._excerpts)
        self._runs: Runs | None = None
        self._period: int | None = None
        self._complete = False

    def runs_at(self, step: int) -> Runs:
        period = step // self._settings.refresh_steps
        if self._runs is None or (period != self._period and not self._complete):
            self._period, self._runs = period, None  # freed before their successors are decoded
            if not (decoded := list(self._decode(period))):
                raise VfiError("The videos have no three moving frames in a row to train on.")
            self._runs = Runs(decoded, self._device)
        return self._runs

    def _decode(self, period: int) -> Iterator[list[np.ndarray]]:
        order = random.Random(f"{self._seed} {period}").sample(self._excerpts, len(self._excerpts))
        room_bytes, decoded = self._settings.memory_gb * 1e9, {}
        for excerpt in tqdm(order, "Decoding", unit="excerpt", leave=False, disable=None):
            if room_bytes <= 0:
                break
            decoded[excerpt] = excerpt.moving_runs(self._settings.short_side)
            room_bytes -= sum(len(run) * run[0].nbytes for run in decoded[excerpt])
        self._complete = len(decoded) == len(order)
        for excerpt in self._excerpts:  # in one order, whichever period a run is resumed in
            yield from decoded.pop(excerpt, [])
