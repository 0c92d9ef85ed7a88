"""The models of comparisons on nine real sets: held-out log loss, and the order found."""

import warnings

import numpy as np
import pandas as pd
from common import DATA

import crowdppl as cp

MODELS = "calibrated-comparisons", "bradley-terry", "win-rate"
MEASURES = {"log loss": "Log loss", "spearman": "Spearman", "rank_coverage": "True rank held"}
FOLDS, CLIP = 5, 1e-3


def log_loss(table, model):
    """Over five folds that keep a ranking whole, on the votes that are no ties."""
    unit = pd.factorize(table["ranking"])[0] if "ranking" in table else np.arange(len(table))
    fold = (np.random.default_rng(0).permutation(unit.max() + 1) % FOLDS)[unit]
    covariates, losses = ["length"] * ("left_length" in table), []
    for held in range(FOLDS):
        fit = cp.fit(cp.read_comparisons(table[fold != held], covariates=covariates), model)
        test = table[(fold == held) & (table["winner"] != "tie")]
        chances = fit.predict(test.drop(columns="winner"))
        right = chances["left"].where(test["winner"] == test["left"], chances["right"])
        losses.append(-np.log((right / (1 - chances["tie"])).clip(CLIP, 1 - CLIP)))
    return pd.concat(losses).mean()


def scores(path, model):
    table = pd.read_csv(path)
    found = {"log loss": log_loss(table, model)}
    if (truth := path.with_name("truth.csv")).exists():
        found |= cp.metrics.score(cp.fit(cp.read_comparisons(table), model), truth).to_dict()
    return found


def study():
    warnings.simplefilter("ignore", cp.DataWarning)
    paths = sorted(DATA.glob("comparisons/*/comparisons.csv*"))
    rows = {f"`{model}`": pd.DataFrame(scores(x, model) for x in paths).mean() for model in MODELS}
    return pd.DataFrame(rows).T[list(MEASURES)].rename(columns=MEASURES).rename_axis("Model")
