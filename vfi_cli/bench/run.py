"""One run of `vfi bench`: what is asked for, checked first and then measured."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vfi_cli.bench.contenders import Contender, checked_names, load_contenders
from vfi_cli.bench.datasets import Dataset, open_datasets
from vfi_cli.bench.reported import reported
from vfi_cli.bench.scoring import Result, label_of, score
from vfi_cli.bench.signature import SIGNATURE
from vfi_cli.errors import VfiError

if TYPE_CHECKING:
    from vfi_cli.bench.speed import Timing

FORMAT_VERSION = 1
_SAMPLES_BESIDE_SPEED = 4


@dataclass
class Report:
    results: list[Result] = field(default_factory=list)
    reported: list[Result] = field(default_factory=list)
    speed: list["Timing"] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps({"title": SIGNATURE, "version": FORMAT_VERSION, **asdict(self)}, indent=1)


class Bench:
    def __init__(
        self,
        dataset: str | None,
        data: Path | None = None,
        models: Sequence[str] = (),
        weights: Sequence[Path] = (),
        factor: int | None = None,
        limit: int | None = None,
        speed: bool = False,
        **options: Any,
    ) -> None:
        """`options` are the Interpolator's."""
        if dataset is None and (data or not speed):
            raise VfiError("Give --dataset, with a set's name or a path, or give --speed alone.")
        names = checked_names(models)
        opened = open_datasets(dataset, data, factor) if dataset is not None else []
        self._video = next((video for each in opened for video in each.own_videos), None)
        if speed and self._video:
            limit = limit or _SAMPLES_BESIDE_SPEED
        self._datasets = [each.limited(limit) for each in opened]
        self._factor, self._speed = factor or 2, speed
        options["mode"] = options.get("mode") or next((each.mode for each in opened), None)
        self._contenders = load_contenders(names, weights, **options)
        self._models = _interpolators(self._contenders)
        if speed and not self._models:
            raise VfiError("--speed times vfi's own pipeline, which minterpolate is no part of.")

    def run(self) -> Iterator[Report]:
        """A report for each data set as it is finished, and then one for speed."""
        for dataset in self._datasets:
            yield self._score(dataset)
        if self._speed:
            yield Report(speed=self._time())

    def _score(self, dataset: Dataset) -> Report:
        results = score(dataset, self._contenders)
        names = dict.fromkeys(result.dataset for result in results if dataset.is_public)
        return Report(results, [row for name in names for row in reported(name)])

    def _time(self) -> list["Timing"]:
        from vfi_cli.bench.speed import time_stages, write_test_clip

        if self._video:
            return list(time_stages(self._video, str(self._video), self._factor, self._models))
        with tempfile.TemporaryDirectory() as folder:
            write_test_clip(clip := Path(folder, "pan.mp4"))
            return list(time_stages(clip, "a generated pan", self._factor, self._models))


def _interpolators(contenders: list[Contender]) -> dict[str, Any]:
    return {
        label_of(each.name, each.facts["weights"]): each.interpolator
        for each in contenders
        if each.interpolator
    }
