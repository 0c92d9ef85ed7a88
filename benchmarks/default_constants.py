"""Refit the default's constants without each family of sets, and score that family with them.

Takes the folder that holds `crowd` and `panels`.
"""

import sys

import numpy as np
import pandas as pd
from common import FAMILIES, real_sets
from scipy.optimize import minimize

import crowdppl as cp
from crowdppl.models.default.weighing import CONSTANTS, Constants, probabilities

SCORES = ["accuracy", "brier", "ece"]


class Scored:
    """A set's evidence, from which any constants give its probabilities at once."""

    def __init__(self, data, truth):
        fit = cp.fit(data)
        code = data.classes.get_indexer(truth.reindex(data.items))
        rows = np.flatnonzero(code >= 0)
        self.evidence = fit.model.evidence(fit.posterior, fit.data).of_items(rows)
        self.weighing, self.is_true = fit.posterior.learned, np.eye(data.n_classes)[code[rows]]
        self.truth, self.classes = truth[data.items[rows]], data.classes

    def brier(self, constants):
        errors = probabilities(self.evidence, self.weighing, constants) - self.is_true
        return np.vdot(errors, errors) / len(errors)

    def scores(self, constants):
        found = probabilities(self.evidence, self.weighing, constants)
        table = pd.DataFrame(found, self.truth.index, self.classes)
        return cp.metrics.score(table, self.truth)[SCORES]


def refitted(sets):
    """The constants with the least mean Brier score, searched from neutral values."""
    start = np.log(Constants(misfit=0.02, tempering=5, hedge=0.3, distrust=0.12, sharpening=0.5))
    found = minimize(
        lambda logs: 100 * np.mean([x.brier(Constants(*np.exp(logs))) for x in sets]),
        start,
        bounds=[
            (x - 2, x + (1 if name == "hedge" else 2))
            for name, x in zip(Constants._fields, start, strict=True)
        ],
        options={"eps": 1e-3, "maxiter": 20},
    )
    return Constants(*np.exp(found.x).tolist())


if __name__ == "__main__":
    sets = {name: Scored(*x) for name, x in real_sets(sys.argv[1]).items()}
    print("On all sets:", refitted(sets.values()))
    shipped, left_out = {name: x.scores(CONSTANTS) for name, x in sets.items()}, {}
    for names in FAMILIES.values():
        constants = refitted([x for name, x in sets.items() if name not in names])
        left_out |= {name: sets[name].scores(constants) for name in names}
    family = {name: family for family, names in FAMILIES.items() for name in names}
    table = pd.concat(
        {"shipped": pd.DataFrame(shipped).T, "left out": pd.DataFrame(left_out).T}, axis=1
    )
    print(table.groupby(family, sort=False).mean().round(3))
    print(table.loc[cp.datasets.names()].mean().round(4).rename("the 17"))
