"""Loading a source, once, and telling its format from its content."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

import pandas as pd

from crowdppl.errors import InputError
from crowdppl.files import STANDARD_STREAM, PathLike, file_and_sheet
from crowdppl.io.arrow import arrow_frame, is_arrow
from crowdppl.io.columns import Frame, Table, Wanted
from crowdppl.io.formats.delimited import Text
from crowdppl.io.formats.json_tables import JSON_START, json_table
from crowdppl.io.formats.streams import ZIP, check_size, content_of, in_utf8, reading, unpacked
from crowdppl.io.formats.workbooks import read_workbook

PARQUET, OLD_EXCEL = b"PAR1\x15", b"\xd0\xcf\x11\xe0"


@runtime_checkable
class Document(Protocol):
    """A loaded source. Which of its rows is the header may depend on the columns sought."""

    name: str

    def opened(self, wanted: Wanted) -> Table: ...


type Source = PathLike | pd.DataFrame | IO[Any] | Document
type Sources = Source | Sequence[Source]


def is_file(source: Any) -> bool:
    """Whether `source` is a path, a stream, or what was loaded from one."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return False
    return isinstance(source, str | os.PathLike | Document) or hasattr(source, "read")


def is_table(source: Any) -> bool:
    return is_file(source) or is_arrow(source) or isinstance(source, pd.DataFrame)


def several(source: Any) -> list[Any]:
    """The sources in a list of them, or else the one source."""
    if not isinstance(source, list | tuple) or not all(map(is_table, source)):
        return [source]
    if not source:
        raise InputError("The list of files is empty.")
    return list(source)


def load(source: Source) -> Document:
    """Open a source, which may be a pipe. Loading the result again costs nothing."""
    if isinstance(source, pd.DataFrame):
        return Frame(source)
    if is_arrow(source):
        return Frame(arrow_frame(source))
    if isinstance(source, Document):
        return source
    if not is_file(source):
        raise InputError(f"Expected a path or a DataFrame, not {type(source).__name__}.")
    is_path = isinstance(source, str | os.PathLike)
    path, sheet = file_and_sheet(source) if isinstance(source, str | os.PathLike) else (None, None)
    name = str(source if is_path else getattr(source, "name", "the stream"))
    name = "standard input" if name == STANDARD_STREAM else name.removesuffix(f"#{sheet}")
    with reading(name):
        if path is None or source == STANDARD_STREAM:
            stream: Any = source if path is None else getattr(sys.stdin, "buffer", sys.stdin)
            return _document(name, stream, sheet)
        if path.is_dir():
            return _parquet(name, path)
        with path.open("rb") as stream:
            if sheet is None and path.is_file() and stream.peek().startswith(PARQUET):
                return _parquet(name, path)
            check_size(os.fstat(stream.fileno()).st_size, name)
            return _document(name, stream, sheet)


def open_table(source: Source, wanted: Wanted) -> Table:
    """The table whose header is the row that best names the `wanted` columns."""
    return load(source).opened(wanted)


def _document(name: str, stream: IO[Any], sheet: str | None) -> Document:
    content = unpacked(content_of(stream, name), name)
    if content.startswith((ZIP, OLD_EXCEL)):
        return read_workbook(name, content, sheet)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {sheet!r}.")
    if content.startswith(PARQUET):
        return _parquet(name, content)
    content = in_utf8(content, name)
    if JSON_START.match(content) or name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return json_table(name, content)
    return Text(name, content)


def _parquet(name: str, source: Path | bytes) -> Table:
    from crowdppl.io.formats.parquet import (  # which other formats need not load
        Parquet,
        dataset_in,
    )

    return Parquet(dataset_in(source, name), name)
