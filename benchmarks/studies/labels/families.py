"""The default on every real set: beside the vote, with gold, and with its constants refitted.

The constants that are best on all the sets, which are the default's own, are printed.
"""

import numpy as np
import pandas as pd
from common import FAMILIES, joined, real_sets
from scipy.optimize import minimize

import crowdppl as cp
from crowdppl.models.default.weighing import CONSTANTS, Constants, probabilities

SCORES = ["accuracy", "brier", "ece"]
GOLD = 50
PANELS = FAMILIES["LLM panels"] + FAMILIES["rules"]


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


def with_gold(name, data, truth):
    """Gold is not scored. It is drawn more often for a panel, where the draw matters most."""
    for seed in range(20 if name in PANELS else 3):
        gold = truth.sample(min(GOLD, len(truth) // 2), random_state=seed)
        yield cp.metrics.score(cp.fit(data.with_gold(gold, [])), truth.drop(gold.index))[SCORES]


def study():
    sets, rows = real_sets(), {}
    scored = {name: Scored(*x) for name, x in sets.items()}
    print("On all sets:", refitted(scored.values()))
    for names in FAMILIES.values():
        constants = refitted([x for name, x in scored.items() if name not in names])
        for name in names:
            data, truth = sets[name]
            columns = {
                "Vote": cp.metrics.score(cp.fit(data, "majority-vote"), truth)[SCORES],
                "Default": scored[name].scores(CONSTANTS),
                "Its family left out": scored[name].scores(constants),
                f"With {GOLD} gold": pd.DataFrame(with_gold(name, data, truth)).mean(),
            }
            rows[name] = pd.DataFrame(columns)
    table = {
        family: {"Sets": len(names), **(sum(rows[x] for x in names) / len(names)).apply(joined)}
        for family, names in (FAMILIES | {"the 17 public sets": cp.datasets.names()}).items()
    }
    table["the 17 public sets"] |= dict.fromkeys(["Vote", "Default"], "above")
    return pd.DataFrame(table).T.rename_axis("Family")
