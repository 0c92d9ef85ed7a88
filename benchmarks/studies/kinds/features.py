"""Features on three real crowds, and on a simulated one whose features are noise."""

import numpy as np
import pandas as pd
from common import DATA, joined
from studies.kinds.correction import as_data, workers_and_gold

import crowdppl as cp

MODELS = {
    "The crowd alone": "calibrated",
    "Default": "calibrated-features",
    "`raykar`": "raykar",
    "`avnc`": "avnc",
}


def scores(data, truth):
    found = {name: cp.metrics.score(cp.fit(data, x), truth) for name, x in MODELS.items()}
    return pd.DataFrame(found).loc[["accuracy", "brier"]]


def on_noise(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=600)
    labels, gold = workers_and_gold(truth, (0.6, 0.8), 0.1, rng, workers=5)
    return scores(as_data(labels, rng.normal(size=(600, 30)), gold), pd.Series(truth))


def study():
    rows = {}
    for path in (DATA / "crowd" / name for name in ("labelme", "music", "polarity")):
        data = cp.read(path / "labels.csv", features=path / "features.npz")
        rows[f"`{path.name}`"] = scores(data, path / "truth.csv")
    rows["Noise as features"] = sum(map(on_noise, range(3))) / 3
    return pd.DataFrame({name: x.apply(joined) for name, x in rows.items()}).T.rename_axis("Set")
