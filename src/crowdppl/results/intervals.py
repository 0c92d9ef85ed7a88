"""Predictive intervals for the degrees of label distributions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jax import Array
from scipy.special import betaincinv

from crowdppl.data.distributions import LabelDistributions
from crowdppl.errors import InputError, require_share
from crowdppl.inference.programs.tracing import count_draws, likelihood_in, replay
from crowdppl.likelihoods.distributions import zero_stand_in

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit

DRAWS = 400


def intervals(fit: "Fit", items: Any, coverage: float) -> pd.DataFrame:
    """Each degree's mixture of Betas over the draws is matched by one Beta."""
    if not isinstance(items, LabelDistributions):
        raise InputError("Intervals are for label distributions. For labels, see label_sets.")
    require_share("coverage", coverage)
    draws = fit.program.flat_draws(fit.posterior, fit.data, most=DRAWS)
    blocks = replay(_moments, fit.program, items, draws)
    mean, square = sum(block.sum(0, float) for block in blocks) / np.array(count_draws(draws))
    size = np.maximum(mean * (1 - mean) / np.maximum(square - mean**2, 1e-12) - 1, 1e-6)
    ends = {"low": (1 - coverage) / 2, "high": (1 + coverage) / 2}
    shapes = size * mean + 1e-12, size * (1 - mean) + 1e-12
    tables = {end: items.name_probabilities(betaincinv(*shapes, at)) for end, at in ends.items()}
    if not (fit.data.is_counts or fit.data.label.all()):
        tables["low"] *= tables["low"] > 2 * float(zero_stand_in(fit.data.label))
    return pd.concat(tables, axis=1)


def _moments(run: Callable, data: Any, key: Array) -> Array:
    return likelihood_in(run(data))[0].moments()
