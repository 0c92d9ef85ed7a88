"""The models of ratings on real sets: RMSE over the mean's, and coverage given known values."""

import numpy as np
import pandas as pd
from common import DATA

import crowdppl as cp

IN_LOGS = "city-population"  # scored in log10, and left out of the geometric mean
MODELS = "calibrated-ratings", "p913", "catd", "median"
REPEATS = 10
FORMATS = {f"`{x}`": ".2f" for x in MODELS} | {"Covered": ".0%"}


def errors(source, truth, scale):
    data = cp.read_ratings(source)
    values = pd.DataFrame({x: cp.fit(data, x).labels[truth.index] for x in ("mean", *MODELS)})
    with np.errstate(invalid="ignore"):
        rmse = np.sqrt((scale(values).sub(scale(truth), axis=0) ** 2).mean(skipna=False))
    return (rmse.drop("mean") / rmse["mean"]).rename("`{}`".format)


def coverage(source, truth, seed):
    """Of the other truths, given 20 at random, or half where there are under 40."""
    gold = truth.sample(min(20, len(truth) // 2), random_state=seed)
    return cp.metrics.score(cp.fit(cp.read_ratings(source, gold=gold), draws=50), truth)["coverage"]


def study():
    rows = {}
    for path in sorted(DATA.glob("ratings/*/truth.csv")):
        name, source = path.parent.name, next(path.parent.glob("ratings.csv*"))
        truth = pd.read_csv(path, index_col="item")["value"]
        rows[f"`{name}`"] = {
            **errors(source, truth, np.log10 if name == IN_LOGS else np.positive),
            "Covered": np.mean([coverage(source, truth, seed) for seed in range(REPEATS)]),
        }
    in_logs, table = rows.pop(f"`{IN_LOGS}`"), pd.DataFrame(rows).T
    table.loc["Geometric mean"] = np.exp(np.log(table).mean())
    table.loc[f"`{IN_LOGS}`, in logarithms"] = in_logs
    return table.rename_axis("Set")
