"""Workers and items each have a table of log odds."""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Run
from crowdppl.likelihoods.classes import LogRows, observe, safe_log
from crowdppl.models.program import Program
from crowdppl.numerics.kernels import rows_of

RIDGE = 0.25  # times the number of classes squared


@dataclass(frozen=True, eq=False, repr=False)
class MinimaxEntropy(Program[Annotations]):
    """Each worker and each item has a table of log odds, and the two add up.

    The dual of regularised minimax conditional entropy, whose ridge penalties are priors.

        worker_effect[j] ~ Normal(0, worker_scale)
        item_effect[i]   ~ Normal(0, item_scale)
        truth[i]         ~ Categorical(even), summed out
        response[n]      ~ softmax((worker_effect[worker[n]] + item_effect[item[n]])[truth])

    With `ordinal=True` an effect has four numbers for each cut between neighbouring classes, one
    for each side that the truth and the response can fall on.

    Zhou et al. (2012, 2014). The scales follow their rule with gamma = 1/4: a precision of
    classes^2 / 4 for workers, times items / workers for items. `skill` is an addition to the
    log odds of every right answer. At their 0 the ridge shrinks a worker with few answers to
    guessing, and nothing keeps the classes from swapping.
    """

    name = "minimax-entropy"
    citation = "Zhou et al. (2012, 2014)"
    methods = ("lbfgs", "nuts", "svi")
    dims = {}  # completed below, since the effects' axes depend on `ordinal`

    ordinal: bool = False
    skill: float = 0.25
    worker_scale: float | None = None
    item_scale: float | None = None

    def __post_init__(self) -> None:
        axes = "cut true_side response_side" if self.ordinal else "true_class response"
        dims = {"abstention": "choice", "worker_effect": axes, "item_effect": axes}
        object.__setattr__(self, "dims", dims)

    def adapted(self, data: Annotations, run: Run) -> Self:
        """Fix the scales, so that new data of another size are predicted under the same prior."""
        worker_scale = self.worker_scale or (RIDGE * data.n_classes**2) ** -0.5
        item_scale = self.item_scale or worker_scale * (data.n_workers / data.n_items) ** 0.5
        if min(worker_scale, item_scale) < 0:
            raise InputError("worker_scale and item_scale must be positive.")
        return replace(self, worker_scale=worker_scale, item_scale=item_scale)

    def program(self, data: Annotations) -> None:
        k, scales = data.n_classes, self.adapted(data, Run())
        if self.ordinal:
            data.require_order()
        with plate("worker", data.n_workers):
            by_worker = self._odds("worker_effect", scales.worker_scale, k)
        with plate("item", data.n_items):
            by_item = self._odds("item_effect", scales.item_scale, k)
        skill = jnp.exp(np.eye(k) * self.skill)
        observe(data, np.ones(k) / k, _product(data, skill * by_worker, by_item))

    def _odds(self, site: str, scale: float | None, k: int) -> Array:
        shape = (k - 1, 2, 2) if self.ordinal else (k, k)
        effect = sample(site, dist.Normal(0.0, scale).expand(shape).to_event())
        if self.ordinal:
            side = np.eye(2)[
                (np.arange(k) >= np.arange(1, k)[:, None]).astype(int)
            ]  # (cut, class, side)
            effect = jnp.einsum("ncab,ckalb->nkl", effect, np.einsum("cka,clb->ckalb", side, side))
        return jnp.exp(effect)


def _product(data: Annotations, by_worker: Array, by_item: Array) -> LogRows:
    """Response probabilities in proportion to a worker's table of odds times an item's."""
    k = data.n_classes
    totals = (rows_of(by_worker, data.worker) * rows_of(by_item, data.item)).sum(-1)
    worker_cells, item_cells = (x.swapaxes(1, 2).reshape(-1, k) for x in (by_worker, by_item))

    def log_rows(label: Array) -> Array:
        odds = rows_of(worker_cells, data.worker * k + label) * rows_of(
            item_cells, data.item * k + label
        )
        return safe_log(odds / totals)

    return log_rows
