"""The mean distribution of the nearest items."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners import neighbours
from crowdppl.learners.neighbours import nearest
from crowdppl.models.distribution.method import DistributionMethod


@dataclass(frozen=True, eq=False, repr=False)
class AAKNN(DistributionMethod):
    """An item gets the mean distribution of its nearest neighbours.

    Geng (2016). A fitted item is among its own neighbours. It can predict exact zeros.
    """

    name = "aa-knn"
    citation = "Geng (2016)"
    methods = ("direct",)
    most_items = neighbours.MAX_ITEMS

    neighbours: int = 5

    def fit_direct(self, data: LabelDistributions, run: Run) -> Posterior:
        """The fitted items' own predictions cost more than anything here, so they wait."""
        return Posterior()

    def scores(self, fitted: Arrays, data: LabelDistributions, design: np.ndarray) -> np.ndarray:
        return data.vote_shares()[nearest(data.design, self.neighbours, design)[0]].mean(axis=1)

    def link(self, scores: np.ndarray) -> np.ndarray:
        return scores
