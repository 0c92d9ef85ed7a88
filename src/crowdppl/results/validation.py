"""What gold labels say of a fit: its accuracy, label sets, and where to cut tag scores."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import credit
from crowdppl.errors import InputError, require_share
from crowdppl.inference.gold import weigh_gold

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit


def can_judge(fit: "Fit") -> bool:
    """Whether there is gold of the kind that `gold_accuracy` reads, and a choice to make."""
    return (
        isinstance(fit.data, Annotations)
        and fit.data.n_classes > 1
        and bool(fit.data.has_gold.any())
    )


def _fair_sample(fit: "Fit") -> tuple[np.ndarray, np.ndarray]:
    """The gold labels and their weights."""
    if not isinstance(fit.data, Annotations):
        raise InputError("This is for single labels. For other data, see cp.compare.")
    weights, objection = weigh_gold(fit.data)
    if objection:
        raise InputError(
            f"The gold labels cannot judge this fit, because {objection}. "
            "Add gold for items picked at random."
        )
    return fit.data.gold[fit.data.gold >= 0], weights


def gold_accuracy(fit: "Fit") -> pd.DataFrame:
    truth, weights = _fair_sample(fit)
    vote = fit.data.hold_out(gold=True).vote_shares()[fit.data.has_gold]
    rows = {}
    for name, probabilities in {fit.model.name: fit.out_of_fold, "majority-vote": vote}.items():
        right, total = weights @ credit(probabilities, truth), weights.sum()
        low, high = betaincinv(right + 0.5, total - right + 0.5, [0.05, 0.95])  # Jeffreys
        accuracy = right / total
        rows[name] = (accuracy, min(low, accuracy), max(high, accuracy))
    return pd.DataFrame.from_dict(
        rows, "index", columns=["accuracy", "accuracy_low", "accuracy_high"]
    )


def label_sets(fit: "Fit", coverage: float) -> pd.DataFrame:
    require_share("coverage", coverage)
    truth, weights = _fair_sample(fit)
    of_truth = fit.out_of_fold[np.arange(len(truth)), truth]
    order = np.argsort(-of_truth)
    # The item being judged counts as one more member of the sample.
    covered = weights[order].cumsum() / (weights.sum() + 1)
    threshold = np.concatenate([of_truth[order], [0]])[np.searchsorted(covered, coverage)]
    probabilities = fit.posterior.probabilities
    sets = probabilities >= np.minimum(threshold, probabilities.max(axis=1, keepdims=True)) - 1e-9
    known = fit.data.gold >= 0
    sets[known] = probabilities[known] == 1
    return fit.data.name_probabilities(sets)


def tuned_tags(fit: "Fit") -> pd.DataFrame:
    """Cut where the gold items have the fewest wrong tags (after Zhang and Zhou 2014).

    With five fully known items a tag, each item's cut is a ridge regression on its own scores.
    """
    data, probabilities = fit.data, fit.posterior.probabilities
    if not data.has_gold.any():
        raise InputError(
            "A learned threshold needs gold tags. Pass gold= to cp.read_tags (--gold)."
        )
    gold, scores = data.gold[data.has_gold], fit.out_of_fold
    cut = overall = _best_cut(scores[gold >= 0], gold[gold >= 0], near=0.5)
    whole = (gold >= 0).all(axis=1)
    if whole.sum() >= 5 * gold.shape[1]:
        from sklearn.linear_model import Ridge

        cuts = [
            _best_cut(*item, near=overall) for item in zip(scores[whole], gold[whole], strict=True)
        ]
        cut = Ridge().fit(scores[whole], cuts).predict(probabilities)[:, None]
    return data.name_probabilities(np.where(data.gold < 0, probabilities > cut, data.gold == 1))


def _best_cut(scores: np.ndarray, truth: np.ndarray, near: float) -> float:
    """Of the cuts with the fewest errors, the one closest to `near`."""
    values, level = np.unique(scores, return_inverse=True)
    cuts = np.concatenate(
        [[near, values[0] - 1e-3], (values[1:] + values[:-1]) / 2, [values[-1] + 1e-3]]
    )
    # Passing a score makes its present tags misses, and mends its absent ones.
    errors = np.concatenate([[0], np.bincount(level, 2 * truth - 1).cumsum()])
    errors = np.concatenate([[errors[np.searchsorted(values, near, "right")]], errors])
    return float(cuts[np.lexsort((abs(cuts - near), errors))[0]])
