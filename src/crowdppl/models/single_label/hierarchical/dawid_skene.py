"""Workers' confusion matrices vary around the crowd's."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, sample

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.single_label.hierarchical.logits import worker_logits


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalDawidSkene(Program[Annotations]):
    """Dawid-Skene with partial pooling, so a worker with few answers resembles the crowd.

        prevalence             ~ Dirichlet(1)
        crowd_logit[k, l]      ~ Normal(-log(2 (classes - 1)), 1)    log odds of l against k
        worker_scale[k, l]     ~ HalfNormal(1)
        worker_effect[j, k, l] ~ Normal(0, 1)
        confusion[j, k]        = softmax(crowd_logit[k] + worker_scale[k] * worker_effect[j, k])

    Paun et al. (2018). They pin the last logit at 0 and centre the rest on 0. Here the true
    class's logit is pinned, so the order of the classes does not matter, and the prior expects
    two right answers in three, so classes do not swap. Diagonal entries of the sites are unused.
    """

    name = "hierarchical-dawid-skene"
    citation = "Paun et al. (2018)"
    methods = ("nuts", "svi")
    dims = {"prevalence": "class", "confusion": "worker true_class response"}

    crowd_logit: Prior = None
    worker_scale: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(data.n_classes)))
        observe(data, prevalence, deterministic("confusion", jax.nn.softmax(worker_logits(data))))
