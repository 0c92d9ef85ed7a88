"""Each worker has an ability for each class."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class ClassConditionalDawidSkene(ConjugateProgram):
    """A worker recognises each class at its own rate, and otherwise picks any other class.

        prevalence   ~ Dirichlet(1)
        recall[j, k] ~ Beta(4.5, 2.5)
        truth[i]     ~ Categorical(prevalence), summed out
        response[n]  = truth[item[n]] with probability recall[worker[n], truth[item[n]]]

    Pullin, Gurrin and Vukcevic (2023). The prior on recall, whose mode is 70%, is from the first
    version of their package, rater. Their prior on prevalence is Dirichlet(3).
    """

    name = "class-conditional-dawid-skene"
    citation = "Pullin, Gurrin and Vukcevic (2023)"
    dims = {"prevalence": "class"}

    recall: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("worker", data.n_workers, dim=-2), plate("true_class", k, dim=-1):
            recall = sample("recall", dist.Beta(4.5, 2.5))[..., None]
        observe(data, prevalence, jnp.where(np.eye(k, dtype=bool), recall, (1 - recall) / (k - 1)))

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        right, wrong = jnp.split(statistics["recall"], 2, axis=-1)
        k = right.shape[-2]
        log_confusion = jnp.where(np.eye(k, dtype=bool), right, wrong - np.log(k - 1))
        return Tables(statistics["prevalence"], log_confusion)
