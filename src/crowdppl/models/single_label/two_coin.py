"""Each worker has a sensitivity and a specificity."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.likelihoods.classes import observe
from crowdppl.models.base import require_two_classes
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class TwoCoin(ConjugateProgram):
    """A worker is right at one rate on the second of two classes, and at another on the first.

        prevalence     ~ Dirichlet(1)
        sensitivity[j] ~ Beta(3, 1.5)    P(says the second class | it is)
        specificity[j] ~ Beta(3, 1.5)    P(says the first class | it is)
        truth[i]       ~ Categorical(prevalence), summed out

    Liu, Peng and Ihler (2012), with the prior of `OneCoin`.
    """

    name = "two-coin"
    citation = "Liu, Peng and Ihler (2012)"
    methods = ("mean-field", "bp", "em", "gibbs", "nuts", "svi")
    dims = {"prevalence": "class"}

    sensitivity: Prior = None
    specificity: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        require_two_classes(self, data, instead="dawid-skene")
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(2)))
        with plate("worker", data.n_workers):
            sensitivity = sample("sensitivity", dist.Beta(3.0, 1.5))
            specificity = sample("specificity", dist.Beta(3.0, 1.5))
        rows = jnp.array([[specificity, 1 - specificity], [1 - sensitivity, sensitivity]])
        observe(data, prevalence, jnp.moveaxis(rows, -1, 0))

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        rows = statistics["specificity"], statistics["sensitivity"][:, ::-1]
        return Tables(statistics["prevalence"], jnp.stack(rows, axis=1))
