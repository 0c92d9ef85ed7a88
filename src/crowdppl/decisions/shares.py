"""`cp.class_shares`: how many of the items are in each class, allowing for workers' errors."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import top_classes
from crowdppl.decisions.census import Estimate
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.decisions.panel import Panel, has_panel, panel_of
from crowdppl.errors import require_share
from crowdppl.inference.gold import weigh_gold
from crowdppl.models.single_label.calibration import MISFIT
from crowdppl.models.single_label.pooling import normalise
from crowdppl.results.fit import Fit

COVERAGE = 0.9
BY_CHANCE = (
    1.6  # over the root of the pairs of answers: what independent errors seldom correlate by
)
# Where workers err together, a share is off by about this much of the errors that touch its class.
# It is fitted by `benchmarks/decisions.py`.
SHARED_ERROR = 0.25


def class_shares(fit: Fit, coverage: float = COVERAGE, *, population: bool = False) -> pd.DataFrame:
    """The `share` of the items that are truly in each class, or have each tag.

    The interval from `share_low` to `share_high` is about these items; with `population`, about
    all that they are a random sample of. Data without workers get no interval. Beside it stand the
    shares of the items that were `labelled` so, and of the `votes`, which errors both distort.
    """
    require_fit(fit)
    require_share("coverage", coverage)
    data, fitted = fit.data, by_decision(fit, fit.posterior.probabilities)
    columns = {"share": fitted.mean(axis=0)}
    if has_panel(fit):
        share, variance = estimate_shares(panel_of(fit), fitted)
        variance = variance + population * (share * (1 - share) + 1 / data.n_items) / data.n_items
        margin = ndtri((1 + coverage) / 2) * np.sqrt(variance) + 0.5 / data.n_items  # whole items
        columns = {"share": share, "share_low": share - margin, "share_high": share + margin}
    columns["labelled"] = _labelled(fitted)
    votes = by_decision(fit, data.hold_out(gold=True).vote_shares())
    columns["votes"] = votes[data.answered_items()].mean(axis=0)
    # One decision has a share for each class, and each tag has the share of its presence.
    names = fit.probabilities.columns
    return pd.DataFrame({x: y.T.ravel()[-len(names) :] for x, y in columns.items()}, names).clip(
        0, 1
    )


def estimate_shares(panel: Panel, fitted: np.ndarray, shared: float = SHARED_ERROR) -> Estimate:
    """Shares as (decision, class), from a fit's probabilities by decision."""
    estimate = _if_independent(panel, fitted)
    votes = panel.answers.support()["item"]
    pairs = votes @ (votes - 1).clip(0) / 2
    if panel.error_correlation <= max(MISFIT, BY_CHANCE / np.sqrt(pairs + 1)):
        return estimate
    # No count of answers averages out what workers get wrong together, and only gold measures it.
    # The census would take it for skill, so the fit decides: its probabilities lean towards even
    # shares, and its labels away from them.
    share = (fitted.mean(axis=0) + _labelled(fitted)) / 2
    doubt = (shared * _errors(panel, fitted)) ** 2 + (share - estimate.mean) ** 2
    estimate = Estimate(share, estimate.variance + doubt)
    return _with_gold(estimate, panel.answers) if fitted.shape[1] == 1 else estimate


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


def _with_gold(estimate: Estimate, data: Annotations) -> Estimate:
    """Weigh in the votes' shares, corrected by how far they miss on a fair sample of gold."""
    weights, objection = weigh_gold(data)
    if objection:
        return estimate
    votes = data.hold_out(gold=True).vote_shares()
    missed = (data.vote_shares() - votes)[data.has_gold]
    bias, size = np.average(missed, axis=0, weights=weights), weights.sum()
    # The 1 stands for a miss that so few labels have not shown yet.
    variance = (weights @ (missed - bias) ** 2 + 1) / size**2 * np.mean(~data.has_gold)
    trust = estimate.variance / (estimate.variance + variance + 1e-30)
    share = estimate.mean + trust * (votes.mean(axis=0) + bias - estimate.mean)
    return Estimate(normalise(share.clip(0)), trust * variance)
