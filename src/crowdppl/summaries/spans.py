"""Workers' records, metrics, checks and findings of a fit of spans."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from crowdppl.data.codes import totals
from crowdppl.data.names import MISSING, lookup
from crowdppl.data.spans import Spans
from crowdppl.errors import counted
from crowdppl.io.readers.spans import true_spans
from crowdppl.io.spans.tokens import places
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import Statistics, named_rows
from crowdppl.summaries.workers import INTERVAL
from crowdppl.truth.spans import runs_of

BINS = 10


def worker_columns(fit: Fitted[Spans]) -> dict[str, np.ndarray]:
    """Each worker's exact record against the chosen spans, with Jeffreys intervals."""
    data, beliefs = fit.data, fit.truth.beliefs
    chosen, (own, answer) = runs_of(beliefs[beliefs["is_chosen"]]), data.marks()
    worker, weight, n = data.worker[answer], data.weight[answer], data.n_workers
    hits = totals(worker, n, weight * own.keys().isin(chosen.keys()))
    begins = totals(chosen.first, data.n_tokens)[data.token]
    tries = {
        "precision": totals(worker, n, weight),
        "recall": totals(data.worker, n, data.weight * begins),
    }
    columns = {"spans": totals(worker, n)}
    with np.errstate(invalid="ignore"):  # a worker who marked nothing has no precision
        columns["f1"] = 2 * hits / sum(tries.values())
        for name, count in tries.items():
            low, high = betaincinv(hits + 0.5, count - hits + 0.5, INTERVAL[:, None])
            columns[name] = rate = hits / count
            columns |= {f"{name}_low": np.fmin(low, rate), f"{name}_high": np.fmax(high, rate)}
    return columns


def score(fit: Fitted[Spans], truth: Any) -> pd.Series:
    """Exact `precision`, `recall` and `f1`, `relaxed_f1`, and the chosen spans' `ece`."""
    data, true = fit.data, true_spans(truth, fit.data)
    true = true[~data.has_gold[true["item"]]]
    found = fit.truth.table.assign(item=data.items.get_indexer(fit.truth.table.index))
    found = found[found["item"].isin(true["item"])].reset_index(drop=True)
    true = true[true["start"] != MISSING]
    true, found = (
        x.assign(label=lookup(data.types, x["label"], any_case=True)) for x in (true, found)
    )
    keys = [pd.MultiIndex.from_frame(x[["item", "start", "end", "label"]]) for x in (found, true)]
    is_hit = keys[0].isin(keys[1])
    inside = np.array([_share_inside(found, true), _share_inside(true, found)])
    bins = np.minimum(found["probability"] * BINS, BINS - 1).astype(int)
    gaps = np.bincount(bins, found["probability"] - is_hit)
    return pd.Series(
        {
            "precision": is_hit.sum() / max(len(found), 1),
            "recall": is_hit.sum() / max(len(true), 1),
            "f1": 2 * is_hit.sum() / max(len(found) + len(true), 1),
            "relaxed_f1": 2 * inside.prod() / max(inside.sum(), 1e-12),
            "ece": abs(gaps).sum() / max(len(found), 1),
        }
    )


def _share_inside(spans: pd.DataFrame, others: pd.DataFrame) -> float:
    """The mean share of each span that lies inside others of its type."""
    if spans.empty or others.empty:
        return 0.0
    width = max(spans["label"].max(), others["label"].max()) + 2
    own, other = (
        places(
            (x["item"] * width + x["label"] + 1).to_numpy()[:, None], x[["start", "end"]].to_numpy()
        )
        for x in (spans, others)
    )
    start, end = np.sort(other, axis=0).T
    before, last = np.cumsum(end - start) - (end - start), np.searchsorted(start, own, "right") - 1
    covered = np.where(last < 0, 0, before[last] + np.minimum(own, end[last]) - start[last])
    return float(np.mean(np.diff(covered) / np.diff(own)))


def statistics(data: Spans) -> Statistics:
    def measure(labels: np.ndarray) -> np.ndarray:
        spans = replace(data, label=labels).marks()[0]
        votes = spans.keys().value_counts().to_numpy()
        counts = [
            totals(spans.type - 1, data.n_types),
            totals(np.minimum(spans.stop - spans.first, 5) - 1, 5),
            totals(np.minimum(votes, 3) - 1, 3),
        ]
        return np.concatenate(counts) / data.answers_by_worker().sum()

    subjects = {
        "spans of type": data.types,
        "spans of length": [1, 2, 3, 4, "5 or more"],
        "spans marked by": ["1 worker", "2 workers", "3 or more"],
    }
    return named_rows(subjects), measure


def findings(fit: Fitted[Spans]) -> Iterator[Finding]:
    data = fit.data
    overlap = data.overlap()
    if n_alone := np.count_nonzero((overlap == 1) & ~data.has_gold) * (not data.is_silence):
        yield Finding(
            "overlap",
            f"Only one worker answered {counted(n_alone, 'item')}, so nothing checks those spans.",
            "If others saw them and marked nothing, give each a row without offsets."
            if 2 * n_alone > data.n_items
            else None,
        )
    is_panel = not data.is_silence and data.n_workers > 1 and (overlap == data.n_workers).all()
    spans, answer = data.marks()
    if is_panel and len(answer) < data.n_workers * len(spans.keys().unique()) / 3:
        yield Finding(
            "silence",
            "Every worker saw every item, and few marked the same spans, as with rules.",
            "If to mark nothing is to say nothing, read them with abstain='O' (--abstain O).",
        )
