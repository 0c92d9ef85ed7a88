"""Text tables, whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, islice, zip_longest
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from crowdppl.errors import InputError, counted
from crowdppl.io.arrow import TEXT, gathered, is_text
from crowdppl.io.columns import HEAD_ROWS, HEADINGS, Rows, Table, Wanted, matches
from crowdppl.io.formats.header_rows import SEARCHED_ROWS, header_of, row_naming_all
from crowdppl.io.reals import DECIMAL_COMMA

SEPARATORS = ",;\t|"
SEARCHED_BYTES = 2**21
# An unclosed quotation mark swallows the rest of the file, and a last row of these with it.
END = "\0"


class Start(NamedTuple):
    """The first rows, as one separator cuts them."""

    separator: str
    rows: list[list[str]]
    ends: list[int]  # the offset after each

    @property
    def regularity(self) -> tuple[float, int]:
        """The share of the rows that have the commonest width, and that width."""
        widths = Counter(len(row) for row in self.rows if any(row))
        return max(((n / widths.total(), x) for x, n in widths.items() if x > 1), default=(0, 1))


@dataclass
class Text:
    """A text table whose separator and header depend on the columns that are sought."""

    name: str
    content: bytes  # in UTF-8

    @cached_property
    def _starts(self) -> list[Start]:
        head = self.content[:SEARCHED_BYTES].decode(errors="ignore")
        lines = list(islice(io.StringIO(head, newline=""), 20 * SEARCHED_ROWS))
        ends = list(accumulate(len(line.encode()) for line in lines))
        starts = [Start(separator, [], []) for separator in f"{SEPARATORS} "]
        for start in starts:
            reader = csv.reader(lines, delimiter=start.separator, skipinitialspace=True)
            with suppress(csv.Error):  # a huge cell, as the wrong separator makes of a wide row
                for row in islice(reader, SEARCHED_ROWS):
                    start.rows.append([cell.strip() for cell in row])
                    start.ends.append(ends[reader.line_num - 1])
        # Spaces separate only where nothing else does, and evenly.
        share, width = starts[-1].regularity
        if share < 1 or width < 3 or any(start.regularity[0] for start in starts[:-1]):
            starts.pop()
        return sorted((x for x in starts if x.rows), key=lambda x: x.regularity, reverse=True)

    def opened(self, wanted: Wanted, header: bool = True) -> Table:
        if not (self._starts and any(map(any, self._starts[0].rows))):
            raise InputError(f"{self.name} has no header in its first {SEARCHED_ROWS} rows.")
        telling = (x for x in self._starts if header and row_naming_all(x.rows, wanted) is not None)
        start = next(telling, self._starts[0])
        return Delimited(self.name, self.content, start, *header_of(start.rows, wanted, header))


@dataclass
class Delimited(Table):
    name: str
    content: bytes
    start: Start
    headings: list[str]
    first: int  # the position of the first row of data
    trims: bool = True  # whether spaces around a cell's text are dropped

    def verbatim(self, position: int) -> pd.Series:
        if f"{self.start.separator} ".encode() in self.content[: [0, *self.start.ends][self.first]]:
            # As in the header, a space pads each cell.
            return self._irregular.verbatim(position).reindex(self.column(position).index)
        return replace(self, trims=False).column(position)

    def head(self, positions: Sequence[int]) -> pd.DataFrame:
        start = [0, *self.start.ends][self.first]
        text = self.content[start : start + SEARCHED_BYTES].decode(errors="ignore")
        rows, lines = [self.headings], io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=self.start.separator, skipinitialspace=True)
        with suppress(csv.Error):
            rows += islice(reader, HEAD_ROWS)
        if len(rows) == 1:  # the first row has a huge cell
            return super().head(positions)
        columns = [column[1:] for column in zip_longest(*rows)]
        return Rows(self.name, self.headings, columns).cells(positions)

    def cells(
        self, positions: Sequence[int], numbers: Collection[int] = (), names: Collection[int] = ()
    ) -> pd.DataFrame:
        # Only Python's parser pads rows, and knows a quotation mark that follows a space.
        if f'{self.start.separator} "'.encode() not in self.content[:SEARCHED_BYTES]:
            floats = self._plain_numbers(numbers)
            for typed in [floats, set()] if floats else [floats]:
                with suppress(pa.ArrowInvalid):
                    return self._regular_cells(positions, typed, names)
        if not self.trims:
            return pd.concat(map(self._irregular.verbatim, positions), axis=1)
        return self._irregular.cells(positions)

    def _plain_numbers(self, positions: Collection[int]) -> set[int]:
        """The columns that start with numbers. Beside decimal commas, "1.234" is ambiguous."""
        rows, plain = self.start.rows[self.first :], set()
        for at in positions:
            cells = [row[at] for row in rows if row[at:] and row[at] not in {"", "NA"}]
            if any(re.fullmatch(DECIMAL_COMMA, cell) for cell in cells):
                return set()
            with suppress(ValueError):
                plain |= {at} if list(map(float, cells)) else set()
        return plain

    @cached_property
    def _body(self) -> memoryview:
        """What follows the header, without the headers and titles of files joined to it."""
        start, end = [0, 0, *self.start.ends][self.first : self.first + 2]
        line, content = self.content[start:end], self.content
        # Under the workers "1,2,3", a row that says the same is an answer.
        is_telling = matches(self.headings, (*HEADINGS["item"], *HEADINGS["worker"]))
        if is_telling and content.find(line, end) >= 0:
            cut = re.escape(self.start.separator.encode())
            empty, title = rb"(%s*\r?\n)" % cut, rb"([^%s\n]*%s*\r?\n)" % (cut, cut)
            # A row of one cell is a title if the first header has one too, or a gap sets it off.
            above = rb"(%s%s|%s{0,%d})" % (empty, title, title, self.first - 1)
            copy = re.compile(b"(?m)^%s(\xef\xbb\xbf)?%s" % (above, re.escape(line)))
            blanked = copy.sub(
                lambda x: b"\n" * bytes(x[0]).count(b"\n") or b"\n", memoryview(content)[end:]
            )
            return memoryview(blanked)
        return memoryview(content)[end:]

    def _regular_cells(
        self, positions: Sequence[int], floats: set[int], names: Collection[int]
    ) -> pd.DataFrame:
        width, separator, body = len(self.headings), self.start.separator, self._body
        types = {str(at): pa.float64() if at in floats else TEXT for at in positions}
        last_quote = self.content.rfind(b'"')
        # A last column of numbers refuses swallowed text by itself, which spares a copy. So does
        # a last quotation mark that neither opens a cell nor is doubled inside one.
        before = self.content[last_quote - 1 : last_quote]
        may_be_open = last_quote >= 0 and before in f'"\r\n{separator}'.encode()
        if has_end := not body or (may_be_open and width - 1 not in floats):
            last = separator.join("0" if at in floats else END for at in range(width))
            line_end = b"" if bytes(body[-1:]) in b"\r\n" else b"\n"
            body = memoryview(line_end.join([body, last.encode()]))
        batches = arrow_csv.open_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=2**24, column_names=list(map(str, range(width)))
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=last_quote >= 0,
                ignore_empty_lines=False,
                invalid_row_handler=lambda x: "error" if x.text.strip(SEPARATORS + " ") else "skip",
            ),
            arrow_csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
        trimmed = (
            [
                pc.utf8_trim_whitespace(x) if x.type == TEXT and self.trims else x
                for x in batch.columns
            ]
            for batch in chain(batches, [pa.RecordBatch.from_pylist([], batches.schema)])
        )
        cells = gathered(trimmed, [i for i, at in enumerate(positions) if at in names])
        if has_end:
            if any(x.iloc[-1] != (END if is_text(x) else 0) for _, x in cells.items()):
                raise self._unclosed(len(cells))
            cells = cells.iloc[:-1]
        return cells.set_axis(cells.index + self.first + 1)

    @cached_property
    def _irregular(self) -> Rows:
        separator, width = self.start.separator, len(self.headings)
        lines = io.StringIO(f"{str(self._body, 'utf-8')}\n{END}", newline="")
        usual_limit = csv.field_size_limit(2**31 - 1)
        try:
            *rows, last = csv.reader(lines, delimiter=separator, skipinitialspace=self.trims)
        finally:
            csv.field_size_limit(usual_limit)
        if last != [END]:
            raise self._unclosed(len(rows) + 1)
        used = [(at, row) for at, row in enumerate(rows) if "".join(row).strip()]
        short = [(at, row) for at, row in used if len(row) < width]
        long = [(at, row) for at, row in used if "".join(row[width:]).strip()]
        # Some programs leave out empty cells at the end of every row; a rare short row is damage.
        if 2 * len(short) > len(used):
            short = [(at, row) for at, row in short if 2 * len(row) < width]
        if faulty := long + short:
            at, row = min(faulty)
            raise InputError(
                f"Row {self.first + 1 + at} of {self.name} has {counted(len(row), 'cell')} where "
                f"the header has {width}: {separator.join(row)[:80]!r}. Mend or remove it; a cell "
                f"that holds {separator!r} needs quotation marks."
            )
        columns = [column[1:] for column in zip_longest(self.headings, *rows)]
        return Rows(self.name, self.headings, columns, self.first + 1)

    def _unclosed(self, n_rows: int) -> InputError:
        row = self.first + n_rows
        return InputError(f"Row {row} of {self.name} opens a quotation mark that is never closed.")
