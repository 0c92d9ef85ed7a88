"""What gold labels say of a fit: its accuracy, and label sets with a stated coverage."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from crowdppl.data.annotations import credit
from crowdppl.errors import InputError
from crowdppl.inference.gold import weigh_gold

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit


def _fair_sample(fit: "Fit") -> tuple[np.ndarray, np.ndarray]:
    """The gold labels and their weights."""
    weights, objection = weigh_gold(fit.data)
    if objection:
        raise InputError(
            f"The gold labels cannot judge this fit, because {objection}. "
            "Add gold for items picked at random."
        )
    return fit.data.gold[fit.data.gold >= 0], weights


def gold_accuracy(fit: "Fit") -> pd.DataFrame:
    truth, weights = _fair_sample(fit)
    vote = fit.data.hold_out(gold=True).vote_shares()[fit.data.gold >= 0]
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
    if not 0 < coverage < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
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
