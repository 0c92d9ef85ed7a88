"""A softmax of linear scores, fitted by a quasi-Newton method."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.ambiguity import kqa_loss
from crowdppl.inference.linear import LinearProblem
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.distribution.method import DistributionMethod
from crowdppl.models.feature_model import zero_weights


@dataclass(frozen=True, eq=False, repr=False)
class SABFGS(DistributionMethod):
    """Minimises the summed KL divergence, plus `ridge / 2 * |W|²`.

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
            divergence,
            mean_weights(data),
            *(data.vote_shares(), False),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        return self.result({"weights": solution.state}, data, solution)


def divergence(scores: Array, weights: Array, degrees: Array, weighting: Array) -> tuple:
    return kqa_loss(scores, degrees, weighting=weighting, alignment=None), 0.0


def mean_weights(data: LabelDistributions) -> np.ndarray:
    """Weights that predict the mean distribution."""
    weights = zero_weights(data)
    weights[-1] = np.log(data.vote_shares().mean(axis=0) + 1e-9)
    return weights
