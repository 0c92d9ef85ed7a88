"""The slower models of single labels and crowd-kit's, on three small public sets."""

from studies.labels import models

import crowdppl as cp

SETS = "bird", "cf", "face"
MODELS = (
    *("calibrated", "majority-vote", "near-miss", "ordinal", "correlated-workers"),
    *("minimax-entropy", "item-difficulty"),
)
FORMATS = models.FORMATS


def study():
    engines = dict.fromkeys(MODELS) | {"hierarchical-dawid-skene": "svi"}
    return models.ranking({x: cp.datasets.load(x) for x in SETS}, engines, ("MACE", "GLAD"))
