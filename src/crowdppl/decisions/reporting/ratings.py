"""The report's sections for ratings."""

import numpy as np
import pandas as pd

from crowdppl.decisions.estimation.agreement import agreement
from crowdppl.decisions.reporting.wording import (
    GAP,
    SHOWN_CLASSES,
    SHOWN_ROWS,
    Section,
    item_records,
    records,
)
from crowdppl.decisions.workers.audit import audit
from crowdppl.results.fit import Fit
from crowdppl.summaries.rater_audit import FAULTS


def figure(value: float) -> str:
    """Three digits at least, on any scale."""
    return GAP if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:z#.3g}"


def values(fit: Fit) -> Section:
    table = fit.truth.columns().assign(ratings=fit.data.overlap(), is_known=fit.data.has_gold)
    table, tiles = table.dropna(subset="value").sort_values("value", ascending=False), []
    lists = {"All items": table}
    if len(table) > SHOWN_CLASSES:
        lists = {"The highest": table[:SHOWN_ROWS], "The lowest": table[-SHOWN_ROWS:]}
    if has_interval := "low" in table:
        width = table["high"] - table["low"]
        tiles = [(f"±{figure(width.median() / 2)}", "around a typical item's value")]
        if len(table) > SHOWN_CLASSES:
            lists["The least certain"] = table.iloc[np.argsort(-width.to_numpy())[:SHOWN_ROWS]]
    low, high = (x(table.filter(["value", "low", "high"]).to_numpy()) for x in (np.min, np.max))
    return {
        "tiles": tiles,
        "has_interval": has_interval,
        "is_checked": fit.data.is_anchored.all() and "known_stretch" in fit.posterior.estimates,
        "place": lambda value: (value - low) / (high - low or 1),
        "lists": {name: item_records(fit, x, SHOWN_CLASSES) for name, x in lists.items()},
    }


def raters(fit: Fit) -> Section:
    table = audit(fit).sort_values("consistency", kind="stable")
    is_faulty = table["verdict"].isin(FAULTS)
    return {
        "tiles": [(f"{is_faulty.sum():,} of {len(table):,}", "workers have a clear fault")],
        "rows": records(pd.concat([table[is_faulty], table[~is_faulty]]), SHOWN_CLASSES),
        "total": len(table),
    }


def intraclass(fit: Fit) -> Section:
    table = agreement(fit.data)
    parts = table.groupby("criterion") if table.index.nlevels > 1 else [("All ratings", table)]
    rows = {name: x.reset_index().set_index("coefficient").to_dict("index") for name, x in parts}
    return {"rows": dict(list(rows.items())[:SHOWN_CLASSES]), "note": table.attrs["note"]}
