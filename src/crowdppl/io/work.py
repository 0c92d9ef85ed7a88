"""The answers in a table, on their way to a container."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.codes import recode
from crowdppl.data.names import (
    MISSING,
    encode,
    encode_tuples,
    is_mixed,
    lookup,
    of_one_kind,
    spelling,
)
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.arrow import as_text
from crowdppl.io.columns import Names, Table, is_filled, matches

QUESTION_HEADINGS = ("question", "criterion", "dimension", "aspect", "question_id")


class Work(NamedTuple):
    rows: pd.DataFrame  # `item`, `worker`, what was said, and any further columns
    items: pd.Series | None = None  # to keep even if they have no row
    gold: pd.DataFrame | None = None  # control answers, by item
    headings: Mapping[str, Names] = {}  # of each role, which gold and features may share
    reader: Mapping[str, Any] = {}  # what a reader of new answers needs to know
    subjects: pd.DataFrame | None = None  # by item, where each project numbers its own from 1
    kept: pd.DataFrame | None = None  # the columns to keep, by item
    roles: Mapping[str, list[Any]] = {}  # the headings that were read, for the user to check
    layout: str = "columns"  # in words
    is_guess: bool = False  # whether nobody said that it has that layout
    question: tuple[str, Any] | None = None  # a platform, and the question of its form
    repeat_checks: Sequence[Callable[[], None]] = ()  # which refuse items that pass for repeats

    def summary(self) -> dict[str, Any]:
        """Which columns had which role, as a saved fit can hold it."""
        roles = {role: list(map(str, headings)) for role, headings in self.roles.items()}
        return {"layout": self.layout, **roles}


def as_tuples(levels: pd.DataFrame) -> pd.Series:
    """Items that several columns name. One that lacks a part has no name."""
    names = pd.Series(list(levels.itertuples(index=False, name=None)), levels.index, object)
    return names.where(is_filled(levels).all(axis=1).to_numpy(), None)


def by_item(cells: pd.DataFrame, items: pd.Series) -> pd.DataFrame:
    return cells.set_axis(pd.Index(as_text(items), tupleize_cols=False))


def encode_items(
    column: pd.Series, further: pd.Series | None, levels: Sequence[Hashable] = ()
) -> tuple[np.ndarray, pd.Index]:
    """The codes of a column of items, among names that include the `further` ones."""
    whole = column if further is None else of_one_kind(pd.concat([column, further]))
    whole = whole.rename("item")
    codes, names = encode_tuples(whole, levels) if levels else encode(whole)
    return codes[: len(column)], names


def kept_columns(kept: pd.DataFrame, items: pd.Index, notes: list[str]) -> dict[str, np.ndarray]:
    """A cell for each of the items. Where an item's rows differ, it lists them all."""
    codes, names = encode(kept.index.to_series())
    item, columns = recode(codes, lookup(items, names)), {}
    for name, cells in kept.items():
        cells = cells.map(_as_scalar) if is_mixed(cells) else as_text(cells)
        pairs = pd.DataFrame({"item": item, "cell": cells.array})
        pairs = pairs[is_filled(pairs["cell"]) & (item != MISSING)].drop_duplicates()
        own = pairs.set_index("item")["cell"]
        if own.index.has_duplicates:
            notes.append(f"Column {name!r} varies within an item, so its values are joined by |.")
            own = own.map(spelling).sort_values().groupby("item").agg(" | ".join)
        columns[str(name)] = (
            own.astype(object).reindex(range(len(items))).infer_objects().to_numpy()
        )
    return columns


def _as_scalar(cell: Any) -> Any:
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    is_nested = isinstance(cell, list | dict)
    return json.dumps(cell, ensure_ascii=False, default=str) if is_nested else cell


def row_at(index: pd.Index, rows: np.ndarray) -> str:
    """The first of the marked rows, for a message."""
    first = index[rows.argmax()]
    is_joined = isinstance(first, tuple) and len(first) == 2
    return f"Row {first[1]} of {first[0]}" if is_joined else f"Row {first}"


def check_answered(
    index: pd.Index,
    item: np.ndarray,
    worker: np.ndarray,
    answered: np.ndarray,
    notes: list[str],
    explained: np.ndarray | bool = False,
) -> None:
    """Each row that holds an answer needs its item and its worker.

    The others are counted in a note, unless an earlier one `explained` them.
    """
    for role, codes in (("item", item), ("worker", worker)):
        if (nameless := answered & (codes == MISSING)).any():
            raise InputError(
                f"{row_at(index, nameless)} has a label but no {role} "
                f"({counted(nameless.sum(), 'row')} in all). Fill it in or remove the row."
            )
    if not answered.any():
        raise InputError("The table is empty of answers. Give one row an answer.")
    if n_blank := np.sum(~(answered | explained) & ((item != MISSING) | (worker != MISSING))):
        notes.append(f"Dropped {counted(n_blank, 'row')} with a missing label.")


def question_columns(table: Table, used: Sequence[int]) -> list[int]:
    """The columns in which each row may name its question."""
    return [at for at in matches(table.headings, QUESTION_HEADINGS) if at not in used]


def rows_of_question(
    table: Table, items: pd.Series, chosen: Hashable | None, used: Sequence[int]
) -> np.ndarray:
    """Mark the rows of the chosen question. Without a choice, no item may have several."""
    found = question_columns(table, used)
    if not found:
        if chosen is not None:
            raise InputError(
                f"{table.name} has no column 'question' from which to pick {chosen!r}, only "
                f"{examples(table.headings, 40)}. To pick a column, use label= (--label)."
            )
        return np.ones(len(items), bool)
    codes, questions = encode(table.column(found[0]))
    if chosen is not None:
        if (code := lookup(questions, [chosen], any_case=True)[0]) == MISSING:
            raise pick_one(table.name, list(questions), chosen)
        return codes == code
    pairs = pd.DataFrame({"item": encode(items)[0], "question": codes})[codes != MISSING]
    if pairs.drop_duplicates()["item"].duplicated().any():
        raise pick_one(table.name, list(questions), None)
    return np.ones(len(items), bool)


def pick_one(where: str, questions: list[Any], chosen: object) -> InputError:
    lack = "" if chosen is None else f", but not {chosen!r}"
    if not questions:
        return InputError(f"{where} holds no answer to any question.")
    return InputError(
        f"{where} holds the questions {examples(questions, 20)}{lack}. Pick one with "
        f"{advice(question=questions[0])}, or read them all with cp.read_questions "
        "(--question all)."
    )
