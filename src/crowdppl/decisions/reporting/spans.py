"""The report's sections for spans."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import spelling
from crowdppl.data.spans import Runs, Spans
from crowdppl.decisions.estimation.agreement import agreement
from crowdppl.decisions.labels.review import BELOW
from crowdppl.decisions.reporting.wording import (
    SHOWN_CLASSES,
    SHOWN_ROWS,
    SHOWN_TEXT,
    Section,
    records,
)
from crowdppl.results.fit import Fit
from crowdppl.truth.spans import runs_of

CONTEXT = 10  # tokens on each side of a doubtful span
SHOWN_READINGS = 6


def spans(fit: Fit) -> Section:
    data, beliefs, chosen = fit.data, fit.truth.beliefs, fit.truth.table
    doubt = 1 - fit.truth.for_review()["confidence"].to_numpy()
    order = np.argsort(-doubt, kind="stable")
    firsts = pd.Series(data.item_of(beliefs["first"][order])).drop_duplicates()[: 2 * SHOWN_ROWS]
    by_type = chosen.groupby("label")["probability"].agg(["size", "mean"])
    tiles = [(f"{len(chosen):,}", "spans were chosen")]
    if fit.model.is_generative and len(chosen):
        tiles.append((f"{chosen['probability'].mean():.0%}", "of them are expected to be exact"))
    return {
        "tiles": tiles,
        "below": BELOW,
        "total": np.count_nonzero(1 - doubt < BELOW),
        "types": records(by_type.sort_values("size", ascending=False), SHOWN_CLASSES),
        "cases": [_case(data, beliefs, order[at], item) for at, item in firsts.items()],
    }


def _case(data: Spans, beliefs: np.ndarray, doubted: int, item: int) -> dict[str, Any]:
    """The stretch around one candidate, as it was chosen and as each group of workers marked it."""
    own, shift = data.of_items(np.array([item]))[0], data.first_token[item]
    first, stop, kind, probability, is_chosen = beliefs[doubted].tolist()
    start = max(first - shift - CONTEXT, 0)
    window = range(start, min(stop - shift + CONTEXT, start + 8 * CONTEXT, own.n_tokens))
    chosen = runs_of(beliefs[beliefs["is_chosen"]])
    chosen = Runs(chosen.first - shift, chosen.stop - shift, chosen.type)
    marks, answer = own.marks()
    readings: dict[tuple, list[str]] = {}
    for worker in np.unique(own.worker):
        pieces = tuple(_pieces(own, marks.take(own.worker[answer] == worker), window))
        readings.setdefault(pieces, []).append(spelling(own.workers[worker]))
    groups = sorted(readings.items(), key=lambda pair: -len(pair[1]))
    return {
        "item": spelling(data.items[item]),
        "words": _words(own, first - shift, stop - shift),
        "label": data.types[kind - 1],
        "probability": probability,
        "is_chosen": is_chosen,
        "chosen": list(_pieces(own, chosen, window)),
        "readings": groups[:SHOWN_READINGS],
        "others": sum(len(workers) for _, workers in groups[SHOWN_READINGS:]),
    }


def _pieces(item: Spans, spans: Runs, window: range) -> Iterator[tuple[str, int]]:
    """The window of one item's tokens, as stretches of text that each have a type or 0."""
    at = window.start
    spans = spans.take((spans.first < window.stop) & (spans.stop > at))
    for first, stop, kind in [*zip(*spans, strict=True), (window.stop, window.stop, 0)]:
        if first > at:
            yield (_words(item, at, first) if item.text is not None else "…"), 0
        if kind and (first := max(first, at)) < (stop := min(stop, window.stop)):
            yield _words(item, first, stop), int(kind)
        at = max(at, stop)


def _words(item: Spans, first: int, stop: int) -> str:
    words = "" if item.text is None else item.excerpts(*np.array([[first], [stop], [0]]))[0]
    words = words or f"{item.bounds[first, 0]} to {item.bounds[stop - 1, 1]}"
    return words if len(words) <= SHOWN_TEXT else f"{words[:SHOWN_TEXT]}…"


def markers(fit: Fit) -> Section:
    table = fit.workers.sort_values("f1", kind="stable")
    return {"rows": records(table, SHOWN_CLASSES), "total": len(table)}


def overlap(fit: Fit) -> Section:
    table = agreement(fit.data)
    rows = {"All types": table}
    if 1 < fit.data.n_types <= SHOWN_ROWS:
        by_type = agreement(fit.data, "class").groupby(level=0)
        rows |= {name: x.droplevel(0) for name, x in by_type}
    return {
        "tiles": [(f"{table.loc['f1', 'value']:.0%}", "of a worker's spans are another's too")],
        "rows": {name: x.to_dict("index") for name, x in rows.items()},
        "note": table.attrs["note"],
    }
