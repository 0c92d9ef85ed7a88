"""Buy each public set's answers again, by `cp.next_labels` or evenly, and compare the bills.

Both policies start from the same one answer an item, know which answers exist but not what they
say, and are aggregated by the default model. The truth only scores the fits.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import public_sets, tag_sets
from scipy.optimize import isotonic_regression

import crowdppl as cp
from crowdppl.decisions.labels.allocation import MIN_GAIN

BUDGETS = (0.5, 0.75, 1.0)  # of even allocation, as shares of the recorded answers
GROWTH = 1.15  # of the answers bought, from one refit to the next
GRID = np.linspace(0, 1, 201)
RUNS = 2
UNSEEN = ("sp", "sp_amt", "product", "adult", "trec")  # when the policy's constants were chosen


class Market:
    """The recorded answers. A worker's repeats on an item are bought together, as one."""

    def __init__(self, data):
        self._data = data
        _, self._offer, self.item = data.votes()
        worker = np.empty_like(self.item)
        worker[self._offer] = data.worker
        self.offers = pd.MultiIndex.from_arrays([data.items[self.item], data.workers[worker]])

    def fit(self, bought):
        hidden = ~bought[self._offer]
        blank = np.where(hidden, 0, self._data.label.T).T  # so that nothing could peek
        return cp.fit(replace(self._data.hold_out(hidden), label=blank), progress=False)

    def even_order(self, seed):
        """Each offer's place in a queue that gives every item an answer before any gets another."""
        luck = pd.Series(np.random.default_rng(seed).random(len(self.item)))
        return np.argsort(np.argsort(luck.groupby(self.item).rank() + luck))


def advised(market, seed, by):
    """Yield the answers bought, their fit, and the advice that followed from it."""
    bought = np.array(market.even_order(seed) < len(np.unique(market.item)))
    while True:
        fit, n = market.fit(bought), int(np.ceil(bought.sum() * (GROWTH - 1)))
        available = market.offers[~bought].to_frame()
        advice = cp.next_labels(fit, n, by=by, available=available, min_gain=0)
        yield bought.copy(), fit, advice
        if advice.empty:
            return
        chosen = pd.MultiIndex.from_arrays([advice.index, advice["worker"]])
        bought[market.offers.get_indexer(chosen)] = True


def accuracy(fit, truth):
    if fit.data.task == "multi-label":
        return 1 - cp.metrics.score_tags(fit, truth)["hamming_loss"]
    return cp.metrics.score(fit, truth)["accuracy"]


def even_accuracy(market, truth, seed):
    queue = market.even_order(seed) / len(market.item)
    return [accuracy(market.fit(np.array(queue < budget)), truth) for budget in BUDGETS]


def advised_run(market, truth, seed):
    """Accuracy along `GRID`, and where the advice is to stop: most of a batch would not pay."""
    steps = [
        (bought.mean(), accuracy(fit, truth), (advice["gain"] >= MIN_GAIN).mean() > 0.5)
        for bought, fit, advice in advised(market, seed, "gain")
    ]
    spent, reached, pays = np.array(steps).T
    stop = pays.argmin()
    return np.interp(GRID, spent, reached, left=0), (spent[stop], reached[-1] - reached[stop])


def savings(data, truth):
    market = Market(data)
    curves, stops = zip(*(advised_run(market, truth, seed) for seed in range(RUNS)), strict=True)
    even = np.mean([even_accuracy(market, truth, seed) for seed in range(RUNS)], axis=0)
    # A lucky peak of the advised curve must not count as having arrived.
    curve = isotonic_regression(np.mean(curves, axis=0)).x
    needed = GRID[np.searchsorted(curve, even - 1e-9).clip(max=len(GRID) - 1)]
    saved = dict(zip(BUDGETS, 1 - needed / BUDGETS, strict=True))
    return saved | dict(zip(("used", "lost"), np.mean(stops, axis=0), strict=True))


def summary(table):
    saved = {
        f"Saved of {x:.0%}": f"{table[x].median():.0%} ({table[x].min():z.0%})" for x in BUDGETS
    }
    lost = f"{100 * table['lost'].mean():.1f} ({100 * table['lost'].max():.1f})"
    return saved | {"Advice stops at": f"{table['used'].mean():.0%}", "Points lost by it": lost}


def study():
    labels, tags = (
        pd.DataFrame({name: savings(*pair) for name, pair in sets.items()}).T
        for sets in (public_sets(), tag_sets())
    )
    groups = {
        "The 17 public sets": labels,
        "The five that set no constant": labels.loc[list(UNSEEN)],
        "Six sets of tags, which set none": tags,
    }
    return pd.DataFrame({name: summary(x) for name, x in groups.items()}).T.rename_axis("Sets")
