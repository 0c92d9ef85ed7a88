"""What EM, mean field and Gibbs share: from counts to the factors of the sites."""

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.factors import Factor
from crowdppl.inference.conjugate.layout import lay_out, small_workers
from crowdppl.inference.conjugate.passes import Crowd, SparseCrowd, Totals, Update
from crowdppl.inference.conjugate.tables import Prior, Tables
from crowdppl.likelihoods.classes import with_abstentions
from crowdppl.numerics.kernels import are_coins
from crowdppl.numerics.loop import as_arrays
from crowdppl.numerics.padding import resized

MOST_UNCOMPILED = 2**19  # answers x states, up to which only the sites' update is compiled

type Statistics = Mapping[str, Array]


class Conjugate(NamedTuple):
    """A model, as the kernel engines see it. A worker axis of length 1 stands for every worker."""

    tables: Callable[[Statistics], Tables]  # a `jax.tree_util.Partial`, so that jit can take it
    readout: Array  # (state, class)
    shared: Mapping[str, Factor]  # priors of the sites that all workers share
    by_worker: Mapping[str, Factor]  # priors of the sites whose first axis is the worker
    fixed: Statistics  # sites held at a value
    fixed_by_worker: Statistics

    @property
    def priors(self) -> dict[str, Factor]:
        return {**self.shared, **self.by_worker}

    def tables_at(self, statistics: Statistics, n_workers: int) -> Tables:
        """The log tables, with columns for abstentions if the data have any."""
        fixed = {
            name: jnp.broadcast_to(value, (n_workers, *value.shape[1:]))
            for name, value in self.fixed_by_worker.items()
        }
        sites = {**self.fixed, **fixed, **statistics}
        log_prevalence, log_confusion = self.tables(sites)
        log_confusion = jnp.broadcast_to(log_confusion, (n_workers, *log_confusion.shape[-2:]))
        if "abstention" in sites:
            log_confusion = with_abstentions(log_confusion, sites["abstention"], self.readout)
        return Tables(log_prevalence, log_confusion)

    def posteriors(self, totals: Totals, statistics: Statistics) -> dict[str, Factor]:
        """Each site's posterior, given the counts of states and of cells."""
        _, pull_back = jax.vjp(lambda x: self.tables_at(x, len(totals.counts)), statistics)
        (counts,) = pull_back(Tables(totals.states, totals.counts))
        return {name: prior.update(counts[name]) for name, prior in self.priors.items()}

    def total(self, terms: Mapping[str, Array], is_worker: Array) -> Array:
        """Add up one array a site, leaving out the padding workers."""
        return sum(
            ((terms[name].T * is_worker).sum() for name in self.by_worker),
            start=sum((terms[name].sum() for name in self.shared), start=jnp.zeros(())),
        )

    def blank_statistics(self, n_workers: int) -> dict[str, np.ndarray]:
        shapes = {name: x.parameter.shape for name, x in self.shared.items()}
        shapes |= {name: (n_workers, *x.parameter.shape[1:]) for name, x in self.by_worker.items()}
        return {name: np.zeros(shape, jnp.result_type(float)) for name, shape in shapes.items()}


class Problem[Layout: Crowd](NamedTuple):
    model: Conjugate
    crowd: Layout


def prepare(
    model: Conjugate, data: Annotations, *, coins: bool = False, tight: bool = False
) -> Problem:
    """Lay out the answers, and pad the model to the same number of workers."""
    n_states = len(model.readout)
    crowd: Crowd
    if coins or tight or n_states * data.hosts.total(data.n_answers) > MOST_UNCOMPILED:
        crowd = lay_out(data, n_states, coins=coins, tight=tight)
    else:
        crowd = SparseCrowd.of(data, n_states, small_workers(data, n_states * data.n_responses))
    by_worker, fixed = jax.tree.map(
        lambda x: x if len(x) == 1 else resized(x, len(crowd.is_worker)),
        (model.by_worker, model.fixed_by_worker),
    )
    return Problem(as_arrays(model._replace(by_worker=by_worker, fixed_by_worker=fixed)), crowd)


def with_workers[Value](
    sites: Mapping[str, Value], by_worker: Container[str], count: int, axis: int = 0
) -> dict[str, Value]:
    """The sites on the host, with those `by_worker` padded or cut to `count` workers."""
    return {
        name: jax.tree.map(lambda x: resized(x, count, axis), site) if name in by_worker else site
        for name, site in jax.device_get(dict(sites)).items()
    }


def coin_table(right: Array, wrong: Array, n_classes: int) -> Array:
    """Tables with `right` on the diagonal and `wrong` elsewhere."""
    return jnp.where(np.eye(n_classes, dtype=bool), right[..., None, None], wrong[..., None, None])


def written_out(tables: Callable[[Statistics], Tables], statistics: Statistics) -> Tables:
    """The tables, with any coins as whole confusion matrices."""
    log_prevalence, logs = tables(statistics)
    if are_coins(logs):
        logs = coin_table(logs[..., 0, 0], logs[..., 1, 0], len(log_prevalence))
    return Tables(log_prevalence, logs)


def count_start(
    crowd: Crowd, update: Update, beliefs: np.ndarray, readout: Array
) -> tuple[list[Array], Totals]:
    """Deal starting beliefs to the shards and count them, by the code of the later passes."""
    blank = np.zeros(crowd.table_shape, jnp.result_type(float))
    prior = Prior(np.zeros(len(readout), blank.dtype), np.asarray(readout), np.False_)
    return crowd.visit(update, crowd.split(beliefs), blank, prior)


def by_class(beliefs: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """(item, state) -> (item, class). Among a thousand classes, an idle product would be felt."""
    return beliefs if np.array_equal(readout, np.eye(len(readout))) else beliefs @ readout
