"""`cp.class_shares` against the true shares, of simulated crowds and of real ones."""

import numpy as np
import pandas as pd
from common import public_sets, tag_sets
from designs.honest import DESIGNS, crowd, honest_tables

import crowdppl as cp

RUNS = 30
FORMATS = {"Covered": ".0%"}
FORMATS |= dict.fromkeys(["Half width", "Error", "Counting labels", "Counting votes"], ".1f")


def judged(fit, truth):
    shares = cp.class_shares(fit)
    low, high = shares["share_low"], shares["share_high"]
    errors = shares[["share", "labelled", "votes"]].sub(truth, axis=0).abs().mean()
    return np.mean((low <= truth) & (truth <= high)), 50 * (high - low).mean(), *100 * errors


def simulated(prevalence, items, workers, per_item):
    for rng in map(np.random.default_rng, range(RUNS)):
        k = len(prevalence)
        table, truth = crowd(rng, honest_tables(rng, workers, k), prevalence, items, per_item)
        yield judged(cp.fit(table), np.bincount(truth, minlength=k) / items)


def public(gold_share):
    for data, truth in public_sets().values():
        if len(truth) >= 0.99 * data.n_items:
            true = truth.value_counts(normalize=True).reindex(data.classes, fill_value=0)
            gold = truth.sample(frac=gold_share, random_state=0) if gold_share else None
            yield judged(cp.fit(cp.read(data.to_frame(), gold=gold)), true.to_numpy())


def tags():
    for data, truth in tag_sets().values():
        if len(truth) == data.gold.size:
            true = truth.astype({"value": int}).groupby("tag")["value"].mean()[data.tags]
            yield judged(cp.fit(data), true.to_numpy())


def study():
    runs = {name: simulated(*design) for name, design in DESIGNS.items()}
    runs |= {"Public sets": public(0), "The same, a fifth as gold": public(0.2)}
    runs["Real sets of tags"] = tags()
    rows = {name: np.mean(list(x), axis=0) for name, x in runs.items()}
    return pd.DataFrame(rows, list(FORMATS)).T.rename_axis("Data")
