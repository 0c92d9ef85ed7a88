"""Simulated answers for the timed jobs. No other study or test has their seed or their shapes."""

import numpy as np
import pandas as pd
from common import tag_crowd
from scipy.special import softmax

SEED = 104_729


def answers(items, classes, workers, per_item):
    """Workers of uneven skill and very uneven loads, with text ids, in shuffled rows."""
    rng = np.random.default_rng(SEED)
    truth, item = rng.integers(classes, size=items), rng.permutation(items * per_item) % items
    load = rng.lognormal(0, 1, workers)
    worker = rng.choice(workers, len(item), p=load / load.sum())
    knows = rng.random(len(item)) < rng.beta(3, 2, workers)[worker]
    label = np.where(knows, truth[item], rng.integers(classes, size=len(item)))
    table = pd.DataFrame({"item": item, "worker": worker, "label": label})
    table = table.drop_duplicates(["item", "worker"])
    return table.assign(
        item="i" + table["item"].astype(str), worker="w" + table["worker"].astype(str)
    )


def tag_lists(items, tags, workers, per_item):
    """A row an answer, with its tags joined by `|`."""
    table = tag_crowd(items, tags, workers, per_item, 2, SEED)[0].to_frame()
    ticked = table[table["value"] == 1].astype(str)
    lists = ("t" + ticked["tag"]).groupby([ticked["item"], ticked["worker"]]).agg("|".join)
    return lists.rename("tags").reset_index()


def candidates(items, classes, features):
    rng = np.random.default_rng(SEED)
    truth = rng.integers(classes, size=items)
    sets = (rng.random((items, classes)) < 1.3 / classes) | (truth[:, None] == np.arange(classes))
    centres = rng.normal(0, 2 / features**0.5, (classes, features))
    return centres[truth] + rng.normal(size=(items, features)), sets


def degrees(items, labels, features):
    rng = np.random.default_rng(SEED)
    values = rng.normal(size=(items, 9)) @ rng.normal(0, 0.1, (9, features))
    values += rng.normal(0, 0.1, values.shape)
    scores = np.tanh(values @ rng.normal(0, 3 / features**0.5, (features, labels)))
    drawn = rng.gamma(40 * softmax(scores, axis=1))
    return values, drawn / drawn.sum(axis=1, keepdims=True)
