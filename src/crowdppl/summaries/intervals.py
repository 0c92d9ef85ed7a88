"""Predictive intervals for the degrees of label distributions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jax import Array
from scipy.special import betaincinv

from crowdppl.data.distributions import LabelDistributions
from crowdppl.errors import require_share
from crowdppl.inference.programs.draws import AtDraw
from crowdppl.likelihoods.distributions import zero_stand_in
from crowdppl.summaries.fitted import Fitted

DRAWS = 400


def intervals(
    fit: Fitted[LabelDistributions], items: LabelDistributions, coverage: float
) -> pd.DataFrame:
    """Each degree's mixture of Betas over the draws is matched by one Beta."""
    require_share("coverage", coverage)
    mean, square = replace(fit.draws(DRAWS).for_new_items(), data=items).mean(_moments)
    size = np.maximum(mean * (1 - mean) / np.maximum(square - mean**2, 1e-12) - 1, 1e-6)
    ends = {"low": (1 - coverage) / 2, "high": (1 + coverage) / 2}
    shapes = size * mean + 1e-12, size * (1 - mean) + 1e-12
    tables = {
        end: pd.DataFrame(betaincinv(*shapes, at), items.items, items.classes)
        for end, at in ends.items()
    }
    if not (fit.data.is_counts or fit.data.label.all()):
        tables["low"] *= tables["low"] > 2 * float(zero_stand_in(fit.data.label))
    return pd.concat(tables, axis=1)


def _moments(draw: AtDraw, key: Array) -> Array:
    return draw.likelihood()[0].moments()
