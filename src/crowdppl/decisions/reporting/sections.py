"""What the report says. Every list is cut to a length that does not grow with the data."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

from crowdppl.decisions.allocation import next_labels, outcome_of
from crowdppl.decisions.audit import CERTAINTY, FAULTS, audit
from crowdppl.decisions.explanation import explain
from crowdppl.decisions.review import BELOW, review, standings
from crowdppl.decisions.shares import COVERAGE, class_shares
from crowdppl.errors import InputError
from crowdppl.inference.conjugate.pooling import normalise
from crowdppl.results.fit import Fit
from crowdppl.truth.tags import TagSets

GAP = "\N{EN DASH}"
SHOWN_ROWS = 10
SHOWN_REVIEWS = 200
SHOWN_TEXT = 300
SHOWN_CLASSES = 40
MATRIX_CLASSES = 10
EXAMPLES, EXAMPLE_ROWS, EXAMPLE_ANSWERS = 2, 12, 150  # explaining costs an item's answers squared
CONFIDENCE_BINS = 20
PLOTTED_WORKERS = 1500
WORKER_BYTES = 7 * 10**6

type Section = dict[str, Any]


def gather(fit: Fit) -> dict[str, Any]:
    """The template's variables. A section that these data cannot have holds only a `refusal`."""

    def attempt(name: str, section: Callable[..., Section], *arguments: pd.DataFrame) -> Section:
        if name not in fit.kind.sections:
            return {"refusal": f"These {fit.data.task} data have no workers."}
        try:
            return {"refusal": None, **section(fit, *arguments)}
        except InputError as error:
            return {"refusal": str(error)}

    table = standings(fit)
    return {
        "fit": fit,
        "data": fit.data,
        "shares": attempt("shares", _shares),
        "doubt": attempt("doubt", _doubt, table),
        "vote": _against_the_vote(table),
        "examples": attempt("examples", _examples, table),
        "workers": attempt("workers", _workers),
        "confusion": attempt("confusion", _confusion),
        "advice": attempt("advice", _advice),
        "diagnosis": attempt("diagnosis", _diagnosis),
    }


def has_tags(fit: Fit) -> bool:
    return isinstance(fit.truth, TagSets)


def spoken(fit: Fit, label: Any, gap: str = GAP) -> str:
    """A label as the page writes it."""
    if pd.isna(label):
        return gap
    is_state = isinstance(label, bool | np.bool_) and has_tags(fit)
    return ("present" if label else "absent") if is_state else str(label)


def kept_text(fit: Fit, item: Any) -> str:
    """The start of what was kept with an item."""
    cells = (column[fit.data.items.get_loc(item)] for column in fit.data.kept.values())
    text = " · ".join(str(cell) for cell in cells if not pd.isna(cell))
    return text if len(text) <= SHOWN_TEXT else f"{text[:SHOWN_TEXT]}…"


def _records(table: pd.DataFrame, most: int) -> list[dict]:
    return table.head(most).reset_index().to_dict("records")


def _shares(fit: Fit) -> Section:
    table = class_shares(fit).rename_axis("name")
    largest = table["share"].rank(method="first", ascending=False) <= SHOWN_CLASSES
    return {
        "rows": _records(table[largest], SHOWN_CLASSES),
        "total": len(table),
        "scale": max(table.to_numpy().max(), 1e-9),
        "has_interval": "share_low" in table,
        "coverage": COVERAGE,
        "note": table.attrs["note"],
    }


def _doubt(fit: Fit, table: pd.DataFrame) -> Section:
    doubtful, confidence = review(fit), table["confidence"].clip(0, 1)
    counts, edges = np.histogram(confidence, np.arange(CONFIDENCE_BINS + 1) / CONFIDENCE_BINS)
    first = min(int(np.flatnonzero(counts)[0]), CONFIDENCE_BINS // 2) // 2 * 2
    return {
        "accuracy": confidence.mean(),
        "bins": list(zip(edges[first:], edges[first + 1 :], counts[first:], strict=False)),
        "tallest": counts.max(),
        "below": BELOW,
        "total": len(doubtful),
        "share": len(doubtful) / len(table),
        "errors_found": doubtful["errors_found"].max(),
        "rows": _records(doubtful, SHOWN_REVIEWS),
        "first": SHOWN_ROWS,
    }


def _against_the_vote(table: pd.DataFrame) -> Section:
    overruled = table[table["overruled"]].sort_values("confidence", ascending=False, kind="stable")
    return {
        "total": len(overruled),
        "share": len(overruled) / len(table),
        "ties": int(np.sum(table["vote"].isna() & (table["answers"] > 0))),
        "rows": _records(overruled, SHOWN_ROWS),
    }


def _examples(fit: Fit, table: pd.DataFrame) -> Section:
    """The surest labels against the vote, or failing those the least sure of all."""
    table = table[table["answers"].between(1, EXAMPLE_ANSWERS) & (fit.data.gold.ravel() < 0)]
    surprise = np.where(table["overruled"], table["confidence"], -table["confidence"])
    chosen = table.index[np.argsort(-surprise, kind="stable")[:EXAMPLES]]
    weights, cards = explain(fit, chosen.get_level_values("item")), []
    for key in chosen:
        rows = weights[weights.index.isin([key])]
        shown = rows["weight"].abs().rank(method="first", ascending=False) <= EXAMPLE_ROWS
        cards.append(
            {
                "rows": _records(rows[shown], EXAMPLE_ROWS),
                "others": int(np.sum(~shown)),
                "their_weight": rows["weight"][~shown].sum(),
                "scale": max(rows["weight"].abs().max(), abs(rows["weight"][~shown].sum()), 1e-9),
            }
        )
    return {"cards": cards}


def _workers(fit: Fit) -> Section:
    table = audit(fit)
    is_flagged = table["verdict"].isin(FAULTS)
    # The flagged come first and then the busiest, in case there is no room for all.
    table = table.iloc[np.lexsort((-table["labels"], ~is_flagged))].reset_index()
    plotted = table.sample(min(len(table), PLOTTED_WORKERS), random_state=0).sort_index()
    decades = max(int(np.ceil(np.log10(table["labels"].max() + 1))), 1)
    return {
        "rows": list(_worker_rows(fit, table)),
        "verdicts": table["verdict"].value_counts().to_dict(),
        "faults": FAULTS,
        "flagged": int(is_flagged.sum()),
        "their_share": table["labels"][: is_flagged.sum()].sum() / table["labels"].sum(),
        "certainty": CERTAINTY,
        "decades": decades,
        "points": _records(
            plotted[::-1].assign(across=np.log10(plotted["labels"].clip(1)) / decades),
            PLOTTED_WORKERS,
        ),
    }


def _worker_rows(fit: Fit, table: pd.DataFrame) -> Iterator[str]:
    """As many as there is room for, as the JSON that `workers.js` reads."""
    table = table.round({"accuracy": 3, "certainty": 3})
    table = table.astype(object).where(table.notna(), None)
    names = ["worker", "labels", "accuracy", "verdict", "certainty", "leans_to", "copy_of"]
    room, encoder = WORKER_BYTES, json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)
    for worker, *cells, leans_to, copy_of in table[names].to_numpy().tolist():
        about = [spoken(fit, name) for name in (leans_to, copy_of) if name is not None]
        text = htmlsafe_json_dumps([str(worker), *cells, *about], encoder.encode)
        if (room := room - len(text.encode())) < 0:
            return
        yield text


def _confusion(fit: Fit) -> Section:
    classes, responses = fit.data.confusion_axes()
    joint = np.tensordot(fit.data.support()["worker"], fit.outcomes, 1) + 1e-12
    common = np.sort(np.argsort(-joint.sum(axis=1), kind="stable")[:MATRIX_CLASSES])
    said = np.concatenate([common, np.arange(len(classes), len(responses))[:MATRIX_CLASSES]])
    return {
        "responses": responses[said],
        "rows": list(zip(classes[common], normalise(joint)[common][:, said], strict=True)),
        "total": len(classes),
    }


def _advice(fit: Fit) -> Section:
    advice = next_labels(fit)
    return {"outcome": outcome_of(advice), "rows": _records(advice, SHOWN_ROWS)}


def _diagnosis(fit: Fit) -> Section:
    diagnosis = fit.diagnose()
    findings = [x for x in diagnosis if x.topic != "data" and not x.remedy]
    return {"problems": diagnosis.problems, "findings": findings}
