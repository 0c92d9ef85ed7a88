"""Whether the gold items are a sample of the others, and what the fit says without seeing them."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import bdtr

from crowdppl.data.answers import Discrete
from crowdppl.data.one_class import largest, row_sums
from crowdppl.decisions.estimation.quantities import beliefs_of, votes_of
from crowdppl.errors import InputError
from crowdppl.inference.gold import FOLDS, weigh_gold
from crowdppl.models.single_label.majority_vote import MajorityVote
from crowdppl.results.fit import Fit

FEWEST_GOLD = 10  # with fewer, an interval about the truth spans nearly everything
FALSE_ALARMS = 0.01  # the most often that random gold is taken for uneven
_PREDICTIONS: WeakKeyDictionary[Fit, np.ndarray] = WeakKeyDictionary()  # each costs five refits


class GoldSample(NamedTuple):
    known: np.ndarray  # (item, column) which truths are known
    weights: np.ndarray  # (item, column) in proportion to the unknown ones that each stands for
    is_random: bool


def gold_sample(fit: Fit, n_columns: int, among: np.ndarray) -> GoldSample:
    """The gold among the marked items. Gold without a weight has 1, if it looks random."""
    data = fit.data
    known = (data.gold >= 0 if data.gold.ndim == 2 else data.has_gold[:, None]) & among[:, None]
    known = np.broadcast_to(known, (data.n_items, n_columns))
    given = np.full(data.n_items, np.nan) if data.gold_weight is None else data.gold_weight
    is_plain = data.has_gold & np.isnan(given) & among
    is_random = not is_plain.any() or looks_random(is_plain[among], votes_of(fit)[among])
    weights = known * np.where(np.isnan(given), is_random, given)[:, None]
    if is_random or np.count_nonzero(weights.any(axis=1)) >= FEWEST_GOLD:
        return GoldSample(known, weights, True)
    # These weights mend gold that was picked by its answers, but not by its true class.
    weights = np.zeros(data.gold.shape)
    if data.has_workers and isinstance(data, Discrete):
        raked, objection = weigh_gold(data.single_labels())
        weights[data.gold >= 0] = 0 if objection else raked
    return GoldSample(known, known * weights.reshape(data.n_items, -1), False)


def looks_random(is_gold: np.ndarray, votes: np.ndarray) -> bool:
    """Whether gold falls as by chance among the votes' winners and their levels of agreement."""
    winners = (votes == largest(votes)[:, None], votes > 0.5)
    level = votes[:, 0] if votes.shape[1] == 1 else row_sums(np.abs(votes - 0.5)).round(6)
    bands = level > np.quantile(level, [0.25, 0.5, 0.75])[:, None]
    groups = np.vstack([*(x.T for x in winners), bands, level == level.max()])
    size, found, share = is_gold.sum(), groups[:, is_gold].sum(axis=1), groups.mean(axis=1)
    tails = np.minimum(bdtr(found, size, share), bdtr(size - found, size, 1 - share))
    return bool(tails.min() > FALSE_ALARMS / (2 * len(tails)))


def cross_predictions(fit: Fit) -> np.ndarray:
    """The beliefs about every item, none of which has seen its own gold label.

    A gold item's come from the refit that hid it, and the others' are the mean over the refits, so
    that both miss alike. A fit that cannot be refitted is replaced by the vote, which is as valid.
    """
    if type(fit.model) is MajorityVote:  # which learns nothing from the gold of other items
        return votes_of(fit)
    if fit not in _PREDICTIONS:
        data, known = fit.data, np.flatnonzero(fit.data.has_gold)
        fold = np.full(data.n_items, -1)
        fold[known] = np.random.default_rng(fit.seed).permutation(len(known)) % FOLDS
        predicted = np.zeros(beliefs_of(fit).shape)
        try:
            for held in np.unique(fold[known]):
                weight = np.where(fold < 0, np.mean(fold[known] == held), fold == held)
                predicted += weight[:, None] * beliefs_of(
                    fit.refit(data.hold_out(gold=fold == held))
                )
        except InputError:
            predicted = votes_of(fit)
        _PREDICTIONS[fit] = predicted
    return _PREDICTIONS[fit]
