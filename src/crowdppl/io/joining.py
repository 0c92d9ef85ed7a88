"""Results put onto the user's own table, whatever became of its items' names."""

import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.codes import recode
from crowdppl.data.names import MISSING, encode, lookup, spelling
from crowdppl.errors import DataWarning, InputError, counted, examples
from crowdppl.io.columns import HEADINGS, Frame, Names, Table, is_filled, matches
from crowdppl.io.formats.tables import Source, load
from crowdppl.io.labels import listed


def joined_onto(
    source: Source,
    results: pd.DataFrame,
    item: Hashable | list[Hashable] | None,
    reader: Mapping[str, Any],
) -> pd.DataFrame:
    """`results` are by item, and `reader` has the options that they were read with."""
    headings = listed(item) or reader.get("columns", {}).get("item", [])
    wanted: dict[str, Names] = {f"item {name}": (name,) for name in headings}
    table = load(source, reader.get("encoding")).opened(
        wanted, reader.get("header") is not False or isinstance(source, pd.DataFrame)
    )
    frame = table.frame if isinstance(table, Frame) else table.whole()
    if item is None and not (wanted and all(table.find(wanted).values())):
        wanted = {"item": HEADINGS["item"]}
    keys = _keys(table, frame, wanted, bool(reader.get("numbered")))
    row = _rows(keys, results.index)
    lost = keys[(row == MISSING) & is_filled(keys).any(axis=1).to_numpy()]
    names = examples(map(spelling, lost.drop_duplicates().itertuples(index=False, name=None)), 3)
    if len(lost) and (row == MISSING).all():
        raise InputError(
            f"No item of {table.name} was fitted. It has {names}, and the fit has "
            f"{examples(map(spelling, results.index), 3)}. Name their column with item=."
        )
    if len(lost):
        warnings.warn(
            f"Found no result for {counted(len(lost), 'row')}: {names}.", DataWarning, stacklevel=3
        )
    added = results.reset_index(drop=True).reindex(row).set_axis(frame.index)
    added = added.rename(columns=lambda name: f"{name}_fit" if name in table.headings else name)
    return pd.concat([frame, added], axis=1)


def _keys(
    table: Table, frame: pd.DataFrame, wanted: dict[str, Names], is_numbered: bool
) -> pd.DataFrame:
    """The columns that name the items. A frame's row numbers do so only if the fit's did."""
    if "item" in wanted and not matches(table.headings, wanted["item"]):
        if isinstance(table, Frame) and (is_numbered or frame.index.dtype.kind != "i"):
            return frame.index.to_frame()
        if is_numbered:
            is_row = is_filled(frame).any(axis=1)
            return (is_row.cumsum() - 1).where(is_row).to_frame()
    return table.cells(table.locate(wanted))


def _rows(keys: pd.DataFrame, items: pd.Index) -> np.ndarray:
    """The position of each row's item."""
    columns = [column for _, column in keys.items()]
    if len(columns) != items.nlevels:
        return lookup(items, list(map(spelling, keys.itertuples(index=False, name=None))))
    if items.nlevels == 1:
        return _positions(columns[0], items)
    codes = [_positions(column, names) for column, names in zip(columns, items.levels, strict=True)]
    return pd.MultiIndex.from_arrays(items.codes).get_indexer(pd.MultiIndex.from_arrays(codes))


def _positions(column: pd.Series, names: pd.Index) -> np.ndarray:
    codes, values = encode(column)
    if values.dtype.kind not in "iuf":
        return recode(codes, lookup(names, values))
    by_number: dict[float, list[int]] = {}
    for at, name in enumerate(map(spelling, names)):
        with suppress(ValueError):
            by_number.setdefault(
                int(name) if name.lstrip("-").isdigit() else float(name), []
            ).append(at)
    found = [by_number.get(value, [MISSING]) for value in values.tolist()]
    for value, own in zip(values, found, strict=True):
        if len(own) > 1:
            raise InputError(
                f"The table's {value} could be any of the items {examples(names[own])}. Read its "
                "names as text, as pd.read_csv(path, dtype=str) does."
            )
    return recode(codes, np.array([own[0] for own in found], int))
