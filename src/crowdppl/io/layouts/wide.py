"""Tables with a column a worker or an item: sheets, surveys, counted patterns and matrices."""

import numpy as np
import pandas as pd

from crowdppl.data.names import spelling
from crowdppl.data.text import is_str
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.columns import (
    HEADINGS,
    Frame,
    Table,
    is_filled,
    matches,
)
from crowdppl.io.labels import listed
from crowdppl.io.layouts.edge_rows import refuse_edge_rows
from crowdppl.io.layouts.layout import UNNAMED_WORKER, Layout
from crowdppl.io.layouts.wide_columns import (
    check_guessed_item,
    could_name_rows,
    end_to_end,
    filled_rows,
    index_names_rows,
    is_wide,
    refuse_doubts,
    wide_columns,
)
from crowdppl.io.reals import check_sheet
from crowdppl.io.times import are_times
from crowdppl.io.work import Work, as_tuples, by_item, row_at

MAX_ANSWERS = 5 * 10**7  # that counts may stand for


def wide_work(table: Table, layout: Layout, first_number: int, notes: list[str]) -> Work | None:
    """The answers of a wide table. Unless the layout says that it is one, it must prove to be.

    Its columns are workers, or items if a column of workers is named. Rows without names are
    numbered from `first_number`.
    """
    cells, wide = filled_rows(table), layout.wide
    if (
        wide
        and layout.worker is None
        and layout.item is None
        and not table.find(layout.items)["item"]
    ):
        people = [
            at for at in matches(table.headings, HEADINGS["worker"]) if could_name_rows(cells[at])
        ]
        if people and wide is True:
            layout = layout._replace(worker=table.headings[people[0]])
    by_worker = layout.names_workers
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
    columns = wide_columns(table, cells, layout, [*further_at.values(), *kept_at, *levels_at])
    if wide is None and not (
        columns.answers and is_wide(cells, columns._replace(key=None) if levels_at else columns)
    ):
        return None
    if not columns.answers:
        raise InputError(f"{table.name} is empty of answers. Give a column a worker.")
    if not isinstance(table, Frame):
        check_sheet(cells, table.name)
        if columns.key is not None and columns.count is None:
            refuse_edge_rows(table.name, cells[columns.key], [cells[columns.answers]])
    if not (isinstance(wide, list) or layout.has_tags):
        refuse_doubts(table, cells, columns, layout)
    names = pd.Index([table.headings[at] for at in columns.answers], tupleize_cols=False)
    if names.has_duplicates:
        twice = examples(names[names.duplicated()])
        raise InputError(f"Several columns of {table.name} are named {twice}. Keep one.")
    if wide is None:
        notes.append(f"Read each of the columns {examples(names, 20)} as a worker.")
    if layout.item is None and not by_worker and columns.key is not None:
        check_guessed_item(table, cells, columns, notes)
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

    is_numbered = columns.key is None and not index_names_rows(table, cells)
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
    row = np.concatenate(list(filled.values()))
    labels = end_to_end([cells[at].iloc[rows] for at, rows in filled.items()])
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
    reader["idle"] = [
        str(table.headings[at]) for at, rows in filled.items() if not (by_worker or len(rows))
    ]
    reader |= (
        {"worker": key[0], "wide": wide is True}
        if by_worker
        else {"unnamed": True}
        if layout.worker is False
        else {}
    )
    return Work(
        pd.DataFrame(long).set_axis(cells.index[row]),
        names.to_series() if by_worker else keys,
        headings={"item": () if by_worker else key},
        reader=reader,
        kept=by_item(kept, keys) if kept_at else None,
        roles={"item": list(names), "worker": key}
        if by_worker
        else {"item": key, "label" if layout.worker is False else "worker": list(names)},
        layout="a column an item" if by_worker else "a column a worker",
        is_guess=wide is None,
    )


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
