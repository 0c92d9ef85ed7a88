"""Loading a source, once, and telling its format from its content."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

import charset_normalizer
import pandas as pd
import pyarrow as pa

from crowdppl.data.columns import Frame, Table, Wanted
from crowdppl.data.delimited import Text
from crowdppl.data.json_tables import JSON_START, json_table
from crowdppl.data.workbooks import read_workbook
from crowdppl.errors import DataWarning, InputError, examples
from crowdppl.files import STANDARD_STREAM, PathLike, file_and_sheet

ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
MAX_BYTES = 2**31  # after decompression
MAX_CELLS = 10**9  # of a Parquet file, whose runs of equal values take no space
COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
ZIP, PARQUET, OLD_EXCEL = b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0"
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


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


def is_arrow(source: Any) -> bool:
    """Polars frames, lazy or not, and Arrow tables."""
    return hasattr(type(source), "collect_schema") or isinstance(source, pa.Table)


def several(source: Any) -> list[Any]:
    """The sources in a list of them, or else the one source."""
    if not isinstance(source, list | tuple) or not all(map(is_table, source)):
        return [source]
    if not source:
        raise InputError("The list of files is empty.")
    return list(source)


def load(source: Source) -> Document:
    """Read a source into memory. Loading the result again costs nothing."""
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
    try:
        return _document(name, _content(source, path, name), sheet)
    except InputError:
        raise
    except (
        *(OSError, EOFError, ValueError, NotImplementedError),
        *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException),
    ) as error:
        cause = getattr(error, "strerror", None) or f"it may be damaged or cut off ({error})"
        raise InputError(f"Cannot read {name}: {cause}.") from error


def open_table(source: Source, wanted: Wanted) -> Table:
    """The table whose header is the row that best names the `wanted` columns."""
    return load(source).opened(wanted)


def arrow_frame(source: Any) -> pd.DataFrame:
    """An Arrow table or a polars frame in pandas. Whole numbers beside nulls stay whole."""
    table = source if isinstance(source, pa.Table) else source.lazy().collect().to_arrow()
    return table.flatten().to_pandas(integer_object_nulls=True)


def _content(source: Any, path: Path | None, name: str) -> bytes:
    if path is None:
        return _within_limit(source, name)
    if source == STANDARD_STREAM:
        return _within_limit(getattr(sys.stdin, "buffer", sys.stdin), name)
    with path.open("rb") as stream:
        _check_size(os.fstat(stream.fileno()).st_size, name)
        return _within_limit(stream, name)


def _within_limit(stream: IO[Any], name: str) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(2**24):
        content.write(piece.encode() if isinstance(piece, str) else piece)
        _check_size(content.tell(), name)
    return content.getvalue()


def _check_size(n_bytes: int, name: str) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{name} holds over {MAX_BYTES / 2**30:g} GB, the limit. Pass it as a DataFrame."
        )


def _document(name: str, content: bytes, sheet: str | None) -> Document:
    for start, decompressed in COMPRESSIONS.items():
        if content.startswith(start):
            content = _within_limit(decompressed(io.BytesIO(content)), name)
    if content.startswith(ZIP):
        content = _unzipped(name, content)
    if content.startswith((ZIP, OLD_EXCEL)):
        return read_workbook(name, content, sheet)
    if sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {sheet!r}.")
    if content.startswith(PARQUET):
        return _parquet(name, content)
    content = _in_utf8(name, content)
    if JSON_START.match(content) or name.lower().endswith((".json", ".jsonl", ".ndjson")):
        return json_table(name, content)
    return Text(name, content)


def _unzipped(name: str, content: bytes) -> bytes:
    """The one file of an archive. A workbook, which is an archive too, stays as it is."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), name)
        if WORKBOOK_PARTS.intersection(archive.namelist()):
            return content
        files = [x for x in archive.namelist() if not (x[-1] == "/" or x.startswith("__MACOSX"))]
        if len(files) != 1 or archive.getinfo(files[0]).flag_bits & 1:
            raise InputError(f"{name} holds {examples(files) or 'nothing'}. Unpack it first.")
        inner = archive.read(files[0])
    if inner.startswith(ZIP):
        with zipfile.ZipFile(io.BytesIO(inner)) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), name)
    return inner


def _parquet(name: str, content: bytes) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.py_buffer(content))
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    _check_size(sum(group.total_byte_size for group in groups), name)
    if sum(x.column(at).num_values for x in groups for at in range(x.num_columns)) > MAX_CELLS:
        raise InputError(f"{name} holds over {MAX_CELLS:,} cells, the limit.")
    return Frame(arrow_frame(file.read()), name)


def _in_utf8(name: str, content: bytes) -> bytes:
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1)
    match = matches.best()
    # The best match is the tidiest, which a few symbols in UTF-8 are not.
    if match is not None and not any("utf_8" in x.could_be_from_charset for x in matches):
        content = str(match).encode()
        if not match.bom:
            advice = "If names look wrong, save it as UTF-8."
            warnings.warn(f"Read {name} as {match.encoding}. {advice}", DataWarning, stacklevel=2)
    if match is None or b"\0" in content:
        raise InputError(
            f"{name} is not a text table, or holds a NUL character. Save it as CSV in UTF-8."
        )
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise InputError(f"{name} is empty. It needs a header and one row an answer.")
    return content
