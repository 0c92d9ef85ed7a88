"""Workers and items both have effects."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import deterministic, plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import by_cell, observe, safe_log
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.single_label.hierarchical.logits import worker_logits
from crowdppl.numerics.kernels import rows_of


@dataclass(frozen=True, eq=False, repr=False)
class ItemDifficulty(Program[Annotations]):
    """Hierarchical Dawid-Skene in which a hard item raises every worker's odds of an error.

        confusion[j, k]  as in `HierarchicalDawidSkene`: worker j on an average item
        item_scale       ~ HalfNormal(0.5)
        difficulty[i]    ~ Normal(0, 1)
        response[n]      ~ confusion[worker[n], truth], with the odds of each error
                           multiplied by exp(item_scale * difficulty[item[n]])

    Not the model of this name in Paun et al. (2018), which ignores the workers and is
    `PaunItemDifficulty`. It follows their `LogisticRandomEffects`, whose items have an effect on
    each response. Such effects can stand in for the class itself, which then stops meaning what
    the workers mean by it; one effect an item cannot.
    """

    name = "item-difficulty"
    citation = "after Paun et al. (2018)"
    reconstructed = True
    methods = ("svi", "nuts")
    dims = {"prevalence": "class", "confusion": "worker true_class response"}

    item_scale: Prior = None
    crowd_logit: Prior = None
    worker_scale: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        confusion = deterministic("confusion", jax.nn.softmax(worker_logits(data)))
        scale = sample("item_scale", dist.HalfNormal(0.5))
        with plate("item", data.n_items):
            difficulty = sample("difficulty", dist.Normal(0.0, 1.0))
        log_odds = scale * difficulty
        odds = rows_of(jax.lax.optimization_barrier(jnp.exp(log_odds)), data.item)[:, None]
        right = rows_of(jax.lax.optimization_barrier((confusion * np.eye(k)).sum(-1)), data.worker)
        cells = by_cell(safe_log(confusion))

        def log_rows(label: Array) -> Array:
            tilt = jnp.where(label[:, None] == np.arange(k), 0, jnp.log(odds))
            chosen = rows_of(cells, data.worker * k + label) + tilt
            return chosen - jnp.log(right + (1 - right) * odds)

        observe(data, prevalence, log_rows)
