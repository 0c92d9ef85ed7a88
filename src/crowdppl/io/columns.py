"""A table whose headings are known, and which of its columns plays which role."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crowdppl.data.names import is_mixed, spelling
from crowdppl.errors import InputError, examples
from crowdppl.io.arrow import CODED, TEXT, gathered, is_among

# The headings that a column may have, the likeliest first. A frozenset holds equally likely ones.
type Names = Sequence[Any]
type Wanted = Mapping[str, Names]  # by role


def _equals(words: str, endings: Sequence[str] = ("",)) -> frozenset[str]:
    return frozenset(word + ending for word in words.split() for ending in endings)


THINGS = "example question image photo document doc instance sample subject object unit text"
PEOPLE = "annotator rater judge coder labeler labeller reviewer grader contributor performer"
PERSON = f"worker {PEOPLE} user username person participant respondent turker volunteer"
HEADINGS: Wanted = {
    "item": ("item", "item_id", "task_id", "task", _equals(THINGS, ["_id"])),
    "worker": ("worker", "worker_id", _equals(PEOPLE, ["", "_id", "_name"])),
    "label": ("label", _equals("answer response rating vote choice judgment judgement verdict")),
}
# These often mean something else, so they count only where no column is left over.
VAGUE = {
    "item": _equals(f"id {THINGS}"),
    "worker": _equals("model llm user user_id"),
    "label": _equals("annotation class category grade score decision prediction output"),
}
# The headings of a column whose cells list all the workers of an item, or all its answers.
PLURAL = {
    "worker": _equals(f"worker {PEOPLE}", ["s", "_ids"]),
    "label": _equals("annotations annotator_labels answers responses ratings votes judgments"),
}
TRUTH_HEADINGS = (
    "gold",
    "gold_label",
    "truth",
    "true_label",
    "ground_truth",
    "correct_label",
    "correct_answer",
)
HEAD_ROWS = 500
FILLERS = str.maketrans("", "", " \t\n\r\xa0_-.")
UNNAMED = re.compile(r"(Unnamed: \d+)?")  # pandas' name for an empty heading


def roles(**given: Any) -> dict[str, Names]:
    """For each role, the heading that the user gave, or else the usual ones."""
    return {role: HEADINGS[role] if name is None else (name,) for role, name in given.items()}


def matches(headings: Sequence[Any], names: Names) -> list[int]:
    """Positions of the first of `names` that is there: as typed, or else in any letter case."""
    keys = [_key(heading) for heading in headings]
    for name in names:
        loose = set(map(_key, name)) if isinstance(name, frozenset) else {_key(name)}
        if found := [at for at, key in enumerate(keys) if key in loose]:
            return [at for at in found if headings[at] == name] or found
    return []


def find_heading(headings: Sequence[Any], names: Names) -> Any:
    """The heading that stands for the first of `names` that is there, or None."""
    found = matches(headings, [name for name in names if name is not None])
    return headings[found[0]] if found else None


def _key(heading: object) -> str:
    return spelling(heading).translate(FILLERS).casefold()


def numbered(n_columns: int) -> list[str]:
    """The headings of a table without a header."""
    return [str(number) for number in range(1, n_columns + 1)]


def has_word(heading: object, words: str) -> bool:
    """Whether a heading such as `subject_ids` or `runNo2` holds one of the words."""
    own = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(heading))
    return not _equals(words, ["", "s"]).isdisjoint(map(str.lower, own))


def is_named(heading: object) -> bool:
    return not UNNAMED.fullmatch(str(heading))


def is_filled(cells: Any) -> Any:
    """Mark the cells of a column, or of a frame, that are not empty."""
    if isinstance(cells, pd.DataFrame):
        return cells.apply(is_filled).astype(bool)
    if cells.dtype == CODED:
        return cells.notna() & ~is_among(cells, [""])
    if is_mixed(cells):  # which may hold arrays
        return cells.notna() & cells.map(lambda x: not isinstance(x, str) or x != "").astype(bool)
    return cells.notna() if cells.dtype.kind in "fiub" else cells.notna() & (cells != "")


def comparable(column: pd.Series) -> pd.Series:
    """A column whose cells can be counted, even if they are lists."""
    return column.map(spelling, na_action="ignore") if is_mixed(column) else column


def cell_text(cell: Any) -> Any:
    """A workbook's or a JSON file's cell, as a CSV file would have it. Lists and objects stay."""
    if isinstance(cell, str):
        # Text that was cut off can end in half a character, which Arrow refuses.
        return cell.strip() if cell.isascii() else cell.strip().encode(errors="replace").decode()
    if type(cell) in (int, bool):
        return str(cell)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return cell if isinstance(cell, list | dict) else spelling(cell)


class Table(ABC):
    """Headings, and the cells below them, which are parsed only when they are asked for."""

    name: str
    headings: list[Any]

    @abstractmethod
    def cells(
        self, positions: Sequence[int], numbers: Collection[int] = (), names: Collection[int] = ()
    ) -> pd.DataFrame:
        """Those columns. A file's are text, by row number, though `numbers` may be floats.

        Text in the columns of `names` may come `CODED`, which takes far less memory.
        """

    def opened(self, wanted: Wanted, header: bool = True) -> "Table":
        """A table is its own document."""
        return self

    def head(self, positions: Sequence[int]) -> pd.DataFrame:
        """The first rows of those columns, for a quick look."""
        return self.cells(positions).iloc[:HEAD_ROWS]

    def whole(self) -> pd.DataFrame:
        """The named columns, under their headings."""
        positions = self.named_columns()
        headings = pd.Index([self.headings[at] for at in positions], tupleize_cols=False)
        if len(twice := headings[headings.duplicated()]):
            raise InputError(
                f"Several columns of {self.name} are named {examples(twice)}. Keep one."
            )
        return self.cells(positions).set_axis(headings, axis=1)

    @cached_property
    def reshaped(self) -> dict[Hashable, pd.DataFrame]:
        """What steps have made of it, which telling its kind and reading each question share."""
        return {}

    def column(self, position: int) -> pd.Series:
        return self.cells([position]).iloc[:, 0].rename(self.headings[position])

    def verbatim(self, position: int) -> pd.Series:
        """A column with the spaces around its texts, which offsets into them count."""
        return self.column(position)

    def find(self, wanted: Wanted) -> dict[str, list[int]]:
        """The columns that could play each role."""
        found = {role: matches(self.headings, names) for role, names in wanted.items()}
        if sum(map(is_named, self.headings)) == len(wanted):
            for role, names in wanted.items():
                kind = role.split()[0]
                if not found[role] and kind in VAGUE and HEADINGS[kind][-1] in names:
                    found[role] = matches(self.headings, [VAGUE[kind]])
        return found

    def locate(self, wanted: Wanted) -> list[int]:
        """The one column for each role."""
        positions: list[int] = []
        for role, found in self.find(wanted).items():
            remedy = f" Pass the right one as {role}= (--{role})." if role.isalpha() else ""
            names = [self.headings[at] for at in found]
            if not found:
                raise InputError(
                    f"No column {wanted[role][0]!r} in {self.name}, which has "
                    f"{examples(self.headings, 40)}.{remedy}"
                )
            if len(set(names)) < len(names):
                raise InputError(
                    f"{len(found)} columns of {self.name} are named {names[0]!r}. Keep one."
                )
            if len(found) > 1:
                raise InputError(
                    f"Any of {examples(names)} could be the {role} in {self.name}, which has "
                    f"{examples(self.headings, 40)}.{remedy or ' Keep one.'}"
                )
            if found[0] in positions:
                raise InputError(f"Column {names[0]!r} of {self.name} is asked to play two roles.")
            positions += found
        return positions

    def select(self, wanted: Wanted, *, others: bool = False) -> pd.DataFrame:
        """One column a role, followed if asked by the `others` under their own headings."""
        positions = self.locate(wanted)
        rest = self.named_columns(positions) if others else []
        names = [*wanted, *(self.headings[at] for at in rest)]
        return self.cells(positions + rest).set_axis(names, axis=1)

    def named_columns(self, besides: Collection[int | None] = ()) -> list[int]:
        return [at for at, name in enumerate(self.headings) if at not in besides and is_named(name)]


@dataclass
class Frame(Table):
    """A DataFrame, whose values keep their type. Its named index levels count as columns."""

    frame: pd.DataFrame
    name: str = "the table"

    def __post_init__(self) -> None:
        self.headings = list(self._flat.columns)

    def opened(self, wanted: Wanted, header: bool = True) -> Table:
        if header:
            return self
        return Frame(self.frame.set_axis(numbered(self.frame.shape[1]), axis=1), self.name)

    @cached_property
    def _flat(self) -> pd.DataFrame:
        levels = [x for x in self.frame.index.names if x not in (None, *self.frame.columns)]
        return self.frame.reset_index(levels) if levels else self.frame

    def cells(
        self, positions: Sequence[int], numbers: Collection[int] = (), names: Collection[int] = ()
    ) -> pd.DataFrame:
        return self._flat.iloc[:, list(positions)]


@dataclass
class Rows(Table):
    """Columns of Python's or Arrow's values from a file, which become text."""

    name: str
    headings: list[Any]
    columns: Sequence[Sequence[Any]]
    first_row: int = 1

    def verbatim(self, position: int) -> pd.Series:
        cells = self.columns[position]
        cells = cells.to_pylist() if isinstance(cells, pa.ChunkedArray) else cells
        texts = [x if isinstance(x, str) else cell_text(x) for x in cells]
        return pd.Series(texts, pd.RangeIndex(len(texts)) + self.first_row, object)

    def head(self, positions: Sequence[int]) -> pd.DataFrame:
        start = [column[:HEAD_ROWS] for column in self.columns]
        return Rows(self.name, self.headings, start).cells(positions)

    def cells(
        self, positions: Sequence[int], numbers: Collection[int] = (), names: Collection[int] = ()
    ) -> pd.DataFrame:
        def converted(at: int) -> pd.Series:
            column = self.columns[at]
            if isinstance(column, pa.ChunkedArray):
                if column.type in (TEXT, pa.int64()):
                    texts = (pc.utf8_trim_whitespace(x.cast(TEXT)) for x in column.chunks)
                    return gathered(([x.fill_null("")] for x in texts), [0] * (at in names))["0"]
                column = column.to_pylist()
            if at in numbers and all(type(cell) is float for cell in column):
                return pd.Series(column, dtype=float)
            return pd.Series(list(map(cell_text, column)), dtype=None if column else "str")

        table = pd.DataFrame(dict(enumerate(map(converted, positions))), copy=False)
        return table.set_axis(table.index + self.first_row)
