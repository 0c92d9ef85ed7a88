"""Each worker has a confusion matrix."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.orientation import starting_beliefs
from crowdppl.inference.posterior import Run
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class DawidSkene(ConjugateProgram):
    """Each worker confuses the classes in their own way.

        prevalence      ~ Dirichlet(1)
        confusion[j, k] ~ Dirichlet(1.01, but max(4, classes / 2.5) on class k)
        truth[i]        ~ Categorical(prevalence), summed out
        response[n]     ~ Categorical(confusion[worker[n], truth[item[n]]])

    Dawid and Skene (1979), doi:10.2307/2346806. The paper has no priors; for its estimates use
    EM with a flat one, `confusion=dist.Dirichlet(np.ones(classes))`.
    """

    name = "dawid-skene"
    citation = "Dawid and Skene (1979)"
    dims = {"prevalence": "class", "confusion": "response"}

    confusion: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("worker", data.n_workers, dim=-2), plate("true_class", k, dim=-1):
            confusion = sample("confusion", dist.Dirichlet(diagonal_concentration(k)))
        observe(data, prevalence, confusion)

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        return Tables(statistics["prevalence"], statistics["confusion"])


def diagonal_concentration(n_classes: int) -> np.ndarray:
    """Weight on the diagonal keeps classes from swapping; a little over 1 keeps modes off 0."""
    return np.where(np.eye(n_classes, dtype=bool), max(4.0, n_classes / 2.5), 1.01)


@starting_beliefs.register
def _oriented_shares(data: Annotations) -> np.ndarray:
    """The vote shares, unless a quick fit finds that most of them point the wrong way."""
    shares, pilot = data.vote_shares(), np.asarray(DawidSkene().start(data, Run()).beliefs)
    return shares if np.mean(shares.argmax(1) == pilot.argmax(1)) > 0.5 else pilot
