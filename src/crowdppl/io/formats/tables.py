"""Loading a source, once, and telling its format from its content."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

import pandas as pd

from crowdppl.errors import InputError, examples
from crowdppl.files import STANDARD_STREAM, PathLike, file_and_sheet
from crowdppl.io.arrow import arrow_frame, is_arrow
from crowdppl.io.columns import Frame, Table, Wanted
from crowdppl.io.formats.delimited import Text
from crowdppl.io.formats.json_tables import JSON_START, json_table
from crowdppl.io.formats.streams import (
    ZIP,
    check_size,
    content_of,
    decompressed,
    files_in,
    in_utf8,
    is_hidden,
    reading,
)
from crowdppl.io.formats.workbooks import read_workbook

PARQUET, OLD_EXCEL = b"PAR1\x15", b"\xd0\xcf\x11\xe0"
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods"}
TABLE_SUFFIXES |= {".conll", ".bio", ".iob"}


@runtime_checkable
class Document(Protocol):
    """A loaded source. Which of its rows is the header may depend on the columns sought."""

    name: str

    def opened(self, wanted: Wanted, header: bool = True) -> Table: ...


@dataclass
class Bundle:
    """The files of an archive or a folder."""

    name: str
    members: list[Document]

    def opened(self, wanted: Wanted, header: bool = True) -> Table:
        if len(self.members) > 1:
            names = examples(Path(member.name).name for member in self.members)
            raise InputError(f"{self.name} holds {names}, where one table is needed. Name one.")
        return self.members[0].opened(wanted, header)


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


def load(source: Source, encoding: str | None = None) -> Document:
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
            return _unpacked(name, content_of(stream, name), sheet, encoding)
        if path.is_dir():
            return _folder(name, path, encoding)
        with path.open("rb") as stream:
            if sheet is None and path.is_file() and stream.peek().startswith(PARQUET):
                return _parquet(name, path)
            check_size(os.fstat(stream.fileno()).st_size, name)
            return _unpacked(name, content_of(stream, name), sheet, encoding)


def documents(source: Sources, encoding: str | None = None) -> list[Document]:
    """Every file in a source, in a list of them, and in their archives and folders."""
    loaded = [load(part, encoding) for part in several(source)]
    return [x for part in loaded for x in (part.members if isinstance(part, Bundle) else [part])]


def open_table(source: Source, wanted: Wanted) -> Table:
    """The table whose header is the row that best names the `wanted` columns."""
    return load(source).opened(wanted)


def _folder(name: str, path: Path, encoding: str | None) -> Document:
    files = sorted(x for x in path.rglob("*") if x.is_file())
    files = [x for x in files if not is_hidden(str(x.relative_to(path)))]
    tables = [x for x in files if TABLE_SUFFIXES.intersection(map(str.lower, x.suffixes))]
    if not tables or any(x.suffix == ".parquet" for x in files):
        return _parquet(name, path)
    return Bundle(name, documents(tables, encoding))


def _unpacked(name: str, content: bytes, sheet: str | None, encoding: str | None) -> Document:
    content = decompressed(content, name)
    if (files := files_in(content, name)) is None:
        return _document(name, content, sheet, encoding)
    if any(files_in(inner, path) for path, inner in files.items()):
        raise InputError(f"{name} holds further archives. Unpack it first.")
    members = [_document(f"{name}/{path}", x, sheet, encoding) for path, x in files.items()]
    return Bundle(name, members)


def _document(name: str, content: bytes, sheet: str | None, encoding: str | None) -> Document:
    if content.startswith((ZIP, OLD_EXCEL)):
        return read_workbook(name, content, sheet)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {sheet!r}.")
    if content.startswith(PARQUET):
        return _parquet(name, content)
    content = in_utf8(content, name, encoding)
    if JSON_START.match(content) or name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return json_table(name, content)
    return Text(name, content)


def _parquet(name: str, source: Path | bytes) -> Table:
    from crowdppl.io.formats.parquet import (  # which other formats need not load
        Parquet,
        dataset_in,
    )

    return Parquet(dataset_in(source, name), name)


def file_names(source: Sources) -> tuple[str, ...]:
    """Those of a source's parts that are files, without their folders."""
    names = (x if isinstance(x, str | Path) else getattr(x, "name", "") for x in several(source))
    return tuple(Path(x).name for x in names if isinstance(x, str | Path) and Path(x).suffix)
