"""Correcting crowd labels with features, by the protocol of Li and Wang (2020).

python benchmarks/correction.py UCI_FOLDER CURVES.png

The folder has one `<name>.csv.gz` a set, whose last column is `class`. Gold items are not scored.
"""

import sys
from itertools import product
from pathlib import Path

import common  # noqa: F401  (sets how tables print)
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import crowdppl as cp

QUALITIES = {"high": (0.6, 0.8), "low": (0.5, 0.7)}
LABELS = (1, 3, 5, 7, 9)
REPEATS = 10
LARGE = 3000  # such sets have 5% gold, and the others 10%
MODELS = {
    "vote": "majority-vote",
    "avnc": cp.models.AVNC("majority-vote"),
    "fa-method": cp.models.FAMethod("majority-vote"),
    "default": None,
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


def runs(path):
    features = pd.read_csv(path)
    truth = pd.factorize(features.pop("class"))[0]
    for (name, quality), repeat in product(QUALITIES.items(), range(REPEATS)):
        rng = np.random.default_rng([repeat, len(name)])
        labels, gold = workers_and_gold(truth, quality, 0.05 if len(truth) > LARGE else 0.1, rng)
        for count in LABELS:
            data = as_data(labels[:, rng.permutation(10)[:count]], features, gold).with_design()
            found = {name: cp.fit(data, x, seed=repeat).labels for name, x in MODELS.items()}
            alone = LogisticRegression(max_iter=1000).fit(data.design[gold.index], gold)
            found["gold alone"] = alone.predict(data.design)
            for method, chosen in found.items():
                pair = truth[~data.has_gold], np.asarray(chosen)[~data.has_gold]
                scores = np.mean(pair[0] == pair[1]), balanced_accuracy_score(*pair)
                yield path.name.split(".")[0], name, count, repeat, method, *scores


def plot(results, path):
    sets = results["set"].unique()
    figure, axes = plt.subplots(
        4, len(sets) // 2, figsize=(13, 10), sharex=True, layout="constrained"
    )
    for ax, (quality, name) in zip(axes.flat, product(QUALITIES, sets), strict=True):
        rows = results[(results["set"] == name) & (results["quality"] == quality)]
        for method, group in rows.groupby("method", sort=False):
            curve = group.groupby("labels")["accuracy"]
            ax.errorbar(LABELS, curve.mean(), curve.std(), label=method, marker="o", ms=3, lw=1.3)
        ax.set(title=f"{name}, {quality} quality", xticks=LABELS)
    figure.supxlabel("labels an item")
    figure.supylabel("accuracy: mean and standard deviation of 10 repeats")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    columns = ["set", "quality", "labels", "repeat", "method", "accuracy", "balanced"]
    parts = []
    for path in sorted(Path(sys.argv[1]).glob("*.csv.gz")):
        parts.append(pd.DataFrame(runs(path), columns=columns))
        means = parts[-1].groupby(["set", "quality", "method"], sort=False)[columns[-2:]].mean()
        print(means.unstack().round(3), flush=True)
    results = pd.concat(parts)
    print(results.pivot_table(columns[-2:], "set", "method", margins=True).round(3))
    plot(results, sys.argv[2])
