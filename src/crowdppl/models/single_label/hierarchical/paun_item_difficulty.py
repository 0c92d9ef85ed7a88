"""Items have effects, and workers none."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import sample

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import by_cell, observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.single_label.hierarchical.logits import crowd_logits, item_logits
from crowdppl.numerics.kernels import rows_of


@dataclass(frozen=True, eq=False, repr=False)
class PaunItemDifficulty(Program[Annotations]):
    """Each item invites its own mistakes, and all workers are alike.

        prevalence        ~ Dirichlet(1)
        crowd_logit[k, l] as in `HierarchicalDawidSkene`
        item_scale[k, l]  ~ HalfNormal(1)
        item_effect[i, l] ~ Normal(0, 1)
        truth[i] = k      ~ Categorical(prevalence), summed out
        response[n]       ~ softmax(crowd_logit[k] + item_scale[k] * item_effect[item[n]])

    The item-difficulty model of Paun et al. (2018), with the true class's logit pinned at 0 as in
    `HierarchicalDawidSkene`. `ItemDifficulty` is another model: it has workers, and one effect an
    item. Here an item's effects can stand in for its class, so labels may be far worse than
    the vote's.
    """

    name = "paun-item-difficulty"
    citation = "Paun et al. (2018)"
    methods = ("svi", "nuts")
    dims = {"prevalence": "class"}

    item_scale: Prior = None
    crowd_logit: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        log_tables = jax.nn.log_softmax(crowd_logits(data) + item_logits(data))
        cells = by_cell(log_tables)
        observe(data, prevalence, lambda label: rows_of(cells, data.item * k + label))
