"""`cp.read_partial` and `cp.read_distributions`: files with a row an item."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.examples import Examples
from crowdppl.data.features import indexed_by_item, without_truth
from crowdppl.data.names import MISSING, lookup
from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import HEADINGS, Frame, Table, find_heading, matches
from crowdppl.io.formats import array_files
from crowdppl.io.formats.array_files import features_and, is_array_file
from crowdppl.io.formats.tables import Sources, load, several
from crowdppl.io.labels import listed
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import platform_of
from crowdppl.io.layouts.tags import parse_cells
from crowdppl.io.readers.companions import companion
from crowdppl.io.readers.single_labels import Labels, read_labels, reported
from crowdppl.io.readers.tags import read_tags
from crowdppl.io.reals import MOST_ROUNDING, as_reals
from crowdppl.io.work import kept_columns

CANDIDATE_HEADINGS = ("candidates", "candidate_set", "candidate_labels", "partial_labels")
CANDIDATE_PREFIX = re.compile(r"(?i)(candidate|cand)[_ :](?=.)")
DEGREE_PREFIX = re.compile(r"(?i)(p|d|degree|count|votes|label)[_ :.](?=.)")


def holds_candidates(table: Table) -> bool:
    """Whether a table has a 0/1 column for each class."""
    return bool(_prefixed(table.headings, CANDIDATE_PREFIX))


def holds_degrees(table: Table) -> bool:
    """Whether a table has a column of degrees or counts for each label."""
    names = _prefixed(table.headings, DEGREE_PREFIX)
    if not names:
        return False
    first = as_reals(table.column(table.headings.index(names[0])))
    # In a wide table, "label_1" and "label_2" are two workers' answers.
    is_vague = str(names[0]).lower().startswith("label")
    return first is not None and (not is_vague or bool((first % 1 > 0).any()))


def _prefixed(headings: Iterable[Any], prefix: re.Pattern[str]) -> list[Any]:
    """The headings that share a prefix, if just one prefix has several."""
    families: dict[str, list[Any]] = {}
    for name in headings:
        if found := prefix.match(str(name)):
            families.setdefault(found[0].casefold(), []).append(name)
    larger = [names for names in families.values() if len(names) > 1]
    return larger[0] if len(larger) == 1 else []


def read_partial(
    source: Sources,
    *,
    candidates: Hashable | Sequence[Hashable] | None = None,
    item: Hashable | None = None,
    worker: Hashable | None = None,
    features: Any = None,
    classes: Iterable[Any] | None = None,
    gold: Labels | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
) -> PartialLabels:
    """Read candidate sets.

    Args:
        source: A `.mat` file with `data` and `partial_target`, an `.npz` file with `X` and
            `candidates`, or a table with a row an item, whose other columns are the features.
            A table with a worker column is a crowd's sets, in any layout of `cp.read_tags`.
        candidates: The column that lists each set, or a list of 0/1 columns, one a class. By
            default `candidates`, or else the columns named `candidate_<class>`.
        item, worker: The columns, where they have other names.
        features: A separate table of features, by item.
        classes: All the classes, in order.
        gold: Known labels by item.
        separator: What separates the classes in a cell, if not one of `|`, `;` and `,`.
        encoding, keep: As in `cp.read`. A kept column is no feature.
    """
    if is_array_file(source):
        table, sets = features_and(array_files.CANDIDATES, source)
        return PartialLabels(table, sets > 0, classes=classes, gold=gold)
    names = CANDIDATE_HEADINGS if candidates is None else tuple(listed(candidates))
    documents = [load(part, encoding) for part in several(source)]
    features, gold = (companion(x, Layout(encoding=encoding)) for x in (features, gold))
    first = documents[0].opened({"item": HEADINGS["item"], "candidates": names})
    notes: list[str] = []
    by_class = pd.api.types.is_list_like(candidates)
    column = None if by_class else find_heading(first.headings, names)
    if worker is not None or matches(first.headings, HEADINGS["worker"]) or platform_of(first):
        tags = names if by_class else classes
        crowd = read_tags(
            documents,
            item=item,
            worker=worker,
            tag=column,
            tags=tags,
            separator=separator,
            repeats="keep",
            keep=keep,
        )
        data = PartialLabels.from_tags(crowd, features)
        if features is None and column is not None and len(first.named_columns()) > 3:
            data = _noted(data, ["A crowd's further columns are not features. Pass features=."])
        if gold is None:
            return data
        return _noted(data.with_gold(read_labels(gold, item), notes), notes)

    table, kept = _apart(indexed_by_item(documents, item, (*names, *listed(keep))), keep)
    if column is None:
        said, rest = _take_columns(table, candidates, CANDIDATE_PREFIX)
        if said is None:
            raise InputError(
                f"Found no column 'candidates' among {examples(table.columns, 20)}. Name the "
                "column that lists them, or a 0/1 column a class, with candidates= (--candidates)."
            )
    else:
        said, rest = table[[column]].set_axis(["tags"], axis=1), table.drop(columns=column)
    cells = parse_cells(said, None if column is None else "tags", None, classes, separator, notes)
    sets = np.zeros((len(table), len(cells.tags)), bool)
    sets[cells.row, cells.tag] = cells.value == 1
    rest = _features(rest, features, item, notes)
    known = None if gold is None else read_labels(gold, item)
    return _noted(PartialLabels(rest, sets, classes=cells.tags, gold=known), notes, kept)


def read_distributions(
    source: Sources,
    *,
    labels: Sequence[Hashable] | None = None,
    item: Hashable | None = None,
    features: Any = None,
    counts: bool | None = None,
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
) -> LabelDistributions:
    """Read label distributions.

    Args:
        source: A `.mat` or `.npz` file with `features` and `labels`, or a table with a row an
            item, whose other columns are the features.
        labels: The columns that hold the degrees or the counts. By default those named
            `p_<label>` or `count_<label>`, or else the one run of columns that sums to 1.
            For an array file, the labels' names.
        item: The column of item names, if it is not `item`.
        features: A separate table of features, by item.
        counts: As in `cp.LabelDistributions`.
        encoding, keep: As in `cp.read`. A kept column is no feature.
    """
    if is_array_file(source):
        table, degrees = features_and(array_files.DISTRIBUTIONS, source)
        return LabelDistributions(table, degrees, classes=labels, counts=counts)
    source, features = (companion(x, Layout(encoding=encoding)) for x in (source, features))
    table, kept = _apart(indexed_by_item(source, item, (*listed(labels), *listed(keep))), keep)
    notes: list[str] = []
    said, rest = _take_columns(table, labels, DEGREE_PREFIX)
    if said is None:
        labels = list(table) if features is not None else _summing_to_one(table)
        said, rest = table[labels], table.drop(columns=labels)
        notes.append(f"Read the columns {examples(labels, 10)} as the distribution.")
    elif labels is None:
        said = _guessed(said, rest, notes)
    rest = _features(rest, features, item, notes)
    return _noted(LabelDistributions(rest, said, counts=counts), notes, kept)


def _apart(
    table: pd.DataFrame, keep: Sequence[Hashable]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The table without the columns to keep, and those."""
    if not listed(keep):
        return table, None
    at = Frame(table.reset_index(drop=True)).locate(Layout(keep=listed(keep)).kept)
    return table.drop(columns=table.columns[at]), table.iloc[:, at]


def _take_columns(
    table: pd.DataFrame, given: Any, prefix: re.Pattern[str]
) -> tuple[pd.DataFrame | None, pd.DataFrame]:
    """The columns of the classes, under the classes' names, and the other columns."""
    if given is None:
        if not (columns := _prefixed(table, prefix)):
            return None, table
    else:
        columns = [find_heading(list(table), (name,)) for name in listed(given)]
        if None in columns:
            absent = listed(given)[columns.index(None)]
            raise InputError(f"No column {absent!r} among {examples(table.columns, 20)}.")
    prefixed = all(prefix.match(str(name)) for name in columns)
    names = [prefix.sub("", name, 1) for name in columns] if prefixed else columns
    return table[columns].set_axis(names, axis=1), table.drop(columns=columns)


def _guessed(said: pd.DataFrame, rest: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The columns that a prefix picked, unless others look more like the distribution."""
    if (total := find_heading(list(said), ("total", "sum", "all"))) is not None:
        notes.append(f"Left out the label {total!r}, as a total. List it in labels= to keep it.")
        said = said.drop(columns=total)
    if rest.shape[1] and not _runs(said) and len(runs := _runs(rest)) == 1:
        raise InputError(
            f"The distribution could be the counts of {examples(said.columns)}, or the columns "
            f"{examples(runs[0])}. List its columns with labels= (--distribution)."
        )
    return said


def _summing_to_one(table: pd.DataFrame) -> list[Any]:
    if len(runs := _runs(table)) != 1:
        raise InputError(
            f"Cannot tell which of {examples(table.columns, 20)} hold the distribution. "
            "List them with labels= (--distribution)."
        )
    return runs[0]


def _runs(table: pd.DataFrame) -> list[list[Any]]:
    """The runs of neighbouring columns that sum to 1 in most rows."""
    head = [as_reals(column) for _, column in table[:50].items()]
    degrees = np.array([np.full(min(len(table), 50), 2.0) if x is None else x for x in head])
    degrees[~((degrees >= 0) & (degrees <= 1))] = 2
    totals = np.pad(degrees.cumsum(axis=0), ((1, 0), (0, 0)))
    return [
        list(table.columns[first : first + size])
        for first in range(len(degrees))
        for size in np.flatnonzero(
            np.mean(abs(totals[first:] - totals[first] - 1) <= MOST_ROUNDING, axis=1) > 0.9
        )
        if size > 1
    ]


def _features(rest: pd.DataFrame, source: Any, item: Hashable | None, notes: list[str]) -> Any:
    """The features of the table's items: its own further columns, or rows of another table."""
    if source is None:
        if not rest.shape[1]:
            raise InputError("The table has no feature columns. Pass features= (--features).")
        return without_truth(rest, notes)
    table = without_truth(indexed_by_item(source, item), notes)
    if table.index.has_duplicates:
        return table  # for the container to refuse
    row = lookup(table.index, rest.index)
    if (row == MISSING).any():
        raise InputError(
            f"The features have no row for the item {examples(rest.index[row == MISSING], 3)}; "
            f"there are {examples(table.index, 3)}."
        )
    return table.iloc[row].set_axis(rest.index)


def _noted[Data: Examples](data: Data, notes: list[str], kept: pd.DataFrame | None = None) -> Data:
    if kept is not None:
        data = replace(data, kept=kept_columns(kept, data.items, notes))
    return replace(data, notes=(*data.notes, *reported(data, notes).notes))
