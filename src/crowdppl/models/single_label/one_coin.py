"""Each worker has one ability."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics, coin_table
from crowdppl.inference.posterior import Posterior
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior
from crowdppl.models.workers import Accuracy


@dataclass(frozen=True, eq=False, repr=False)
class OneCoin(ConjugateProgram):
    """A worker is right with their own probability, and otherwise picks any other class.

        prevalence  ~ Dirichlet(1)
        ability[j]  ~ Beta(3, 1.5)
        truth[i]    ~ Categorical(prevalence), summed out
        response[n] = truth[item[n]] with probability ability[worker[n]]

    Liu, Peng and Ihler (2012). Their Beta(2, 1) has the same mean, but its mode at 1 lets EM
    trust a worker infinitely.
    """

    name = "one-coin"
    citation = "Liu, Peng and Ihler (2012)"
    methods: ClassVar[tuple[str, ...]] = ("mean-field", "bp", "em", "gibbs", "nuts", "svi")
    has_coins = True
    dims = {"prevalence": "class"}

    ability: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("worker", data.n_workers):
            ability = sample("ability", dist.Beta(3.0, 1.5))
        observe(data, prevalence, coin_table(ability, (1 - ability) / (k - 1), k))

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        return coins(statistics["prevalence"], statistics["ability"])

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy | None:
        if "ability" not in posterior.estimates:
            return None
        beta, draws = posterior.factors.get("ability"), posterior.draws.get("ability")
        return Accuracy(posterior.estimates["ability"], beta, draws)


def coins(log_prevalence: Array, log_coin: Array) -> Tables:
    """Tables from the logs of each worker's (ability, 1 - ability)."""
    shared_by = np.array([1, len(log_prevalence) - 1])
    return Tables(log_prevalence, (log_coin - np.log(shared_by))[..., None])
