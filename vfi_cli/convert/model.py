"""A job's model: pinned by the hash of its weights, and loaded only where it is needed."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vfi_cli.engine.device import usable_gpus
from vfi_cli.engine.options import ModelOptions
from vfi_cli.errors import VfiError, setup_errors
from vfi_cli.weights import weights_hash

if TYPE_CHECKING:
    from vfi_cli.engine.interpolator import Interpolator


@dataclass(frozen=True)
class PinnedModel:
    options: ModelOptions
    sha256: str

    @classmethod
    def of(cls, options: ModelOptions) -> "PinnedModel":
        weights = options.weights and options.weights.absolute()  # workers start in other folders
        return cls(replace(options, weights=weights), weights_hash(options.model, weights))

    @property
    def identity(self) -> tuple[str, ModelOptions]:
        """Equal for models whose frames may be mixed."""
        free = replace(self.options, model=None, weights=None, device=None, batch_size=None)
        return self.sha256, free

    @setup_errors()
    def devices(self, workers: int | None) -> list[str | None]:
        """One for each worker. Unless one GPU is named, they take the usable ones in turn."""
        gpus = usable_gpus(self.options.device)
        if len(gpus) < 2:
            return [self.options.device] * (workers or 1)
        return [gpus[number % len(gpus)] for number in range(workers or len(gpus))]

    @setup_errors()
    def load(self) -> "Interpolator":
        with _without_collections():
            from vfi_cli.engine.interpolator import Interpolator
        if weights_hash(self.options.model, self.options.weights) != self.sha256:
            raise VfiError("The model's weights are not those that this job was started with.")
        return Interpolator.from_options(self.options)


@contextmanager
def _without_collections() -> Iterator[None]:
    """torch makes so many objects that sweeping them would be much of its import time."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this makes them old, so they are not swept afterwards
            gc.freeze()
            gc.unfreeze()
        if collects:
            gc.enable()
