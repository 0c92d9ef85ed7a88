"""The accuracy that `cp.plan` promises from a pilot, against that of the job itself."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

import crowdppl as cp

RUNS = 5
# Items, answers an item, and gold labels.
PILOTS = {
    "400 items x 5 answers": (400, 5, 0),
    "The same, with their gold": (400, 5, 400),
    "1,000 x 9": (1000, 9, 0),
}
ERRORS = {
    "independent": "Independent",
    "shared noise": "An item's noise is shared",
    "hard items": "Everybody guesses on 20% of the items",
    "traps": "On 10%, most give the same wrong answer",
}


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


def misses(errors, k, rng):
    """For each pilot and size of job: the miss in points, and whether the interval holds."""
    right = rng.uniform(0.65, 0.9, 20)
    jobs = {n: job(errors, k, right, 4000, n, rng) for n in (3, 5, 9)}
    got = {n: np.mean(cp.fit(table).labels == truth) for n, (table, truth) in jobs.items()}
    for name, (items, per_item, gold) in PILOTS.items():
        pilot, truth = job(errors, k, right, items, per_item, rng)
        data = cp.read(pilot, gold=pd.Series(truth[:gold]) if gold else None)
        plan = cp.plan(cp.fit(data), most=9)
        for n, accuracy in got.items():
            holds = plan.loc[n, "low"] - 0.005 < accuracy < plan.loc[n, "high"] + 0.005
            yield ERRORS[errors], name, 100 * abs(plan.loc[n, "accuracy"] - accuracy), holds


def study():
    runs = [(x, k, np.random.default_rng(s)) for x in ERRORS for k in (2, 4) for s in range(RUNS)]
    table = pd.DataFrame([row for run in runs for row in misses(*run)])
    means = table.groupby([0, 1], sort=False).mean()
    cells = means.apply(lambda x: "{:.1f}, {:.0%}".format(*x), axis=1)
    return cells.unstack(sort=False).rename_axis("Errors")
