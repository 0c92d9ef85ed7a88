"""The quick models of single labels and crowd-kit's, on the 17 public sets, with no gold."""

import pandas as pd
from common import crowd_kit, public_sets

import crowdppl as cp

MODELS = (
    *("calibrated", "calibrated-one-coin", "ebcc", "class-conditional-dawid-skene", "dawid-skene"),
    *("mace", "bwa", "glad", "spammer-hammer", "one-coin", "multinomial", "majority-vote"),
)
PEERS = "DawidSkene", "OneCoinDawidSkene"
MEASURES = {"accuracy": "Accuracy", "brier": "Brier", "ece": "ECE", "log_loss": "Log loss"}
FORMATS = {"Log loss": ".2f", "Worst": ".1f"}


def scores(fit, sets):
    table = pd.DataFrame(cp.metrics.score(fit(data), truth) for data, truth in sets.values())
    return table[list(MEASURES)].rename(columns=MEASURES)


def ranking(sets, models, peers):
    """Mean scores, and the worst set against the vote in points. `models` maps to engines."""
    fits = {
        f"`{name}`": lambda data, name=name: cp.fit(data, name, method=models[name], progress=False)
        for name in models
    }
    fits |= {
        f"crowd-kit `{name}`": lambda data, name=name: crowd_kit(name, data.to_frame()).fillna(0)
        for name in peers
    }
    found = {name: scores(fit, sets) for name, fit in fits.items()}
    vote = found["`majority-vote`"]["Accuracy"]
    rows = {n: {**x.mean(), "Worst": 100 * (x["Accuracy"] - vote).min()} for n, x in found.items()}
    return pd.DataFrame(rows).T.sort_values("Accuracy", ascending=False).rename_axis("Model")


def study():
    return ranking(public_sets(), dict.fromkeys(MODELS), PEERS)
