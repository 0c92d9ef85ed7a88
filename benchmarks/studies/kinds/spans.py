"""The models of spans, beside Dawid-Skene on tokens, on real and simulated crowds."""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import DATA
from designs.spans import as_tags, crowd

import crowdppl as cp
from crowdppl.models.base import Model
from crowdppl.truth.spans import candidates

MODELS = "token-vote", "hmm-crowd", "bsc"
LONG = {"length": 10, "slack": 2, "tokens": 150}
# Items, workers, workers an item, and the rest.
DESIGNS = {
    "Short spans, 5 of 15 workers": (400, 15, 5, {}),
    "Long spans, loose edges": (150, 40, 6, LONG | {"types": 1, "density": 0.12}),
    "The same, most spans missed": (150, 40, 6, LONG | {"types": 1, "density": 0.12, "haste": 1.5}),
    "Long spans, 3 types, 4 workers": (150, 15, 4, LONG),
    "15 types": (600, 20, 4, {"types": 15}),
    "2 workers": (500, 2, 2, {}),
    "3 workers, 100 items": (100, 3, 3, {}),
    "3 of 300 workers": (500, 300, 3, {}),
}
REPEATS = 3


class TokenDawidSkene(Model):
    """Each token is an item of its own. An I with no span to continue starts one."""

    task, methods = "span", ("count",)

    def fit_count(self, data, run):
        return cp.fit(data, "token-vote").posterior

    def predict(self, posterior, data, new):
        table = pd.DataFrame({"item": new.token, "worker": new.worker, "label": new.label})
        tags = cp.fit(
            cp.read(table, classes=np.unique(new.label)), "dawid-skene", method="em"
        ).labels
        return candidates(new, new.spans_in(tags.to_numpy()))[0]


def scores(data, truth):
    default = cp.metrics.score(cp.fit(data), truth)
    heard = replace(data, axes=replace(data.axes, reader={"by_token": True}))
    others = {f"`{x}`": cp.fit(data if x == "token-vote" else heard, x) for x in MODELS}
    others["Token DS"] = cp.fit(heard, TokenDawidSkene())
    others = {name: cp.metrics.score(fit, truth) for name, fit in others.items()}
    return {
        "Default": default["f1"],
        **{name: x["f1"] for name, x in others.items()},
        "Relaxed: default": default["relaxed_f1"],
        "Relaxed: token DS": others["Token DS"]["relaxed_f1"],
        "Calibration error": default["ece"],
    }


def simulated(design, seed):
    table, truth = crowd(np.random.default_rng(seed), *design[:3], **design[3])
    return scores(cp.read_spans(as_tags(table, design[3].get("tokens", 25))), truth)


def study():
    rows = {}
    for name, abstain in {"conll_mturk": (), "lf_ncbi": "O"}.items():
        folder = DATA / "spans" / name
        truth = pd.read_csv(next(folder.glob("truth.csv*")), usecols=["item", "position", "label"])
        data = cp.read_spans(folder / "labels.csv.gz", abstain=abstain)
        rows[f"`{name}`"] = scores(data, truth[truth["item"].str.startswith("test-")])
    for name, design in DESIGNS.items():
        rows[name] = pd.DataFrame([simulated(design, seed) for seed in range(REPEATS)]).mean()
    return pd.DataFrame(rows).T.rename_axis("Set")
