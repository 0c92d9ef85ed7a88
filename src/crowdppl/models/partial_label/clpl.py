"""A convex loss on the mean score of the candidates."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.learners.linear import LinearProblem, jitted
from crowdppl.models.feature_model import zero_weights
from crowdppl.models.partial_label.method import PartialMethod, even_shares


@dataclass(frozen=True, eq=False, repr=False)
class CLPL(PartialMethod):
    """A linear classifier with a convex loss on the mean score of the candidates.

    Squared hinges push the candidates' mean score above 1, and each other class's below -1.

    The loss is multiplied by `cost`, and `|W|² / 2` is added. Cour, Sapp and Taskar (2011).
    """

    name = "clpl"
    citation = "Cour, Sapp and Taskar (2011)"
    methods = ("lbfgs",)
    POSITIVE = ("cost",)

    cost: float = 0.1

    def fit_lbfgs(
        self, data: PartialLabels, run: Run, *, max_iter: int = 1000, tol: float = 1e-7
    ) -> Posterior:
        solution = LinearProblem(data.design, ridge=1 / self.cost, curvature=0.5).minimise(
            jitted(_loss, data.design, even_shares(data)),
            zero_weights(data),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        return self.result({"weights": solution.state}, data, solution)


def _loss(scores: Array, shares: Array) -> Array:
    inside = jnp.maximum(1 - (shares * scores).sum(axis=1), 0)
    outside = jnp.where(shares > 0, 0, jnp.maximum(1 + scores, 0))
    return inside**2 + (outside**2).sum(axis=1)
