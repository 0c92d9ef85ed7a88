"""Models of tags on six real sets, and the default's constants chosen with each set left out.

The constants that are best on all six, which are the default's own, are printed.
"""

import itertools

import numpy as np
import pandas as pd
from common import crowd_kit, tag_sets

import crowdppl as cp
from crowdppl.models.multi_label.calibrated_tags import Calibration
from crowdppl.truth.tags import TagSets

MODELS = (
    *("calibrated-tags", "tag-mixture", "tag-factor", "mlnb", "d-ds", "p-ds", "nd-ds"),
    *("calibrated", "majority-vote"),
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


def scores_on_grid(data, truth):
    fit = cp.fit(data)
    results = (fit.model.predict(fit.posterior, data, data, constants) for constants in CANDIDATES)
    return [cp.metrics.score_tags(TagSets(data, x).table, truth)[MEASURES] for x in results]


def left_out(sets):
    scores = np.array([scores_on_grid(*pair) for pair in sets])  # (set, candidate, measure)
    loss = 2 * scores[..., 2] - scores[..., 0]
    print("On all sets:", CANDIDATES[loss.sum(axis=0).argmin()])
    return scores[np.arange(len(sets)), (loss.sum(axis=0) - loss).argmin(axis=1)].mean(axis=0)


def study():
    sets = tag_sets().values()

    def mean_scores(fit):
        return np.mean([cp.metrics.score_tags(fit(x), truth)[MEASURES] for x, truth in sets], 0)

    rows = {f"`{x}`": mean_scores(lambda data, x=x: cp.fit(data, x)) for x in MODELS}
    rows["`calibrated-tags`, each set left out"] = left_out(sets)
    rows["crowd-kit `DawidSkene`"] = mean_scores(lambda data: peer_by_tag(data.to_frame()))
    table = pd.DataFrame(rows, ["Micro F1", "PR area", "Brier"]).T
    return table.sort_values("Micro F1", ascending=False).rename_axis("Model")
