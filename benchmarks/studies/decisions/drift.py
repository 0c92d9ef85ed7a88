"""How often `cp.drift` flags steady workers, and dates a change to within two days."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import crowdppl as cp

RUNS, DAYS = 20, 20
STEADY = ("plain", "classes shift", "items get harder", "good and bad days", "rare class")
CHANGES = ("guesses", "leans", "15 points worse")
FORMATS = {"Steady workers flagged": ".1%", "The change found": ".0%"}


def timed_job(design, seed, items=3000, workers=12, k=3):
    """Three answers an item. In the designs of `CHANGES`, worker 0 changes on day 12."""
    rng, k = np.random.default_rng(seed), 2 if design == "rare class" else k
    day = np.arange(items) * DAYS // items
    truth = rng.integers(k, size=items) if k > 2 else (rng.random(items) < 0.03).astype(int)
    if design == "classes shift":
        truth[(day >= 10) & (rng.random(items) < 0.7)] = 0
    item = np.arange(items).repeat(3)
    worker = rng.random((items, workers)).argsort(axis=1)[:, :3].ravel()
    right = rng.uniform(0.75, 0.95, (workers, 1)) + rng.uniform(-0.1, 0.04, (workers, k))
    right, day = right[worker, truth[item]], day[item]
    is_changed = (worker == 0) & (day >= 12)
    if design == "items get harder":
        right = np.where((day >= 10) & (rng.random(items) < 0.4)[item], 1 / k, right)
    if design == "good and bad days":
        right = expit(logit(right) + rng.normal(0, 0.3, (workers, DAYS))[worker, day])
    right[is_changed] = {"guesses": 1 / k, "15 points worse": right[is_changed] - 0.15}.get(
        design, right[is_changed]
    )
    slip = (rng.random(len(item)) > right) * rng.integers(1, k, len(item))
    label = (truth[item] + slip) % k
    label[is_changed & (rng.random(len(item)) < 0.4) & (design == "leans")] = 0
    return pd.DataFrame({"item": item, "worker": worker, "label": label, "day": day})


def judged(design, seed):
    table = cp.drift(cp.fit(cp.read(timed_job(design, seed), time="day")))
    if design in STEADY:
        return table["changed"].mean(), np.nan
    return table["changed"].drop(0).mean(), abs(table.loc[0, "when"] - 12) <= 2


def study():
    groups = {"Nobody changes": STEADY} | {f"One worker: {x}": [x] for x in CHANGES}
    rows = {
        name: np.mean([judged(x, seed) for x in designs for seed in range(RUNS)], axis=0)
        for name, designs in groups.items()
    }
    return pd.DataFrame(rows, list(FORMATS)).T.rename_axis("Design")
