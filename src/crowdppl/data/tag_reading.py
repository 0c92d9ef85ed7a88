"""`cp.read_tags`: the four usual layouts of ticked boxes become `TagAnnotations`."""

import ast
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers, Axes
from crowdppl.data.names import MISSING, encode, folded, lookup, recode
from crowdppl.data.reading import (
    HEADINGS,
    REPEATS,
    Labels,
    answered_rows,
    encode_labels,
    listed,
    match_gold_items,
    read,
    reported,
)
from crowdppl.data.tables import Source, find_heading, headings_of, read_columns
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError, choices, counted, examples

MAX_CELLS = 5 * 10**8  # answers x tags
TAG_HEADINGS = ("tag", "tags", "labels")
VALUE_HEADINGS = ("value", "applies", "present", "ticked", "answer", "response", "label", "vote")
TAG_SEPARATORS = "|;,"
WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), 1),
    **dict.fromkeys(("0", "0.0", "-1", "false", "no", "n"), 0),
}


class Cells(NamedTuple):
    """What a table says, whatever its layout."""

    row: np.ndarray  # (cell,) positions in the table
    tag: np.ndarray  # (cell,)
    value: np.ndarray  # (cell,) 0 or 1
    tags: pd.Index
    layout: str  # "values", "columns", "lists" or "ticks"

    @property
    def ticks_only(self) -> bool:
        return self.layout in {"lists", "ticks"}


def read_tags(
    source: Source,
    *,
    item: Hashable | None = None,
    worker: Hashable | None = None,
    tag: Hashable | None = None,
    value: Hashable | None = None,
    gold: Labels | None = None,
    tags: Iterable[Any] | None = None,
    separator: str | None = None,
    seen: Source | None = None,
    repeats: str = "share",
) -> TagAnnotations:
    """Read who ticked which tags on which item.

    The table has `item`, `worker` and one of:

    - `tag` and a 0/1 `value`. A tag without a row, or with an empty value, was not asked.
    - `tag` alone, a row for each tick. A row with an empty tag says that nothing applied.
    - `tags`, a cell that lists the ticks, which may be empty.
    - one 0/1 column a tag. An empty cell was not asked.

    Args:
        source: A CSV path or a DataFrame.
        item, worker, tag, value: The columns, where they have other names.
        gold: Known tags: a table in any of those layouts without `worker`, items by tags, or a
            mapping from items to their tags.
        tags: All the tags, in order. Any other is an error.
        separator: What separates the tags in a cell, if not one of `|`, `;` and `,`.
        seen: For rows of ticks: a table of `item` and `worker` that says who saw what, `"all"` if
            everyone saw every item, or `"ticked"` if workers saw only the items they ticked.
        repeats: As in `cp.read`, for a tag that a worker judged more than once on an item.
    """
    if repeats not in REPEATS:
        raise InputError(f"Unknown repeats={repeats!r}. {choices(repeats, REPEATS)}")
    given = {"item": item, "worker": worker}
    keys = {role: HEADINGS[role] if name is None else (name,) for role, name in given.items()}
    table, notes = read_columns(source, keys, others=True), []
    cells = _parse(table.iloc[:, 2:], tag, value, tags, separator, notes)
    ticked = np.bincount(cells.row, minlength=len(table)) > 0
    pairs = _with_seen(table.iloc[:, :2], ticked, cells.layout, seen, keys)

    (item_code, items), (worker_code, workers) = encode(pairs["item"]), encode(pairs["worker"])
    answered = (item_code != MISSING) & (worker_code != MISSING) & cells.ticks_only
    answered[cells.row] = True
    rows = answered_rows(pairs.index, item_code, worker_code, answered, notes)
    if not len(cells.tags):
        raise InputError(
            "Nobody ticked any tag. Check the tag column, or list the tags with tags=."
        )
    pair = item_code.astype(np.int64) * len(workers) + worker_code
    answer_pairs, label, asked = _arrange(cells, pair, rows, len(table), repeats, notes)
    data = TagAnnotations(
        Axes(
            items,
            workers,
            cells.tags,
            partial=not asked.all(),
            ticks_only=cells.ticks_only and tags is None,
        ),
        *(codes.astype(np.int32) for codes in np.divmod(answer_pairs, len(workers))),
        label=label,
        weight=np.ones(len(label), np.float32),
        gold=np.full((len(items), len(cells.tags)), MISSING, np.int8),
        asked=asked,
        repeats=repeats,
    )
    if gold is not None:
        known = read_tag_sets(gold, data.tags, item, tag, value, separator)
        position = match_gold_items(items, known.index, notes)
        data.gold[position[position != MISSING]] = known[position != MISSING].fillna(MISSING)
    return reported(data, notes)


def read_tag_sets(
    source: Labels,
    tags: pd.Index,
    item: Hashable | None = None,
    tag: Hashable | None = None,
    value: Hashable | None = None,
    separator: str | None = None,
) -> pd.DataFrame:
    """Read each item's true tags as items by `tags`: 1, 0, or NaN where unknown."""
    keys = {"item": (*HEADINGS["item"], item or "item")}
    if isinstance(source, pd.Series | Mapping):
        source = pd.DataFrame({"item": list(source.keys()), "tags": list(dict(source).values())})
    elif (
        isinstance(source, pd.DataFrame)
        and find_heading(list(source.columns), keys["item"]) is None
    ):
        source = source.rename_axis("item")
    table = read_columns(source, keys, others=True)
    tag, value = (find_heading(list(table.columns), (name,)) for name in (tag, value))
    cells = _parse(table.iloc[:, 1:], tag, value, tags, separator, [])
    code, items = encode(table["item"])
    if (code[cells.row] == MISSING).any():
        raise InputError("A row of the known tags has no item. Fill it in or remove the row.")
    known = np.full((len(items), len(tags)), 0 if cells.ticks_only else np.nan)
    known[code[cells.row], cells.tag] = cells.value
    if (torn := known[code[cells.row], cells.tag] != cells.value).any():
        raise InputError(f"The known tags disagree on {examples(items[code[cells.row[torn]]])}.")
    return pd.DataFrame(known, items, tags)


def holds_tags(source: Source) -> bool:
    """Whether a table's headings are those of tags, not of single labels."""
    headings = headings_of(source, {role: HEADINGS[role] for role in ("item", "worker")})
    return (
        find_heading(headings, HEADINGS["label"]) is None
        and find_heading(headings, TAG_HEADINGS) is not None
    )


def read_like(fitted: Any, source: Source | Answers) -> Any:
    """Read new answers in the way that the fitted ones were read."""
    if isinstance(source, Answers):
        if source.task != fitted.task:
            raise InputError(
                f"This fit is of {fitted.task} data, and cannot read {source.task} data."
            )
        return source
    if isinstance(fitted, Annotations):
        return read(source, repeats=fitted.repeats, covariates=list(fitted.covariates))
    return read_tags(source, repeats=fitted.repeats)


def _parse(
    table: pd.DataFrame,
    tag: Hashable | None,
    value: Hashable | None,
    tags: Iterable[Any] | None,
    separator: str | None,
    notes: list[str],
) -> Cells:
    """Tell the layout from the columns beside the item and the worker, and read them."""
    headings = list(table.columns)
    tag_column = find_heading(headings, TAG_HEADINGS if tag is None else (tag,))
    others = [name for name in headings if name != tag_column]
    value_column = find_heading(others, VALUE_HEADINGS if value is None else (value,))
    for role, name, found in (("tag", tag, tag_column), ("value", value, value_column)):
        if name is not None and found is None:
            raise InputError(f"No column {name!r} for {role}= among {examples(headings, 20)}.")
    if tag_column is None:
        return _parse_columns(table, tags, notes)
    if value_column is not None:
        code, names, *_ = encode_labels(table[tag_column].rename("tag"), tags, None, notes)
        values = _ticks(table[value_column])
        if (untagged := (code == MISSING) & (values == 1)).any():
            raise InputError(f"Row {table.index[untagged][0]} has a tick but no tag. Fill it in.")
        row = np.flatnonzero((code != MISSING) & (values != MISSING))
        return Cells(row, code[row], values[row], names, "values")
    for name in others:
        if set(table[name].dropna().astype("str").unique()[:4]) - {""} == {"0", "1"}:
            raise InputError(
                f"Column {name!r} may say whether each tag applies. Pass value={name!r} (--value) "
                "if so, and remove the column if not."
            )
    lists, is_listing = _split(table[tag_column], tags, separator, notes)
    ticks = lists.reset_index(drop=True).explode().rename("tag")
    code, names, *_ = encode_labels(ticks, tags, None, notes)
    row, code = ticks.index.to_numpy()[code != MISSING], code[code != MISSING]
    return Cells(row, code, np.ones(len(row), np.int8), names, "lists" if is_listing else "ticks")


def _parse_columns(table: pd.DataFrame, tags: Iterable[Any] | None, notes: list[str]) -> Cells:
    names = table.columns if tags is None else pd.Index(listed(tags))
    column = lookup(table.columns, names, any_case=True) if table.columns.is_unique else None
    if column is None or (column == MISSING).all():
        raise InputError(
            f"Found neither a column 'tag' nor one column for each tag in {examples(table.columns, 20)}. "
            "Name the tag column with tag= (--tag)."
        )
    hint = " If the column is no tag, list those that are with tags= (--tags)."
    values = np.full((len(table), len(names)), MISSING, np.int8)
    for at in np.flatnonzero(column != MISSING):
        values[:, at] = _ticks(table.iloc[:, column[at]], hint)
    if (values == MISSING).any() and not (values == 0).any():
        notes.append("No cell says 0, so empty cells were read as not ticked.")
        row, tag = np.nonzero(values == 1)
        return Cells(row, tag, values[row, tag], names, "lists")
    row, tag = np.nonzero(values != MISSING)
    return Cells(row, tag, values[row, tag], names, "columns")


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
    column: pd.Series, tags: Iterable[Any] | None, separator: str | None, notes: list[str]
) -> tuple[pd.Series, bool]:
    """Each cell's tags, and whether cells are lists of them."""
    if column.dtype == object and column.map(pd.api.types.is_list_like).any():
        return column, True
    codes, cells = encode(column)
    texts = [cell for cell in cells if isinstance(cell, str)]
    plural = folded(column.name) in TAG_HEADINGS[1:]
    if texts and all(text[0] + text[-1] == "[]" for text in texts) and (plural or len(texts) > 1):
        lists = [_bracketed(text) for text in texts]
    else:
        if separator is None and (separator := _separator(texts, tags, plural)):
            notes.append(f"Read {separator!r} in column {column.name!r} as separating tags.")
        if separator is None:
            return column, plural
        lists = [[part.strip() for part in str(cell).split(separator)] for cell in cells]
    return pd.Series([*lists, []]).iloc[codes], True


def _bracketed(text: str) -> list[Any]:
    """A list as JSON or Python writes it."""
    try:
        return [str(part) for part in ast.literal_eval(text)]
    except (ValueError, SyntaxError):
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


def _with_seen(
    pairs: pd.DataFrame, ticked: np.ndarray, layout: str, seen: Source | None, keys: Mapping
) -> pd.DataFrame:
    """Add rows for the items that workers saw without ticking anything."""
    named = (pairs.notna() & (pairs != "")).all(axis=1).to_numpy()
    if seen is None:
        if layout == "ticks" and not (named & ~ticked).any():
            raise InputError(
                "Rows of ticks cannot show that a worker saw an item and found that nothing applies, "
                "which is a large share of real answers. Add a row with an empty tag for each such "
                "answer, or pass seen= (--seen): a table of who saw which item, 'all' if everyone "
                "saw every item, or 'ticked' if workers saw only the items that they ticked."
            )
        return pairs
    if layout not in {"ticks", "lists"}:
        raise InputError("This table already shows what was asked, so leave seen= out.")
    if isinstance(seen, str) and seen == "ticked":
        return pairs
    if isinstance(seen, str) and seen == "all":
        names = [encode(pairs[role])[1] for role in pairs]
        _check_size(len(names[0]) * len(names[1]), 1)
        return pd.concat([pairs, pd.MultiIndex.from_product(names).to_frame(name=list(pairs))])
    further = read_columns(seen, {role: (*HEADINGS[role], *keys[role]) for role in pairs})
    for role in pairs:
        names = encode(pairs[role])[1]
        position = lookup(names, further[role])
        if (position == MISSING).all():
            raise InputError(
                f"seen has the {role}s {examples(further[role].unique(), 3)}, and the table has {examples(names, 3)}."
            )
        spelled = np.where(
            position == MISSING, further[role].to_numpy(object), names.to_numpy(object)[position]
        )
        further[role] = (
            pd.Series(spelled, further.index)
            .astype("str" if names.dtype == "str" else object)
            .infer_objects()
        )
    return pd.concat([pairs, further])


def _check_size(n_answers: int, n_tags: int) -> None:
    if n_answers * n_tags > MAX_CELLS:
        raise InputError(
            f"{n_answers:,} answers of {counted(n_tags, 'tag')} are past the limit of {MAX_CELLS:,} "
            "cells. Check the tag column, or fit the tags in groups."
        )


def _arrange(
    cells: Cells, pair: np.ndarray, rows: np.ndarray, n_given: int, repeats: str, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each answer's (item, worker) key, ticks and asked tags. Repeats make further answers."""
    n_tags = len(cells.tags)
    pairs, at_pair = np.unique(pair[rows], return_inverse=True)
    _check_size(len(pairs), n_tags)
    position = np.full(len(pair), MISSING, np.int32)
    position[rows] = at_pair
    cell = position[cells.row].astype(np.int64) * n_tags + cells.tag

    def tally(chosen: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return (
            np.bincount(chosen, weights, len(pairs) * n_tags).astype(np.int32).reshape(-1, n_tags)
        )

    if cells.layout == "ticks":  # a tick listed twice is still one tick
        ticks, times = tally(cell).clip(max=1), np.ones((len(pairs), n_tags), np.int32)
        n_repeats = len(cell) - ticks.sum()
    elif cells.layout == "lists":
        given = rows[rows < n_given]
        n_repeats = len(given) - len(np.unique(position[given]))
        if repeats == "last":
            given = given[~pd.Index(position[given]).duplicated(keep="last")]
        once = ~pd.Index(cells.row * n_tags + cells.tag).duplicated() & np.isin(cells.row, given)
        ticks = tally(cell[once])
        times = (
            np.bincount(position[given], minlength=len(pairs))
            .clip(min=1)[:, None]
            .repeat(n_tags, 1)
        )
    else:
        times = tally(cell)
        n_repeats = len(cell) - np.count_nonzero(times)
        kept = (
            ~pd.Index(cell).duplicated(keep="last")
            if n_repeats and repeats == "last"
            else slice(None)
        )
        ticks, times = (
            tally(cell[kept], cells.value[kept]),
            times.clip(max=1 if repeats == "last" else None),
        )
    if n_repeats:
        rule = "a tick counts once" if cells.layout == "ticks" else REPEATS[repeats]
        notes.append(
            f"Found {counted(n_repeats, 'repeat')} by the same worker on the same item: {rule}."
        )

    # The n-th answer of a pair holds each tag's n-th judgement, ticks first, whatever the row order.
    copies = times.max(axis=1)
    _check_size(copies.sum(), n_tags)
    source = np.arange(len(pairs)).repeat(copies)
    copy = (np.arange(len(source)) - (copies.cumsum() - copies)[source])[:, None]
    asked = (copy < times[source]).astype(np.float32)
    if repeats == "share" and n_repeats:
        asked /= times[source].clip(min=1)
    return pairs[source], (copy < ticks[source]).astype(np.int8), asked
