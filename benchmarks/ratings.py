"""The models of ratings: accuracy on real sets, coverage in simulation, and memory.

    python benchmarks/ratings.py real FOLDER [MODEL ...]
    python benchmarks/ratings.py known FOLDER
    python benchmarks/ratings.py coverage
    python benchmarks/ratings.py memory

FOLDER has a folder for each set, with `ratings.csv[.gz]` and `truth.csv`.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import crowdppl as cp

IN_LOGS = "city-population"  # scored by its RMSE in log10, and left out of the geometric mean
MODELS = ("median", "p913", "catd", "calibrated-ratings")
DESIGNS = {
    "5 of 20 workers": (300, 20, 5),
    "3 of 200": (300, 200, 3),
    "2 of 30": (300, 30, 2),
    "all of 3": (300, 3, 3),
    "20 of 40": (200, 40, 20),
}
NOISES = {"normal": {}, "t(3)": {"freedom": 3}, "1 to 5": {"grades": True}}


def crowd(rng, items, workers, per_item, grades=False, freedom=1000):
    """Workers with a bias, a scale and a noise each. The truth is the mean worker's rating."""
    value, bias = rng.normal(size=items), rng.normal(0, 0.4, workers)
    scale, noise = rng.normal(1, 0.2, workers), rng.lognormal(-0.5, 0.4, workers)
    item = np.arange(items, dtype=np.int32).repeat(per_item)
    steps = rng.integers(1, workers // per_item + 1, (items, per_item), np.int32).cumsum(axis=1)
    worker = ((steps + rng.integers(workers, size=(items, 1))) % workers).astype(np.int32).ravel()
    rating = noise[worker] * rng.standard_t(freedom, len(item))
    rating += 3 + bias[worker] + scale[worker] * value[item]
    truth = pd.Series(3 + bias.mean() + scale.mean() * value)
    if grades:
        rating, truth = rating.round().clip(1, 5), truth.clip(1, 5)
    return pd.DataFrame({"item": item, "worker": worker, "rating": rating}), truth


def sets(folder):
    for truth in sorted(Path(folder).glob("*/truth.csv")):
        source = next(truth.parent.glob("ratings.csv*"))
        yield truth.parent.name, source, pd.read_csv(truth, index_col="item")["value"]


def real(folder, *models):
    """RMSE over the mean's."""
    rows = {}
    for name, source, truth in sets(folder):
        data, scale = cp.read_ratings(source), np.log10 if name == IN_LOGS else np.positive
        values = {x: cp.fit(data, x).labels[truth.index] for x in ("mean", *(models or MODELS))}
        with np.errstate(invalid="ignore"):
            errors = scale(pd.DataFrame(values)).sub(scale(truth), axis=0)
        rmse = np.sqrt((errors**2).mean(skipna=False))
        rows[name] = rmse / (1 if name == IN_LOGS else rmse["mean"])
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = np.exp(np.log(table.drop(IN_LOGS, errors="ignore")).mean())
    print(table.round(4).to_string())


def known(folder, repeats=20):
    """Coverage of the other truths, given 20 at random, or half where there are under 40."""
    for name, source, truth in sets(folder):
        golds = (
            truth.sample(min(20, len(truth) // 2), random_state=x) for x in range(int(repeats))
        )
        fits = (cp.fit(cp.read_ratings(source, gold=gold), draws=50) for gold in golds)
        print(f"{name}: {np.mean([cp.metrics.score(x, truth)['coverage'] for x in fits]):.3f}")


def coverage(repeats=20):
    def held(seed, design, noise):
        table, truth = crowd(np.random.default_rng(seed), *design, **noise)
        return cp.metrics.score(cp.fit(cp.read_ratings(table), draws=50), truth)["coverage"]

    table = {
        noise: {
            x: np.mean([held(s, y, z) for s in range(int(repeats))]) for x, y in DESIGNS.items()
        }
        for noise, z in NOISES.items()
    }
    print(pd.DataFrame(table).round(3))


def memory(items=2_000_000):
    """Five ratings an item, from 10,000 workers. The peak includes the table."""
    table, truth = crowd(np.random.default_rng(0), int(items), 10_000, 5)
    start = time.process_time()
    found = (fit := cp.fit(cp.read_ratings(table))).to_frame()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    held = truth.between(found["low"], found["high"]).mean()
    seconds = time.process_time() - start
    print(f"{seconds:.0f} s, {fit.n_iter} sweeps, {peak:.2f} GiB, coverage {held:.3f}")


if __name__ == "__main__":
    {x.__name__: x for x in (real, known, coverage, memory)}[sys.argv[1]](*sys.argv[2:])
