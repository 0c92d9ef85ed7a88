"""The report's sections for open answers."""

import numpy as np

from crowdppl.decisions.estimation.agreement import agreement
from crowdppl.decisions.labels.review import BELOW
from crowdppl.decisions.reporting.wording import (
    SHOWN_CLASSES,
    SHOWN_ROWS,
    SHOWN_TEXT,
    Section,
    item_records,
    records,
)
from crowdppl.results.fit import Fit

SHOWN_ANSWERS, FAR = 7, 1.5


def answers(fit: Fit) -> Section:
    data, table = fit.data, fit.truth.columns()
    order = np.argsort(table["confidence"].to_numpy(), kind="stable")[:SHOWN_ROWS]
    rows = item_records(fit, table.iloc[order], SHOWN_ROWS)
    for row, item in zip(rows, order, strict=True):
        own = np.flatnonzero(data.item == item)
        shown, result = own[:SHOWN_ANSWERS], _shortened(row["answer"])
        said = (data.marked(_shortened(x), result) for x in data.named(data.said[shown]))
        row["given"] = list(zip(data.workers[data.worker[shown]], said, strict=True))
        row |= {"answer": result, "others": len(own) - len(shown)}
    n_doubtful = np.sum(table["confidence"] < BELOW)
    return {
        "tiles": [(f"{n_doubtful / len(table):.0%}", f"of items have confidence under {BELOW}")],
        "rows": rows,
    }


def _shortened(answer: object) -> str:
    text = "" if answer is None else str(answer)
    return text if len(text) <= SHOWN_TEXT else f"{text[:SHOWN_TEXT]}…"


def distances(fit: Fit) -> Section:
    table = fit.workers.sort_values("distance_low", ascending=False, kind="stable")
    usual = fit.data.whole_answers().unit[0]
    n_far = np.sum(table["distance_low"] > FAR * usual)
    return {
        "tiles": [
            (f"{n_far:,} of {len(table):,}", f"workers are over {FAR} times as far as usual")
        ],
        "rows": records(table, SHOWN_CLASSES // 2),
        "total": len(table),
        "usual": usual,
        "most": table["distance_high"].max(),
    }


def alpha(fit: Fit) -> Section:
    table = agreement(fit.data)
    row = table.loc["krippendorff"]
    tiles = [(f"{row['value']:z.2f}", "agreement (Krippendorff's alpha)")]
    return {"tiles": tiles * bool(row.notna().all()), "alpha": row, "note": table.attrs["note"]}
