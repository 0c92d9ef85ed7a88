"""What the methods for candidate sets that are no programs have in common."""

from dataclasses import dataclass, field

import numpy as np

from crowdppl.data.basis import Recipe, spread_rows
from crowdppl.data.partial import PartialLabels
from crowdppl.learners.neighbours import nearest
from crowdppl.models.feature_model import Predictor

TRIAL_ITEMS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class PartialMethod(Predictor[PartialLabels]):
    """Its probabilities are not calibrated, unless it says so."""

    task = "partial-label"


@dataclass(frozen=True, eq=False, repr=False)
class DistanceMethod(PartialMethod):
    """A method that rests on distances, and so on the features' scales.

    Left to itself, it standardises them unless neighbours share more candidates without.
    """

    standardise: bool | None = field(default=None, kw_only=True)  # type: ignore[assignment]

    def prepared(self, data: PartialLabels) -> PartialLabels:
        if self.standardise is not None:
            return super().prepared(data)
        return max((data.with_design(Recipe(x)) for x in (True, False)), key=_neighbours_agree)


def _neighbours_agree(data: PartialLabels) -> float:
    rows = spread_rows(data.features, TRIAL_ITEMS)
    shares, (index, _) = even_shares(data)[rows], nearest(data.design[rows], 10)
    return np.einsum("ik,ijk->", shares, shares[index])


def even_shares(data: PartialLabels) -> np.ndarray:
    """Equal confidence in each of an item's candidates."""
    sets = data.known_candidates
    return sets / sets.sum(axis=1, keepdims=True)


def as_shares(weights: np.ndarray) -> np.ndarray:
    """Normalise rows. One without any weight becomes even."""
    weights = np.where(weights.any(axis=1, keepdims=True), weights, 1.0)
    return weights / weights.sum(axis=1, keepdims=True)
