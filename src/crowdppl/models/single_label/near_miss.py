"""Grades, of which a near miss is likelier than a far one."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.posterior import Posterior
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class NearMiss(Program[Annotations]):
    """A grade is less likely the further it is from the truth, and workers lean up or down.

        prevalence   ~ Dirichlet(1)
        sharpness[j] ~ LogNormal(0, 0.7)
        lean[j]      ~ Normal(0, 0.5)
        truth[i]     ~ Categorical(prevalence), summed out
        response[n]  = r, in proportion to exp(lean[j] r - sharpness[j] |r - truth|)

    Numbers order themselves; words need `cp.read(..., classes=[...])`. The default's member for
    grades is this model with pooled workers and a learned shape of the tails.
    """

    name = "near-miss"
    citation = "crowdppl"
    methods = ("lbfgs", "nuts", "svi")
    dims = {"prevalence": "class"}

    sharpness: Prior = None
    lean: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        data.require_order()
        grades = np.arange(data.n_classes)
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(data.n_classes)))
        with plate("worker", data.n_workers):
            sharpness = sample("sharpness", dist.LogNormal(0.0, 0.7))[:, None, None]
            lean = sample("lean", dist.Normal(0.0, 0.5))[:, None, None]
        logits = lean * grades - sharpness * np.abs(grades[:, None] - grades)
        observe(data, prevalence, jax.nn.softmax(logits))

    def worker_columns(self, posterior: Posterior, data: Annotations) -> dict[str, np.ndarray]:
        return {name: x for name, x in posterior.estimates.items() if name in {"sharpness", "lean"}}
