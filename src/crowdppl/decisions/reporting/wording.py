"""What the report's sections share. Each cuts its lists to a length that the data cannot raise."""

from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import spelling
from crowdppl.results.fit import Fit
from crowdppl.truth.tags import TagSets

GAP = "\N{EN DASH}"
SHOWN_ROWS, SHOWN_CLASSES, SHOWN_TEXT = 10, 40, 300

type Section = dict[str, Any]


def has_tags(fit: Fit) -> bool:
    return isinstance(fit.truth, TagSets)


def spoken(fit: Fit, label: object, gap: str = GAP) -> str:
    """A label as the page writes it."""
    if pd.isna(label):
        return gap
    is_state = isinstance(label, bool | np.bool_) and has_tags(fit)
    return ("present" if label else "absent") if is_state else str(label)


def records(table: pd.DataFrame, most: int) -> list[dict]:
    return table.head(most).reset_index().to_dict("records")


def items_in(fit: Fit, index: pd.Index) -> pd.Index:
    """The item of each row of a table by item, or by item and tag."""
    return index.droplevel(-1) if index.nlevels > fit.data.items.nlevels else index


def item_records(fit: Fit, table: pd.DataFrame, most: int) -> list[dict]:
    """The first rows, each with its `item` as one name, any `tag`, and the `text` kept with it."""
    table, kept = table.head(most), fit.data.kept.values()
    items = items_in(fit, table.index)
    rows = table.to_dict("records")
    for row, key, item, at in zip(
        rows, table.index, items, fit.data.items.get_indexer(items), strict=True
    ):
        text = " · ".join(str(column[at]) for column in kept if not pd.isna(column[at]))
        row["text"] = text if len(text) <= SHOWN_TEXT else f"{text[:SHOWN_TEXT]}…"
        row |= {"item": spelling(item), "tag": key[-1] if has_tags(fit) else None}
    return rows
