"""The report's sections on the workers."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

from crowdppl.data.names import spelling
from crowdppl.decisions.estimation.agreement import agreement
from crowdppl.decisions.labels.allocation import next_labels, outcome_of
from crowdppl.decisions.reporting.wording import (
    SHOWN_CLASSES,
    SHOWN_ROWS,
    Section,
    has_tags,
    records,
    spoken,
)
from crowdppl.decisions.workers.audit import CERTAINTY, FLAGS, audit
from crowdppl.decisions.workers.drift import drift
from crowdppl.decisions.workers.quality import mean_recall
from crowdppl.errors import counted
from crowdppl.numerics.arrays import normalise
from crowdppl.results.fit import Fit
from crowdppl.summaries.drift import has_times, spoken_time

MATRIX_CLASSES = 10
PLOTTED_WORKERS = 1500
WORKER_BYTES = 7 * 10**6
MEASURES = {
    "krippendorff": "Krippendorff's alpha",
    "fleiss": "Fleiss's kappa",
    "cohen": "Cohen's kappa",
    "gwet": "Gwet's AC1",
}
SHOWN_ITEMS = 4  # of those to ask of one worker


def workers(fit: Fit) -> Section:
    table = audit(fit).assign(mean_recall=pd.Series(mean_recall(fit).value, fit.data.workers))
    is_flagged = table["verdict"].isin(FLAGS)
    their_share = table["labels"][is_flagged].sum() / table["labels"].sum()
    flagged = f"of {counted(len(table), 'worker')} flagged"
    flagged += f", who gave {their_share:.0%} of the answers" * bool(is_flagged.any())
    # The flagged come first and then the busiest, in case there is no room for all.
    table = table.iloc[np.lexsort((-table["labels"], ~is_flagged))].reset_index()
    plotted = table.sample(min(len(table), PLOTTED_WORKERS), random_state=0).sort_index()
    decades = max(int(np.ceil(np.log10(table["labels"].max() + 1))), 1)
    return {
        "tiles": [(f"{is_flagged.sum():,}", flagged)],
        "rows": list(_worker_rows(fit, table)),
        "verdicts": table["verdict"].value_counts().to_dict(),
        "has_times": has_times(fit.data),
        "certainty": CERTAINTY,
        "guess": 1 / fit.data.single_labels().n_classes,
        "decades": decades,
        "points": records(
            plotted[::-1].assign(across=np.log10(plotted["labels"].clip(1)) / decades),
            PLOTTED_WORKERS,
        ),
        "confusion": _confusion(fit),
    }


def _worker_rows(fit: Fit, table: pd.DataFrame) -> Iterator[str]:
    """As many as there is room for, as the JSON that `workers.js` reads."""
    rates = table[["when_true", "when_false"]].to_numpy()
    if has_tags(fit):  # the page speaks of ticks, whichever answer is the favourite
        rates = np.where(table["favourite"].to_numpy(bool)[:, None], rates, 1 - rates[:, ::-1])
    table = table.assign(when_true=rates[:, 0], when_false=rates[:, 1], since=table.get("since"))
    numbers = [
        "labels",
        "accuracy",
        "verdict",
        "mean_recall",
        "certainty",
        "when_true",
        "when_false",
    ]
    rounded = table[numbers].round(3)
    cells = rounded.astype(object).where(rounded.notna(), None).to_numpy().tolist()
    about = table[["worker", "favourite", "copy_of", "since"]].itertuples(index=False)
    room, encoder = WORKER_BYTES, json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)
    for own, (worker, favourite, copy_of, since) in zip(cells, about, strict=True):
        row = [str(worker), *own, "" if has_tags(fit) else spoken(fit, favourite, "")]
        if not (pd.isna(copy_of) and pd.isna(since)):
            row += [spoken(fit, copy_of, ""), "" if pd.isna(since) else spoken_time(since)]
        text = htmlsafe_json_dumps(row, encoder.encode)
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


def agreeing(fit: Fit) -> Section:
    overall = agreement(fit.data)
    section = {
        "percent": overall.loc["percent", "value"],
        "overall": overall.reindex(list(MEASURES)).dropna().rename(MEASURES).to_dict("index"),
        "note": overall.attrs["note"],
        "rows": [],
    }
    if has_tags(fit) or fit.data.n_classes > 2:  # of two classes, each has the overall figure
        table = agreement(fit.data, "class").xs("krippendorff", level=1).rename_axis("name")
        section |= {"rows": records(table.sort_values("value"), SHOWN_ROWS), "total": len(table)}
    return section


def changes(fit: Fit) -> Section | None:
    if not has_times(fit.data):
        return None
    table = drift(fit)
    changed = table[table["changed"]]
    return {
        "note": table.attrs["note"],
        "total": len(changed),
        "rows": records(changed.assign(when=changed["when"].map(spoken_time)), SHOWN_CLASSES),
    }


def advice(fit: Fit) -> Section:
    table = next_labels(fit)
    rows = [
        {
            "worker": own["worker"].iloc[0],
            "count": len(own),
            "named": [spelling(item) for item in own.index[:SHOWN_ITEMS]],
            "gain": own["gain"].sum(),
        }
        for _, own in table.groupby(pd.factorize(table["worker"])[0], sort=False)
    ]
    return {"outcome": outcome_of(table), "rows": rows[:SHOWN_ROWS], "total": len(rows)}
