"""What marks a report or plot as ours, so that a new one replaces nothing else."""

from pathlib import Path

SIGNATURE = "A vfi bench report"
_LARGEST_BYTES = 20_000_000


def is_report(path: Path) -> bool:
    """An empty file counts, since it has nothing to lose."""
    size = path.stat().st_size
    return not size or (size < _LARGEST_BYTES and SIGNATURE.encode() in path.read_bytes())
