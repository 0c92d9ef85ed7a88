"""What gold labels say of a fit: its accuracy, label sets, and where to cut tag scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import credit
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError, require_share
from crowdppl.inference.gold import weigh_gold
from crowdppl.inference.orientation import GOLD_MARGIN
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted


def _fair_sample(fit: Fitted[Annotations]) -> tuple[np.ndarray, np.ndarray]:
    """The gold labels and their weights."""
    weights, objection = weigh_gold(fit.data)
    if objection:
        raise InputError(
            f"The gold labels cannot judge this fit, because {objection}. "
            "Add gold for items picked at random."
        )
    return fit.data.gold[fit.data.gold >= 0], weights


def gold_accuracy(fit: Fitted[Annotations]) -> pd.DataFrame:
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


def label_sets(fit: Fitted[Annotations], coverage: float) -> pd.DataFrame:
    require_share("coverage", coverage)
    truth, weights = _fair_sample(fit)
    of_truth = fit.out_of_fold[np.arange(len(truth)), truth]
    order = np.argsort(-of_truth)
    # The conformal quantile is among n + 1 scores: the new item's counts too.
    covered = weights[order].cumsum() / (weights.sum() + 1)
    threshold = np.concatenate([of_truth[order], [0]])[np.searchsorted(covered, coverage)]
    probabilities = fit.truth.beliefs
    sets = probabilities >= np.minimum(threshold, probabilities.max(axis=1, keepdims=True)) - 1e-9
    known = fit.data.gold >= 0
    sets[known] = probabilities[known] == 1
    return pd.DataFrame(sets, fit.data.items, fit.data.classes)


def tuned_tags(fit: Fitted[TagAnnotations]) -> pd.DataFrame:
    """Cut where the gold items have the fewest wrong tags (after Zhang and Zhou 2014).

    With five fully known items a tag, each item's cut is a ridge regression on its own scores.
    """
    data, probabilities = fit.data, fit.truth.beliefs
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
    return pd.DataFrame(
        np.where(data.gold < 0, probabilities > cut, data.gold == 1), data.items, data.tags
    )


def _best_cut(scores: np.ndarray, truth: np.ndarray, near: float) -> float:
    """Of the cuts with the fewest errors, the one closest to `near`."""
    values, level = np.unique(scores, return_inverse=True)
    cuts = np.concatenate(
        [[near, values[0] - 1e-3], (values[1:] + values[:-1]) / 2, [values[-1] + 1e-3]]
    )
    # Raising the cut past a score adds an error for each present tag, and removes one if absent.
    errors = np.concatenate([[0], np.bincount(level, 2 * truth - 1).cumsum()])
    errors = np.concatenate([[errors[np.searchsorted(values, near, "right")]], errors])
    return float(cuts[np.lexsort((abs(cuts - near), errors))[0]])


def against_gold(fit: Fitted[Annotations]) -> Iterator[Finding]:
    if fit.data.n_classes == 1 or not fit.data.has_gold.any():
        return
    if fit.posterior.by_site("draws"):  # five more runs of a sampler are for the user to ask for
        yield Finding("gold", "fit.gold_accuracy() cross-validates this fit on its gold labels.")
        return
    truth = fit.data.gold[fit.data.has_gold]
    blind = fit.apply_to(fit.data.hold_out(gold=True))[1][fit.data.has_gold]
    right = credit(blind, truth).sum()
    if len(truth) - right > GOLD_MARGIN and right < len(truth) / blind.shape[1]:
        yield Finding(
            "gold",
            f"From the answers alone, this fit gets {right:.0f} of {len(truth)} gold labels right.",
            "Check the gold. If it is right, use the default model or dawid-skene, "
            "which can learn that workers swap classes.",
        )
    try:
        table = gold_accuracy(fit)
    except InputError as objection:
        yield Finding("gold", str(objection))
        return
    rows = (
        f"{name} {mid:.1%} ({low:.1%} to {high:.1%})" for name, mid, low, high in table.itertuples()
    )
    yield Finding(
        "gold", f"Cross-validated accuracy on gold, with 90% intervals: {'; '.join(rows)}."
    )
