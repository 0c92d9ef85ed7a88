"""Answers given as probabilities, in columns or in cells, become a row a class."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import is_mixed
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.columns import Table, Wanted, is_filled
from crowdppl.io.labels import listed
from crowdppl.io.layouts.choices import is_choice, is_list
from crowdppl.io.reals import MOST_ROUNDING, NUMBER, as_reals
from crowdppl.io.work import row_at

PROBABILITY_PREFIX = re.compile(
    r"(?i)(p|prob|probs|probability|probabilities)[_ :.](?=.)|(label|answer|response|verdict)\."
)


def probability_columns(table: Table, label: Any, keys: Wanted) -> pd.DataFrame:
    """A column a class: those given, those named `p_<class>`, or all if they sum to 1."""
    rest = table.named_columns(table.locate(keys))
    prefixed = [at for at in rest if PROBABILITY_PREFIX.match(str(table.headings[at]))]
    if isinstance(label, list):
        positions = table.locate({f"class {name}": (name,) for name in label})
    else:
        positions = prefixed if len(prefixed) > 1 else rest
    names = [table.headings[at] for at in positions]
    is_told = isinstance(label, list) or len(prefixed) > 1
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


def probability_cells(cells: pd.Series, classes: Sequence[Any] | None) -> pd.DataFrame | None:
    """Cells that map classes to probabilities, or list one for each class, as a column a class."""

    def by_class(cell: Any) -> Mapping[Any, Any] | None:
        if is_list(cell) and len(cell) > 1 and any(isinstance(x, float) for x in cell):
            if len(cell) != len(listed(classes)):
                raise InputError(
                    f"A label lists {len(cell)} probabilities. Name as many classes= (--classes)."
                )
            return dict(zip(listed(classes), cell, strict=True))
        is_map = isinstance(cell, Mapping) and all(map(_is_share, cell.values()))
        return cell if is_map and not is_choice(cell) else None

    if not is_mixed(cells):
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


def _is_share(value: Any) -> bool:
    return value is None or re.fullmatch(NUMBER, str(value).lower()) is not None


def spread(rows: pd.DataFrame, shares: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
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
    long = rows.iloc[row].assign(label=shares.columns[column], share=share)
    long["follows"] = np.diff(row, prepend=-1) == 0
    blank = rows[is_blank].assign(label=None)
    return pd.concat([long, blank.astype({"label": object})]) if len(blank) else long
