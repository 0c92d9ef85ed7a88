"""`cp.next_gold`: which items should get a gold label, and how many."""

from bisect import bisect_left
from numbers import Integral, Real

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import stdtrit

from crowdppl.data.answers import GOLD_WEIGHT
from crowdppl.data.names import MISSING
from crowdppl.decisions.estimation.estimates import COVERAGE, quantity_of
from crowdppl.decisions.estimation.gold_sample import (
    FEWEST_GOLD,
    GoldSample,
    cross_predictions,
    gold_sample,
)
from crowdppl.decisions.estimation.groups import Grouping, Targets, each_group
from crowdppl.decisions.estimation.prediction_powered import regress
from crowdppl.decisions.estimation.quantities import Quantity, beliefs_of, votes_of
from crowdppl.errors import InputError, counted, require_share, require_whole
from crowdppl.results.fit import Fit
from crowdppl.truth.scores import Scores

PILOT = 30  # gold labels, from which the size of the misses is measured and not assumed
EVEN = 0.4  # of the picks go evenly, since a model that is wrong is often sure


def next_gold(
    fit: Fit,
    n: int | None = None,
    *,
    width: float | None = None,
    by: Grouping | None = None,
    of: str | None = None,
    coverage: float = COVERAGE,
    seed: int = 0,
) -> pd.DataFrame:
    """Items to give a gold label, drawn at random with more chance where the fit is unsure.

    Add a column `label`, or `tags`, and pass the table as `gold=`. Its `gold_weight` makes up for
    the unequal chances, so keep it. `attrs["width"]` is the width to expect, and `attrs["note"]`
    says what that rests on.

    Args:
        n: How many to pick.
        width: Instead of `n`: as many as bring each interval of `class_shares`, from its low to
            its high end, down to this.
        by: Groups, as for `class_shares`. Small ones get as many labels as large ones.
        of: `"mean"` to plan for `mean_grades`.
    """
    quantity = quantity_of(fit, of)
    if isinstance(fit.truth, Scores):
        raise InputError("Gold corrects no mean of scores. For more votes, see cp.next_pairs.")
    require_share("coverage", coverage)
    require_whole("seed", seed, 0, Integral)
    if (n is None) == (width is None):
        raise InputError("Give either n (-n), how many items to pick, or width (--width).")
    targets = each_group(fit.data, by)
    sample = gold_sample(fit, len(quantity.names), targets.group != MISSING)
    is_open = (targets.group != MISSING) & ~fit.data.has_gold
    is_measured = sample.is_random and np.count_nonzero(sample.weights, axis=0).min() >= PILOT
    doubt = _doubt(fit, quantity)
    if is_measured:
        doubt = misses = _measured_misses(fit, doubt, sample, targets, quantity)
    else:  # as if the answers told nothing
        spread = quantity.expected(beliefs_of(fit)).var(axis=0) + doubt.mean(axis=0)
        misses = np.broadcast_to(spread, doubt.shape)
    size = np.sqrt(doubt.sum(axis=1) + 1e-12)
    priority = (EVEN + (1 - EVEN) * size / size.mean()) * targets.means.sum(axis=0) * is_open
    earlier = sample.weights.mean(axis=1) * sample.is_random

    def width_with(count: int) -> float:
        return _width(_chances(priority, count), earlier, misses, targets, quantity, coverage)

    if n is None:
        if not (isinstance(width, Real) and float(width) > 0):
            raise InputError(f"width must be a number above 0, not {width!r}.")
        n = bisect_left(range(is_open.sum()), True, key=lambda x: width_with(x) <= float(width))
    require_whole("n", n, 0, Integral)
    n = min(int(n), int(is_open.sum()))
    chance = _chances(priority, n)
    rows = _systematic_sample(chance, n, np.random.default_rng([seed, fit.data.has_gold.sum()]))
    table = pd.DataFrame({GOLD_WEIGHT: _weights(chance)[rows]}, fit.data.items[rows])
    table = fit.data.with_kept(table, rows)
    table.attrs = {"width": width_with(n), "note": _note(n, width_with(n), is_measured)}
    return table


def _doubt(fit: Fit, quantity: Quantity) -> np.ndarray:
    """Each item's variance as (item, column), by a fit that has not seen its gold."""
    if not quantity.step:  # ratings
        variance = fit.truth.doubt.to_numpy()[:, None] ** 2
        return np.where(fit.data.has_gold[:, None], np.median(variance), variance)
    beliefs = cross_predictions(fit) if fit.data.has_gold.sum() >= PILOT else beliefs_of(fit)
    if len(quantity.names) == beliefs.shape[1]:
        return beliefs * (1 - beliefs)
    grades = quantity.drawn(np.arange(beliefs.shape[1]))
    return (beliefs @ grades**2 - (beliefs @ grades) ** 2).clip(0)


def _measured_misses(
    fit: Fit, doubt: np.ndarray, sample: GoldSample, targets: Targets, quantity: Quantity
) -> np.ndarray:
    """Each item's squared miss, as a line in its doubt that is fitted to the gold."""
    truth, *predictors = map(
        quantity.expected, (beliefs_of(fit), cross_predictions(fit), votes_of(fit))
    )
    misses = np.empty(doubt.shape)
    for at, weights in enumerate(sample.weights.T):
        columns = np.column_stack([x[:, at] for x in predictors])
        found = regress(columns, truth[:, at], weights, targets.group, quantity)
        miss, rows = truth[:, at] - found.predicted, weights > 0
        terms = np.column_stack([np.ones(len(doubt)), doubt[:, at]])
        line = terms @ nnls(terms[rows], (miss[rows] - np.average(miss, weights=weights)) ** 2)[0]
        line += found.second / 4 + 1e-12  # a few dozen labels say little of where the misses lie
        misses[:, at] = line * found.second / line.mean()
    return misses


def _chances(priority: np.ndarray, count: int) -> np.ndarray:
    """In proportion to the priorities, but at most 1, and summing to `count`."""
    ranked = np.sort(priority)[::-1]
    scales = (count - np.arange(count)) / ranked[::-1].cumsum()[::-1][:count]
    return np.minimum(priority * scales.max(initial=0), 1)


def _weights(chance: np.ndarray) -> np.ndarray:
    """The odds against being picked, scaled to a mean of 1 so that rounds can be pooled."""
    odds = np.divide(1 - chance, chance, out=np.zeros(len(chance)), where=chance > 0)
    return odds * chance.sum() / max(chance @ odds, 1e-9)


def _systematic_sample(chance: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Exactly `count` positions, each with its chance, in random order."""
    order = rng.permutation(np.flatnonzero(chance))
    picked = np.searchsorted(chance[order].cumsum(), rng.random() + np.arange(count))
    return order[picked.clip(max=len(order) - 1)]


def _width(
    chance: np.ndarray,
    earlier: np.ndarray,
    misses: np.ndarray,
    targets: Targets,
    quantity: Quantity,
    coverage: float,
) -> float:
    """The widest interval to expect. `earlier` has the weights of the gold that there is."""
    if np.count_nonzero(earlier) + chance.sum() < min(FEWEST_GOLD, np.count_nonzero(chance) or 1):
        return np.inf
    means, new = targets.means, _weights(chance)
    left = (chance > 0) * (1 - chance) if chance.any() else earlier == 0
    first, second = (means.sign() @ (earlier**x + chance * new**x) for x in (1, 2))
    if not (is_open := (unknown := means @ left) > 1e-9).any():
        return 0.0
    size = (first**2 / second.clip(1e-12))[is_open]
    squares = means.sign() @ ((earlier**2 + chance * new**2)[:, None] * misses)
    variance = (unknown / first.clip(1e-12))[:, None] ** 2 * squares
    variance = (variance + means.power(2) @ (left[:, None] * misses)).max(axis=1)[is_open]
    variance += (quantity.step * unknown[is_open] / size.clip(1)) ** 2 / 2  # the unseen misses
    return float(np.max(2 * stdtrit((size - 2).clip(0.1), (1 + coverage) / 2) * np.sqrt(variance)))


def _note(n: int, width: float, is_measured: bool) -> str:
    picked = f"Picked {counted(n, 'item')}."
    if not np.isfinite(width):
        return f"{picked} An interval about the truth needs {FEWEST_GOLD} gold labels."
    if is_measured:
        return f"{picked} By the gold so far, intervals will then be about {width:.3g} wide."
    return (
        f"{picked} Intervals will then be about {width:.3g} wide if the workers are no help, and "
        f"narrower if they are. With {PILOT} or more random gold labels, that is measured."
    )
