"""A classifier and the workers, learned together."""

from dataclasses import dataclass

import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.regression import ShrunkRegression
from crowdppl.models.single_label.dawid_skene import diagonal_concentration


@dataclass(frozen=True, eq=False, repr=False)
class Raykar(ShrunkRegression[Annotations]):
    """Dawid-Skene, in which the features give each item its own prevalence.

        scale              ~ HalfNormal(3 / sqrt(features))
        weights, intercept ~ Normal(0, 1), Normal(0, 2)
        truth[i]           ~ Categorical(softmax(design[i] @ (scale * weights) + intercept))
        confusion[j, k]    ~ Dirichlet, as in `DawidSkene`
        response[n]        ~ Categorical(confusion[worker[n], truth[item[n]]])

    An item without features has the mean ones. Raykar and colleagues (2010), for two classes and
    by EM; the softmax and the priors are added.
    """

    name = "raykar"
    citation = "Raykar et al. (2010)"
    reconstructed = True
    SPREAD = 3.0
    dims = {"confusion": "response"}

    confusion: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        with plate("worker", data.n_workers, dim=-2), plate("true_class", k, dim=-1):
            confusion = sample("confusion", dist.Dirichlet(diagonal_concentration(k)))
        observe(data, self.shrunk_probabilities(data), confusion)
