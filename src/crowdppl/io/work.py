"""The answers in a table, on their way to a container."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, encode, lookup, of_one_kind
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.columns import Names, Table, matches

QUESTION_HEADINGS = ("question", "criterion", "dimension", "aspect", "question_id")


class Work(NamedTuple):
    rows: pd.DataFrame  # `item`, `worker`, what was said, and any further columns
    items: pd.Series | None = None  # to keep even if they have no row
    gold: pd.DataFrame | None = None  # control answers, by item
    headings: Mapping[str, Names] = {}  # of each role, which gold and features may share
    reader: Mapping[str, Any] = {}  # what a reader of new answers needs to know
    subjects: pd.DataFrame | None = None  # by item, where each project numbers its own from 1


def encode_items(column: pd.Series, further: pd.Series | None) -> tuple[np.ndarray, pd.Index]:
    """The codes of a column of items, among names that include the `further` ones."""
    if further is None:
        return encode(column)
    codes, items = encode(of_one_kind(pd.concat([column, further])).rename("item"))
    return codes[: len(column)], items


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


def rows_of_question(
    table: Table, items: pd.Series, chosen: Hashable | None, used: Sequence[int]
) -> np.ndarray:
    """Mark the rows of the chosen question. Without a choice, no item may have several."""
    found = [at for at in matches(table.headings, QUESTION_HEADINGS) if at not in used]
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


def pick_one(where: str, questions: list[Any], chosen: Hashable | None) -> InputError:
    lack = "" if chosen is None else f", but not {chosen!r}"
    return InputError(
        f"{where} holds the questions {examples(questions, 20)}{lack}. Pick one with question= "
        "(--question)."
    )
