"""Means that hold however wrong the model is: its predictions, corrected by their misses on gold.

This is power-tuned prediction-powered inference (Angelopoulos, Duchi and Zrnic 2023) on
cross-fitted predictions (Zrnic and Candès 2024). The items of a group that lack gold have the mean

    slopes @ mean(predictors) + mean(truth - slopes @ predictors, on that group's gold).

The slopes come from regressing the truth on the predictors, so useless ones are ignored.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from crowdppl.decisions.estimation.groups import Targets, members
from crowdppl.decisions.estimation.quantities import Quantity

UNSEEN_MISSES = 0.5  # gold labels' worth of a whole miss each way, as in Jeffreys's interval
ENOUGH_MISSES = 4.0  # once so many have been seen, the unseen ones count half as much
RIDGE = 2.0  # gold labels' worth of belief that the truth is the mean of the predictors
BORROWED = 5.0  # gold labels' worth of all the groups' misses, which steady one group's variance
FAR_TAIL = 0.1  # the part of the error rate that is spent on the side of a guess


class Interval(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Regression(NamedTuple):
    """Of one column of the truth on its predictors, with an intercept for each group."""

    predicted: np.ndarray  # (item,) without the intercepts
    spread: np.ndarray  # (predictor, predictor) the slopes' covariance
    second: float  # moments of the misses
    third: float
    lost: float  # the factor by which fitting the slopes has shrunk the squared misses


def regress(
    predictors: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    group: np.ndarray,
    quantity: Quantity,
) -> Regression:
    rows = np.flatnonzero(weights)
    weight = weights[rows] * weights.sum() / (weights**2).sum()  # to the effective sample size
    code, n_predictors = np.unique(group[rows], return_inverse=True)[1], predictors.shape[1]
    table = np.column_stack([predictors[rows], truth[rows]])
    table -= (members(code) @ (weight[:, None] * table) / np.bincount(code, weight)[:, None])[code]
    x, y = table[:, :-1], table[:, -1]
    ridge = RIDGE * max(quantity.step**2 / 16, predictors.var() / 4, 1e-12)
    squares = (weight * x.T) @ x
    inverse = np.linalg.inv(squares + ridge * np.eye(n_predictors))
    slopes = inverse @ (weight * y @ x + ridge / n_predictors)
    predicted, misses = predictors @ slopes, y - x @ slopes

    # Misses are rare and lopsided, so a small sample often shows too few of them.
    middle = weight @ (truth - predicted)[rows] / weight.sum()
    worst = np.subtract(quantity.bounds, [predicted.max(), predicted.min()]) - middle
    worst = worst.clip(-quantity.step, quantity.step)
    freedom = max(weight.sum() * (1 - (code.max() + 1) / len(rows)), 1)
    lost = freedom / max(freedom - np.trace(inverse @ squares), 1)
    seen = weight @ misses**2 / max(quantity.step**2, 1e-300)
    unseen = UNSEEN_MISSES / (1 + min(seen / ENOUGH_MISSES, 1e3) ** 2)
    second, third = (
        (lost * weight @ misses**power + unseen * np.sum(worst**power))
        / (freedom + 2 * UNSEEN_MISSES)
        for power in (2, 3)
    )
    return Regression(predicted, second * inverse @ squares @ inverse, second, third, lost)


class Misses(NamedTuple):
    """What the gold within each mean shows of the predictions' misses. Arrays are (mean,)."""

    sample: sparse.csr_array  # (mean, item) weights of the gold, which sum to 1
    size: np.ndarray  # the effective number of gold labels
    mean: np.ndarray
    influence: sparse.csr_array  # (mean, item)
    second: np.ndarray  # central moments
    third: np.ndarray
    elsewhere: np.ndarray  # the mean miss on all the other gold, or NaN if there is none


def _misses_by_mean(
    misses: np.ndarray, weights: np.ndarray, means: sparse.csr_array, fit: Regression
) -> Misses:
    sampled, in_mean = means @ weights, means.sign()
    sample = sparse.diags_array(1 / sampled.clip(1e-300)) @ _times(means, weights[means.indices])
    size = np.where(sampled > 0, 1 / sample.power(2).sum(axis=1).clip(1e-300), 0)
    others = weights.sum() - in_mean @ weights
    others[others < 1e-6] = np.nan
    elsewhere = (weights @ misses - in_mean @ (weights * misses)) / others
    mean = np.where(sampled > 0, sample @ misses, elsewhere)
    influence = centred(sample, misses, mean)
    squares, cubes = (size**x * influence.power(x).sum(axis=1) for x in (2, 3))
    second = (fit.lost * squares + BORROWED * fit.second) / (size - 1 + BORROWED)
    third = (cubes + BORROWED * fit.third) / (size - 1 + BORROWED)
    has_all = np.isnan(elsewhere)
    second = np.where(has_all, np.maximum(second, fit.second), second)
    third = np.where(has_all, fit.third, third)
    return Misses(sample, size, mean, influence, second, third, elsewhere)


class Error(NamedTuple):
    """The distribution of each target's error."""

    variance: np.ndarray
    freedom: np.ndarray
    cubed: np.ndarray  # its third moment
    shared: np.ndarray  # the part of the variance that any other estimate would have too

    def reach(self, side: int, tail: np.ndarray) -> np.ndarray:
        """How far below (-1) or above (1) an estimate the truth lies with the chance `tail`."""
        t = stdtrit(self.freedom.clip(0.1, 1e6), 1 - tail)
        skew = self.cubed / (self.variance**1.5 + 1e-300)
        lean = np.clip(skew * (2 * t**2 + 1) / 6, -abs(t) / 2, abs(t) / 2)  # Edgeworth's term
        return (lean + side * t) * np.sqrt(self.variance)


def _around(value: np.ndarray, guess: np.ndarray, error: Error, coverage: float) -> np.ndarray:
    """Pratt's (1963) interval: each value is tested mostly on the side away from a guess.

    It covers whatever the guess is, provided that the two share no noise, and is shorter where the
    guess is good. A guess of NaN gives equal tails.
    """
    part = (error.shared / error.variance.clip(1e-300)).clip(0, 0.5)
    far = np.where(np.isnan(guess), 0.5, FAR_TAIL + (1 - 2 * FAR_TAIL) * part)
    offset = np.nan_to_num(guess - value) / (1 - part)  # which takes out the shared noise
    tails = np.array([far, 1 - far]) * (1 - coverage)
    return value + np.array([np.median([*error.reach(x, tails), offset], axis=0) for x in (-1, 1)])


def corrected(
    predictors: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    targets: Targets,
    quantity: Quantity,
    coverage: float,
    population: bool,
) -> Interval:
    """One column's targets. `truth` is NaN without gold, and `predictors` is (item, predictor).

    A gold item's weight is in proportion to how many items without gold it stands for.
    """
    means, signs, either = targets.means, targets.signs, abs(targets.signs)
    is_open, truth = np.isnan(truth), np.nan_to_num(truth)
    fit = regress(predictors, truth, weights, targets.group, quantity)
    misses = _misses_by_mean(truth - fit.predicted, weights, means, fit)
    unknown, counted = means @ is_open, means @ truth
    predicted = counted + means @ (is_open * fit.predicted)
    least, most = (counted + unknown * np.where(unknown > 0, x, 0) for x in quantity.bounds)
    value = signs @ (predicted + unknown * misses.mean).clip(least, most)

    # The error is that of the gold's mean miss, of the other items' own, and of the slopes.
    size = misses.size.clip(1)
    by_gold, by_luck = unknown**2 * misses.second / size, misses.second * (means.power(2) @ is_open)
    on_gold = unknown[:, None] * (misses.sample @ predictors)
    gap = signs @ (means @ (is_open[:, None] * predictors) - on_gold)
    variance = either @ (by_gold + by_luck) + np.einsum("tp,pq,tq->t", gap, fit.spread, gap)
    variance += targets.paired(sparse.diags_array(unknown) @ misses.influence).clip(-variance / 2)
    shared = either @ by_luck
    if population:
        intercept = np.zeros(targets.group.max() + 2)
        intercept[targets.group[means.indices[means.indptr[:-1]]]] = misses.mean
        filled = np.where(is_open, fit.predicted + intercept[targets.group], truth)
        shared += sampling_variance(filled, targets, quantity)
        variance += shared
    welch = either @ ((by_gold + by_luck) ** 2 / (size - 1).clip(0.1)) + 1e-300
    error = Error(
        variance, variance**2 / welch, signs @ (unknown**3 * misses.third / size**2), shared
    )

    # The guess is that the predictions miss alike in all the groups.
    guess = signs @ (predicted + unknown * (0 if targets.are_contrasts else misses.elsewhere))
    ends = _around(value, guess, error, coverage)
    is_blind = either @ ((size < 1.5) & (unknown > 0)) > 0
    ends[:, is_blind] = [[-np.inf], [np.inf]]
    if not population:
        up, down = signs.maximum(0), signs.minimum(0)
        ends = ends.clip(up @ least + down @ most, up @ most + down @ least)
    return Interval(value, *ends)


def centred(weights: sparse.csr_array, values: np.ndarray, centre: np.ndarray) -> sparse.csr_array:
    """Each (mean, item)'s weight, times how far the item's value lies from that mean's centre."""
    return _times(weights, values[weights.indices] - centre.repeat(np.diff(weights.indptr)))


def _times(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """With each stored entry multiplied by its own factor."""
    product = matrix.copy()
    product.data *= factors
    product.eliminate_zeros()
    return product


def sampling_variance(values: np.ndarray, targets: Targets, quantity: Quantity) -> np.ndarray:
    """How the targets would vary from one sample of items to the next, given all their values."""
    means, either = targets.means, abs(targets.signs)
    influence, inverse = centred(means, values, means @ values), means.power(2).sum(axis=1)
    variance = either @ influence.power(2).sum(axis=1) + targets.paired(influence)
    fewest = either.multiply(inverse).max(axis=1).toarray().ravel()
    # One unseen step keeps a sample of equal values from seeming certain.
    return variance.clip(0) / (1 - fewest).clip(1e-9) + either @ (quantity.step * inverse) ** 2
