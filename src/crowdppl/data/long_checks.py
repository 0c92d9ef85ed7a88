"""Signs that a table with a row an answer is not what its headings say."""

from collections.abc import Sequence

import pandas as pd

from crowdppl.data.columns import HEADINGS, TRUTH_HEADINGS, Table, Wanted, is_filled, matches
from crowdppl.data.names import bare
from crowdppl.data.work import row_at
from crowdppl.errors import InputError

TOTALS = {"total", "totals", "grand total", "sum"}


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
    cells = rows[["item", role]].astype("str").set_axis(["item", "value"], axis=1)
    if role != "label":
        return (
            "never changes"
            if role == "item" and cells["value"].nunique() == 1 < len(rows)
            else None
        )
    repeats = len(cells) - cells["item"].nunique()
    is_constant = repeats >= 10 and repeats == cells.duplicated().sum()
    return "is the same for every worker on an item" if is_constant else None


def _refuse_other_rows(table: Table, rows: pd.DataFrame) -> None:
    """A second header in another order, or a last row of totals."""
    if rows["item"].dtype != "str":
        return
    headings = [str(table.headings[at]) for at in table.named_columns()]
    suspects = rows[rows["item"].isin(headings)]
    if (is_header := suspects.isin(headings).all(axis=1).to_numpy()).any():
        raise InputError(
            f"{row_at(suspects.index, is_header)} of {table.name} is another header, with the "
            "columns in another order. Pass the files separately."
        )
    last = rows["item"][-50:]
    for name in last[is_filled(last)][-1:]:
        if bare(name) in TOTALS and (rows["item"] == name).sum() == 1:
            raise InputError(f"The last row of {table.name} is a total. Remove it.")
