"""A softmax of linear scores, fitted by improved iterative scaling."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.distribution.method import DistributionMethod
from crowdppl.models.feature_model import zero_weights
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad, round_up

ORDER = 5  # of the series for exp(u), which is right to 0.2% for |u| up to 1
NEWTON_STEPS = 3


@dataclass(frozen=True, eq=False, repr=False)
class SAIIS(DistributionMethod):
    """A softmax regression, fitted by improved iterative scaling.

    Each sweep moves every weight by the step that solves, for its feature k and label j,

        sum_i p[i, j] x[i, k] exp(step sign(x[i, k]) |x[i]|_1)
            = sum_i d[i, j] x[i, k] - ridge * (weight + step)

    The exponential is expanded, so that the sums are two matrix products; a step is cut short
    where the series would not hold. Geng (2016). The intercept and the slight ridge are added,
    so that it heads for the solution of `SABFGS`.
    """

    name = "sa-iis"
    citation = "Geng (2016)"
    methods = ("iis",)

    ridge: float = 1e-5

    def fit_iis(
        self, data: LabelDistributions, run: Run, *, max_iter: int = 5000, tol: float = 1e-3
    ) -> Posterior:
        """It stops when a sweep could move no score by `tol`."""
        # The intercept's column is sized like the others together, or it would set every step.
        unit = float(abs(data.design).sum(axis=1).mean()) / 4 or 1.0
        design = np.pad(data.design, ((0, 0), (0, 1)), constant_values=unit)
        design, degrees = (pad(x, round_up(data.n_items)) for x in (design, data.vote_shares()))
        sizes = abs(design).sum(axis=1)
        powers = [(sizes / sizes.max()) ** n / math.factorial(n) for n in range(ORDER + 1)]
        ridge = np.append(np.full(design.shape[1] - 1, self.ridge), 0)[:, None] / sizes.max() ** 2
        design /= sizes.max()
        context = design, abs(design), degrees, np.array(powers).T, ridge
        solution = iterate(
            _sweep, zero_weights(data), context, max_iter=max_iter, tol=tol, progress=run.progress
        )
        weights = np.asarray(solution.state, float) / sizes.max()
        weights[-1] *= unit
        return self.result({"weights": weights}, data, solution)


def _sweep(weights: Array, context: tuple) -> tuple[Array, Progress]:
    """The largest row of the design has an L1 norm of 1."""
    design, sizes, degrees, powers, ridge = context
    log_p = jax.nn.log_softmax(design @ weights)
    terms = jnp.exp(log_p)[:, None, :] * powers[:, :, None]  # (item, order, label)
    terms = terms.at[:, 0].add(-degrees)
    even, odd = (
        jnp.einsum("iok,if->ofk", terms[:, n::2], x) for n, x in enumerate((design, sizes))
    )
    series = [(even, odd)[n % 2][n // 2] for n in range(ORDER + 1)]
    series[:2] = series[0] + ridge * weights, series[1] + ridge
    step = jnp.zeros_like(weights)
    for _ in range(NEWTON_STEPS):
        excess = sum(x * step**n for n, x in enumerate(series))
        slope = sum(n * x * step ** (n - 1) for n, x in enumerate(series) if n)
        step = jnp.clip(step - excess / jnp.maximum(slope, 1e-30), -1, 1)
    divergence = (jax.scipy.special.xlogy(degrees, degrees) - degrees * log_p).sum()
    return weights + step, Progress(abs(step).max(), -divergence - (ridge * weights**2).sum() / 2)
