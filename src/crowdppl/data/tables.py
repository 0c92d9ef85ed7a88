"""From a file or a frame to the columns that a reader wants."""

import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from crowdppl.errors import InputError, examples
from crowdppl.files import PathLike

type Source = PathLike | pd.DataFrame
type Wanted = Mapping[str, Sequence[Any]]  # role -> the headings it may have, the likeliest first

HEADINGS = {"item": ("item", "task"), "worker": ("worker",), "label": ("label",)}
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
MAX_BYTES = 2**31  # after decompression


class Header(NamedTuple):
    cells: list[str]
    separator: str
    end: int  # offset in the text of the first row of data
    line: int


def read_columns(source: Source, wanted: Wanted, *, others: bool = False) -> pd.DataFrame:
    """Return one column a role, followed if asked by the `others` under their own headings.

    A file's cells stay text, and its index is the row number.
    """
    if isinstance(source, pd.DataFrame):
        named_levels = [name for name in source.index.names if name not in (None, *source.columns)]
        table = source.reset_index(named_levels) if named_levels else source
        positions, names = _select(list(table.columns), wanted, others, "the table")
        return table.iloc[:, positions].set_axis(names, axis=1)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path or a pandas DataFrame, not {type(source).__name__}.")
    text = _read_text(source)
    header = _find_header(text, wanted)
    positions, names = _select(header.cells, wanted, others, str(source))
    table = _parse_rows(text[header.end :], header, positions, str(source))
    return table.set_axis(names, axis=1).set_axis(table.index + header.line + 1)


def headings_of(source: Source, wanted: Wanted) -> list[Any]:
    """The headings of a table, whose header is the line that has most of `wanted`."""
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file():
        return _find_header(_read_text(source), wanted).cells
    return list(getattr(source, "columns", []))  # a pipe can be read only once


def find_heading(headings: Sequence[Any], names: Sequence[Any]) -> Any:
    """The heading that stands for the first of `names` that is there, or None."""
    found = _matches(headings, names)
    return headings[found[0]] if found else None


def _select(
    headings: Sequence[Any], wanted: Wanted, others: bool, where: str
) -> tuple[list[int], list[Any]]:
    positions = _locate(headings, wanted, where)
    rest = [at for at, name in enumerate(headings) if others and at not in positions and name != ""]
    return positions + rest, [*wanted, *(headings[at] for at in rest)]


def _read_text(path: PathLike) -> str:
    file = Path(path).expanduser()
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as stream:
            # In pieces, since one read would reserve the whole limit.
            raw = b"".join(islice(iter(lambda: stream.read(2**24), b""), MAX_BYTES // 2**24 + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if len(raw) > MAX_BYTES:
        raise InputError(
            f"{path} holds over {MAX_BYTES // 2**30} GB of text. Pass it as a DataFrame."
        )
    decoded = charset_normalizer.from_bytes(raw, cp_isolation=ENCODINGS, threshold=1).best()
    text = "\0" if decoded is None else str(decoded)
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. It needs a header and one row an answer.")
    return text


def _key(heading: object) -> str:
    return re.sub(r"[\s_-]", "", str(heading)).casefold()


def _matches(headings: Sequence[Any], names: Sequence[Any]) -> list[int]:
    """Positions of the first of `names` that is there: as typed, or else in any letter case."""
    for name in names:
        exact = [at for at, heading in enumerate(headings) if heading == name]
        loose = [at for at, heading in enumerate(headings) if _key(heading) == _key(name)]
        if exact or loose:
            return exact or loose
    return []


def _find_header(text: str, wanted: Wanted) -> Header:
    """Find the line and the separator that name most of the wanted columns."""
    best, best_promise, end = Header([], ",", 0, 0), (-1, -1), 0
    lines = islice(io.StringIO(text[:100_000], newline=""), HEADER_SEARCH_LINES)
    for number, line in enumerate(lines, start=1):
        end += len(line)
        for separator in SEPARATORS:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = Header([cell.strip() for cell in row], separator, end, number)
            found = sum(bool(_matches(header.cells, names)) for names in wanted.values())
            if found == len(wanted):
                return header
            if (promise := (found, min(sum(map(bool, header.cells)), len(wanted)))) > best_promise:
                best, best_promise = header, promise
    return best


def _locate(headings: Sequence[Any], wanted: Wanted, where: str) -> list[int]:
    positions = []
    for role, names in wanted.items():
        found = _matches(headings, names)
        if not found:
            option = f" Pass the right one as {role}= (--{role})." if role.isalpha() else ""
            option += " For tags, use cp.read_tags (--tags)." * (role == "label")
            raise InputError(
                f"No column {names[0]!r} in {where}, which has {examples(headings, 20)}.{option}"
            )
        if len(found) > 1:
            raise InputError(f"{len(found)} columns of {where} are named {names[0]!r}. Keep one.")
        if found[0] in positions:
            raise InputError(f"Column {names[0]!r} of {where} is asked to play two roles.")
        positions += found
    return positions


def _parse_rows(body: str, header: Header, positions: list[int], where: str) -> pd.DataFrame:
    names = [str(at) for at in range(len(header.cells))]
    kept = [names[at] for at in positions]
    ragged = []
    # Arrow lets an unclosed quotation mark swallow the rest of the file, and this row with it.
    last_row = header.separator.join("\0" * len(names))

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(SEPARATORS + " "):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(f"{body}\n{last_row}".encode()),
            arrow_csv.ReadOptions(column_names=names, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(
                include_columns=kept, column_types=dict.fromkeys(kept, pa.string())
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"Cannot read {where}: {error}") from error
        raise InputError(
            f"A row of {where} has {ragged[0].actual_columns} cells where the header has "
            f"{len(names)}: {ragged[0].text[:80]!r}. Mend or remove it; a cell that holds "
            f"{header.separator!r} needs quotation marks."
        ) from error
    if any(column[-1].as_py() != "\0" for column in table.columns):
        row = header.line + len(table)
        raise InputError(f"Row {row} of {where} opens a quotation mark that is never closed.")
    trimmed = [pc.utf8_trim_whitespace(column[:-1]) for column in table.columns]
    return pa.table(trimmed, names=kept).to_pandas()
