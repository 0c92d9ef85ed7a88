"""The neighbours' candidate sets vote."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners import neighbours
from crowdppl.learners.neighbours import nearest
from crowdppl.models.partial_label.method import DistanceMethod, as_shares


@dataclass(frozen=True, eq=False, repr=False)
class PLKNN(DistanceMethod):
    """Each neighbour votes for all its candidates, with weight 1 - distance / summed distances.

    A fitted item is not its own neighbour. Probabilities are the shares of the votes.
    Hüllermeier and Beringer (2006).
    """

    name = "pl-knn"
    citation = "Hüllermeier and Beringer (2006)"
    methods = ("direct",)
    most_items = neighbours.MAX_ITEMS

    neighbours: int = 10

    def fit_direct(self, data: PartialLabels, run: Run) -> Posterior:
        return self.result({}, data, scores=self.scores({}, data, None))

    def scores(self, fitted: Arrays, data: PartialLabels, design: Any) -> np.ndarray:
        index, distance = nearest(data.design, self.neighbours, design)
        return np.einsum(
            "ij,ijk->ik", as_shares(1 - as_shares(distance)), data.known_candidates[index]
        )

    def link(self, scores: np.ndarray) -> np.ndarray:
        return as_shares(scores)
