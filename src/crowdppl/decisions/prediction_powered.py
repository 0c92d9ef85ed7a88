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

from crowdppl.decisions.groups import Targets, members
from crowdppl.decisions.quantities import Quantity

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
    means, signs = targets.means, targets.signs
    is_open, truth = np.isnan(truth), np.nan_to_num(truth)
    fit = regress(predictors, truth, weights, targets.group, quantity)
    misses = truth - fit.predicted
    unknown, sampled = means @ is_open, means @ weights
    sample = sparse.diags_array(1 / sampled.clip(1e-300)) @ means @ sparse.diags_array(weights)
    size = np.where(sampled > 0, 1 / sample.power(2).sum(axis=1).clip(1e-300), 0)
    # What the gold of the other items suggests is only a guess, on which no coverage rests.
    in_mean = means.sign()
    elsewhere = weights.sum() - in_mean @ weights
    guessed = (weights @ misses - in_mean @ (weights * misses)) / elsewhere.clip(1e-9)
    miss = np.where(sampled > 0, sample @ misses, guessed)
    counted = means @ np.where(is_open, 0, truth)
    predicted = means @ (is_open * fit.predicted)
    least, most = (counted + unknown * np.where(unknown > 0, x, 0) for x in quantity.bounds)
    value = signs @ (counted + predicted + unknown * miss).clip(least, most)

    influence = centred(sample, misses, miss)
    whole = elsewhere < 1e-6
    own = fit.lost * size**2 * influence.power(2).sum(axis=1), size**3 * influence.power(3).sum(1)
    second, third = (
        (x + BORROWED * pooled) / (size - 1 + BORROWED)
        for x, pooled in zip(own, (fit.second, fit.third), strict=True)
    )
    second, third = (
        np.where(whole, np.maximum(second, fit.second), second),
        np.where(whole, fit.third, third),
    )
    by_gold, by_luck = unknown**2 * second / size.clip(1), second * (means.power(2) @ is_open)
    gap = signs @ (
        means @ (is_open[:, None] * predictors) - unknown[:, None] * (sample @ predictors)
    )
    variance = abs(signs) @ (by_gold + by_luck) + np.einsum("tp,pq,tq->t", gap, fit.spread, gap)
    variance += targets.paired(sparse.diags_array(unknown) @ influence).clip(-variance / 2)
    shared = abs(signs) @ by_luck  # the part of the variance that no gold has a say in
    if population:
        shift = np.zeros(targets.group.max() + 2)
        shift[targets.group[means.indices[means.indptr[:-1]]]] = miss
        filled = np.where(is_open, fit.predicted + shift[targets.group], truth)
        shared += sampling_variance(filled, targets, quantity)
        variance += shared
    freedom = variance**2 / (
        abs(signs) @ ((by_gold + by_luck) ** 2 / (size - 1).clip(0.1)) + 1e-300
    )
    skew = signs @ (unknown**3 * third / size.clip(1) ** 2) / (variance**1.5 + 1e-300)

    def reach(side: int, tail: np.ndarray) -> np.ndarray:
        t = stdtrit(freedom.clip(0.1, 1e6), 1 - tail * (1 - coverage))
        lean = np.clip(skew * (2 * t**2 + 1) / 6, -abs(t) / 2, abs(t) / 2)  # Edgeworth's term
        return value + (lean + side * t) * np.sqrt(variance)

    # Pratt (1963): each value is tested with most of the error rate on the side away from a guess
    # made without this gold. Coverage is as before, and near the guess the interval is shorter.
    guess = signs @ (counted + predicted + unknown * guessed * (not targets.are_contrasts))
    part = (shared / variance.clip(1e-300)).clip(0, 0.5)
    guess -= (value - guess) * part / (1 - part)  # so that it shares no noise with the value
    far = np.where(abs(signs) @ whole == 0, FAR_TAIL + (1 - 2 * FAR_TAIL) * part, 0.5)
    low, high = (np.median([reach(x, far), guess, reach(x, 1 - far)], axis=0) for x in (-1, 1))
    is_blind = abs(signs) @ ((size < 1.5) & (unknown > 0)) > 0
    low, high = np.where(is_blind, -np.inf, low), np.where(is_blind, np.inf, high)
    if not population:
        up, down = signs.maximum(0), signs.minimum(0)
        low, high = (
            x.clip(up @ least + down @ most, up @ most + down @ least) for x in (low, high)
        )
    return Interval(value, low, high)


def centred(weights: sparse.csr_array, values: np.ndarray, centre: np.ndarray) -> sparse.csr_array:
    """Each (mean, item)'s weight, times how far the item's value lies from that mean's centre."""
    return weights @ sparse.diags_array(values) - sparse.diags_array(centre) @ weights


def sampling_variance(values: np.ndarray, targets: Targets, quantity: Quantity) -> np.ndarray:
    """How the targets would vary from one sample of items to the next, given all their values."""
    means, either = targets.means, abs(targets.signs)
    influence, inverse = centred(means, values, means @ values), means.power(2).sum(axis=1)
    variance = either @ influence.power(2).sum(axis=1) + targets.paired(influence)
    fewest = either.multiply(inverse).max(axis=1).toarray().ravel()
    # One unseen step keeps a sample of equal values from seeming certain.
    return variance.clip(0) / (1 - fewest).clip(1e-9) + either @ (quantity.step * inverse) ** 2
