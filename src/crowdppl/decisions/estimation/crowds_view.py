"""Means as the crowd sees them, from joint draws of the fit's truth."""

import numpy as np
from scipy.special import stdtrit

from crowdppl.data.answers import Discrete
from crowdppl.decisions.estimation.groups import Targets
from crowdppl.decisions.estimation.prediction_powered import Interval, sampling_variance
from crowdppl.decisions.estimation.quantities import Quantity, beliefs_of
from crowdppl.inference.posterior import Run, affordable_draws
from crowdppl.kinds import model_for
from crowdppl.results.fit import Fit
from crowdppl.summaries.truth_draws import truth_draws

DRAWS = 400


def with_draws(fit: Fit) -> Fit | None:
    """A fit that has no draws of the truth borrows the default model's."""
    data = fit.data
    if not data.has_workers or (isinstance(data, Discrete) and data.single_labels().n_classes < 2):
        return None
    if fit.model.is_generative and fit.truth.beliefs.shape[1] > (not isinstance(data, Discrete)):
        return fit
    model = model_for(None, data)
    if not model.is_generative or fit.hosts > 1:
        return None
    return Fit.of(data, model, model.best_method(data), Run(fit.seed, progress=False))


def crowds_view(
    fit: Fit, targets: Targets, quantity: Quantity, coverage: float, population: bool
) -> Interval | None:
    """As (target, column)."""
    if (source := with_draws(fit)) is None:
        return None
    expected, weights = quantity.expected(beliefs_of(source)), targets.signs @ targets.means
    count = min(DRAWS, affordable_draws(beliefs_of(source).size))
    totals, doubt = [], np.zeros(expected.shape)
    for draw in map(quantity.drawn, truth_draws(source, count, fit.seed)):
        totals.append(weights @ draw)
        doubt += (draw - expected) ** 2 / count
    value, variance = weights @ expected, np.var(totals, axis=0, ddof=1)
    sampling = np.zeros(value.shape)
    if population:
        sampling = np.transpose([sampling_variance(x, targets, quantity) for x in expected.T])
        sampling += weights.power(2) @ doubt

    # The model does not know the groups, so it draws each towards the mean of all, and keeps only
    # the share `reliability` of a difference. The interval reaches to where that is undone.
    reliability = (expected.var(axis=0) + 1e-12) / (
        expected.var(axis=0) + doubt.mean(axis=0) + 1e-12
    )
    loss = 1 / reliability.clip(1e-6) - 1
    overall = weights.sum(axis=1)[:, None] * expected.mean(axis=0)
    outside = 1 - weights.sum(axis=1) ** 2 / weights.power(2).sum(axis=1) / len(expected)
    undone = value + loss * (value - overall)
    t = stdtrit(count - 1, (1 + coverage) / 2)
    half_item = quantity.step * abs(weights).max(axis=1).toarray().reshape(-1, 1) / 2
    near, far = (
        t * np.sqrt(variance * (1 + x * outside[:, None]) + sampling) + half_item for x in (0, loss)
    )
    low, high = np.minimum(value - near, undone - far), np.maximum(value + near, undone + far)
    return Interval(value, low, high)
