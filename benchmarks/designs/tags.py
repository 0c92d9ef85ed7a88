"""Simulated jobs of tags, on which the default must be level with the vote or above."""

import numpy as np
import pandas as pd

import crowdppl as cp


def ticked(seed, items=500, tags=1000, per_item=3, *, finds=0.85, strays=0.3, skew=0, subtle=0):
    """About three tags an item, as (data, truth), from 30 workers of whom `per_item` see an item.

    A worker `finds` about that share of the true tags, and adds about `strays` false ones. Tags'
    rates fall as their rank to the power `skew`. The share `subtle` of the true tags is found a
    third as often, by everyone.
    """
    rng = np.random.default_rng(seed)
    rate = np.arange(1, tags + 1) ** -float(skew)
    truth = rng.random((items, tags)) < (3 * rate / rate.sum()).clip(0, 0.6)
    visible = np.where(rng.random(truth.shape) < subtle, 1 / 3, 1)
    worker = rng.random((items, 30)).argsort(axis=1)[:, :per_item].ravel()
    item = np.arange(items).repeat(per_item)
    found = (finds + rng.uniform(-0.1, 0.1, 30))[worker, None] * visible[item]
    invented = (strays / tags * rng.uniform(0.5, 1.5, 30))[worker, None]
    ticks = rng.random(found.shape) < np.where(truth[item], found, invented)
    names = [f"t{at}" for at in range(tags)]
    table = pd.DataFrame(ticks, columns=names).assign(item=item, worker=worker)
    return cp.read_tags(table), pd.DataFrame(truth, columns=names)


DESIGNS = {
    "careful": {},
    "many strays": {"strays": 2},
    "shy": {"finds": 0.6},
    "skewed rates": {"skew": 1},
    "subtle tags": {"subtle": 0.25, "strays": 1},
}


def guessed(seed, items=300, tags=6, per_item=5):
    """One true tag an item. Workers tick the tag that looks best, and any that come near it."""
    rng, names = np.random.default_rng(seed), [f"t{at}" for at in range(tags)]
    truth = np.eye(tags, dtype=bool)[rng.integers(tags, size=items)]
    worker = rng.random((items, 30)).argsort(axis=1)[:, :per_item].ravel()
    item = np.arange(items).repeat(per_item)
    looks = rng.normal(rng.normal(2.5 * truth, 0.8)[item])
    ticks = looks > looks.max(axis=1, keepdims=True) - rng.uniform(0.5, 1.8, 30)[worker, None]
    table = pd.DataFrame(ticks, columns=names).assign(item=item, worker=worker)
    return cp.read_tags(table), pd.DataFrame(truth, columns=names)


def scores(data, truth, model=None):
    fit = cp.fit(data, model)
    chosen = fit.labels.to_numpy().sum() / truth.to_numpy().sum()
    expected = fit.probabilities.to_numpy().sum() / truth.to_numpy().sum()
    return {"f1": cp.metrics.score_tags(fit, truth)["micro_f1"], "chosen": chosen, "sum": expected}


def ticks(items, tags, workers, seed=0):
    """A tensor of 1 and -1, and a mask in which each worker saw a third of the items."""
    rng = np.random.default_rng(seed)
    truth = rng.random((items, tags, 1)) < 0.2
    tensor = 2.0 * (truth ^ (rng.random((items, tags, workers)) < 0.15)) - 1
    return tensor, np.broadcast_to(rng.random((items, 1, workers)) < 1 / 3, tensor.shape)
