"""The baseline: every vote counts the same."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model


@dataclass(frozen=True, eq=False, repr=False)
class MajorityVote(Model[Annotations]):
    """An item's probabilities are its shares of the votes, which are not calibrated."""

    name = "majority-vote"
    citation = "Condorcet (1785)"
    methods = ("count",)

    def prepared(self, data: Annotations) -> Annotations:
        """Answers given as probabilities are averaged as they are."""
        return data

    def fit_count(self, data: Annotations, run: Run) -> Posterior:
        return Posterior(data.vote_shares())

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        return new.vote_shares()
