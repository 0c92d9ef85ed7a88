"""`cp.class_shares`: how many of the items are in each class, allowing for workers' errors."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from crowdppl.data.one_class import top_classes
from crowdppl.decisions.census import Estimate
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.decisions.panel import Panel, has_panel, panel_of
from crowdppl.decisions.prediction_powered import (
    Interval,
    cross_predictions,
    looks_random,
    rectified,
)
from crowdppl.errors import require_share
from crowdppl.inference.conjugate.pooling import normalise
from crowdppl.inference.gold import weigh_gold
from crowdppl.models.default.weighing import CONSTANTS
from crowdppl.results.fit import Fit

COVERAGE = 0.9
FEWEST_GOLD = 10  # with fewer, an interval about the truth spans nearly everything
TRUTH, CROWDS_VIEW = "checked by gold", "the crowd's view"
UNCHECKED = "This is the crowd's view, in which a bias that the workers share counts as the truth"
BY_CHANCE = (
    1.6  # over the root of the pairs of answers: what independent errors seldom correlate by
)
# Where workers err together, a share is off by about this much of the errors that touch its class.
# It is fitted by `benchmarks/decisions.py`.
SHARED_ERROR = 0.25


def class_shares(fit: Fit, coverage: float = COVERAGE, *, population: bool = False) -> pd.DataFrame:
    """The `share` of the items that are in each class, or have each tag.

    With gold for ten or more items picked at random, the interval from `share_low` to `share_high`
    is about the truth, however wrong the workers or the model are. Otherwise it is the crowd's
    view. The table's corner (`columns.name`) says which, and `attrs["note"]` says why.

    The interval is about these items; with `population`, about all that they are a random sample
    of. Data with neither workers nor such gold get none. Beside it stand the shares of the items
    that were `labelled` so, and of the `votes`, which errors both distort.
    """
    require_fit(fit)
    require_share("coverage", coverage)
    data, fitted = fit.data, by_decision(fit, fit.truth.beliefs)
    votes = by_decision(fit, data.hold_out(gold=True).vote_shares())
    interval, doubt = _best_interval(fit, fitted, votes, coverage)
    columns = {"share": fitted.mean(axis=0)}
    if interval:
        share, n = interval.share, data.n_items
        sampling = population * ndtri((1 + coverage) / 2) * np.sqrt(share * (1 - share) + 1 / n)
        below, above = (np.hypot(end - share, sampling / np.sqrt(n)) for end in interval[1:])
        columns = {"share": share, "share_low": share - below, "share_high": share + above}
    columns |= {"labelled": _labelled(fitted), "votes": votes[data.answered_items()].mean(axis=0)}
    # One decision has a share for each class, and each tag has the share of its presence.
    names = fit.probabilities.columns
    table = pd.DataFrame({x: y.T.ravel()[-len(names) :] for x, y in columns.items()}, names)
    table = table.clip(0, 1).rename_axis(columns=CROWDS_VIEW if doubt else TRUTH)
    table.attrs["note"] = (
        f"{UNCHECKED}: {doubt}. Gold for some dozens of items picked at random would check it."
        if doubt
        else "Gold corrects these shares. They hold however wrong the workers are, provided that "
        "the gold items were picked at random."
    )
    return table


def _best_interval(
    fit: Fit, fitted: np.ndarray, votes: np.ndarray, coverage: float
) -> tuple[Interval | None, str | None]:
    """The interval, and what keeps it from being about the truth, if anything does."""
    data = fit.data
    weights = (data.gold >= 0).reshape(data.n_items, -1).astype(float)
    enough = weights.sum(axis=0) >= min(FEWEST_GOLD, data.n_items)
    if not enough.any():
        doubt = f"fewer than {FEWEST_GOLD} items have gold" if weights.any() else "there is no gold"
        return _by_the_crowd(fit, fitted, coverage), doubt
    if looks_random(data, votes):
        by_gold = rectified(cross_predictions(fit), fitted, weights, coverage)
        if enough.all():
            return by_gold, None
        otherwise = _by_the_crowd(fit, fitted, coverage) or by_gold
        doubt = f"{np.sum(~enough)} of the tags have gold on fewer than {FEWEST_GOLD} items"
        return Interval(*np.where(enough[:, None], by_gold, otherwise)), doubt

    doubt = "the gold items are unlike the others, so they were not picked at random"
    if not (by_crowd := _by_the_crowd(fit, fitted, coverage)):
        return None, doubt
    # Weights mend gold that was picked by its answers, but not by its true class. Nothing shows
    # which it was, so the weighted gold can only widen the interval.
    weights[weights > 0], objection = weigh_gold(data.single_labels())
    if objection:
        return by_crowd, doubt
    by_gold = rectified(cross_predictions(fit), fitted, weights, coverage)
    low, high = np.minimum(by_crowd.low, by_gold.low), np.maximum(by_crowd.high, by_gold.high)
    return Interval(by_crowd.share, low, high), doubt


def _by_the_crowd(fit: Fit, fitted: np.ndarray, coverage: float) -> Interval | None:
    if not has_panel(fit):
        return None
    share, variance = estimate_shares(panel_of(fit), fitted)
    margin = ndtri((1 + coverage) / 2) * np.sqrt(variance) + 0.5 / len(fitted)  # whole items
    return Interval(share, share - margin, share + margin)


def estimate_shares(panel: Panel, fitted: np.ndarray, shared: float = SHARED_ERROR) -> Estimate:
    """Shares as (decision, class), from a fit's probabilities by decision."""
    estimate = _if_independent(panel, fitted)
    votes = panel.answers.support()["item"]
    pairs = votes @ (votes - 1).clip(0) / 2
    if panel.error_correlation <= max(CONSTANTS.misfit, BY_CHANCE / np.sqrt(pairs + 1)):
        return estimate
    # No count of answers averages out what workers get wrong together, and only gold measures it.
    # The census would take it for skill, so the fit decides: its probabilities lean towards even
    # shares, and its labels away from them.
    share = (fitted.mean(axis=0) + _labelled(fitted)) / 2
    doubt = (shared * _errors(panel, fitted)) ** 2 + (share - estimate.mean) ** 2
    return Estimate(share, estimate.variance + doubt)


def _labelled(fitted: np.ndarray) -> np.ndarray:
    labels = normalise(top_classes(fitted.reshape(-1, fitted.shape[2])))
    return labels.reshape(fitted.shape).mean(axis=0)


def _if_independent(panel: Panel, fitted: np.ndarray) -> Estimate:
    """The census's shares. Items known only by their features count as the fit has them."""
    data = panel.answers
    is_blank = (data.support()["item"] == 0) & ~data.has_gold
    by_features = is_blank & (data.features is not None)
    count, variance = panel.census.for_counting().counts(~by_features)
    guessed = fitted * by_features.reshape(len(fitted), -1, 1)
    doubt = (guessed * (1 - guessed)).sum(axis=0)
    # Their own luck averages out, but a classifier is no surer than the items that taught it.
    variance = (variance + doubt * np.mean(~by_features)) / (np.mean(~by_features) ** 2 + 1e-12)
    return Estimate((count + guessed.sum(axis=0)) / len(fitted), variance / len(fitted) ** 2)


def _errors(panel: Panel, fitted: np.ndarray) -> np.ndarray:
    """The share of answers that wrongly name each class or wrongly miss it, gold items aside."""
    data = panel.answers
    mistakes = panel.usual_confusion() * (1 - np.eye(data.n_classes))
    unknown = np.mean(fitted * ~data.has_gold.reshape(len(fitted), -1, 1), axis=0)
    return unknown @ mistakes + unknown * mistakes.sum(axis=1)
