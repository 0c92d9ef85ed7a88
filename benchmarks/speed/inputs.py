"""Simulated inputs as files. No other benchmark or test has their seed or their shapes.

An input is a folder. `data` is fitted and `new` is predicted; both are CSV or `.npz`.
"""

import numpy as np
import pandas as pd
from common import tag_crowd
from comparisons import crowd
from ratings import crowd as graded
from scipy.special import softmax

SEED = 104_729
SIZES = ("small", "large")
NEW_SHARE = 0.1


def answers(rng, truth, classes, workers, per_item):
    """Workers of uneven skill and very uneven loads, with text ids, in shuffled rows."""
    item = rng.permutation(len(truth) * per_item) % len(truth)
    load = rng.lognormal(0, 1, workers)
    worker = rng.choice(workers, len(item), p=load / load.sum())
    knows = rng.random(len(item)) < rng.beta(3, 2, workers)[worker]
    label = np.where(knows, truth[item], rng.integers(classes, size=len(item)))
    table = pd.DataFrame({"item": item, "worker": worker, "label": label})
    table = table.drop_duplicates(["item", "worker"])
    return table.assign(
        item="i" + table["item"].astype(str), worker="w" + table["worker"].astype(str)
    )


def clusters(rng, truth, features):
    centres = rng.normal(0, 2 / features**0.5, (truth.max() + 1, features))
    return centres[truth] + rng.normal(size=(len(truth), features))


def write_table(folder, table):
    table.to_csv(folder / "data.csv", index=False)
    items = table["item"].drop_duplicates()
    new = table[table["item"].isin(items[: int(NEW_SHARE * len(items))])]
    new.to_csv(folder / "new.csv", index=False)


def write_arrays(folder, features, **targets):
    np.savez(folder / "data.npz", features=features, **targets)
    np.savez(folder / "new.npz", features=features[: int(NEW_SHARE * len(features))] + 0.1)


def labels(folder, rng, items, classes, workers, per_item):
    truth = rng.integers(classes, size=items)
    write_table(folder, answers(rng, truth, classes, workers, per_item))
    return truth


def featured(folder, rng, items, classes, workers, per_item, features):
    """With gold for 80 items, which the FA-method needs."""
    truth = labels(folder, rng, items, classes, workers, per_item)
    index = pd.Index([f"i{at}" for at in range(items)], name="item")
    table = pd.DataFrame(clusters(rng, truth, features), index).add_prefix("x")
    table.to_csv(folder / "features.csv", float_format="%.4f")
    pd.Series(truth, index, name="label")[:80].to_csv(folder / "gold.csv")


def tags(folder, rng, items, n_tags, workers, per_item):
    table = tag_crowd(items, n_tags, workers, per_item, 2, SEED)[0].to_frame()
    ticked = table[table["value"] == 1].astype(str)
    lists = ("t" + ticked["tag"]).groupby([ticked["item"], ticked["worker"]]).agg("|".join)
    write_table(folder, lists.rename("tags").reset_index())


def candidates(folder, rng, items, classes, features):
    truth = rng.integers(classes, size=items)
    sets = (rng.random((items, classes)) < 1.3 / classes) | (truth[:, None] == np.arange(classes))
    write_arrays(folder, clusters(rng, truth, features), candidates=sets)


def degrees(folder, rng, items, n_labels, features):
    values = rng.normal(size=(items, 9)) @ rng.normal(0, 0.1, (9, features))
    values += rng.normal(0, 0.1, values.shape)
    scores = np.tanh(values @ rng.normal(0, 3 / features**0.5, (features, n_labels)))
    drawn = rng.gamma(40 * softmax(scores, axis=1))
    write_arrays(folder, values, labels=drawn / drawn.sum(axis=1, keepdims=True))


def pairs(folder, rng, items, votes, workers):
    table = crowd(rng, items, votes, workers, spread=0.3, ties=True)[0]
    table.to_csv(folder / "data.csv", index=False)
    table[: int(NEW_SHARE * votes)].to_csv(folder / "new.csv", index=False)


def ratings(folder, rng, items, workers, per_item):
    table = graded(rng, items, workers, per_item, grades=True)[0]
    write_table(folder, table.rename(columns={"rating": "score"}))


# By kind: its writer, and that writer's arguments at each size.
KINDS = {
    "labels": (labels, (470, 4, 23, 5), (61_000, 4, 1_300, 4)),
    "binary": (labels, (470, 2, 23, 5), (61_000, 2, 1_300, 4)),
    "crowd": (labels, (470, 3, 23, 5), (203_000, 4, 50_000, 5)),
    "featured": (featured, (370, 3, 17, 3, 13), (8_300, 4, 170, 3, 43)),
    "tags": (tags, (310, 7, 13, 4), (7_300, 11, 37, 4)),
    "candidates": (candidates, (430, 7, 29), (3_900, 10, 67)),
    "degrees": (degrees, (270, 5, 170), (8_900, 8, 97)),
    "pairs": (pairs, (23, 2_300, 17), (170, 230_000, 1_300)),
    "ratings": (ratings, (470, 23, 5), (61_000, 1_300, 4)),
}


def write(kind, size, folder):
    writer, *shapes = KINDS[kind]
    writer(folder, np.random.default_rng(SEED), *shapes[SIZES.index(size)])
