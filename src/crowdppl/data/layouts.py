"""Telling the layouts of single labels apart, and turning each into a row an answer."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.columns import Frame, Table, Wanted, is_filled, roles
from crowdppl.data.exports import export_in
from crowdppl.data.features import as_table
from crowdppl.data.labels import listed
from crowdppl.data.long_checks import check_long
from crowdppl.data.reals import as_reals
from crowdppl.data.tables import is_table, open_table
from crowdppl.data.wide import (
    COUNT_HEADINGS,
    FEWEST_TO_TELL_CODES,
    counts_in,
    has_key_pair,
    wide_work,
)
from crowdppl.data.work import Work, row_at, rows_of_question
from crowdppl.errors import InputError, counted, examples

PROBABILITY_PREFIX = re.compile(
    r"(?i)(p|prob|probs|probability|probabilities)[_ :.](?=.)|(label|answer|response|verdict)\."
)
MOST_ROUNDING = 0.02  # of a row's sum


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


def is_matrix(source: Any) -> bool:
    is_array = hasattr(source, "__array__") or sparse.issparse(source)
    return (is_array or isinstance(source, list)) and not is_table(source)


def matrix_table(source: Any) -> Table:
    """Items by workers, both named by their positions."""
    if sparse.issparse(source):
        raise InputError("In a sparse matrix, class 0 looks like no answer. Pass a dense one.")
    if np.ma.isMaskedArray(source):
        source = source.tolist()  # with None under the mask
    cells = np.array(source, object) if isinstance(source, list) else np.asarray(source)
    frame = as_table(cells, "A matrix of labels").infer_objects()
    if frame.shape[1] == 3 and _are_triples(frame):
        raise InputError(
            "This matrix looks like rows of item, worker and label, not a column a worker. "
            "Pass it as a DataFrame with those column names."
        )
    return Frame(frame, "the matrix")


def _are_triples(frame: pd.DataFrame) -> bool:
    if all(kind.kind in "fiub" for kind in frame.dtypes):
        is_long = len(frame) >= FEWEST_TO_TELL_CODES and frame.notna().all(axis=None)
        return is_long and has_key_pair(frame.to_numpy().T)
    items, workers, labels = (set(column.dropna().astype("str")) for _, column in frame.items())
    return items.isdisjoint(labels) or workers.isdisjoint(labels)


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
        if len(shares := _probability_columns(table, layout, columns)):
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
        shares = _probability_cells(rows["label"], layout.classes)
        if shares is None:
            rows["label"] = _single(rows["label"], table.name)
    if shares is not None:
        rows = _spread(rows, shares, notes)
    headings = {role: (table.headings[at],) for role, at in zip(columns, used, strict=False)}
    return Work(rows, headings=headings)


def _single(cells: pd.Series, where: str) -> pd.Series:
    """Lists of one choice, or of none, as labels."""
    if cells.dtype != object or not cells.map(_is_list).any():
        return cells
    lists = cells.map(lambda cell: list(cell) if _is_list(cell) else [cell])
    if len(many := lists[lists.map(len) > 1]):
        raise InputError(
            f"An answer in {where} has several choices: {examples(many.iloc[0])}. "
            "Read tags with cp.read_tags (--tags)."
        )
    return lists.map(lambda choices: choices[0] if choices else None).infer_objects()


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | set | np.ndarray)  # a tuple may be a class's name


def _probability_columns(table: Table, layout: Layout, keys: Wanted) -> pd.DataFrame:
    """A column a class: those given, those named `p_<class>`, or all if they sum to 1."""
    rest = table.named_columns(table.locate({**keys, **layout.further}))
    prefixed = [at for at in rest if PROBABILITY_PREFIX.match(str(table.headings[at]))]
    if isinstance(layout.label, list):
        positions = table.locate({f"class {name}": (name,) for name in layout.label})
    else:
        positions = prefixed if len(prefixed) > 1 else rest
    names = [table.headings[at] for at in positions]
    is_told = isinstance(layout.label, list) or len(prefixed) > 1
    if len(positions) < 2 and not is_told:
        return pd.DataFrame()
    cells = table.cells(positions, numbers=positions).set_axis(names, axis=1)
    numbers = [as_reals(column) for _, column in cells.items()]
    if words := [name for name, x in zip(names, numbers, strict=True) if x is None]:
        if is_told:
            raise InputError(f"Column {examples(words)} of {table.name} needs probabilities.")
        return pd.DataFrame()
    if set(positions) <= set(prefixed):
        names = [PROBABILITY_PREFIX.sub("", str(name), 1) for name in names]
    shares = pd.DataFrame(dict(enumerate(numbers)), cells.index).set_axis(names, axis=1)
    sum_to_one = np.mean(abs(shares.sum(axis=1) - 1) <= MOST_ROUNDING) > 0.5
    return shares if is_told or (sum_to_one and (shares % 1).any(axis=None)) else pd.DataFrame()


def _probability_cells(cells: pd.Series, classes: Sequence[Any] | None) -> pd.DataFrame | None:
    """Cells that map classes to probabilities, or list one for each class, as a column a class."""

    def by_class(cell: Any) -> Mapping[Any, Any] | None:
        if _is_list(cell) and len(cell) > 1 and any(isinstance(x, float) for x in cell):
            if len(cell) != len(listed(classes)):
                raise InputError(
                    f"A label lists {len(cell)} probabilities. Name as many classes= (--classes)."
                )
            return dict(zip(listed(classes), cell, strict=True))
        return cell if isinstance(cell, Mapping) else None

    if pd.api.types.infer_dtype(cells) not in {"mixed", "mixed-integer"}:
        return None
    mappings = list(map(by_class, cells))
    if all(mapping is None for mapping in mappings):
        return None
    answers = [
        mapping if mapping is not None else dict.fromkeys(listed(cell) if filled else [], 1.0)
        for mapping, cell, filled in zip(mappings, cells, is_filled(cells), strict=True)
    ]
    shares = pd.DataFrame(answers, cells.index)
    return shares.apply(pd.to_numeric, errors="coerce").mask(
        lambda x: x.isna() & shares.notna(), -1
    )


def _spread(rows: pd.DataFrame, shares: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A row for each class of each answer."""
    is_blank, values = shares.isna().all(axis=1).to_numpy(), shares.fillna(0).to_numpy(float)
    totals = values.sum(axis=1)
    if np.median(totals[~is_blank] if (~is_blank).any() else 0) > 50:  # percentages
        values, totals = values / 100, totals / 100
    if (odd := ~is_blank & ((values < 0).any(axis=1) | ~(totals > 0) | (totals > 1.5))).any():
        raise InputError(
            f"{row_at(rows.index, odd)} has {examples(shares[odd].iloc[0])}, which are no "
            f"probabilities ({counted(odd.sum(), 'row')} in all). Give shares that sum to 1, or "
            "empty cells for no answer."
        )
    if n_off := np.sum(~is_blank & (abs(totals - 1) > MOST_ROUNDING)):
        notes.append(f"Rescaled the probabilities of {counted(n_off, 'answer')} to sum to 1.")
    # The first answer names every class, so that one which never has a share is still a class.
    is_first = np.arange(len(rows)) == np.argmin(is_blank)
    row, column = np.nonzero((values > 0) | (is_first & ~is_blank)[:, None])
    share = values[row, column] / totals[row]
    spread = rows.iloc[row].assign(label=shares.columns[column], share=share)
    spread["follows"] = np.diff(row, prepend=-1) == 0
    blank = rows[is_blank].assign(label=None)
    return pd.concat([spread, blank.astype({"label": object})]) if len(blank) else spread
