"""Mean scores of groups of compared items, and their differences."""

import numpy as np
from scipy.special import ndtri

from crowdppl.data.codes import MISSING
from crowdppl.decisions.estimation.groups import Targets
from crowdppl.decisions.estimation.prediction_powered import Interval, sampling_variance
from crowdppl.decisions.estimation.quantities import Quantity
from crowdppl.decisions.leaderboard import scores_of
from crowdppl.errors import InputError, examples
from crowdppl.results.fit import Fit


def mean_scores(
    fit: Fit, targets: Targets, quantity: Quantity, coverage: float, population: bool
) -> Interval:
    """As (target, 1), from the joint draws."""
    truth, is_grouped = scores_of(fit, needs_draws=True), targets.group != MISSING
    part = fit.data.part
    if (is_apart := is_grouped & (part != part[is_grouped].min())).any():
        raise InputError(
            f"No votes link {examples(fit.data.items[is_apart], 3)} to the other items, so their "
            "scores cannot be averaged together. Give groups to the items of one part only."
        )
    scores = np.nan_to_num(truth.beliefs)
    draws = targets.signs @ (targets.means @ scores)
    value, variance = draws.mean(axis=1), draws.var(axis=1)
    if population:
        variance += sampling_variance(scores.mean(axis=1, dtype=float), targets, quantity)
    margin = ndtri((1 + coverage) / 2) * np.sqrt(variance)
    return Interval(*np.array([value, value - margin, value + margin])[..., None])
