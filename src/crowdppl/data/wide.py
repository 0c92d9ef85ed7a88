"""Tables with a column a worker: spreadsheets, answer patterns with a count, and matrices."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.columns import (
    HEADINGS,
    TRUTH_HEADINGS,
    Frame,
    Table,
    Wanted,
    is_filled,
    is_named,
    matches,
)
from crowdppl.data.names import as_numbers, bare, encode, of_one_kind, spelling
from crowdppl.data.reals import check_sheet
from crowdppl.data.work import Work, row_at
from crowdppl.errors import InputError, counted, examples

COUNT_HEADINGS = ("count", "frequency", "freq")
MAX_ANSWERS = 5 * 10**7  # that counts may stand for
FEWEST_TO_TELL_CODES = 20  # rows, from which numbered items and workers differ from ratings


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
    cells = table.cells(range(len(table.headings))).set_axis(range(len(table.headings)), axis=1)
    if not isinstance(table, Frame):
        cells = cells[is_filled(cells).any(axis=1)]
        check_sheet(cells, table.name)
    further_at = table.locate(further)
    item_at, count_at = _item_and_count(table, cells, item, count)
    truth_at = [at for name in TRUTH_HEADINGS for at in matches(table.headings, [name])]
    taken = [item_at, count_at, *further_at, *truth_at]
    columns = [at for at in table.named_columns() if at not in taken]
    if not (len(cells) and columns):
        return None
    said = {at: cells[at][is_filled(cells[at])] for at in columns}
    overlap = _overlap(said)
    if overlap is None:
        return None
    is_own = {at: overlap[at] < 0.5 and len(said[at]) > 0 for at in columns}
    if isinstance(wide, bool | None):
        workers = columns
    else:
        workers = table.locate({f"worker {name}": (name,) for name in wide})
        is_own = {at: at not in workers for at in columns}
    if item_at is None and not _names_rows(table, cells):
        item_at = _naming_column(table, cells, is_own, may_be_first=wide is None)
    workers = [at for at in workers if at != item_at]
    if isinstance(wide, bool | None) and any(not is_own[at] for at in workers):
        workers = [at for at in workers if overlap[at] or not _is_remark(said[at], len(cells))]
    if wide is None and not _is_wide(cells, workers, item_at, count_at, is_own):
        return None

    names = pd.Index([table.headings[at] for at in workers])
    if names.has_duplicates:
        raise InputError(
            f"Several columns of {table.name} are named {examples(names[names.duplicated()])}. "
            "Give each worker one."
        )
    used = {item_at, count_at, *further_at, *workers}
    unused = [at for at in cells if at not in used and is_filled(cells[at]).any()]
    if wide is None:
        notes.append(f"Read each of the columns {examples(names)} as a worker.")
    if unused and isinstance(wide, bool | None):
        notes.append(f"Left out the column {examples(table.headings[at] for at in unused)}.")

    named = item_at is not None or _names_rows(table, cells)
    items = pd.Series(cells.index if item_at is None else cells[item_at].array, cells.index)
    if count_at is not None:
        times = counts_in(cells[count_at].rename(table.headings[count_at]), len(workers), notes)
        rows = np.arange(len(cells)).repeat(times)
        copy = np.arange(len(rows)) - (times.cumsum() - times)[rows] + 1
        cells, items = cells.iloc[rows], items.map(spelling).iloc[rows] + "#" + copy.astype(str)
    if not named:
        items = pd.Series(first_number + np.arange(len(cells)), cells.index)
    filled = [np.flatnonzero(is_filled(cells[at])) for at in workers]
    row, sizes = np.concatenate(filled), list(map(len, filled))
    labels = _stacked([cells[at].iloc[x] for at, x in zip(workers, filled, strict=True)])
    long = {"item": items.array[row], "worker": names.repeat(sizes), "label": labels.array}
    long |= {role: cells[at].array[row] for role, at in zip(further, further_at, strict=True)}
    if len(row) == len(cells) * len(workers) and (labels == "NA").any():
        notes.append("Kept 'NA' as a label. If it means no answer, map it to nothing (--map NA=).")
    aside = [str(name) for at, name in enumerate(table.headings) if at not in workers]
    return Work(
        pd.DataFrame(long).set_axis(cells.index[row]),
        items,
        headings={"item": () if item_at is None else (table.headings[item_at],)},
        reader={"beside_workers": aside, "numbered": not named},
    )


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


def _naming_column(
    table: Table, cells: pd.DataFrame, is_own: dict[int, bool], may_be_first: bool
) -> int | None:
    """The first column with a different value in every row, and no worker's vocabulary."""
    candidates = [at for at in is_own if is_own[at]]
    # Row numbers can overlap with ratings.
    if not is_named(table.headings[0]) or (0 in is_own and len(cells) > 3 and may_be_first):
        candidates.append(0)
    return next((x for x in candidates if is_filled(cells[x]).all() and cells[x].is_unique), None)


def _stacked(columns: list[pd.Series]) -> pd.Series:
    """Columns end to end. Whole numbers that gaps made floats are whole again."""
    stacked = of_one_kind(pd.concat([x for x in columns if len(x)] or columns, ignore_index=True))
    is_whole = stacked.dtype.kind == "f" and (stacked.abs() < 2**53).all()
    return stacked.astype(int) if is_whole and not (stacked % 1).any() else stacked


def _overlap(said: dict[int, pd.Series]) -> dict[int, float] | None:
    """The share of each column's cells whose value occurs in another column too."""
    try:
        codes, values = pd.factorize(_stacked(list(said.values())))
    except TypeError:  # cells that are lists
        return None
    codes = pd.factorize(values.map(bare))[0][codes] if len(values) < 10**4 else codes
    parts = np.split(codes, np.cumsum([len(column) for column in said.values()])[:-1])
    n_columns = np.bincount(np.concatenate([np.unique(part) for part in parts]))
    shares = [np.mean(n_columns[part] > 1) if len(part) else 1.0 for part in parts]
    return dict(zip(said, shares, strict=True))


def _is_remark(column: pd.Series, n_rows: int) -> bool:
    """Whether a column is like an item's text, a comment or a constant."""
    n_values = column.nunique()
    return n_values > 0.8 * len(column) or (n_values == 1 and len(column) == n_rows)


def _is_wide(
    cells: pd.DataFrame,
    workers: list[int],
    item_at: int | None,
    count_at: int | None,
    is_own: dict[int, bool],
) -> bool:
    """Whether these columns can only be workers' answers, and not a long table or features."""
    filled = is_filled(cells[workers])
    if (
        np.sum([not is_own[at] and filled[at].any() for at in workers]) < 2
        or any(is_own[at] and filled[at].mean() > 0.5 for at in workers)
        or (item_at is not None and not cells[item_at].is_unique)
    ):
        return False
    full = [encode(cells[at]) for at in workers if filled[at].all()]
    numbers = [x[codes] for codes, names in full if (x := as_numbers(names)) is not None]
    if len(numbers) < max(len(full), 2):
        return True
    are_measures = any((x % 1).any() and len(np.unique(x)) > 20 for x in numbers)
    totals = np.sum(numbers, axis=0)
    are_votes = len(numbers) == len(workers) and len(cells) > 2 and np.allclose(totals, totals[0])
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
