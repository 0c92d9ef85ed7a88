"""A fit's probabilities beside the gold labels that they did not see."""

from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import betaincinv

from crowdppl.data.names import MISSING
from crowdppl.errors import InputError
from crowdppl.inference.gold import weigh_gold
from crowdppl.results.fit import Fit

COVERAGE = 0.9


class Rate(NamedTuple):
    """Shares with Jeffreys's interval. They are NaN where there is nothing to count."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, hits: np.ndarray, total: np.ndarray) -> Self:
        total = np.where(total > 1e-9, total, np.nan)
        value, misses = hits / total, np.maximum(total - hits, 0)
        ends = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
        low, high = (betaincinv(hits + 0.5, misses + 0.5, end) for end in ends)
        return cls(value, np.minimum(low, value), np.maximum(high, value))

    def columns(self, name: str) -> dict[str, np.ndarray]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), map(np.ravel, self), strict=True))

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


class GoldCheck(NamedTuple):
    """A row for each item with gold, or for each tag of one."""

    decision: np.ndarray  # which tag; 0 for single labels
    probabilities: np.ndarray  # (row, class)
    truth: np.ndarray
    weights: np.ndarray  # to resemble all the items
    objection: str | None  # why they cannot, and so have equal weights


_CHECKS: WeakKeyDictionary[Fit, GoldCheck] = WeakKeyDictionary()


def gold_check(fit: Fit) -> GoldCheck | None:
    """None without gold."""
    data = fit.data
    if not data.has_gold.any() or (data.has_workers and data.single_labels().n_classes == 1):
        return None
    if fit not in _CHECKS:
        gold = data.gold.reshape(data.n_items, -1)[data.has_gold]
        try:
            blind = fit.out_of_fold
        except InputError:  # a fit that cannot be refitted
            blind = fit.apply_to(data.hold_out(gold=True))[1][data.has_gold]
        known = np.flatnonzero(gold != MISSING)
        weights, objection = np.ones(len(known)), None
        if data.has_workers and (data.gold == MISSING).any():
            weighed, objection = weigh_gold(data.single_labels())
            weights = weights if objection else weighed
        probabilities, truth = data.single_probabilities(blind)[known], gold.ravel()[known]
        _CHECKS[fit] = GoldCheck(known % gold.shape[1], probabilities, truth, weights, objection)
    return _CHECKS[fit]
