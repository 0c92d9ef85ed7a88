"""Ten-fold test accuracy on candidate sets, beside the figures of Feng and An (2019)."""

import numpy as np
import pandas as pd
from common import DATA, ten_folds

import crowdppl as cp

SETS = {"Lost": "lost", "MSRCv2": "msrcv2", "BirdSong": "birdsong", "FG-NET": "fgnet"}
MODELS = "pl-stack", "pl-svm", "pl-knn", "clpl", "ipal"


def cross_validate(name, model):
    arrays = dict(np.load(DATA / "partial" / f"{name}.npz"))
    data = cp.PartialLabels(arrays["X"], arrays["candidates"])
    return pd.DataFrame(
        cp.metrics.score(
            cp.fit(data.subset(train), model).predict(arrays["X"][test]),
            pd.Series(arrays["y"][test]),
        )
        for train, test in ten_folds(data.n_items)
    ).mean()


def study():
    published = pd.read_csv(DATA / "partial" / "published_accuracy.csv", index_col=0)
    published, rows = published.rename(str.lower).map("[{:.3f}]".format), {}
    for model in MODELS:
        found = pd.DataFrame({name: cross_validate(name, model) for name in SETS.values()})
        cells = found.map("{:.3f}".format)
        rows[f"`{model}`"] = cells.loc["accuracy"]
        if model in published.index:
            rows[f"`{model}`"] += " " + published.loc[model]
        if model == MODELS[0]:
            rows["Its calibration error"] = cells.loc["ece"]
    rows["SDIM, that paper's method"] = published.loc["sdim"]
    return pd.DataFrame(rows).set_axis(list(SETS)).T.rename_axis("Model")
