"""Ten-fold results on label distributions, and the two studies of the LDL-KQA paper.

python benchmarks/distributions.py {table,ablation,ambiguity} [SET ...]

Each figure is a mean over the folds, with its standard error.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import mean_and_error, ten_folds

import crowdppl as cp
from crowdppl.models import LDLKQA

warnings.filterwarnings("ignore", ".*same kurtosis")

BASELINES = ("sa-bfgs", "sa-iis", "aa-knn", "pt-bayes", "cpnn", "ldllc")
ABLATION = {
    "baseline": LDLKQA(weighting=False, alignment=0),
    "weighted": LDLKQA(alignment=0),
    "aligned": LDLKQA(weighting=False),
    "full": LDLKQA(),
}
OPTIONS = {"sa-iis": {"max_iter": 2000}}
# On Movie the paper's 200 sweeps stand in, since each takes 30 times as long.
LARGE_OPTIONS = {"sa-iis": {"max_iter": 200}}


def scores(train, test, model):
    if model == "mean":
        predicted = np.tile(train.distributions.mean(), (test.n_items, 1))
    else:
        options = (OPTIONS if train.features.size < 10**6 else LARGE_OPTIONS).get(model, {})
        predicted = cp.fit(train, model, **options).predict(test.features).to_numpy()
    return cp.metrics.score_distributions(predicted, test)


def table(train, test):
    models = ("mean", "ldl-stack", "ldl-kqa", *BASELINES)
    if train.n_items < 1000:
        models += ("dirichlet-regression",)
    kl = {name: scores(train, test, name)["kl"] for name in models}
    return kl | {f"default - {name}": kl["ldl-stack"] - kl[name] for name in ("sa-bfgs", "mean")}


def ablation(train, test):
    found = {name: scores(train, test, x) for name, x in ({"mean": "mean"} | ABLATION).items()}
    found["full - baseline"] = found["full"] - found["baseline"]
    return pd.DataFrame(found).loc[["accuracy", "laloss", "kl"]].stack()


def ambiguity(train, test):
    """Accuracy from the clearer half of each top label's items, less that from the other half."""
    if train.n_classes <= 3:
        return {}
    vague = cp.metrics.ambiguity(train)
    groups = vague.groupby(train.distributions.idxmax(axis=1))
    clear = (groups.rank(method="first") <= groups.transform("size") / 2).to_numpy()
    halves = train.subset(clear), train.subset(~clear)
    return {
        name: np.subtract(*(scores(half, test, name)["accuracy"] for half in halves))
        for name in ("mean", *BASELINES)
    }


if __name__ == "__main__":
    study = {"table": table, "ablation": ablation, "ambiguity": ambiguity}[sys.argv[1]]
    for name in sys.argv[2:] or cp.datasets.names("distribution"):
        data = cp.datasets.load(name)[0]
        folds = [study(data.subset(a), data.subset(b)) for a, b in ten_folds(data.n_items)]
        print(name, dict(pd.DataFrame(folds).apply(mean_and_error).items()), flush=True)
