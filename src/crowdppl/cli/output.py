"""Tables out: a file in its own format, CSV for a pipe, columns for a terminal."""

import sys
from argparse import Namespace
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd

from crowdppl.cli.inputs import given
from crowdppl.cli.running import printing
from crowdppl.errors import InputError, counted
from crowdppl.files import STANDARD_STREAM, check_format, check_writable, file_and_sheet
from crowdppl.io.writing import write, write_csv

STANDARD_INPUT = "/dev/stdin"  # which the shell may have tied to a file
INPUT_FILES = ("file", "gold", "seen", "features", "groups", "documents", "saved")


def check_outputs(options: Namespace, *outputs: str | None) -> None:
    """Refuse before the work starts, so that neither an input nor the work is lost."""
    inputs = []
    for paths in given(options, INPUT_FILES).values():
        inputs += paths if isinstance(paths, list) else [paths]
    if inputs.count(STANDARD_STREAM) > 1:
        raise InputError("Only one input can be standard input (-).")
    taken = [
        _identity(STANDARD_INPUT if x == STANDARD_STREAM else file_and_sheet(x)[0]) for x in inputs
    ]
    earlier, saved = (getattr(options, name, None) for name in ("init", "save"))
    # Today's fit may take the place of yesterday's. Any other output of that name is still refused.
    if earlier and not (saved and _identity(saved) == _identity(earlier)):
        taken.append(_identity(earlier))
    for output in outputs:
        if not output or output == STANDARD_STREAM:
            continue
        path = Path(output).expanduser()
        if _identity(path) in taken and not path.is_char_device():
            raise InputError(f"{output} is also an input or another output. Choose another name.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {output}: name a file in a folder that exists.")
        check_format(output)
        check_writable(output)
        taken.append(_identity(path))


def _identity(path: str | Path) -> tuple[int, int] | Path:
    """What all the names of one file share: links, or letter cases where those do not count."""
    whole = Path(path).expanduser()
    try:
        status = whole.stat()
    except OSError:
        return whole.resolve()
    return status.st_dev, status.st_ino


def emit(table: pd.DataFrame, path: str | None, most: int | None = None) -> None:
    """Write to `path`, or else to standard output. A terminal gets at most `most` rows."""
    if path is not None and path != STANDARD_STREAM:
        write(table.reset_index(drop=True), path)
        return
    with printing():
        if sys.stdout.isatty():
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
