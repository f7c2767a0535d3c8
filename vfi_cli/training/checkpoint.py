"""The file that a run resumes from."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from vfi_cli._system import atomic_write
from vfi_cli.errors import VfiError

VERSION = 1
CHECKPOINT_NAME = "checkpoint.pt"
WAY_OUT = "Choose another --out, or delete that folder to start again."
type Row = dict[str, float]  # "step", "minutes", and whatever was measured then


@dataclass
class History:
    """How far a run has come."""

    step: int = 0
    minutes: float = 0
    cpu_minutes: float = 0  # of the busiest process
    rows: list[Row] = field(default_factory=list)


def save_checkpoint(
    path: Path, key: dict[str, Any], history: History, state: dict[str, Any]
) -> None:
    """`key` is what must be the same for a command to carry this run on."""
    record = {"version": VERSION, "key": key, "history": asdict(history), "state": state}
    # Through a Python file, a full disk is an OSError.
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        torch.save(record, file)


def load_checkpoint(path: Path) -> tuple[dict[str, Any], History, dict[str, Any]]:
    """The key, the history and the state that were saved."""
    try:
        record = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        raise VfiError(f"{path} is damaged, or is no checkpoint. {WAY_OUT}") from None
    if not isinstance(record, dict) or record.get("version") != VERSION:
        raise VfiError(f"{path} is not a version {VERSION} checkpoint. {WAY_OUT}")
    return record["key"], History(**record["history"]), record["state"]
