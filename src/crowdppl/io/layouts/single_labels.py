"""Telling the layouts of single labels apart, and turning each into a row an answer."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.names import is_mixed
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import Table, Wanted, is_filled, roles
from crowdppl.io.formats.tables import open_table
from crowdppl.io.layouts.exports import export_in
from crowdppl.io.layouts.long_checks import check_long
from crowdppl.io.layouts.matrices import is_matrix, matrix_table
from crowdppl.io.layouts.probabilities import (
    is_list,
    probability_cells,
    probability_columns,
    spread,
)
from crowdppl.io.layouts.wide import (
    COUNT_HEADINGS,
    counts_in,
    wide_work,
)
from crowdppl.io.work import Work, rows_of_question


class Layout(NamedTuple):
    """What the user said of a table's columns. See `cp.read`."""

    item: Hashable | None
    worker: Hashable | None
    label: Hashable | Sequence[Hashable] | None
    question: Hashable | None
    wide: bool | Sequence[Hashable] | None
    count: Hashable | None  # type: ignore[assignment]
    further: Wanted
    classes: Sequence[Any] | None

    @property
    def columns(self) -> dict[str, Any]:
        label = None if isinstance(self.label, list) else self.label
        return roles(item=self.item, worker=self.worker, label=label)


def opened(source: Any, layout: Layout) -> Table:
    return matrix_table(source) if is_matrix(source) else open_table(source, layout.columns)


def work_in(table: Table, layout: Layout, first_number: int, notes: list[str]) -> Work:
    """A row an answer. Probabilities take a row a `share`, each of which `follows` the first."""
    columns = layout.columns
    if not layout.wide and (export := export_in(table)):
        given = {x: columns[x] for x in ("item", "worker") if getattr(layout, x) is not None}
        chosen: Any = layout.label if layout.question is None else layout.question
        said = export.question(chosen)
        work = export.work(said, layout.question, given | dict(layout.further), notes)
        rows = work.rows.set_axis([*work.rows.columns[:-1], "label"], axis=1)
        gold = None if work.gold is None else work.gold.set_axis(["label"], axis=1)
        return work._replace(
            rows=rows.assign(label=_single(rows["label"], table.name)),
            gold=None if gold is None else gold.assign(label=_single(gold["label"], table.name)),
        )
    found = table.find(columns | dict(layout.further))
    is_plain = (layout.worker, layout.label, layout.question) == (None, None, None)
    if layout.wide or (layout.wide is None and is_plain and not found["worker"] + found["label"]):
        options = layout.wide, layout.item, layout.count, layout.further
        if wide := wide_work(table, *options, first_number, notes):
            return wide
    if isinstance(layout.label, list) or (layout.label is None and not found["label"]):
        del columns["label"]
        if len(shares := probability_columns(table, layout.label, {**columns, **layout.further})):
            return _long(table, layout, columns, shares, notes)
    return _long(table, layout, layout.columns, None, notes)


def _long(
    table: Table, layout: Layout, columns: Wanted, shares: pd.DataFrame | None, notes: list[str]
) -> Work:
    wanted = {**columns, **layout.further}
    # Beside further columns, a count may be of anything.
    is_counted = shares is None and len(table.named_columns()) == len(wanted) + 1
    if layout.count is not None:
        wanted["count"] = (layout.count,)
    elif is_counted and set(table.find({"count": COUNT_HEADINGS})["count"]) - set(
        table.locate(wanted)
    ):
        wanted["count"] = COUNT_HEADINGS
    used = table.locate(wanted)
    rows = table.cells(used, names=used[: len(columns)]).set_axis(list(wanted), axis=1)
    check_long(table, rows, used, columns, notes)
    kept = rows_of_question(table, rows["item"], layout.question, used)
    if "count" in wanted:
        kept = np.flatnonzero(kept & is_filled(rows).any(axis=1).to_numpy())
        counts = rows.pop("count").rename(table.headings[used[-1]])
        kept = kept.repeat(counts_in(counts.iloc[kept], 1, notes))
    if "count" in wanted or not kept.all():
        rows, shares = rows.iloc[kept], None if shares is None else shares.iloc[kept]
    if shares is None and rows["label"].dtype == object:
        shares = probability_cells(rows["label"], layout.classes)
        if shares is None:
            rows["label"] = _single(rows["label"], table.name)
    if shares is not None:
        rows = spread(rows, shares, notes)
    headings = {role: (table.headings[at],) for role, at in zip(columns, used, strict=False)}
    return Work(rows, headings=headings)


def _single(cells: pd.Series, where: str) -> pd.Series:
    """Lists of one choice, or of none, as labels."""
    if not (is_mixed(cells) and cells.map(is_list).any()):
        return cells
    lists = cells.map(lambda cell: list(cell) if is_list(cell) else [cell])
    if len(many := lists[lists.map(len) > 1]):
        raise InputError(
            f"An answer in {where} has several choices: {examples(many.iloc[0])}. "
            "Read tags with cp.read_tags (--tags)."
        )
    return lists.map(lambda choices: choices[0] if choices else None).infer_objects()
