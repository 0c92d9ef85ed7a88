"""Tables with a column a worker: spreadsheets, answer patterns with a count, and matrices."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.names import as_numbers, bare, encode, of_one_kind, spelling
from crowdppl.data.text import is_str
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.columns import (
    HEADINGS,
    TRUTH_HEADINGS,
    VAGUE,
    Frame,
    Table,
    Wanted,
    is_filled,
    is_named,
    matches,
)
from crowdppl.io.labels import MAX_CLASSES
from crowdppl.io.reals import check_sheet
from crowdppl.io.work import Work, row_at

COUNT_HEADINGS = ("count", "counts", "frequency", "freq", "n_items")
NO_WORKERS = (
    *TRUTH_HEADINGS,
    *("final", "final_label", "majority", "majority_vote", "consensus", "adjudicated"),
    *("note", "notes", "comment", "comments", "remarks"),
)
MAX_ANSWERS = 5 * 10**7  # that counts may stand for
FEWEST_TO_TELL_CODES = 20  # rows, from which numbered items and workers differ from ratings


class Columns(NamedTuple):
    """The positions of a wide table's columns."""

    item: int | None
    count: int | None  # type: ignore[assignment]
    workers: list[int]


def wide_work(
    table: Table,
    wide: bool | Sequence[Hashable] | None,
    item: Hashable | None,
    count: Hashable | None,
    further: Wanted,
    first_number: int,
    notes: list[str],
) -> Work | None:
    """The answers of a wide table. If `wide` is None, it must prove to be one.

    Rows without names are numbered from `first_number`.
    """
    positions = range(len(table.headings))
    cells = table.cells(positions).set_axis(positions, axis=1)
    if not isinstance(table, Frame):
        cells = cells[is_filled(cells).any(axis=1)]
    further_at = dict(zip(further, table.locate(further), strict=True))
    columns = _columns(table, cells, wide, item, count, list(further_at.values()))
    if columns is None:
        if wide is None:
            return None
        raise InputError(f"{table.name} is empty of answers. Give a column a worker.")
    if not isinstance(table, Frame):
        check_sheet(cells, table.name)
    workers = pd.Index([table.headings[at] for at in columns.workers], tupleize_cols=False)
    if workers.has_duplicates:
        twice = examples(workers[workers.duplicated()])
        raise InputError(f"Several columns of {table.name} are named {twice}. Keep one.")
    if wide is None:
        notes.append(f"Read each of the columns {examples(workers, 20)} as a worker.")
    if item is None and columns.item is not None:
        heading = table.headings[columns.item]
        if (
            as_numbers(pd.Index(cells[columns.item])) is not None
            and is_named(heading)
            and not matches([heading], (*HEADINGS["item"], VAGUE["item"]))
        ):
            if columns.item > 0 and columns.count is None:
                raise InputError(
                    f"Column {heading!r} of {table.name} may count items or name them. Pass it as "
                    "count= (--count) or as item= (--item)."
                )
            notes.append(f"Read column {heading!r} as the items' names.")
    used = {columns.item, columns.count, *columns.workers, *further_at.values()}
    unused = [table.headings[at] for at in cells if at not in used and is_filled(cells[at]).any()]
    if unused and isinstance(wide, bool | None):
        notes.append(f"Left out the column {examples(unused)}.")

    is_numbered = columns.item is None and not _names_rows(table, cells)
    items = pd.Series(cells.index if columns.item is None else cells[columns.item].array)
    if columns.count is not None:
        counts = cells[columns.count].rename(table.headings[columns.count])
        times = counts_in(counts, len(workers), notes)
        if 2 * times[-1] == times.sum() and not is_filled(cells[columns.workers]).iloc[-1].any():
            raise InputError(f"The last row of {table.name} is a total. Remove it.")
        cells, items = _expanded(cells, items, times)
    if is_numbered:
        items = pd.Series(first_number + np.arange(len(cells)))
    filled = {at: np.flatnonzero(is_filled(cells[at])) for at in columns.workers}
    row = np.concatenate(list(filled.values()))
    labels = _stacked([cells[at].iloc[rows] for at, rows in filled.items()])
    if len(row) == len(cells) * len(workers) and is_str(labels) and labels.eq("NA").any():
        notes.append("Kept 'NA' as a label. If it means no answer, map it to nothing (--map NA=).")
    long = {
        "item": items.array[row],
        "worker": workers.repeat(list(map(len, filled.values()))),
        "label": labels.array,
        **{role: cells[at].array[row] for role, at in further_at.items()},
    }
    beside = [str(table.headings[at]) for at in positions if at not in columns.workers]
    return Work(
        pd.DataFrame(long).set_axis(cells.index[row]),
        items,
        headings={"item": () if columns.item is None else (table.headings[columns.item],)},
        reader={"beside_workers": beside, "numbered": is_numbered},
    )


def _columns(
    table: Table,
    cells: pd.DataFrame,
    wide: bool | Sequence[Hashable] | None,
    item: Hashable | None,
    count: Hashable | None,
    further: list[int],
) -> Columns | None:
    """Which columns are workers: those listed, or else those that share one vocabulary."""
    item_at, count_at = _item_and_count(table, cells, item, count)
    others_at = [at for name in NO_WORKERS for at in matches(table.headings, [name])]
    rest = table.named_columns([item_at, count_at, *further, *others_at])
    if not (len(cells) and rest):
        return None
    if isinstance(wide, bool | None):
        said = {at: _comparable(cells[at][is_filled(cells[at])]) for at in rest}
        overlap = _overlap(said)
        apart = [at for at in rest if overlap[at] < 0.5]
        remarks = [at for at in apart if not overlap[at] and _is_remark(said[at], len(cells))]
        workers = [at for at in rest if at not in remarks or apart == rest]
    else:
        inexact = {f"worker {name}": (name,) for name in wide if name not in table.headings}
        workers = [*np.flatnonzero(pd.Series(table.headings).isin(wide)), *table.locate(inexact)]
        apart = sorted(set(rest) - set(workers))
    if item_at is None and not _names_rows(table, cells):
        # Row numbers can overlap with ratings, so the first column need not stand apart.
        may_be_first = isinstance(wide, bool | None) and 0 in rest and len(cells) > 3
        candidates = apart + [0] * (may_be_first or not is_named(table.headings[0]))
        item_at = next((at for at in candidates if _could_name_items(cells[at])), None)
    columns = Columns(item_at, count_at, [at for at in workers if at != item_at])
    is_settled = columns.workers and (wide is not None or _is_wide(cells, columns, apart))
    return columns if is_settled else None


def _expanded(
    cells: pd.DataFrame, patterns: pd.Series, times: np.ndarray
) -> tuple[pd.DataFrame, pd.Series]:
    """A row for each item that a pattern stands for, named `<pattern>#1` and so on."""
    rows = np.arange(len(cells)).repeat(times)
    copy = np.arange(len(rows)) - (times.cumsum() - times)[rows] + 1
    return cells.iloc[rows], patterns.map(spelling).iloc[rows] + "#" + copy.astype(str)


def counts_in(column: pd.Series, n_answers_a_row: int, notes: list[str]) -> np.ndarray:
    """How many rows each row stands for."""
    counts = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (odd := ~((counts >= 0) & (counts == np.floor(counts)))).any():
        raise InputError(
            f"{row_at(column.index, odd)} has the count {str(column[odd].iloc[0])!r}. Column "
            f"{column.name!r} needs whole numbers from 0 up, without separators."
        )
    if counts.sum() * n_answers_a_row > MAX_ANSWERS:
        raise InputError(
            f"The counts in {column.name!r} stand for over {MAX_ANSWERS:,} answers, the limit."
        )
    notes.append(
        f"Read column {column.name!r} as counts, of {counted(counts.sum(), 'row')} in all."
    )
    return counts.astype(int)


def _item_and_count(
    table: Table, cells: pd.DataFrame, item: Hashable | None, count: Hashable | None
) -> tuple[int | None, int | None]:
    def position(role: str, given: Hashable | None, usual: Sequence[Any]) -> int | None:
        names = usual if given is None else (given,)
        is_there = given is not None or matches(table.headings, names)
        return table.locate({role: names})[0] if is_there else None

    item_at = position("item", item, HEADINGS["item"])
    # "N" may be a worker's initial, but then items have names.
    short = ("n",) if "n" in table.headings or item_at is None else ()
    count_at = position("count", count, (*COUNT_HEADINGS, *short))
    is_guess = count is None and count_at is not None
    if is_guess and pd.to_numeric(cells[count_at], errors="coerce").isna().all():
        return item_at, None
    return item_at, count_at


def _names_rows(table: Table, cells: pd.DataFrame) -> bool:
    return isinstance(table, Frame) and not cells.index.equals(pd.RangeIndex(len(cells)))


def _could_name_items(column: pd.Series) -> bool:
    return bool(is_filled(column).all()) and _comparable(column).is_unique


def _comparable(column: pd.Series) -> pd.Series:
    """A column whose cells can be counted, even if they are lists of tags."""
    return column.map(spelling) if column.dtype == object else column


def _stacked(columns: list[pd.Series]) -> pd.Series:
    """Columns end to end. Whole numbers that gaps made floats are whole again."""
    stacked = of_one_kind(pd.concat([x for x in columns if len(x)] or columns, ignore_index=True))
    is_whole = stacked.dtype.kind == "f" and (stacked.abs() < 2**53).all()
    return stacked.astype(int) if is_whole and not (stacked % 1).any() else stacked


def _overlap(said: dict[int, pd.Series]) -> dict[int, float]:
    """The share of each column's cells whose value occurs in another column too."""
    codes, values = pd.factorize(_stacked(list(said.values())))
    if len(values) <= 5 * MAX_CLASSES:  # more are no labels, however they are spelled
        codes = pd.factorize(values.map(bare))[0][codes]
    parts = np.split(codes, np.cumsum([len(column) for column in said.values()])[:-1])
    n_columns = np.bincount(np.concatenate([np.unique(part) for part in parts]))
    shares = [np.mean(n_columns[part] > 1) if len(part) else 1.0 for part in parts]
    return dict(zip(said, shares, strict=True))


def _share_words(cells: pd.DataFrame) -> bool:
    """Whether the columns have one vocabulary, and not, say, one of names and one of labels."""
    words = [set(map(bare, _comparable(x[is_filled(x)]).unique())) for _, x in cells.items()]
    known, *waiting = [x for x in words if x]
    while joining := [x for x in waiting if x & known]:
        known, waiting = known.union(*joining), [x for x in waiting if not x & known]
    return not waiting


def _is_remark(column: pd.Series, n_rows: int) -> bool:
    """Whether a column is like an item's text, a comment or a constant."""
    n_values = column.nunique()
    return n_values > 0.8 * len(column) or (n_values == 1 and len(column) == n_rows)


def _is_wide(cells: pd.DataFrame, columns: Columns, apart: list[int]) -> bool:
    """Whether these columns can only be workers' answers, and not a long table or features."""
    item_at, count_at, workers = columns
    filled = is_filled(cells[workers])
    if (
        sum(at not in apart and filled[at].any() for at in workers) < 2
        or any(at in apart and filled[at].mean() > 0.5 for at in workers)
        or not _share_words(cells[[at for at in workers if at not in apart]])
        or (item_at is not None and not _comparable(cells[item_at]).is_unique)
    ):
        return False
    full = [encode(_comparable(cells[at])) for at in workers if filled[at].all()]
    numbers = [x[codes] for codes, names in full if (x := as_numbers(names)) is not None]
    if len(numbers) < max(len(full), 2):
        return True
    are_measures = any((x % 1).any() and len(np.unique(x)) > 20 for x in numbers)
    totals = np.sum(numbers, axis=0)
    are_votes = len(numbers) == len(workers) and len(cells) > 2 and np.allclose(totals, totals[0])
    # Counts of votes by class compete for an item, where workers' ratings go together.
    if len(numbers) == len(workers) and count_at is None and np.min(numbers) == 0:
        are_votes |= np.max(numbers) > 1 and totals.var() < np.var(numbers, axis=1).sum()
    can_tell = len(cells) >= FEWEST_TO_TELL_CODES or item_at is None
    if count_at is not None:  # patterns all differ, so two of their columns may tell them apart
        can_tell = len(cells) >= FEWEST_TO_TELL_CODES and len(workers) == 3
    return not (are_measures or are_votes or (can_tell and has_key_pair(numbers)))


def has_key_pair(columns: Sequence[np.ndarray]) -> bool:
    """Whether two columns of numbers tell the rows apart, as items and workers do."""
    return any(
        len(np.unique(np.column_stack(pair), axis=0)) > 0.8 * len(pair[0])
        and np.mean(pair[0] == pair[1]) <= 0.5
        for pair in combinations(columns[:4], 2)
    )
