"""What became of an input."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from vfi_cli.errors import VfiError


@dataclass
class Result:
    input: Path
    output: Path | None = None
    status: Literal["done", "skipped", "partial", "failed"] = "done"
    error: str | None = None  # if it is partial or failed
    reason: str | None = None  # if it is skipped
    frames: int = 0
    source_frames: int = 0  # each field of interlaced video is one
    new_frames: int = 0  # made by the model
    resumed_frames: int = 0  # found saved by an earlier run
    cuts: int = 0
    flashes: int = 0
    repeats: int = 0  # source frames that were replaced
    fps: Fraction | None = None
    codec: str | None = None
    seconds: float = 0  # how long it took
    notes: list[str] = field(default_factory=list)  # what the output changes or lacks

    @staticmethod
    def of_failure(input_: Path, error: Exception) -> "Result":
        if isinstance(error, DamagedInput):
            return error.result
        surprise = f"{input_}: {type(error).__name__}: {error}"
        return Result(
            input_, status="failed", error=str(error) if isinstance(error, VfiError) else surprise
        )

    def count(self, counts: Mapping[str, int]) -> None:
        self.frames, self.new_frames = counts["frames"], counts["new_frames"]
        self.source_frames = counts["source_frames"]
        self.cuts, self.flashes, self.repeats = counts["cut"], counts["flash"], counts["repeat"]

    def as_json(self) -> dict[str, Any]:
        values = asdict(self)
        paths = {name: str(value) for name, value in values.items() if isinstance(value, Path)}
        return values | paths | {"fps": self.fps and float(self.fps)}


class DamagedInput(VfiError):
    """The input broke off. `result.output` holds what was converted before that."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.error)
        self.result = result
