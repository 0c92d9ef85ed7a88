"""Tables out, in the format that a file's name asks for. Text never becomes a formula."""

import csv
import gzip
import io
import math
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from crowdppl.data.codes import blocks
from crowdppl.data.names import FORMULA
from crowdppl.data.text import as_str, is_str
from crowdppl.errors import InputError, examples
from crowdppl.files import PathLike, check_format, replacing

DECIMALS = 8
BLOCK_CELLS = 2**21  # that are rounded and written at a time
NUMBER = r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS, EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15


def write(table: pd.DataFrame | pd.Series, path: PathLike) -> None:
    """Write a table whole or not at all.

    The suffix picks the format: `.tsv`, `.xlsx`, `.parquet`, `.jsonl`, `.json`, or else CSV. A
    further `.gz` compresses it. An index that names the rows becomes the first column.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(
            f"Expected a DataFrame or a Series, such as fit.labels, not {type(table).__name__}."
        )
    check_format(path)
    table = pd.DataFrame(table)
    if any(table.index.names) or table.index.dtype.kind != "i":
        table = table.reset_index(allow_duplicates=True)
    name = Path(path).name.lower()
    writer = WRITERS.get(Path(name.removesuffix(".gz")).suffix, write_csv)
    with replacing(path) as scratch, ExitStack() as stack:
        file: Any = stack.enter_context(scratch.open("wb"))
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="wb", mtime=0))
        writer(table, file)


def _as_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cells = as_str(cells)
    risky = np.array(cells.str.contains("^[^0-9A-Za-z]", na=False), bool)  # a quick first sieve
    risky[risky] = cells[risky].str.match(FORMULA) & ~cells[risky].str.fullmatch(NUMBER)
    return cells.mask(risky, "'" + cells) if risky.any() else cells


def write_csv(table: pd.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    headings = _as_text(pd.Series(list(map(str, table.columns))))
    columns = [x if x.dtype.kind in "fiub" else _as_text(x) for _, x in table.items()]

    def is_plain(cells: pd.Series) -> bool:
        # A spreadsheet that splits at another separator could find a formula after it.
        return not is_str(cells) or not cells.str.contains('[,;\t"\r\n]').any()

    header = io.StringIO()
    quoting: Any = csv.QUOTE_MINIMAL if is_plain(headings) else csv.QUOTE_ALL
    csv.writer(header, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(headings)
    file.write(header.getvalue().encode())
    # Arrow is many times faster than pandas here, but it quotes all text or none.
    style = "none" if all(map(is_plain, columns)) else "needed"
    options = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    for rows in blocks(len(table), len(columns), BLOCK_CELLS):
        block = [column.iloc[rows] for column in columns]
        arrays = [pa.array(x.round(DECIMALS) if x.dtype.kind == "f" else x) for x in block]
        arrow_csv.write_csv(pa.table(arrays, list(headings)), file, options)


def _write_excel(table: pd.DataFrame, file: IO[bytes]) -> None:
    import xlsxwriter

    if len(table) >= EXCEL_ROWS or table.shape[1] > EXCEL_COLUMNS:
        raise InputError(
            f"An Excel sheet holds {EXCEL_ROWS - 1:,} rows of {EXCEL_COLUMNS:,} columns, and this "
            f"table has {len(table):,} of {table.shape[1]:,}. Write .csv or .parquet instead."
        )
    columns = [[str(name), *map(_excel_value, x.tolist())] for name, x in table.items()]
    for column in columns:
        if max(len(cell) for cell in column if isinstance(cell, str)) > EXCEL_CHARACTERS:
            raise InputError(
                f"An Excel cell holds {EXCEL_CHARACTERS:,} characters, and column "
                f"{examples(column[:1])} has longer text. Write .csv or .parquet instead."
            )
    content = io.BytesIO()  # a workbook cannot be written to a pipe
    with tempfile.TemporaryDirectory() as folder:  # where the rows wait
        book = xlsxwriter.Workbook(content, {"constant_memory": True, "tmpdir": folder})
        sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate(zip(*columns, strict=True)):
            for at, cell in enumerate(cells):
                if not isinstance(cell, str):
                    sheet.write(row, at, cell)
                elif cell.startswith("<r>"):  # which XlsxWriter would take for its own markup
                    sheet.write_rich_string(row, at, cell[:1], cell[1:2], cell[2:], text)
                else:
                    sheet.write_string(row, at, cell, text)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
    file.write(content.getvalue())


def _excel_value(cell: Any) -> str | float | None:
    """A number or a truth value that Excel keeps exactly, or else text."""
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if isinstance(cell, int) and abs(cell) < 10**EXCEL_DIGITS:
        return cell
    return None if cell is None or cell is pd.NA or cell is pd.NaT else str(cell)


def _by_name(table: pd.DataFrame) -> pd.DataFrame:
    """The table for a format whose columns have one name and one type each."""
    names = pd.Index(list(map(str, table.columns)))
    if names.has_duplicates:
        raise InputError(
            f"Two columns are named {examples(names[names.duplicated()])}, which this format "
            "cannot hold. Write .csv or .xlsx instead."
        )
    table = table.set_axis(names, axis=1)
    for name in names[table.dtypes == np.dtype(object)]:
        try:
            pa.array(table[name], from_pandas=True)
        except (pa.ArrowException, OverflowError):
            table[name] = as_str(table[name])
    return table


def _write_parquet(table: pd.DataFrame, file: IO[bytes]) -> None:
    from pyarrow import parquet

    parquet.write_table(pa.Table.from_pandas(_by_name(table), preserve_index=False), file)


def _write_json(table: pd.DataFrame, file: IO[bytes], lines: bool) -> None:
    options = {"force_ascii": False, "double_precision": DECIMALS, "date_format": "iso"}
    text = _by_name(table).to_json(orient="records", lines=lines, **options)
    file.write(text.lstrip().encode())


WRITERS: dict[str, Callable[[pd.DataFrame, IO[bytes]], None]] = {
    ".tsv": partial(write_csv, separator="\t"),
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
    ".jsonl": partial(_write_json, lines=True),
    ".ndjson": partial(_write_json, lines=True),
    ".json": partial(_write_json, lines=False),
}
