"""The baselines: every rating counts the same."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from crowdppl.data.codes import totals
from crowdppl.data.ratings import Ratings
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model

QUANTILES = 30  # that stand for a t distribution; the second is its 5% point


@dataclass(frozen=True, eq=False, repr=False)
class Average(Model[Ratings]):
    """A method without a program, whose estimates include `truth`. An unrated item has none."""

    task = "rating"

    def truth(self, posterior: Posterior, data: Ratings) -> np.ndarray:
        return np.where(data.is_answered, posterior.estimates["truth"], np.nan)[:, None]

    def predict(self, posterior: Posterior, data: Ratings, new: Ratings) -> np.ndarray:
        return self.truth(self.fit(new, self.methods[0], Run()), new)

    def worker_columns(self, posterior: Posterior, data: Ratings) -> dict[str, np.ndarray]:
        """Each worker's record against the values, which their own ratings helped to make."""
        value = np.where(data.has_gold, data.gold, posterior.estimates["truth"])[data.item]
        centred = [x - worker_means(data, x)[data.worker] for x in (value, data.label)]
        spreads = np.sqrt(np.prod([worker_means(data, x**2) for x in centred], axis=0))
        together = worker_means(data, centred[0] * centred[1])
        return {
            "harshness": worker_means(data, value - data.label),
            "consistency": together / np.where(spreads > 1e-12, spreads, np.inf),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Mean(Average):
    """An item's value is the mean of its ratings, with Student's interval.

    An item with one rating takes the spread of the others' ratings.
    """

    name = "mean"
    citation = "ITU-R BT.500"
    methods = ("count",)

    def fit_count(self, data: Ratings, run: Run) -> Posterior:
        return Posterior(estimates={"truth": item_means(data, data.label)})

    def truth(self, posterior: Posterior, data: Ratings) -> np.ndarray:
        mean, count = super().truth(posterior, data), data.support()["item"].round(4)
        squares = data.by_item((data.label - posterior.estimates["truth"][data.item]) ** 2)
        if not (freedom := np.maximum(count - 1, 0)).any():
            return mean
        is_alone = freedom < 1
        squares[is_alone], freedom[is_alone] = squares.sum(), max(freedom.sum(), 1)
        levels, level = np.unique(freedom, return_inverse=True)
        quantiles = stdtrit(levels[:, None], (np.arange(QUANTILES) + 0.5) / QUANTILES)
        beliefs = quantiles[level]
        beliefs *= np.sqrt(squares / freedom / np.maximum(count, 1))[:, None]
        beliefs += mean
        return beliefs


@dataclass(frozen=True, eq=False, repr=False)
class Median(Average):
    """An item's value is the median of its ratings."""

    name = "median"
    citation = "Galton (1907)"
    methods = ("count",)

    def fit_count(self, data: Ratings, run: Run) -> Posterior:
        ordered = data.take(np.lexsort((data.label, data.item)))
        weight = pd.Series(ordered.weight, dtype=float)
        above = weight.groupby(ordered.item).cumsum() - data.support()["item"][ordered.item] / 2
        is_middle = (weight > 0) & (above > -1e-6) & (above - weight < 1e-6)
        middle = pd.Series(ordered.label)[is_middle].groupby(ordered.item[is_middle]).mean()
        return Posterior(
            estimates={"truth": middle.reindex(range(data.n_items), fill_value=0).to_numpy()}
        )


def item_means(data: Ratings, values: np.ndarray, trust: np.ndarray | None = None) -> np.ndarray:
    """The mean of each item's `values`, weighted by the `trust` in their workers."""
    weight = data.weight if trust is None else data.weight * trust[data.worker]
    return _means(data.item, data.n_items, values, weight)


def worker_means(data: Ratings, values: np.ndarray) -> np.ndarray:
    return _means(data.worker, data.n_workers, values, data.weight)


def _means(group: np.ndarray, size: int, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    total = totals(group, size, weight)
    return totals(group, size, weight * values) / np.where(total > 0, total, 1)
