"""Telling the four layouts of ticked boxes apart, and reading their cells."""

import ast
import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.codes import recode
from crowdppl.data.names import MISSING, encode, folded, lookup, of_one_kind
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import find_heading, is_filled
from crowdppl.io.labels import Rules, encode_labels, listed
from crowdppl.io.work import row_at

TAG_HEADINGS = ("tag", "tags", "labels")
VALUE_HEADINGS = ("value", "applies", "present", "ticked", "answer", "response", "label", "vote")
TAG_SEPARATORS = "|;,"
LIST_STARTS = {"[]", "['", '["', "{'", '{"'}
QUOTED = re.compile(r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """, re.VERBOSE)
WORDS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "on"), 1),
    **dict.fromkeys(("0", "-1", "false", "no", "n"), 0),
}


class Cells(NamedTuple):
    """What a table says, whatever its layout."""

    row: np.ndarray  # (cell,) positions in the table
    tag: np.ndarray  # (cell,)
    value: np.ndarray  # (cell,) 0 or 1
    tags: pd.Index
    layout: str  # "values", "columns", "lists" or "ticks"
    void: np.ndarray = np.zeros(0, int)  # rows whose every tag was dropped, which are no answer
    separator: str | None = None  # between the tags in a cell

    @property
    def ticks_only(self) -> bool:
        return self.layout in {"lists", "ticks"}


def tag_columns(headings: list[Any], tag: object, value: object) -> tuple[Any, Any]:
    """The headings of the tags and of their values. A layout may lack either."""
    tag_column = find_heading(headings, TAG_HEADINGS if tag is None else (tag,))
    others = [name for name in headings if name != tag_column]
    value_column = find_heading(others, VALUE_HEADINGS if value is None else (value,))
    for role, name, found in (("tag", tag, tag_column), ("value", value, value_column)):
        if name is not None and found is None:
            raise InputError(f"No column {name!r} for {role}= among {examples(headings, 20)}.")
    if tag_column is None:
        return None, None
    if headings.count(tag_column) > 1 or headings.count(value_column) > 1:
        raise InputError(f"A heading occurs twice among {examples(headings, 20)}. Keep one.")
    return tag_column, value_column


def parse_cells(
    table: pd.DataFrame,
    tag: Hashable | None,
    value: Hashable | None,
    tags: Iterable[Any] | None,
    separator: str | None,
    notes: list[str],
    rules: Rules | None = None,
    voters: tuple[np.ndarray, np.ndarray] | None = None,
) -> Cells:
    """Tell the layout from the columns beside the item and the worker, and read them."""
    tag_column, value_column = tag_columns(list(table.columns), tag, value)
    others = [name for name in table.columns if name != tag_column]
    if tag_column is None:
        return _parse_columns(table, tags, notes)
    if value_column is not None:
        said = table[tag_column].rename("tag")
        code, names, *_ = encode_labels(said, tags, None, notes, rules, voters)
        values = _ticks(table[value_column])
        if (untagged := ~is_filled(said).to_numpy() & (values == 1)).any():
            raise InputError(f"{row_at(table.index, untagged)} has a tick but no tag. Fill it in.")
        row = np.flatnonzero((code != MISSING) & (values != MISSING))
        return Cells(row, code[row], values[row], names, "values")
    refuse_possible_values(table[name] for name in others)
    lists, is_listing, separator = _split(table[tag_column], tags, separator)
    ticks = of_one_kind(lists.reset_index(drop=True).explode().rename("tag"))
    row = ticks.index.to_numpy()
    voters = voters and (voters[0][row], voters[1][row])
    code, names, *_ = encode_labels(ticks, tags, None, notes, rules, voters)
    void = np.setdiff1d(row[is_filled(ticks).to_numpy()], row[code != MISSING])
    if rules is None or rules.unknown != "drop":  # "none" may be mapped to nothing
        void = void[:0]
    row, code, layout = (
        row[code != MISSING],
        code[code != MISSING],
        "lists" if is_listing else "ticks",
    )
    return Cells(row, code, np.ones(len(row), np.int8), names, layout, void, separator)


def refuse_possible_values(columns: Iterable[pd.Series]) -> None:
    """Columns of ticks beside a column of tags."""
    for column in columns:
        if {0, 1} == tick_values(column):
            raise InputError(
                f"Column {column.name!r} may say whether each tag applies. If so, pass "
                f"{advice(value=column.name)}. If not, remove the column."
            )


def _parse_columns(table: pd.DataFrame, tags: Iterable[Any] | None, notes: list[str]) -> Cells:
    names = table.columns if tags is None else pd.Index(listed(tags))
    column = lookup(table.columns, names, any_case=True) if table.columns.is_unique else None
    if column is None or (column == MISSING).all():
        raise InputError(
            f"Found no column 'tag', nor one for each tag, in {examples(table.columns, 20)}. "
            "Name the tag column with tag= (--tag)."
        )
    hint = " If the column is no tag, list those that are with tags= (--tags)."
    lacking = names[column == MISSING]
    unlisted = [
        name for at, name in enumerate(table) if at not in column and 1 in tick_values(table[name])
    ]
    if len(lacking) and unlisted:
        raise InputError(
            f"No column holds the tag {examples(lacking)}, and the column "
            f"{examples(unlisted)} is no tag. Mend the spelling."
        )
    if unlisted:
        notes.append(f"Left out the column {examples(unlisted)}, which is not among the tags.")
    values = np.full((len(table), len(names)), MISSING, np.int8)
    for at in np.flatnonzero(column != MISSING):
        values[:, at] = _ticks(table.iloc[:, column[at]], hint)
    if (values[:, column != MISSING] == MISSING).any() and not (values == 0).any():
        notes.append("No cell says 0, so empty cells were read as not ticked.")
        row, tag = np.nonzero(values == 1)
        return Cells(row, tag, values[row, tag], names, "lists")
    row, tag = np.nonzero(values != MISSING)
    return Cells(row, tag, values[row, tag], names, "columns")


def tick_values(column: pd.Series) -> set[int]:
    """Which of 0 and 1 a column spells; neither, if it holds anything else."""
    words = {folded(word) for word in column.dropna().astype("str").unique()[:10]} - {""}
    return {WORDS[word] for word in words} if words <= WORDS.keys() else set()


def _ticks(column: pd.Series, hint: str = "") -> np.ndarray:
    """1 for a tick, 0 for none, and `MISSING` for an empty cell."""
    codes, words = encode(column)
    values = np.array([WORDS.get(folded(word), MISSING) for word in words], int)
    if (values == MISSING).any():
        raise InputError(
            f"Column {column.name!r} holds {examples(words[values == MISSING], 3)}, where it needs "
            f"1 or 0, yes or no, true or false.{hint}"
        )
    if {"0", "-1"} <= set(map(folded, words)):
        raise InputError(
            f"Column {column.name!r} has both 0 and -1. Leave the cells that were not asked empty."
        )
    return recode(codes, values).astype(np.int8)


def _split(
    column: pd.Series, tags: Iterable[Any] | None, separator: str | None
) -> tuple[pd.Series, bool, str | None]:
    """Each cell's tags, whether cells are lists of them, and what separates those."""
    if separator == "":
        raise InputError("separator must not be empty.")
    if column.dtype == object and (is_list := column.map(pd.api.types.is_list_like)).any():
        # Beside lists from one file there may be text from another.
        text, _, separator = _split(column.mask(is_list).infer_objects(), tags, separator)
        return pd.Series(np.where(is_list, column, text.astype(object))), True, separator
    codes, cells = encode(column)
    texts = [cell for cell in cells if isinstance(cell, str)]
    plural = folded(column.name) in TAG_HEADINGS[1:]
    bare = [
        text
        for text in texts
        if not (plural and _is_bracketed(text)) and text[:2] not in LIST_STARTS
    ]
    separator = separator or _separator(bare, tags, plural)
    if separator is None and len(bare) == len(texts):
        return column, plural, None
    bracketed = set(texts) - set(bare)
    lists = [
        _bracketed(cell)
        if cell in bracketed
        else [part.strip() for part in str(cell).split(separator or "\0")]
        for cell in cells
    ]
    return pd.Series([*lists, []]).iloc[codes], True, separator


def _is_bracketed(text: str) -> bool:
    return text[0] + text[-1] in {"[]", "{}"}


def _bracketed(text: str) -> list[str]:
    """A list as JSON, Python or NumPy writes it."""
    if quoted := QUOTED.findall(text.removeprefix('{"choices":')):  # Label Studio's CSV
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(part) for part in quoted]
    return [part.strip() for part in text[1:-1].split(",")]


def _separator(texts: list[str], tags: Iterable[Any] | None, plural: bool) -> str | None:
    """A tag may have a comma in its name, so a mark separates only on some evidence."""
    declared = {folded(name) for name in listed(tags)}
    whole = declared or {folded(text) for text in texts}
    for mark in TAG_SEPARATORS:
        marked = [text for text in texts if mark in text and folded(text) not in declared]
        parts = {folded(part) for text in marked for part in text.split(mark)}
        if parts & whole or (marked and plural):
            return mark
    return None
