"""Ten-fold KL divergence on label distributions."""

import numpy as np
import pandas as pd
from common import DATA, ten_folds

import crowdppl as cp

SETS = "SJAFFE", "Yeast_alpha", "Yeast_cold", "Yeast_spoem"
MODELS = "ldl-stack", "ldl-kqa", "sa-bfgs", "aa-knn", "pt-bayes", "cpnn", "ldllc"
FORMATS = dict.fromkeys(["The mean", *(f"`{x}`" for x in MODELS)], ".4f")


def scores(train, test, model):
    if model is None:
        predicted = np.tile(train.distributions.mean(), (test.n_items, 1))
    else:
        predicted = cp.fit(train, model).predict(test.features).to_numpy()
    return cp.metrics.score_distributions(predicted, test)


def by_fold(name, measure):
    data = cp.read_distributions(DATA / "ldl" / f"{name}.mat")
    return pd.DataFrame(measure(data.subset(a), data.subset(b)) for a, b in ten_folds(data.n_items))


def study():
    def divergences(train, test):
        return [scores(train, test, model)["kl"] for model in (None, *MODELS)]

    rows = {name: by_fold(name, divergences).mean() for name in SETS}
    return pd.DataFrame(rows).set_axis(list(FORMATS)).T.rename_axis("Set")
