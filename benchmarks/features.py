"""Features on real crowds, a crowd's candidate sets, and the defaults on large inputs.

python benchmarks/features.py crowds CROWD_FOLDER
python benchmarks/features.py approval TAG_FOLDER
python benchmarks/features.py {large-crowd,large-sets,movie}
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import large_table, peak_gigabytes, tag_set, timed
from correction import as_data, workers_and_gold
from sklearn.datasets import load_breast_cancer

import crowdppl as cp
from crowdppl.truth.tags import TagSets

MODELS = ("calibrated", "calibrated-features", "raykar", "avnc", "fa-method")


def scores(data, truth):
    models = [name for name in MODELS if name != "fa-method" or data.has_gold.any()]
    found = {name: cp.metrics.score(cp.fit(data, name), truth) for name in models}
    return pd.DataFrame(found).loc[["accuracy", "brier"]]


def crowds(folder):
    for path in (Path(folder, name) for name in ("labelme", "music", "polarity")):
        data = cp.read(path / "labels.csv", features=path / "features.npz")
        print(scores(data, path / "truth.csv").rename_axis(path.name).round(4), flush=True)
    features, truth = load_breast_cancer(return_X_y=True)
    for name in ("breast cancer", "noise"):
        runs = []
        for rng in map(np.random.default_rng, range(10)):
            labels, gold = workers_and_gold(truth, (0.6, 0.8), 0.1, rng, workers=5)
            given = rng.normal(size=features.shape) if name == "noise" else features
            runs.append(scores(as_data(labels, given, gold), pd.Series(truth)))
        print((sum(runs) / len(runs)).rename_axis(name).round(4), flush=True)


def approval(folder):
    for path in sorted(Path(folder).glob("approval_*")):
        tags, table = tag_set(path)
        truth = table[table["value"] == "1"].set_index("item")["tag"]
        results = {"approvals": TagSets(tags, tags.vote_shares()).table}
        for rates in ("shared", "class"):
            results[rates] = cp.fit(tags, cp.models.LatentTruth(rates=rates))
        print(
            path.name,
            {n: f"{cp.metrics.score(x, truth).accuracy:.3f}" for n, x in results.items()},
        )


def clusters(truth, width, gap):
    rng = np.random.default_rng(0)
    centres = gap * rng.standard_normal((truth.max() + 1, width), np.float32)
    return rng.standard_normal((len(truth), width), np.float32) + centres[truth]


def large(job):
    if job == "movie":
        return cp.datasets.load("Movie")[0]
    if job == "large-sets":
        truth = np.arange(100_000) % 20
        return cp.corrupt(clusters(truth, 128, 0.25), truth, r=3)
    table = large_table(100_000, 500, answers_per_item=3)
    vote = cp.fit(table, "majority-vote").labels
    return cp.read(
        table, features=pd.DataFrame(clusters(pd.factorize(vote)[0], 384, 0.1), vote.index)
    )


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit({"crowds": crowds, "approval": approval}[sys.argv[1]](sys.argv[2]))
    data = large(sys.argv[1])
    fit, seconds = timed(lambda: cp.fit(data))
    print(f"{fit}\n{seconds:.1f} s, {peak_gigabytes():.2f} GB")
