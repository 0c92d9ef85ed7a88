"""Buy each public set's answers again, by `cp.next_labels` or evenly, and compare the bills.

Both policies start from the same one answer an item, know which answers exist but not what they
say, and are aggregated by the default model. The truth only scores the fits.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import public_sets, tag_set
from scipy.optimize import isotonic_regression
from tags import SETS as TAG_SETS

import crowdppl as cp
from crowdppl.decisions.labels.allocation import MIN_GAIN, RANKINGS

BUDGETS = (0.5, 0.75, 1.0)  # of even allocation, as shares of the recorded answers
GROWTH = 1.15  # of the answers bought, from one refit to the next
GRID = np.linspace(0, 1, 201)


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


def advised_run(market, truth, seed, by):
    """Accuracy along `GRID`, and where the advice is to stop: most of a batch would not pay."""
    steps = [
        (bought.mean(), accuracy(fit, truth), (advice["gain"] >= MIN_GAIN).mean() > 0.5)
        for bought, fit, advice in advised(market, seed, by)
    ]
    spent, reached, pays = np.array(steps).T
    stop = pays.argmin()
    return np.interp(GRID, spent, reached, left=0), (spent[stop], reached[stop] - reached[-1])


def savings(data, truth, runs, by):
    market = Market(data)
    curves, stops = zip(*(advised_run(market, truth, x, by) for x in range(runs)), strict=True)
    even = np.mean([even_accuracy(market, truth, seed) for seed in range(runs)], axis=0)
    # A lucky peak of the advised curve must not count as having arrived.
    curve = isotonic_regression(np.mean(curves, axis=0)).x
    row = {}
    for budget, target in zip(BUDGETS, even, strict=True):
        needed = GRID[min(np.searchsorted(curve, target - 1e-9), len(GRID) - 1)]
        row[f"even at {budget:.0%}"] = target
        row[f"saved of {budget:.0%}"] = 1 - needed / budget
        row[f"lead on {budget:.0%}"] = np.interp(0.7 * budget, GRID, curve) - target
    return row | dict(zip(("stops at", "against all"), np.mean(stops, axis=0), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--by", choices=RANKINGS, default=RANKINGS[0])
    parser.add_argument("--tags", type=Path, help="replay the tag sets in this folder instead")
    options = parser.parse_args()
    sets = {x: tag_set(options.tags / x) for x in TAG_SETS} if options.tags else public_sets()
    rows = {name: savings(*pair, options.runs, options.by) for name, pair in sets.items()}
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.agg(["mean", "median"])]).round(3))
    print("Sets with 30% saved:", (table.filter(like="saved") >= 0.3 - 1e-9).sum(), sep="\n")
