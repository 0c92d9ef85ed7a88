"""Models of tags on six real sets, and the default's constants with one set left out.

Takes the folder that holds the sets (see docs/datasets.md).
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import crowd_kit, tag_set, timed

import crowdppl as cp
from crowdppl.models.multi_label.calibrated_tags import Calibration
from crowdppl.truth.tags import TagSets

SETS = ("sonyc_coarse", "sonyc_fine", "affective", "medical_relex", "screening", "football")
MODELS = (
    "calibrated-tags",
    "tag-mixture",
    "tag-factor",
    "mlnb",
    "d-ds",
    "p-ds",
    "nd-ds",
    "calibrated",
    "majority-vote",
)
MEASURES = ["micro_f1", "pr_auc", "brier"]
GRID = Calibration(
    forgiveness=(0, 0.15, 0.3, 0.45), lean=(0, 0.4, 0.8), tail=(1.5, 100), hedge=(0.5, 0.7)
)
CANDIDATES = list(itertools.starmap(Calibration, itertools.product(*GRID)))


def peer_by_tag(table):
    columns = {
        tag: crowd_kit("DawidSkene", rows.rename(columns={"value": "label"})).get(
            1, pd.Series(dtype=float)
        )
        for tag, rows in table.groupby("tag")
    }
    return pd.DataFrame(columns).fillna(0)


def leaderboard(sets):
    rows = {}
    for name, (data, truth) in sets.items():
        table = data.to_frame()
        runs = {
            model: lambda m=model, t=table: cp.fit(cp.read_tags(t), m).probabilities
            for model in MODELS
        }
        for model, run in (runs | {"crowd-kit by tag": lambda t=table: peer_by_tag(t)}).items():
            result, seconds = timed(run, repeats=2 if model in MODELS else 1)
            rows[model, name] = {
                **cp.metrics.score_tags(result, truth)[MEASURES],
                "seconds": seconds,
            }
    return (
        pd.DataFrame(rows)
        .T.groupby(level=0, sort=False)
        .agg({**dict.fromkeys(MEASURES, "mean"), "seconds": "sum"})
    )


def scores_on_grid(data, truth):
    fit = cp.fit(data)
    results = (fit.model.predict(fit.posterior, data, data, constants) for constants in CANDIDATES)
    return [cp.metrics.score_tags(TagSets(data, x).table, truth)[MEASURES] for x in results]


if __name__ == "__main__":
    sets = {name: tag_set(Path(sys.argv[1], name)) for name in SETS}
    scores = np.array(
        [scores_on_grid(*pair) for pair in sets.values()]
    )  # (set, candidate, measure)
    loss = 2 * scores[..., 2] - scores[..., 0]
    best = loss.sum(axis=0).argmin()
    print("best on all sets:", CANDIDATES[best], scores[:, best].mean(axis=0).round(4))
    chosen = (loss.sum(axis=0) - loss).argmin(axis=1)
    print(
        "leave one set out:", scores[np.arange(len(sets)), chosen].mean(axis=0).round(4), flush=True
    )
    print(leaderboard(sets).round(4))
