"""Simulated jobs whose features may mislead, on which the default must do no worse than without."""

import numpy as np
import pandas as pd

import crowdppl as cp


def _slipped(rng, truth, right, classes):
    """The truth at the chance `right`, and otherwise any other class."""
    other = (truth + rng.integers(1, classes, truth.shape)) % classes
    return np.where(rng.random(truth.shape) < right, truth, other)


def job(seed, items=500, classes=3, per_item=3, *, column=None, accepted=0, signal=0):
    """Workers who are 60% to 85% right, as (answers, features, truth).

    Five numeric features have class means that spread by `signal`. A further `column` holds each
    item's "first answer", the answer of a "regular" who sees every item, its "vote", its "truth", a
    92% right "clue", or a 70% right "pre-label" that workers take over at the chance `accepted`.
    """
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=items)
    worker = rng.random((items, 20)).argsort(axis=1)[:, :per_item]
    if column == "regular":
        worker[:, 0] = 20
    right = rng.uniform(0.6, 0.85, 21)[worker]
    said = _slipped(rng, truth[:, None].repeat(per_item, axis=1), right, classes)
    shown = _slipped(rng, truth, 0.7, classes)
    said = np.where(rng.random(said.shape) < accepted, shown[:, None], said)
    counts = np.eye(classes)[said].sum(axis=1) + rng.random((items, classes)) / 2
    columns = dict.fromkeys(["first answer", "regular"], said[:, 0])
    columns |= {"vote": counts.argmax(axis=1), "pre-label": shown}
    columns |= {"clue": _slipped(rng, truth, 0.92, classes), "truth": truth}
    means = signal * rng.normal(size=(classes, 5))
    features = pd.DataFrame(means[truth] + rng.normal(size=(items, 5))).add_prefix("x")
    if column:
        features["note"] = [f"c{x}" for x in columns[column]]
    item = np.arange(items).repeat(per_item)
    answers = pd.DataFrame({"item": item, "worker": worker.ravel(), "label": said.ravel()})
    return answers, features, pd.Series(truth)


DESIGNS = {
    "leaked answer": {"column": "first answer"},
    "leaked answer, good features": {"column": "first answer", "signal": 1},
    "leaked worker": {"column": "regular"},
    "leaked vote": {"column": "vote"},
    "pre-label, accepted": {"column": "pre-label", "accepted": 0.3},
    "pre-label, mostly accepted": {"column": "pre-label", "accepted": 0.6},
    "pre-label, unseen": {"column": "pre-label"},
    "a good column": {"column": "clue"},
    "a flawless column": {"column": "truth"},
    "weak features": {"signal": 0.4},
    "good features": {"signal": 1},
}


def scores(answers, features, truth):
    """Accuracy and mean confidence, without and with the features."""
    found = {}
    for name, given in {"alone": None, "with": features}.items():
        fit = cp.fit(cp.read(answers, features=given))
        found[name] = np.mean(fit.labels == truth)
        found[f"confidence {name}"] = fit.probabilities.max(axis=1).mean()
    return found
