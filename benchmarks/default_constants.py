"""Fit the constants of the default model's final pass, leaving one set out at a time.

They are chosen on the whole public sets, and also scored on those cut to three answers an item.
"""

import itertools

import numpy as np
import pandas as pd
from common import public_sets

import crowdppl as cp
from crowdppl.models.single_label.calibration import Calibration
from crowdppl.truth.classes import Classes

GRID = Calibration(
    temperature=(1.0, 1.1, 1.25),
    tempering=(10.0, 15.0, 20.0),
    hedge=(0.3, 0.4, 0.5),
    floor=(0.01, 0.02, 0.04),
)
MEASURES = ["accuracy", "brier", "ece", "log_loss"]


def three_answers(data):
    table = data.to_frame().sample(frac=1, random_state=0).drop_duplicates(["item", "worker"])
    return cp.read(table.groupby("item").head(3))


def scores_on_grid(data, truth):
    fit = cp.fit(data)
    evidence = fit.model.evidence(fit.posterior, data)
    return pd.DataFrame(
        cp.metrics.score(Classes(data, evidence.calibrated(constants)).table, truth)[MEASURES]
        for constants in CANDIDATES
    )


CANDIDATES = list(itertools.starmap(Calibration, itertools.product(*GRID)))

if __name__ == "__main__":
    sets = public_sets()
    scores = np.array(
        [
            [scores_on_grid(x, truth) for x in (data, three_answers(data))]
            for data, truth in sets.values()
        ]
    )  # (set, form, candidate, measure)
    loss = scores[:, 0, :, 1] + 0.3 * scores[:, 0, :, 3]  # Brier and log loss, on the whole sets
    print("best on all sets:", CANDIDATES[loss.sum(axis=0).argmin()])
    chosen = (loss.sum(axis=0) - loss).argmin(axis=1)
    rows = {
        "shipped constants": scores[:, :, CANDIDATES.index(Calibration())].mean(axis=0),
        "leave one set out": scores[np.arange(len(sets)), :, chosen].mean(axis=0),
    }
    print(
        pd.concat(
            {name: pd.DataFrame(x, ["whole", "3 answers"], MEASURES) for name, x in rows.items()}
        ).round(4)
    )
