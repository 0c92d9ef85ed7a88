"""Workers and items both have an effect on each response."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import sample

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.single_label.hierarchical.logits import item_logits, worker_logits
from crowdppl.numerics.kernels import rows_of


@dataclass(frozen=True, eq=False, repr=False)
class LogisticRandomEffects(Program[Annotations]):
    """Hierarchical Dawid-Skene in which each item also invites its own mistakes.

        prevalence        ~ Dirichlet(1)
        logit[j, k]       = crowd_logit[k] + worker_scale[k] * worker_effect[j, k],
                            as in `HierarchicalDawidSkene`
        item_scale[k, l]  ~ HalfNormal(1)
        item_effect[i, l] ~ Normal(0, 1)
        truth[i] = k      ~ Categorical(prevalence), summed out
        response[n]       ~ softmax(logit[worker[n], k] + item_scale[k] * item_effect[item[n]])

    Paun et al. (2018), with the true class's logit pinned at 0 as in `HierarchicalDawidSkene`.
    They subtract the item's effect, which only changes its sign.
    """

    name = "logistic-random-effects"
    citation = "Paun et al. (2018)"
    methods = ("svi", "nuts")
    dims = {"prevalence": "class"}

    item_scale: Prior = None
    crowd_logit: Prior = None
    worker_scale: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        logits = rows_of(worker_logits(data), data.worker) + rows_of(item_logits(data), data.item)
        observe(data, prevalence, jax.nn.softmax(logits), per="answer")
