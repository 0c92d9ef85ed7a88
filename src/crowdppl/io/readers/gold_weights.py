"""The column of weights that `cp.next_gold` writes beside the items that it picks."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.answers import GOLD_WEIGHT, Answers
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import HEADINGS, Names, find_heading, is_filled
from crowdppl.io.formats.array_files import is_array_file
from crowdppl.io.formats.tables import is_table, open_table, several
from crowdppl.io.labels import listed
from crowdppl.io.reals import as_reals


def take_weights[Data: Answers](data: Data, gold: Any, item: Names) -> tuple[Data, Any]:
    """Move the weights from tables of gold to the data. `item` has further headings of items."""
    keys, parts = {"item": (*listed(item), *HEADINGS["item"])}, list(several(gold))
    weights = np.full(data.n_items, np.nan)
    for at, part in enumerate(parts):
        if not is_table(part) or is_array_file(part):
            continue
        table = open_table(part, keys)
        if (heading := find_heading(table.headings, [GOLD_WEIGHT])) is None:
            continue
        rows = table.select(keys, others=True)
        given = rows[is_filled(rows[heading])]
        position, values = lookup(data.items, given["item"]), _checked(given[heading])
        weights[position[position != MISSING]] = values[position != MISSING]
        kept = [x for x in data.kept if x in rows and x not in {"item", "label", "tags"}]
        parts[at] = rows.drop(columns=[heading, *kept])
    weighted = data if np.isnan(weights).all() else replace(data, gold_weight=weights)
    return weighted, parts if len(parts) > 1 else parts[0]


def _checked(cells: pd.Series) -> np.ndarray:
    values = as_reals(cells)
    if values is None or not np.all(np.isfinite(values) & (values >= 0)):
        odd = cells[~pd.to_numeric(cells, errors="coerce").between(0, np.inf, "left")]
        raise InputError(f"{GOLD_WEIGHT} must be numbers from 0 up, not {examples(odd, 3)}.")
    return values
