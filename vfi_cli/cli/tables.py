"""Tables on the terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO

from vfi_cli.cli.display import printable

_UNLIMITED_COLUMNS = 10_000


def show_table(
    title: str,
    rows: Sequence[dict[str, str]],
    numeric: Sequence[str],
    file: TextIO | None = None,
    footnote: str = "",
) -> None:
    """Print rows of plain text by column name. A column that is empty throughout is left out."""
    from rich import box  # which would slow down every command's start
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for name in names:
        table.add_column(name, justify="right" if name in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(row[name])) for name in names))
    file = file or sys.stdout
    print(printable(title), file=file)
    Console(file=file, width=None if file.isatty() else _UNLIMITED_COLUMNS).print(table)
    print(footnote and f"{footnote}\n", file=file)


def figure(value: float | None, decimals: int, scale: float = 1, unit: str = "") -> str:
    return "" if value is None else f"{value * scale:.{decimals}f}{unit}"
