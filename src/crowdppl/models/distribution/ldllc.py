"""Labels whose weights correlate are drawn together, and the others pushed apart."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.ambiguity import kqa_loss
from crowdppl.inference.linear import LinearProblem
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.distribution.method import DistributionMethod
from crowdppl.models.distribution.sa_bfgs import mean_weights


@dataclass(frozen=True, eq=False, repr=False)
class LDLLC(DistributionMethod):
    """A softmax of linear scores. With w the weights of one label, it minimises

        sum KL + ridge / 2 * |W|² + correlation * sum over pairs of sign(corr(w, w')) |w - w'|

    Jia, Li, Liu and Zhang (2018), whose 0.1 |W|² is a `ridge` of 0.2. An intercept is added.
    """

    name = "ldllc"
    citation = "Jia, Li, Liu and Zhang (2018)"
    methods = ("lbfgs",)

    ridge: float = 0.2
    correlation: float = 0.01

    def fit_lbfgs(
        self, data: LabelDistributions, run: Run, *, max_iter: int = 400, tol: float = 1e-7
    ) -> Posterior:
        solution = LinearProblem(data.design, self.ridge, curvature=1 / data.n_classes).minimise(
            _loss,
            mean_weights(data),
            *(data.vote_shares(), np.float32(self.correlation)),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        return self.result({"weights": solution.state}, data, solution)


def _loss(scores: Array, weights: Array, degrees: Array, correlation: Array) -> tuple:
    centred, products = weights - weights.mean(axis=0), weights.T @ weights
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    signed = jnp.sign(centred.T @ centred) * jnp.sqrt(jnp.maximum(squares, 0) + 1e-12)
    by_item = kqa_loss(scores, degrees, weighting=False, alignment=None)
    return by_item, correlation * jnp.triu(signed, 1).sum()
