"""The report's section on groups of items."""

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.decisions.estimation.estimates import contrasts, mean_grades
from crowdppl.decisions.estimation.groups import Grouping
from crowdppl.decisions.estimation.shares import class_shares
from crowdppl.decisions.reporting.wording import SHOWN_CLASSES, Section, has_tags
from crowdppl.errors import InputError
from crowdppl.results.fit import Fit

MOST_GROUPS, FEWEST_ITEMS = 12, 10  # for a column to be taken for groups: in all, and in each
SHOWN_CONTRASTS = 15


def compared(
    fit: Fit, by: Grouping | None = None, within: Grouping | None = None
) -> Section | None:
    if by is None and (by := _grouping(fit)) is None:
        if within is not None:
            raise InputError("within pairs the items of groups, so it needs by= (--by).")
        return None
    levels = fit.data.items.names
    if within is None and len(levels) == 2 and isinstance(by, str) and by in levels:
        within = levels[1 - levels.index(by)]
        units = fit.data.items.get_level_values(within)
        within = within if 2 * units.nunique() <= len(units) else None
    is_graded = isinstance(fit.data, Annotations) and bool(fit.data.ordered)
    if is_graded:
        means = mean_grades(fit, by=by)
        table = means.set_axis(["value", *means.columns[1:]], axis=1).assign(name="mean grade")
    else:
        means = class_shares(fit, by=by)
        table = means.rename(columns={"share": "value", "share_low": "low", "share_high": "high"})
        table = table.assign(name=means.index.get_level_values(1)).droplevel(1)
    differences = contrasts(fit, by, within, of="mean" if is_graded else "shares")
    if not (is_graded or has_tags(fit)) and table["name"].nunique() == 2:  # one says it all
        last = table["name"].iloc[-1]
        table, differences = table[table["name"] == last], differences[differences["class"] == last]
    differences = differences.reindex(
        columns=["first", "second", "class", "difference", "low", "high"]
    )
    is_clear = (differences["low"] > 0) | (differences["high"] < 0)
    order = np.lexsort((-differences["difference"].abs(), ~is_clear))[:SHOWN_CONTRASTS]
    table = table.reindex(columns=["name", "value", "low", "high", "votes"])
    return {
        "by": means.index.names[0],
        "is_paired": within is not None,
        "is_graded": is_graded,
        "note": means.attrs["note"],
        "rows": table.assign(group=table.index).head(SHOWN_CLASSES).to_dict("records"),
        "total": len(table),
        "differences": differences.assign(is_clear=is_clear).iloc[order].to_dict("records"),
        "n_differences": len(differences),
    }


def _grouping(fit: Fit) -> str | None:
    """Of the levels and the kept columns, the one that parts the items into the fewest groups."""
    data = fit.data
    levels = data.item_columns(np.arange(data.n_items)) if data.items.nlevels > 1 else {}
    sizes = {name: pd.Series(x).nunique() for name, x in {**levels, **data.kept}.items()}
    most = min(MOST_GROUPS, data.n_items / FEWEST_ITEMS)
    fitting = [name for name, size in sizes.items() if 2 <= size <= most and isinstance(name, str)]
    return min(fitting, key=lambda name: (name not in levels, sizes[name]), default=None)
