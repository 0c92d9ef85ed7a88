"""Tables out: a file in its own format, CSV for a pipe, columns for a terminal."""

import sys
from itertools import accumulate
from typing import Any

import pandas as pd

from crowdppl.data.writing import write, write_csv
from crowdppl.errors import counted
from crowdppl.files import STANDARD_STREAM


def emit(table: pd.DataFrame, path: str | None, most: int | None = None) -> None:
    """Write to `path`, or else to standard output. A terminal gets at most `most` rows."""
    if path is not None and path != STANDARD_STREAM:
        write(table.reset_index(drop=True), path)
    elif sys.stdout.isatty():
        _show(table, most or len(table))
    else:
        write_csv(table, sys.stdout.buffer)


def _show(table: pd.DataFrame, most: int) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        if value is None or value is pd.NA or value != value:
            return Text()
        text = f"{value:,.3f}" if isinstance(value, float) else str(value)
        return Text(text if text.isprintable() else repr(text))  # no control codes to the terminal

    console = Console()
    shown = Table(box=None, header_style="bold")
    # Past the terminal's width, columns are left out rather than squeezed beyond reading.
    widths = [
        2 + max(len(cell(x)) for x in (name, *column)) for name, column in table[:most].items()
    ]
    fitting = table.iloc[:most, : max(sum(end <= console.width for end in accumulate(widths)), 4)]
    for name, column in fitting.items():
        justify: Any = "right" if column.dtype.kind in "fiu" else "left"
        shown.add_column(cell(name), justify=justify, no_wrap=not shown.columns, overflow="fold")
    for row in fitting.itertuples(index=False):
        shown.add_row(*map(cell, row))
    console.print(shown)
    if hidden := [
        counted(full - seen, noun)
        for full, seen, noun in zip(table.shape, fitting.shape, ("row", "column"), strict=True)
        if full > seen
    ]:
        note = f"Not shown: {' and '.join(hidden)}. --out FILE writes everything."
        console.print(note, style="dim", highlight=False)
