"""Simulated candidate sets whose false candidates are not dealt out evenly."""

import numpy as np
import pandas as pd

import crowdppl as cp


def job(seed, items=500, classes=4, signal=1.0, *, first=None, others=0.25, skew=0):
    """Eight features whose class means spread by `signal`, as (data, truth).

    A false class is a candidate at the chance `others`, or for the first class, `first`. The
    classes' shares fall as their rank to the power `skew`.
    """
    rng = np.random.default_rng(seed)
    shares = np.arange(1, classes + 1) ** -float(skew)
    truth = rng.choice(classes, items, p=shares / shares.sum())
    features = signal * rng.normal(size=(classes, 8))[truth] + rng.normal(size=(items, 8))
    rates = np.where(np.arange(classes) == 0, others if first is None else first, others)
    sets = (rng.random((items, classes)) < rates) | np.eye(classes, dtype=bool)[truth]
    return cp.PartialLabels(features, sets), pd.Series(truth)


DESIGNS = {
    "even": {},
    "one class always": {"first": 1},
    "one class always, in pairs": {"first": 1, "others": 0},
    "one class mostly": {"first": 0.8},
    "a rare class always": {"first": 1, "skew": -1},
    "a common class always": {"first": 1, "skew": 1.5},
    "uneven classes": {"skew": 1.5},
}


def scores(data, truth):
    """Accuracy and mean confidence on the fitted items, beside a guess within each set."""
    fit = cp.fit(data)
    return {
        "guess": np.mean(1 / data.candidates.sum(axis=1)),
        "accuracy": np.mean(fit.labels == truth),
        "confidence": fit.probabilities.max(axis=1).mean(),
    }
