"""Ordered classes, which each worker reads with a bias and a spread."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.posterior import Posterior
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Ordinal(Program[Annotations]):
    """Class k stands at k on a line. A worker sees it shifted and blurred, and rounds.

        prevalence  ~ Dirichlet(1)
        cut_shift   ~ Normal(0, 0.25)         moves the cuts between classes off the halves
        bias[j]     ~ Normal(0, 0.5)          in classes
        spread[j]   ~ LogNormal(log 0.3, 0.5) the scale of logistic noise
        lapse[j]    ~ Beta(1, 9)              how often they answer at random instead
        truth[i]    ~ Categorical(prevalence), summed out

    A cumulative-link rater model after McCullagh (1980), with a discrete truth. Numbers order
    themselves; words need `cp.read(..., classes=[...])`.
    """

    name = "ordinal"
    citation = "after McCullagh (1980)"
    reconstructed = True
    methods = ("lbfgs", "nuts", "svi")
    dims = {"prevalence": "class"}

    bias: Prior = None
    spread: Prior = None
    lapse: Prior = None
    cut_shift: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        data.require_order()
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("cut", k - 1):
            shift = sample("cut_shift", dist.Normal(0.0, 0.25))
        with plate("worker", data.n_workers):
            bias = sample("bias", dist.Normal(0.0, 0.5))[:, None, None]
            spread = sample("spread", dist.LogNormal(np.log(0.3), 0.5))[:, None, None]
            lapse = sample("lapse", dist.Beta(1.0, 9.0))[:, None, None]
        cuts = np.arange(k - 1) + 0.5 + jnp.tanh(2 * shift) / 2  # tanh keeps them in order
        below = jax.nn.sigmoid((cuts - np.arange(k)[:, None] - bias) / spread)
        rounded = jnp.diff(below, prepend=0, append=1)
        observe(data, prevalence, (1 - lapse) * rounded + lapse / k)

    def worker_columns(self, posterior: Posterior, data: Annotations) -> dict[str, np.ndarray]:
        return {name: x for name, x in posterior.estimates.items() if name in {"bias", "spread"}}
