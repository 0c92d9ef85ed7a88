"""How often the default's 90% intervals hold the true score and rank of simulated items."""

import numpy as np
import pandas as pd
from designs.comparisons import crowd

import crowdppl as cp

REPEATS = 30
DESIGNS = {
    "Workers alike": {"items": 30, "votes": 1500},
    "Workers differ, with ties": {"items": 30, "votes": 3000, "spread": 0.4, "ties": True},
    "Three judges": {"items": 20, "votes": 3000, "workers": 3, "spread": 0.3},
    "12 votes an item": {"items": 200, "votes": 1200, "workers": 100, "spread": 0.4},
    "30 prompts": {"items": 10, "votes": 2000, "prompts": 30},
    "One pair a prompt": {"items": 10, "votes": 3000, "prompts": 300, "pair_a_prompt": True},
}
FORMATS = dict.fromkeys(DESIGNS, ".0%")


def held(rng, design):
    table, true = crowd(rng, **design)
    found = cp.fit(table).to_frame()
    true = true[found.index]
    true, rank = true - true.mean(), true.rank(ascending=False)
    return {
        "Scores": true.between(found["low"], found["high"]).mean(),
        "Ranks": rank.between(found["rank_low"], found["rank_high"]).mean(),
    }


def coverage(design):
    rng = np.random.default_rng(0)
    return pd.DataFrame(held(rng, design) for _ in range(REPEATS)).mean()


def study():
    return pd.DataFrame({name: coverage(x) for name, x in DESIGNS.items()}).rename_axis("Covered")
