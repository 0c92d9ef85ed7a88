"""What is averaged over items: a class's or tag's presence, a grade, or a rating."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.ratings import Ratings
from crowdppl.decisions.edges import require_fit
from crowdppl.errors import InputError
from crowdppl.results.fit import Fit
from crowdppl.truth.values import Values

MEAN = pd.Index(["mean"], name="class")
_VOTES: WeakKeyDictionary[Fit, np.ndarray] = WeakKeyDictionary()  # an estimate asks several times


class Quantity(NamedTuple):
    """A few numbers an item, as (item, column)."""

    names: pd.Index
    expected: Callable[[np.ndarray], np.ndarray]  # from the result of `beliefs_of`
    drawn: Callable[[np.ndarray], np.ndarray]  # from one draw of the truth
    bounds: tuple[float, float] = (0, 1)
    step: float = 1  # the smallest error that a label can have
    sums_to_one: bool = False


def beliefs_of(fit: Fit) -> np.ndarray:
    """Probabilities, or the posterior mean of a rating, as (item, ...)."""
    if isinstance(fit.data, Ratings):
        return fit.labels.to_numpy(float)[:, None]
    return fit.truth.beliefs


def votes_of(fit: Fit) -> np.ndarray:
    """The same by the plain vote or the plain mean, without gold."""
    if fit not in _VOTES:
        _VOTES[fit] = _votes(fit.data)
    return _VOTES[fit]


def _votes(data: Discrete | Ratings) -> np.ndarray:
    if not isinstance(data, Ratings):
        return data.hold_out(gold=True).vote_shares()
    total, count = data.by_item(np.column_stack([data.label, np.ones(data.n_answers)])).T
    return np.where(count > 0, total / count.clip(1e-9), total.sum() / count.sum())[:, None]


def presence(fit: Fit) -> Quantity:
    require_fit(fit)
    names = fit.probabilities.columns
    if fit.data.single_probabilities(fit.truth.beliefs[:1]).size > len(names):  # tags
        return Quantity(names, np.asarray, np.asarray)
    codes = np.arange(len(names))
    return Quantity(names, np.asarray, lambda truth: truth[:, None] == codes, sums_to_one=True)


def grade(fit: Fit) -> Quantity:
    if isinstance(getattr(fit, "truth", None), Values):
        return Quantity(MEAN, np.asarray, lambda truth: truth[:, None], (-np.inf, np.inf), 0)
    require_fit(fit)
    if not isinstance(fit.data, Annotations):
        raise InputError(f"Means are for grades and ratings, not for {fit.data.task} data.")
    grades = fit.data.grades()[:, None]
    bounds, step = (
        (grades.min(), grades.max()),
        np.diff(np.unique(grades)).min(initial=np.ptp(grades)),
    )
    return Quantity(MEAN, lambda x: x @ grades, lambda truth: grades[truth], bounds, step)
