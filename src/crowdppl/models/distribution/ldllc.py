"""Labels whose weights correlate are drawn together, and the others pushed apart."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.basis import squared_distances
from crowdppl.data.distributions import LabelDistributions
from crowdppl.learners.linear import Objective
from crowdppl.models.distribution.sa_bfgs import SABFGS


@dataclass(frozen=True, eq=False, repr=False)
class LDLLC(SABFGS):
    """A softmax regression that draws correlated labels together.

    A softmax of linear scores. With w the weights of one label, it minimises

        sum KL + ridge / 2 * |W|² + correlation * sum over pairs of sign(corr(w, w')) |w - w'|

    Jia, Li, Liu and Zhang (2018), whose 0.1 |W|² is a `ridge` of 0.2. An intercept is added.
    """

    name = "ldllc"
    citation = "Jia, Li, Liu and Zhang (2018)"

    ridge: float = 0.2
    correlation: float = 0.01

    def objective(self, data: LabelDistributions) -> Objective:
        divergence = super().objective(data)

        def with_pairs(weights: np.ndarray) -> tuple[float, np.ndarray]:
            (loss, gradient), slopes = divergence(weights), weights[:-1]
            centred = slopes - slopes.mean(axis=0)
            signs = self.correlation * np.sign(centred.T @ centred) * (1 - np.eye(data.n_classes))
            distances = np.sqrt(squared_distances(slopes.T, slopes.T) + 1e-12)
            pulls = signs / distances
            gradient[:-1] += slopes * pulls.sum(axis=0) - slopes @ pulls
            return loss + np.sum(signs * distances) / 2, gradient

        return with_pairs
