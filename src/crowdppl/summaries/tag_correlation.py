"""Which tags go together, by a fit's own account."""

import numpy as np
import pandas as pd
from jax import Array

from crowdppl.data.tags import TagAnnotations
from crowdppl.inference.programs.draws import AtDraw
from crowdppl.models.multi_label.per_tag import DrawsByTag
from crowdppl.summaries.fitted import Fitted

DRAWS = 200


def tag_correlation(fit: Fitted[TagAnnotations]) -> pd.DataFrame:
    """The correlation between the true tags of a new item."""
    draws, tags = fit.draws(DRAWS), fit.data.tags
    if isinstance(draws, DrawsByTag):
        return pd.DataFrame(np.eye(len(tags)), tags, tags)
    both = draws.mean(_second_moments)
    covariance = (both + both.T) / 2 - np.outer(both.diagonal(), both.diagonal())
    spread = np.sqrt(covariance.diagonal())
    return pd.DataFrame(covariance / np.outer(spread, spread), tags, tags)


def _second_moments(draw: AtDraw, key: Array) -> Array:
    return draw.likelihood()[0].second_moments()
