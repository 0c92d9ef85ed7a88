"""Correcting the vote with features on eight UCI sets, by the protocol of Li and Wang (2020)."""

import numpy as np
import pandas as pd
from common import DATA
from sklearn.linear_model import LogisticRegression

import crowdppl as cp

QUALITIES = (0.6, 0.8), (0.5, 0.7)
LABELS = 1, 5, 9
LARGE = 3000  # such sets have 5% gold, and the others 10%
MODELS = {
    "Vote": "majority-vote",
    "`avnc`": cp.models.AVNC("majority-vote"),
    "`fa-method`": cp.models.FAMethod("majority-vote"),
    "Default": None,
}


def workers_and_gold(truth, quality, gold_share, rng, workers=10):
    """Every worker's label of every item, and a stratified gold sample."""
    right = rng.random((len(truth), workers)) < rng.uniform(*quality, workers)
    by_class = (rng.permutation(np.flatnonzero(truth == label)) for label in (0, 1))
    gold = np.concatenate([rows[: round(gold_share * len(rows))] for rows in by_class])
    return np.where(right, truth[:, None], 1 - truth[:, None]), pd.Series(truth[gold], gold)


def as_data(labels, features, gold):
    table = pd.DataFrame(labels).rename_axis(index="item", columns="worker").stack()
    return cp.read(table.rename("label").reset_index(), features=features, gold=gold)


def runs(path, rng):
    features = pd.read_csv(path)
    truth = pd.factorize(features.pop("class"))[0]
    for quality in QUALITIES:
        labels, gold = workers_and_gold(truth, quality, 0.05 if len(truth) > LARGE else 0.1, rng)
        for count in LABELS:
            data = as_data(labels[:, rng.permutation(10)[:count]], features, gold).with_design()
            alone = LogisticRegression(max_iter=1000).fit(data.design[gold.index], gold)
            found = {"Gold alone": alone.predict(data.design)}
            found |= {name: np.asarray(cp.fit(data, x).labels) for name, x in MODELS.items()}
            right = {name: np.mean((x == truth)[~data.has_gold]) for name, x in found.items()}
            yield {"Answers an item": count, **right}


def study():
    rng = np.random.default_rng(0)
    rows = [row for path in sorted(DATA.glob("uci/*.csv.gz")) for row in runs(path, rng)]
    return pd.DataFrame(rows).groupby("Answers an item").mean()
