"""Tables with a column a worker or an item: sheets, surveys, counted patterns and matrices."""

import re
from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.names import as_numbers, bare, encode, of_one_kind, spelling
from crowdppl.data.text import is_str
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.columns import (
    HEADINGS,
    PEOPLE,
    TRUTH_HEADINGS,
    VAGUE,
    Frame,
    Table,
    comparable,
    has_word,
    is_filled,
    is_named,
    matches,
)
from crowdppl.io.labels import MAX_CLASSES, listed
from crowdppl.io.layouts.layout import UNNAMED_WORKER, Layout
from crowdppl.io.reals import check_sheet
from crowdppl.io.times import are_times
from crowdppl.io.work import Work, as_tuples, by_item, row_at

COUNT_HEADINGS = ("count", "counts", "frequency", "freq", "n_items")
NO_WORKERS = (
    *TRUTH_HEADINGS,
    *("final", "final_label", "majority", "majority_vote", "consensus", "adjudicated"),
    *("note", "notes", "comment", "comments", "remarks"),
)
MAX_ANSWERS = 5 * 10**7  # that counts may stand for
FEWEST_TO_TELL_ODD = 8  # rows, from which a column can be unlike the others
FEWEST_TO_TELL_CODES = 20  # rows, from which numbered items and workers differ from ratings


class Columns(NamedTuple):
    """The positions of a wide table's columns."""

    key: int | None  # which names the rows
    count: int | None  # type: ignore[assignment]
    answers: list[int]
    apart: list[int]  # those of the `answers` whose values the others seldom have


def _cells(table: Table) -> pd.DataFrame:
    positions = range(len(table.headings))
    cells = table.cells(positions).set_axis(positions, axis=1)
    return cells if isinstance(table, Frame) else cells[is_filled(cells).any(axis=1)]


def wide_work(table: Table, layout: Layout, first_number: int, notes: list[str]) -> Work | None:
    """The answers of a wide table. Unless the layout says that it is one, it must prove to be.

    Its columns are workers, or items if a column of workers is named. Rows without names are
    numbered from `first_number`.
    """
    cells, wide = _cells(table), layout.wide
    if (
        wide
        and layout.worker is None
        and layout.item is None
        and not table.find(layout.items)["item"]
    ):
        people = [
            at for at in matches(table.headings, HEADINGS["worker"]) if _could_name_rows(cells[at])
        ]
        if people and wide is True:
            layout = layout._replace(worker=table.headings[people[0]])
    by_worker = layout.worker not in (None, False)
    if by_worker and (layout.item is not None or layout.keep):
        raise InputError(
            "Beside wide=, worker= says that each row is a worker and each column an item. "
            "Leave out either it, or item= and keep=."
        )
    further_at = dict(zip(layout.further, table.locate(layout.further), strict=True))
    levels_at, kept_at = (
        table.locate(layout.items) if layout.levels else [],
        table.locate(layout.kept),
    )
    columns = _columns(table, cells, layout, [*further_at.values(), *kept_at, *levels_at])
    if wide is None and not (
        columns.answers and _is_wide(cells, columns._replace(key=None) if levels_at else columns)
    ):
        return None
    if not columns.answers:
        raise InputError(f"{table.name} is empty of answers. Give a column a worker.")
    if not isinstance(table, Frame):
        check_sheet(cells, table.name)
    if not (isinstance(wide, list) or layout.has_tags):
        _refuse_doubts(table, cells, columns, layout)
    names = pd.Index([table.headings[at] for at in columns.answers], tupleize_cols=False)
    if names.has_duplicates:
        twice = examples(names[names.duplicated()])
        raise InputError(f"Several columns of {table.name} are named {twice}. Keep one.")
    if wide is None:
        notes.append(f"Read each of the columns {examples(names, 20)} as a worker.")
    if layout.item is None and not by_worker and columns.key is not None:
        _check_guessed_item(table, cells, columns, notes)
    used = {
        columns.key,
        columns.count,
        *columns.answers,
        *further_at.values(),
        *kept_at,
        *levels_at,
    }
    unused = [table.headings[at] for at in cells if at not in used and is_filled(cells[at]).any()]
    if unused and not isinstance(wide, list):
        notes.append(f"Left out the column {examples(unused)}.")

    is_numbered = columns.key is None and not _names_rows(table, cells)
    keys = pd.Series(cells.index if columns.key is None else cells[columns.key].array)
    keys = pd.Series(as_tuples(cells[levels_at]).array) if levels_at else keys
    if by_worker and are_times(pd.Index(keys)):  # two people may finish in the same second
        turn = keys.groupby(keys).cumcount() + 1
        keys = keys.map(spelling) + ("#" + turn.astype(str)).where(turn > 1, "")
    if columns.count is not None:
        counts = cells[columns.count].rename(table.headings[columns.count])
        times = counts_in(counts, len(names), notes)
        if 2 * times[-1] == times.sum() and not is_filled(cells[columns.answers]).iloc[-1].any():
            raise InputError(f"The last row of {table.name} is a total. Remove it.")
        cells, keys = _expanded(cells, keys, times)
    if is_numbered:
        keys = pd.Series(first_number + np.arange(len(cells)))
    filled = {at: np.flatnonzero(is_filled(cells[at])) for at in columns.answers}
    row, idle = np.concatenate(list(filled.values())), not all(map(len, filled.values()))
    labels = _stacked([cells[at].iloc[rows] for at, rows in filled.items()])
    if len(row) == len(cells) * len(names) and is_str(labels) and labels.eq("NA").any():
        notes.append("Kept 'NA' as a label. If it means no answer, map it to nothing (--map NA=).")
    of_row, of_column = keys.array[row], names.repeat(list(map(len, filled.values())))
    long = {
        "item": of_column if by_worker else of_row,
        "worker": of_row if by_worker else UNNAMED_WORKER if layout.worker is False else of_column,
        "label": labels.array,
        **{role: cells[at].array[row] for role, at in further_at.items()},
    }
    key = [table.headings[at] for at in levels_at or listed(columns.key)]
    kept = cells[kept_at].set_axis([table.headings[at] for at in kept_at], axis=1)
    beside = [str(table.headings[at]) for at in cells if at not in columns.answers]
    reader = {"beside_workers": beside, "numbered": is_numbered}
    reader |= (
        {"worker": key[0]} if by_worker else {"unnamed": True} if layout.worker is False else {}
    )
    return Work(
        pd.DataFrame(long).set_axis(cells.index[row]),
        names.to_series() if by_worker else keys,
        headings={"item": () if by_worker else key},
        reader=reader,
        workers=names.to_series() if layout.worker is None and idle else None,
        kept=by_item(kept, keys) if kept_at else None,
        roles={"item": list(names), "worker": key}
        if by_worker
        else {"item": key, "worker": list(names)},
        layout="a column an item" if by_worker else "a column a worker",
        is_guess=wide is None,
    )


def wide_options(table: Table, layout: Layout) -> dict[str, Any] | None:
    """The options under which a table that was not taken for wide would be a sound one."""
    if any(x is not None for x in (layout.label, layout.question, layout.wide)):
        return None
    cells, people = _cells(table), f"worker {PEOPLE} person user participant respondent"
    names = [
        at
        for at in table.named_columns()
        if has_word(table.headings[at], people) or table.headings[at] == layout.worker
    ]
    key = next((at for at in names if _could_name_rows(cells[at])), None)
    worker = None if key is None or table.find(layout.items).get("item") else table.headings[key]
    columns = _columns(table, cells, Layout(layout.item if worker is None else None, worker), [])
    sound = [at for at in columns.answers if at not in columns.apart]
    if set(names).intersection(columns.apart) or not (
        sound and _is_wide(cells, columns._replace(answers=sound))
    ):
        return None
    wide = [table.headings[at] for at in sound] if columns.apart else True
    return {"wide": wide} if worker is None else {"wide": wide, "worker": worker}


def _columns(table: Table, cells: pd.DataFrame, layout: Layout, besides: list[int]) -> Columns:
    """Which columns hold answers: those listed, or else all but the remarks."""
    key, count = _key_and_count(table, cells, layout)
    others = [at for name in NO_WORKERS for at in matches(table.headings, [name])]
    rest = table.named_columns([key, count, *besides, *others])
    if not (len(cells) and rest):
        return Columns(key, count, [], [])
    said = {at: comparable(cells[at][is_filled(cells[at])]) for at in rest}
    if isinstance(wide := layout.wide, list):
        inexact = {f"worker {name}": (name,) for name in wide if name not in table.headings}
        given = [*np.flatnonzero(pd.Series(table.headings).isin(wide)), *table.locate(inexact)]
        apart = sorted(set(rest) - set(given))
    else:
        apart = [at for at, share in _overlap(said).items() if share < 0.5]
    if key is None and not _names_rows(table, cells):
        # Row numbers can overlap with ratings, so the first column need not stand apart.
        may_be_first = not isinstance(wide, list) and 0 in rest and len(cells) > 3
        candidates = apart + [0] * (may_be_first or not is_named(table.headings[0]))
        candidates = (
            sorted(candidates) if may_be_first and len(cells) >= FEWEST_TO_TELL_ODD else candidates
        )
        key = next((at for at in candidates if _could_name_rows(cells[at])), None)
    if isinstance(wide, list):
        return Columns(key, count, [at for at in given if at != key], [])
    said = {at: column for at, column in said.items() if at != key}
    overlap = _overlap(said) if said else {}
    apart = [at for at in said if overlap[at] < 0.5]
    remarks = [at for at in apart if not overlap[at] and _is_remark(said[at], len(cells))]
    answers = [at for at in said if at not in remarks or apart == list(said)]
    return Columns(key, count, answers, [at for at in apart if at in answers])


def _refuse_doubts(table: Table, cells: pd.DataFrame, columns: Columns, layout: Layout) -> None:
    """A column that is unlike the others may be a measurement, or a reference label."""
    answers, filled = columns.answers, is_filled(cells[columns.answers]).mean()
    values = {
        at: set(map(bare, comparable(cells[at][is_filled(cells[at])]).unique())) for at in answers
    }
    alike = set().union(*(values[at] for at in answers if at not in columns.apart))
    odd = [at for at in columns.apart if filled[at] > 0.5 and len(values[at] - alike) > 1]
    odd, why = odd if len(cells) > 3 else [], "has other values than the rest"
    if layout.wide is None and not odd and len(cells) >= FEWEST_TO_TELL_ODD:
        stems = pd.Series({at: re.sub(r"\d+$", "#", str(table.headings[at])) for at in answers})
        is_numbered = stems.duplicated(keep=False)
        usual = set().union(*(values[at] for at in stems.index[is_numbered]))
        odd = [at for at in stems.index[~is_numbered] if usual and len(values[at] - usual) > 1]
        if (
            not odd
            and len(answers) > 3
            and list(filled[filled > 0.6]) == [1]
            and not is_numbered[filled.idxmax()]
        ):
            odd, why = [filled.idxmax()], "is the only one without gaps, as a reference label is"
    if odd and len(sound := [table.headings[at] for at in answers if at not in odd]) > 1 and alike:
        options = {} if layout.worker is None else {"worker": layout.worker}
        raise InputError(
            f"Column {examples(table.headings[at] for at in odd)} of {table.name} {why}. To leave "
            f"it out, pass {advice(wide=sound, **options)}. If it holds answers too, "
            "list it too."
        )


def _check_guessed_item(
    table: Table, cells: pd.DataFrame, columns: Columns, notes: list[str]
) -> None:
    heading, names = table.headings[columns.key or 0], pd.Index(cells[columns.key])
    if not is_named(heading) or matches([heading], (*HEADINGS["item"], VAGUE["item"])):
        return
    if are_times(names) and (":" in str(names[0]) or has_word(heading, "timestamp")):
        raise InputError(
            f"Column {heading!r} of {table.name} holds times, as a survey's rows do. If each row "
            f"is one person's answers, pass {advice(wide=True, worker=heading)}. If the times are "
            "the items, name that column with item=."
        )
    if as_numbers(names) is not None:
        if columns.key and columns.count is None:
            raise InputError(
                f"Column {heading!r} of {table.name} may count items or name them. Pass it as "
                "count= (--count) or as item= (--item)."
            )
        notes.append(f"Read column {heading!r} as the items' names.")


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


def _key_and_count(
    table: Table, cells: pd.DataFrame, layout: Layout
) -> tuple[int | None, int | None]:
    def position(role: str, given: Hashable | None, usual: Sequence[Any]) -> int | None:
        names = usual if given is None else (given,)
        is_there = given is not None or matches(table.headings, names)
        return table.locate({role: names})[0] if is_there else None

    if layout.worker not in (None, False):
        return position("worker", layout.worker, ()), position("count", layout.count, ())
    key = position("item", next(iter(listed(layout.item)), None), HEADINGS["item"])
    # "N" may be a worker's initial, but then items have names.
    short = ("n",) if "n" in table.headings or key is None else ()
    count = position("count", layout.count, (*COUNT_HEADINGS, *short))
    is_guess = layout.count is None and count is not None
    if is_guess and pd.to_numeric(cells[count], errors="coerce").isna().all():
        return key, None
    return key, count


def _names_rows(table: Table, cells: pd.DataFrame) -> bool:
    return isinstance(table, Frame) and not cells.index.equals(pd.RangeIndex(len(cells)))


def _could_name_rows(column: pd.Series) -> bool:
    return bool(is_filled(column).all()) and comparable(column).is_unique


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
    words = [set(map(bare, comparable(x[is_filled(x)]).unique())) for _, x in cells.items()]
    known, *waiting = [x for x in words if x]
    while joining := [x for x in waiting if x & known]:
        known, waiting = known.union(*joining), [x for x in waiting if not x & known]
    return not waiting


def _is_remark(column: pd.Series, n_rows: int) -> bool:
    """Whether a column is like an item's text, a comment or a constant."""
    n_values = column.nunique()
    return n_values > 0.8 * len(column) or (n_values == 1 and len(column) == n_rows)


def _is_wide(cells: pd.DataFrame, columns: Columns) -> bool:
    """Whether these columns can only be workers' answers, and not a long table or features."""
    item_at, count_at, workers, apart = columns
    filled = is_filled(cells[workers])
    if (
        sum(at not in apart and filled[at].any() for at in workers) < 2
        or any(at in apart and filled[at].mean() > 0.5 for at in workers)
        or not _share_words(cells[[at for at in workers if at not in apart]])
        or (item_at is not None and not comparable(cells[item_at]).is_unique)
    ):
        return False
    full = [encode(comparable(cells[at])) for at in workers if filled[at].all()]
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
