"""A softmax of linear scores, fitted by a quasi-Newton method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, log_softmax

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.learners.linear import LinearProblem, Objective, linear_scores
from crowdppl.models.distribution.method import DistributionMethod
from crowdppl.models.feature_model import zero_weights


@dataclass(frozen=True, eq=False, repr=False)
class SABFGS(DistributionMethod):
    """A softmax regression, fitted by a quasi-Newton method.

    Minimises the summed KL divergence, plus `ridge / 2 * |W|²`.

    Geng (2016). The paper has no intercept and no ridge, and is regularised only by stopping
    early. This one converges, so it has LDL-KQA's slight ridge instead.
    """

    name = "sa-bfgs"
    citation = "Geng (2016)"
    methods = ("lbfgs",)

    ridge: float = 1e-5

    def fit_lbfgs(
        self, data: LabelDistributions, run: Run, *, max_iter: int = 400, tol: float = 1e-7
    ) -> Posterior:
        solution = LinearProblem(data.design, self.ridge, curvature=1 / data.n_classes).minimise(
            self.objective(data),
            mean_weights(data),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        return self.result({"weights": solution.state}, data, solution)

    def objective(self, data: LabelDistributions) -> Objective:
        """In NumPy, since compiling it would take longer than most fits."""
        degrees = data.vote_shares()
        least = entr(degrees).sum()

        def divergence(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_p = log_softmax(linear_scores(weights, data.design), axis=1)
            excess = np.exp(log_p) - degrees
            gradient = np.vstack(
                [(excess.T.astype(np.float32) @ data.design).T, excess.sum(axis=0)]
            )
            return -np.sum(degrees * log_p) - least, gradient

        return divergence


def mean_weights(data: LabelDistributions) -> np.ndarray:
    """Weights that predict the mean distribution."""
    weights = zero_weights(data)
    weights[-1] = np.log(data.vote_shares().mean(axis=0) + 1e-9)
    return weights
