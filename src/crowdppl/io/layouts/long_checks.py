"""Signs that a table with a row an answer is not what its headings say."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, bare, encode
from crowdppl.data.text import as_str
from crowdppl.errors import InputError
from crowdppl.io.arrow import is_among, is_text
from crowdppl.io.columns import HEADINGS, TRUTH_HEADINGS, Table, Wanted, is_filled, matches
from crowdppl.io.reals import TOTALS
from crowdppl.io.work import row_at


def check_long(
    table: Table, rows: pd.DataFrame, used: Sequence[int], wanted: Wanted, notes: list[str]
) -> None:
    """`rows` has the `used` columns, under their roles."""
    _refuse_other_rows(table, rows[list(wanted)])
    rest = [table.headings[at] for at in table.named_columns(used)]
    for role, at in zip(wanted, used, strict=False):
        rivals = matches(rest, HEADINGS[role]) if wanted[role] is HEADINGS[role] else []
        if rivals and (fault := _fault(rows, role)):
            raise InputError(
                f"Column {table.headings[at]!r} of {table.name} {fault}, so the {role} may be "
                f"{rest[rivals[0]]!r}. Pass the right one as {role}= (--{role})."
            )
    if truth := matches(rest, TRUTH_HEADINGS):
        notes.append(f"Did not read column {rest[truth[0]]!r}. To use it, pass this table as gold.")


def _fault(rows: pd.DataFrame, role: str) -> str | None:
    if role == "worker":
        return None
    item, items = encode(rows["item"])
    if role == "item":
        return "never changes" if len(items) == 1 < len(rows) and MISSING not in item else None
    said = as_str(rows[role]) if rows[role].dtype == object else rows[role]
    label, of_item = encode(said)[0], np.zeros(len(items) + 1, np.int32)
    of_item[item] = label
    is_constant = len(rows) - len(items) >= 10 and (of_item[item] == label).all()
    return "is the same for every worker on an item" if is_constant else None


def _refuse_other_rows(table: Table, rows: pd.DataFrame) -> None:
    """A second header in another order, or a last row of totals."""
    if not is_text(rows["item"]):
        return
    headings = [str(table.headings[at]) for at in table.named_columns()]
    if (is_header := is_among(rows["item"], headings)).any():
        is_header[is_header] = rows[is_header].astype("str").isin(headings).all(axis=1)
    if is_header.any():
        raise InputError(
            f"{row_at(rows.index, is_header)} of {table.name} is another header, with the "
            "columns in another order. Pass the files separately."
        )
    last = rows["item"][-50:]
    for name in last[is_filled(last)][-1:]:
        if bare(name) in TOTALS and is_among(rows["item"], [name]).sum() == 1:
            raise InputError(f"The last row of {table.name} is a total. Remove it.")
