"""Drift, plans and accepted labels, against simulated truth.

Takes the study to run: `drift`, `plan` or `decide`, and the number of runs of each design.
"""

import sys

import numpy as np
import pandas as pd
from common import public_sets
from scipy.special import expit, logit, ndtri

import crowdppl as cp

DAYS = 20
PILOTS = (400, 5, 0), (400, 5, 400), (1000, 9, 0)  # items, answers an item, and gold labels
STEADY = ("plain", "classes shift", "items get harder", "good and bad days", "rare class")
CHANGES = ("guesses", "leans", "15 points worse")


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


def drift(runs=20):
    rows = []
    for design in (*STEADY, *CHANGES):
        for seed in range(runs):
            table = cp.drift(cp.fit(cp.read(timed_job(design, seed), time="day")))
            row = {"design": design, "steady flagged": table["changed"].mean()}
            if design in CHANGES:
                row["steady flagged"] = table["changed"].drop(0).mean()
                row["found"] = 1.0 * table.loc[0, "changed"]
                row["within two days"] = 1.0 * (abs(table.loc[0, "when"] - 12) <= 2)
            rows.append(row)
    print(pd.DataFrame(rows).groupby("design", sort=False).mean().round(3))


def job(errors, k, right, items, per_item, rng):
    """A table and its truth. Workers who err together share an item's noise, or its lure."""
    truth, lure = rng.integers(k, size=items), rng.integers(1, k, items)
    item = np.arange(items).repeat(per_item)
    worker = rng.random((items, len(right))).argsort(axis=1)[:, :per_item].ravel()
    shared = 0.3 * (errors == "shared noise")
    noise = np.sqrt(shared) * rng.normal(size=items)[item]
    noise += np.sqrt(1 - shared) * rng.normal(size=len(item))
    is_right, slip = noise < ndtri(right[worker]), rng.integers(1, k, len(item))
    is_odd = (rng.random(items) < {"hard items": 0.2, "traps": 0.1}.get(errors, 0))[item]
    is_right[is_odd] = rng.random(is_odd.sum()) < (1 / k if errors == "hard items" else 0.25)
    slip = np.where(is_odd & (errors == "traps"), lure[item], slip)
    label = (truth[item] + ~is_right * slip) % k
    return pd.DataFrame({"item": item, "worker": worker, "label": label}), truth


def plan(runs=5):
    """Misses in points, on jobs of 4,000 items with 3, 5 and 9 answers each."""
    rows = []
    for errors in ("independent", "shared noise", "hard items", "traps"):
        for k, seed in np.ndindex(2, runs):
            rng, k = np.random.default_rng(seed), 2 + 2 * k
            right = rng.uniform(0.65, 0.9, 20)
            jobs = {n: job(errors, k, right, 4000, n, rng) for n in (3, 5, 9)}
            got = {n: np.mean(cp.fit(x).labels == truth) for n, (x, truth) in jobs.items()}
            for size, per_item, gold in PILOTS:
                pilot, truth = job(errors, k, right, size, per_item, rng)
                data = cp.read(pilot, gold=pd.Series(truth[:gold]) if gold else None)
                table = cp.plan(cp.fit(data), most=9)
                for n, accuracy in got.items():
                    miss = 100 * (table.loc[n, "accuracy"] - accuracy)
                    covered = table.loc[n, "low"] - 0.005 < accuracy < table.loc[n, "high"] + 0.005
                    rows.append(
                        ((size, per_item, gold), errors, miss, abs(miss), abs(miss) <= 2, covered)
                    )
    columns = ["pilot", "errors", "bias", "miss", "within 2", "covered"]
    table = pd.DataFrame(rows, columns=columns)
    print(table.groupby(columns[:2], sort=False).mean().round(2))
    print(table.groupby("pilot")[columns[2:]].mean().round(2))


def decide(runs=1):
    """The error of the labels accepted at 90% precision, on the public sets' held-out truth."""
    rows = []
    for name, (data, truth) in public_sets().items():
        for gold, seed in np.ndindex(2, runs):
            known = truth.sample(gold * min(200, len(truth) // 3), random_state=seed)
            fit = cp.fit(data.with_gold(known, []) if gold else data)
            table = cp.decide(fit, precision=0.9)
            rest = table.loc[truth.index.drop(known.index)]
            taken = rest[rest["accept"]]
            error = np.mean(taken["label"] != truth[taken.index])
            rows.append((gold, name, len(taken) / len(rest), taken["error"].mean(), error))
    table = pd.DataFrame(rows, columns=["gold", "set", "accepted", "expected", "error"])
    table["under 12%"] = ~(table["error"] > 0.12)
    print(table.round(3), table.drop(columns="set").groupby("gold").mean().round(3), sep="\n")


if __name__ == "__main__":
    {"drift": drift, "plan": plan, "decide": decide}[sys.argv[1]](*map(int, sys.argv[2:]))
