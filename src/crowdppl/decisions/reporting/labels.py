"""The report's sections on the labels."""

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING
from crowdppl.data.one_class import credit
from crowdppl.decisions.estimation.gold_check import Rate, gold_check
from crowdppl.decisions.estimation.shares import COVERAGE, class_shares
from crowdppl.decisions.labels.acceptance import PRECISION, decide
from crowdppl.decisions.labels.class_accuracy import class_accuracy
from crowdppl.decisions.labels.explanation import EXACT_WORKERS, ITEM_BUDGET, MOST_ORDERS, explain
from crowdppl.decisions.labels.review import BELOW, review, standings
from crowdppl.decisions.reporting.wording import (
    SHOWN_CLASSES,
    SHOWN_ROWS,
    Section,
    has_tags,
    item_records,
    items_in,
    records,
)
from crowdppl.errors import counted
from crowdppl.results.fit import Fit

SHOWN_REVIEWS, SHOWN_ANSWERS = 200, 12
EXPLAINED_ANSWERS = 3 * 10**6  # in all the subsets that weigh the listed items' answers
EXAMPLES = 2
CONFIDENCE_BINS = 20


def accuracy(fit: Fit) -> Section:
    is_open, check = fit.data.gold.ravel() == MISSING, gold_check(fit)
    expected = fit.discrete.decisions.to_numpy()[is_open].max(axis=1)
    section: Section = {"expected": expected.mean() if is_open.any() else None, "check": check}
    if check:
        right = check.weights @ credit(check.probabilities, check.truth)
        section["measured"] = measured = Rate.of(right, check.weights.sum())
        unfair = ", which may not stand for the rest" * bool(check.objection)
        tile = (
            f"{measured.value:.0%}",
            f"right, as measured on {counted(len(check.truth), 'gold label')}{unfair} "
            f"({measured.low:.0%} to {measured.high:.0%})",
        )
    else:
        guess = (
            f" The model's own estimate is {expected.mean():.0%} right." if is_open.any() else ""
        )
        tile = "Not measured", f"No gold label checks the accuracy.{guess}"
    if fit.probabilities.shape[1] == 1 and not has_tags(fit):
        return section | {"tiles": [("Not measured", "There is only one class.")], "rows": []}
    table = class_accuracy(fit).rename_axis("name")
    size = table["items"] + table.get("gold_items", 0)
    largest = size.rank(method="first", ascending=False) <= SHOWN_CLASSES
    return section | {
        "tiles": [tile],
        "rows": records(table[largest], SHOWN_CLASSES),
        "total": len(table),
        "precision": PRECISION,
        "acceptance": decide(fit).attrs["note"] if is_open.any() else None,
    }


def shares(fit: Fit) -> Section:
    table = class_shares(fit).rename_axis("name")
    largest = table["share"].rank(method="first", ascending=False) <= SHOWN_CLASSES
    return {
        "heading": f"How common is each {'tag' if has_tags(fit) else 'class'}?",
        "rows": records(table[largest], SHOWN_CLASSES),
        "total": len(table),
        "scale": max(table.to_numpy().max(), 1e-9),
        "has_interval": "share_low" in table,
        "coverage": COVERAGE,
        "note": table.attrs["note"],
    }


def doubt(fit: Fit) -> Section:
    doubtful, confidence = review(fit), fit.discrete.decisions.max(axis=1).clip(0, 1)
    counts, edges = np.histogram(confidence, np.arange(CONFIDENCE_BINS + 1) / CONFIDENCE_BINS)
    first = min(int(np.flatnonzero(counts)[0]), CONFIDENCE_BINS // 2) // 2 * 2
    unit = "item-tag pair" if has_tags(fit) else "item"
    needs = " needs" if len(doubtful) == 1 else "s need"
    return {
        "tiles": [(f"{len(doubtful):,}", f"{unit}{needs} a second look")],
        "bins": list(zip(edges[first:], edges[first + 1 :], counts[first:], strict=False)),
        "tallest": counts.max(),
        "below": BELOW,
        "total": len(doubtful),
        "share": len(doubtful) / len(confidence),
        "errors_found": doubtful["errors_found"].max(),
        "rows": _weighed(fit, doubtful.head(SHOWN_REVIEWS), SHOWN_ROWS),
        "first": SHOWN_ROWS,
    }


def vote(fit: Fit) -> Section:
    table = standings(fit).assign(is_gold=fit.data.gold.ravel() != MISSING)
    overruled = table[table["overruled"]].sort_values(
        ["is_gold", "confidence"], ascending=[True, False]
    )
    # The examples are the surest labels against the vote, or failing those the least sure of all.
    weighed = table[(table["answers"] > 0) & ~table["is_gold"]]
    surprise = np.where(weighed["overruled"], weighed["confidence"], -weighed["confidence"])
    examples = weighed.iloc[np.argsort(-surprise, kind="stable")[:EXAMPLES]]
    differ = "label differs" if len(overruled) == 1 else "labels differ"
    return {
        "tiles": [(f"{len(overruled):,}", f"{differ} from the majority vote")],
        "total": len(overruled),
        "by_gold": overruled["is_gold"].sum(),
        "share": len(overruled) / len(table),
        "ties": int(np.sum(table["vote"].isna() & (table["answers"] > 0))),
        "rows": item_records(fit, overruled, SHOWN_ROWS),
        "cards": _weighed(fit, examples, 1) if fit.data.has_workers else [],
    }


def _weighed(fit: Fit, table: pd.DataFrame, fewest: int) -> list[dict]:
    """As many of the rows as there is time for, each with the `weights` of its answers."""
    if not fit.data.has_workers or table.empty:
        return item_records(fit, table, len(table))
    n, items = table["answers"].to_numpy(float), items_in(fit, table.index)
    sampled = np.minimum(MOST_ORDERS * n**2 / 2, ITEM_BUDGET)
    work = np.where(n <= EXACT_WORKERS, n * 2 ** n.clip(max=EXACT_WORKERS), sampled)
    work *= ~items.duplicated() * max(fit.data.gold[0].size / 4, 1)
    rows = item_records(fit, table, max(np.sum(work.cumsum() <= EXPLAINED_ANSWERS), fewest))
    weights = explain(fit, items[: len(rows)])[["source", "worker", "answer", "weight"]]
    place = table.index.get_indexer(weights.index)
    for at, row in enumerate(rows):
        own = weights[(place == at) & (weights["source"] != "gold")]
        size = own["weight"].abs()
        is_shown = size.rank(method="first", ascending=False) <= SHOWN_ANSWERS
        rest = own["weight"][~is_shown].sum()
        row |= {"weights": own[is_shown].to_dict("records"), "others": np.sum(~is_shown)}
        row |= {"their_weight": rest, "scale": max(size.max(), abs(rest), 1e-9)}
    return rows
