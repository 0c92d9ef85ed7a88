"""Shares that hold however wrong the model is: its predictions, corrected by their misses on gold.

Power-tuned prediction-powered inference (Angelopoulos, Duchi and Zrnic 2023) on cross-fitted
predictions (Zrnic and Candès 2024). Arrays are (item, decision, class), as from `by_decision`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, stdtrit

from crowdppl.data.answers import Answers
from crowdppl.decisions.edges import by_decision
from crowdppl.errors import InputError
from crowdppl.inference.gold import FOLDS
from crowdppl.results.fit import Fit

FALSE_ALARMS = 0.01  # the most often that random gold is taken for uneven
UNSEEN_MISSES = 0.5  # gold labels' worth of the worst miss each way, as in Jeffreys's interval
POWER_PRIOR = 0.5  # the sum of squares with which the predictions' weight is pulled towards 1


class Interval(NamedTuple):
    """Shares, each as (decision, class)."""

    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


def cross_predictions(fit: Fit) -> np.ndarray:
    """Every item's probabilities, none of which has seen its own gold label.

    A gold item's come from the refit that hid it, and the others' are the mean over the refits, so
    that both miss alike. A fit that cannot be refitted is replaced by the vote, which is as valid.
    """
    data, known = fit.data, np.flatnonzero(fit.data.has_gold)
    fold = np.full(data.n_items, -1)
    fold[known] = np.random.default_rng(fit.seed).permutation(len(known)) % FOLDS
    predicted = np.zeros(fit.truth.beliefs.shape)
    try:
        for held in np.unique(fold[known]):
            refit = fit.refit(data.hold_out(gold=fold == held))
            weight = np.where(fold < 0, np.mean(fold[known] == held), fold == held)
            predicted += weight[:, None] * refit.truth.beliefs
    except InputError:
        predicted = data.hold_out(gold=True).vote_shares()
    return by_decision(fit, predicted)


def looks_random(data: Answers, votes: np.ndarray) -> bool:
    """Whether gold falls as by chance among the votes' winners and their levels of agreement."""
    agreement = votes.max(axis=2).mean(axis=1)
    groups = np.column_stack(
        [
            (votes == votes.max(axis=2, keepdims=True)).reshape(len(votes), -1),
            agreement[:, None] > np.quantile(agreement, [0.25, 0.5, 0.75]),
            agreement == agreement.max(),
        ]
    )
    size, found, share = data.has_gold.sum(), groups[data.has_gold].sum(axis=0), groups.mean(axis=0)
    tails = np.minimum(bdtr(found, size, share), bdtr(size - found, size, 1 - share))
    return bool(tails.min() > FALSE_ALARMS / (2 * len(tails)))


def rectified(
    predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray, coverage: float
) -> Interval:
    """The shares among these items. `weights` is (item, decision), and 0 where there is no gold.

    A decision's weights sum to its effective number of gold labels. The items without gold have

        share = mean(truth on gold) + power * (mean(predicted) - mean(predicted on gold)),

    where `power` is the slope of the truth on the predictions, so useless ones are ignored.
    """
    weights = weights[..., None]
    is_open = weights == 0
    size, n_open = weights.sum(axis=0).clip(3), is_open.sum(axis=0)

    def on_gold(values: np.ndarray) -> np.ndarray:
        return (weights * values).sum(axis=0)

    true_mean, predicted_mean = on_gold(truth) / size, on_gold(predicted) / size
    gap = (is_open * predicted).sum(axis=0) / n_open.clip(1) - predicted_mean
    centred = predicted - predicted_mean
    # One power for all the classes of a decision keeps their sum at 1.
    squares = on_gold(centred**2).sum(axis=1, keepdims=True) + POWER_PRIOR
    power = (on_gold(centred * truth).sum(axis=1, keepdims=True) + POWER_PRIOR) / squares
    share = true_mean + power * gap

    # Misses are rare and lopsided, so a small sample often shows too few of them.
    misses = truth - true_mean - power * centred
    ends = power * (np.array([predicted.min(axis=0), predicted.max(axis=0)]) - predicted_mean)
    worst = np.array([-ends.max(axis=0), 1 - ends.min(axis=0)]) - true_mean
    second, third = (on_gold(misses**x) + UNSEEN_MISSES * (worst**x).sum(axis=0) for x in (2, 3))
    leverage = 1 / size + 1 / n_open.clip(1) + (gap**2).sum(axis=1, keepdims=True) / squares
    error, t = np.sqrt(second / size * leverage), stdtrit(size - 2, (1 + coverage) / 2)
    skew = np.clip(third / second**1.5 * (2 * t**2 + 1) / 6, -t / 2, t / 2)  # Edgeworth's term

    counted = (~is_open * truth).sum(axis=0)
    estimate = share.clip(0) / share.clip(0).sum(axis=1, keepdims=True)
    low, high = ((estimate + (skew + x) * error).clip(0, 1) for x in (-t, t))
    return Interval(*((counted + n_open * x) / len(truth) for x in (estimate, low, high)))
