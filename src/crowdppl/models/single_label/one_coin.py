"""Each worker has one ability."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate import Statistics, Tables
from crowdppl.inference.likelihood import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior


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
    methods = ("mean-field", "bp", "em", "gibbs", "nuts", "svi")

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
        log_prevalence = statistics["prevalence"]
        return Tables(log_prevalence, log_coin_table(statistics["ability"], len(log_prevalence)))


def coin_table(right: Array, wrong: Array, n_classes: int) -> Array:
    """Tables with `right` on the diagonal and `wrong` elsewhere."""
    return jnp.where(np.eye(n_classes, dtype=bool), right[..., None, None], wrong[..., None, None])


def log_coin_table(log_coin: Array, n_classes: int) -> Array:
    """Log tables from the logs of (ability, 1 - ability)."""
    return coin_table(log_coin[..., 0], log_coin[..., 1] - np.log(n_classes - 1), n_classes)
