"""What a worker chose, from a cell that holds a list, an object or joined text."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import encode, is_mixed, spelling
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import cell_text
from crowdppl.io.labels import NotLabels
from crowdppl.io.layouts.steps import NESTED, column_of, members, parsed

# The keys under which platforms put a choice, and those by which they place a span or a box.
CHOICE_KEYS = (
    "value",
    "choices",
    "choice",
    "label",
    "labels",
    "taxonomy",
    "rating",
    "number",
    "selected",
)
REGION_KEYS = {"start", "startOffset", "x", "left", "points", "vertices", "rle", "ranges"}
IN_NAMES = ",#"  # marks that separate choices only where a part is also chosen alone


def choices(cell: Any) -> list[Any]:
    chosen = []
    for member in members(cell):
        if isinstance(member, dict):
            chosen += _of_object(member)
        elif not isinstance(member, list):
            chosen.append(cell_text(member))
        elif all(isinstance(part, str) for part in member):  # a path in a taxonomy
            chosen.append("/".join(member))
        else:
            raise NotLabels("spans or regions")
    return chosen


def _of_object(answer: dict[str, Any]) -> list[Any]:
    if {bool}.issuperset(map(type, answer.values())) and len(answer) != 1:
        return [name for name, is_ticked in answer.items() if is_ticked]
    if not REGION_KEYS.isdisjoint(answer):
        raise NotLabels("spans or regions")
    for key in CHOICE_KEYS:
        if key in answer:
            return choices(answer[key])
    raise NotLabels("free text" if "text" in answer else f"objects of {examples(answer)}")


def choices_in(column: pd.Series, mark: str | None, declared: Collection[str]) -> pd.Series:
    """A column as it is, or else as lists of choices. Text is cut at `mark`."""
    if is_mixed(column):
        return pd.Series(column_of(map(choices, column)), column.index)
    codes, names = encode(column)
    cut = {x: _cut(x, mark) for x in names if isinstance(x, str) and x not in declared}
    if mark is not None and mark in IN_NAMES:
        parts = {part for own in cut.values() if len(own) > 1 for part in own}
        cut = {x: own if parts.intersection(names) else [x] for x, own in cut.items()}
    cut |= {x: choices(x) for x in cut if NESTED.fullmatch(x) and parsed(x) is not x}
    if all(own == [x] for x, own in cut.items()):
        return column
    lists = pd.Series([*(cut.get(x, [x]) for x in names), []])
    return lists.iloc[codes].set_axis(column.index)


def _cut(text: str, mark: str | None) -> list[str]:
    if mark is None:
        return [text]
    # A comma in a name is escaped, or has a space after it.
    parts = re.split(r"(?<!\\),(?! )", text) if mark == "," else text.split(mark)
    return [spelling(x).replace("\\,", ",") for x in parts] if all(parts) else [text]


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | set | np.ndarray)  # a tuple may be a class's name


def is_choice(answer: Mapping[str, Any]) -> bool:
    """Whether an object holds a choice, and not a probability for each class."""
    return len(answer) == 1 and next(iter(answer)) in CHOICE_KEYS


def only_choice(cells: pd.Series, where: str, **as_tags: Any) -> pd.Series:
    """Lists of one choice, or of none, as labels. `as_tags` are the options that read more."""
    if not (is_mixed(cells) and any(is_list(x) or isinstance(x, dict) for x in cells)):
        return cells

    def chosen(cell: Any) -> list[Any]:
        own = cell if isinstance(cell, list) else list(cell) if is_list(cell) else [cell]
        return choices(own) if own and isinstance(own[0], list | dict) else own

    try:
        lists = cells.map(chosen)
    except NotLabels as error:
        raise NotLabels(f"The answers in {where} are {error}, which are no labels.") from None
    if len(many := lists[lists.map(len) > 1]):
        raise InputError(
            f"An answer in {where} has several choices: {examples(many.iloc[0])}. Read them as "
            f"tags, with cp.read_tags{f' and {advice(**as_tags)}' if as_tags else ' (--tags)'}."
        )
    return lists.map(lambda own: own[0] if own else None).infer_objects()
