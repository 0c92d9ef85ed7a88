"""Tables out: CSV for files and pipes, columns for a terminal."""

import csv
import io
import sys
from itertools import accumulate
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from crowdppl.errors import counted
from crowdppl.files import replacing

DECIMALS = 8
FORMULA = r"^([=@\t\r]|[+-].)"
NUMBER = r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def emit(table: pd.DataFrame, path: str | None, most: int | None = None) -> None:
    """Write to `path`, or else to standard output. A terminal gets at most `most` rows."""
    if path is not None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            _write_csv(table, file)
    elif sys.stdout.isatty():
        _show(table, most or len(table))
    else:
        _write_csv(table, sys.stdout.buffer)


def _as_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cells = cells.astype("str")
    risky = cells.str.match(FORMULA)
    return cells.mask(risky & ~cells.str.fullmatch(NUMBER), "'" + cells) if risky.any() else cells


def _write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_as_text(table.columns.to_series()))
    file.write(header.getvalue().encode())
    columns = [
        column.round(DECIMALS) if column.dtype.kind in "fiub" else _as_text(column)
        for _, column in table.items()
    ]
    # Arrow is many times faster than pandas here, but it quotes all text or none.
    plain = not any(x.str.contains('[,"\r\n]').any() for x in columns if x.dtype == "str")
    arrow_csv.write_csv(
        pa.table([pa.array(x) for x in columns], names=[str(at) for at in range(len(columns))]),
        file,
        arrow_csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed"),
    )


def _show(table: pd.DataFrame, most: int) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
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
