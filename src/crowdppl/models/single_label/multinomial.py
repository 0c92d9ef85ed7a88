"""All workers share one confusion matrix."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior
from crowdppl.models.single_label.dawid_skene import diagonal_concentration


@dataclass(frozen=True, eq=False, repr=False)
class Multinomial(ConjugateProgram):
    """All workers confuse the classes in the same way: Dawid-Skene, completely pooled.

        prevalence         ~ Dirichlet(1)
        crowd_confusion[k] ~ Dirichlet, as in `DawidSkene`
        truth[i]           ~ Categorical(prevalence), summed out
        response[n]        ~ Categorical(crowd_confusion[truth[item[n]]])

    The multinomial model of Paun et al. (2018). Their prior is flat, which lets classes swap.
    """

    name = "multinomial"
    citation = "Paun et al. (2018)"
    dims = {"prevalence": "class", "crowd_confusion": "response"}

    crowd_confusion: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("true_class", k):
            confusion = sample("crowd_confusion", dist.Dirichlet(diagonal_concentration(k)))
        observe(data, prevalence, confusion)

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        return Tables(statistics["prevalence"], statistics["crowd_confusion"])
