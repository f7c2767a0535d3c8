"""What the first process reports of its run: scores, the log, pictures and the weights."""

import json
import platform
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw

from vfi_cli._system import atomic_write
from vfi_cli.engine.device import is_gpu
from vfi_cli.models.base import Network
from vfi_cli.training.checkpoint import History, Row
from vfi_cli.training.distributed import DistributedContext
from vfi_cli.training.init import joint_provenance
from vfi_cli.training.job import Job
from vfi_cli.training.validation import Frames, ValidationSet, generated_set, read_set
from vfi_cli.weights import save_weights

SAMPLE_ROWS = 4
SAMPLE_PIXELS = 192
CAPTIONS = ("inputs overlaid", "made", "truth", "error x4")
type Baselines = dict[str, dict[str, float]]  # for each set's measure, the PSNR of each rival


class Records:
    def __init__(
        self, job: Job, context: DistributedContext, held_out: ValidationSet | None
    ) -> None:
        self._job, self._context = job, context
        self._log_path = job.out / "metrics.jsonl"
        sets = [read_set(path, job.recipe.validation) for path in job.validation]
        sets = sets or [held_out or generated_set(job.recipe, context.device)]
        self._sets: dict[str, ValidationSet] = {}
        for each in sets:  # folders may share a name
            while f"psnr {each.name}" in self._sets:
                each = ValidationSet(f"{each.name}+", each.triplets)
            self._sets[f"psnr {each.name}"] = each
        self._starts = {
            f"start {number}" if len(job.init) > 1 else "start": weights.network
            for number, weights in enumerate(job.init, 1)
        }

    @cached_property
    def _baselines(self) -> Baselines:
        baselines = {}
        for name, each in self._sets.items():
            baselines[name] = {"blend": each.psnr(each.blend())}
            for label, network in self._starts.items():
                baselines[name][label] = each.psnr(each.make(network, self._context.device))
        return baselines

    def start_log(self, history: History) -> None:
        """Rows that a killed run wrote after its last checkpoint are dropped."""
        self._log_path.write_text("".join(json.dumps(row) + "\n" for row in history.rows))

    def log(self, history: History, values: dict[str, float]) -> None:
        row = {"step": history.step, "minutes": round(history.minutes, 3)} | values
        history.rows.append(row)
        with self._log_path.open("a") as log:
            print(json.dumps(row), file=log)

    def validate(self, history: History, network: Network) -> str:
        """Score, log and draw. Gives the scores as a line for the user."""
        scores, parts = {}, []
        for name, each in self._sets.items():
            made = each.make(network, self._context.device)
            scores[name] = each.psnr(made)
            path = self._job.out / "samples" / f"{each.name}-{history.step:07}.png"
            draw_samples(path, each.triplets, made)
            rivals = ", ".join(f"{label} {x:.2f}" for label, x in self._baselines[name].items())
            parts.append(f"{scores[name]:.2f} dB on {each.name} ({rivals})")
        self.log(history, scores)
        draw_curves(self._job.out / "curves.png", history.rows, self._baselines)
        return ", ".join(parts)

    def verdict(self, history: History) -> str:
        """Whether the validation just logged beat the best `--init`, or else blending."""
        scores, path = history.rows[-1], self._job.weights_path
        gain = min(
            np.mean([scores[name] - levels[label] for name, levels in self._baselines.items()])
            for label in self._starts or ["blend"]
        ).round(2)
        rival = "the starting weights" if self._starts else "blending"
        if gain > 0:
            return f"The result beats {rival} by {gain:.2f} dB. Use it with --weights {path}"
        return f"The result does not beat {rival} ({gain:+.2f} dB). It is in {path}"

    def export(self, history: History, network: Network) -> None:
        job = self._job
        provenance = joint_provenance(job.init) if job.init else {"stages": []}
        if history.step:
            stage = self._stage(history)
            if "mean_of" in provenance:
                stage["started_from_mean_of"] = provenance["mean_of"]
            provenance = {"stages": [*provenance["stages"], stage]}
        save_weights(job.weights_path, job.model, network, provenance)

    def _stage(self, history: History) -> dict[str, Any]:
        job, last = self._job, history.rows[-1]
        scores = {x: {"model": last[x]} | self._baselines[x] for x in self._sets if x in last}
        return {
            "recipe": job.recipe.model_dump(mode="json", exclude={"vgg": {"file"}}),
            "seed": job.seed,
            "steps": history.step,
            "minutes": round(history.minutes, 2),
            "cpu_minutes": round(history.cpu_minutes, 2),
            "hardware": _hardware(self._context),
            "data": job.data_summary(),
            "validation": {
                name: {label: round(score, 3) for label, score in row.items()}
                for name, row in scores.items()
            },
        }


def _hardware(context: DistributedContext) -> str:
    device, count = context.device, context.world_size
    if is_gpu(device):
        return f"{count} x {torch.get_device_module(device).get_device_name(device)}"
    return f"{count * torch.get_num_threads()} x {platform.machine()} {device.type} thread"


def draw_curves(path: Path, rows: Sequence[Row], baselines: Baselines) -> None:
    """A panel for each measure against the step, with its baselines as level lines."""
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for row in rows for name in row))[2:]
    lines = -(-len(names) // 3)
    figure = Figure(figsize=(12, 2.6 * lines), layout="constrained")
    for number, name in enumerate(names, 1):
        panel = figure.add_subplot(lines, 3, number, xlabel="step")
        panel.set_title(name, parse_math=False)
        steps, values = zip(*((row["step"], row[name]) for row in rows if name in row), strict=True)
        panel.plot(steps, values, marker="." if len(steps) < 50 else None)
        for colour, (label, level) in enumerate(baselines.get(name, {}).items(), 1):
            panel.axhline(level, color=f"C{colour}", linestyle="--", label=label)
            panel.legend()
    with atomic_write(path) as scratch:
        figure.savefig(scratch, dpi=80)


def draw_samples(path: Path, triplets: Sequence[Frames], made: Sequence[np.ndarray]) -> None:
    """One row for each of a few triplets, cropped where its inputs differ most."""
    pairs = list(zip(triplets, made, strict=True))[:: max(1, len(made) // SAMPLE_ROWS)]
    sheet = np.vstack([_sample_row(*pair) for pair in pairs[:SAMPLE_ROWS]])
    image = Image.fromarray(np.pad(sheet, [(16, 0), (0, 0), (0, 0)]))
    for column, caption in enumerate(CAPTIONS):
        ImageDraw.Draw(image).text((column * SAMPLE_PIXELS + 4, 2), caption)
    path.parent.mkdir(exist_ok=True)
    with atomic_write(path) as scratch:
        image.save(scratch)


def _sample_row(triplet: Frames, made: np.ndarray) -> np.ndarray:
    first, truth, second = triplet
    side = min(SAMPLE_PIXELS, *truth.shape[:2])
    change = cv2.absdiff(first, second).sum(2, dtype=np.float32)
    change = cv2.blur(change, (side, side), anchor=(0, 0))[
        : len(change) - side + 1, : change.shape[1] - side + 1
    ]
    left, top = cv2.minMaxLoc(change)[3]
    error = cv2.convertScaleAbs(cv2.absdiff(made, truth), alpha=4)
    pictures = (cv2.addWeighted(first, 0.5, second, 0.5, 0), made, truth, error)
    crops = [picture[top : top + side, left : left + side] for picture in pictures]
    return np.hstack([cv2.resize(crop, (SAMPLE_PIXELS, SAMPLE_PIXELS)) for crop in crops])
