"""What EM, mean field and Gibbs share: from counts to factors, and from scores to beliefs."""

from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference.conjugate import shards
from crowdppl.inference.conjugate.factors import Factor
from crowdppl.inference.conjugate.layout import Crowd, lay_out
from crowdppl.inference.conjugate.shards import Totals
from crowdppl.likelihoods.classes import gold_offsets, with_abstentions
from crowdppl.numerics.kernels import Shard, across_states, are_coins
from crowdppl.numerics.loop import as_arrays
from crowdppl.numerics.padding import pad, resized

MAX_TABLE_ENTRIES = 3 * 10**8  # workers x states x responses
# An entry takes about 45 bytes while fitting, so few answers must not call for huge tables.
CHEAP_TABLE_ENTRIES, TABLE_ENTRIES_AN_ANSWER = 4 * 10**7, 2000

type Statistics = Mapping[str, Array]


class Tables(NamedTuple):
    """All that the kernels need to know of a model's parameters."""

    log_prevalence: Array  # (state,)
    log_confusion: Array  # (worker, state, response), or coins (see `kernels`)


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


class Problem(NamedTuple):
    model: Conjugate
    crowd: Crowd


def prepare(model: Conjugate, data: Annotations, **layout: Any) -> Problem:
    """Lay out the answers, and pad the model to the same number of workers."""
    crowd = lay_out(data, len(model.readout), **layout)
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


class Prior(NamedTuple):
    """What an item's beliefs depend on beside its answers."""

    log_prevalence: Array  # (state,)
    readout: Array  # (state, class)
    started: Array  # False on the first pass, which only counts the starting beliefs


def update_beliefs(shard: Shard, scores: Array, old: Array, prior: Prior) -> tuple[Array, Array]:
    """Each item's posterior over states, and the log-likelihood of its answers as (item, 1)."""
    joint = scores + prior.log_prevalence + gold_offsets(shard.gold, prior.readout)
    peak = across_states(jnp.maximum, joint)
    weights = jnp.exp(joint - peak)
    total = across_states(jnp.add, weights)
    return jnp.where(prior.started, weights / total, old), peak + jnp.log(total)


def count_start(
    crowd: Crowd, update: shards.Update, beliefs: np.ndarray, readout: Array
) -> tuple[list[Array], Totals]:
    """Deal starting beliefs to the shards and count them, by the code of the later passes."""
    blank = np.zeros(crowd.table_shape, jnp.result_type(float))
    prior = Prior(np.zeros(crowd.n_states, blank.dtype), readout, np.False_)
    return shards.visit(crowd, update, crowd.split(beliefs), blank, prior)


def by_class(beliefs: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """(item, state) -> (item, class). Among a thousand classes, an idle product would be felt."""
    return beliefs if np.array_equal(readout, np.eye(len(readout))) else beliefs @ readout


def with_typical_workers(log_confusion: np.ndarray, n_workers: int) -> np.ndarray:
    """Lengthen the worker axis with the fitted workers' mean table."""
    return pad(log_confusion, n_workers, np.log(np.exp(log_confusion).mean(axis=0) + 1e-30))


def log_predict(tables: Tables, readout: np.ndarray, data: Annotations) -> np.ndarray:
    """Log class probabilities of new items. Workers past the fitted ones get their mean table."""
    known = tables.log_confusion
    crowd = lay_out(data, len(readout), coins=are_coins(known))
    if data.n_workers > len(known):
        known = with_typical_workers(known, data.n_workers)
    # Row k lists the states of class k, of which every class has as many.
    states = np.argsort(readout.argmax(axis=1), kind="stable").reshape(readout.shape[1], -1)
    context = as_arrays((tables.log_prevalence, readout, states))
    everyone = pad(known, len(crowd.is_worker))
    return shards.read(crowd, _log_posterior, everyone, context).astype(float)


def _log_posterior(shard: Shard, scores: Array, context: tuple[Array, Array, Array]) -> Array:
    log_prevalence, readout, states = context
    joint = scores + log_prevalence + gold_offsets(shard.gold, readout)
    return jax.nn.log_softmax(logsumexp(joint[:, states], axis=-1))


def most_table_entries(data: Annotations) -> int:
    limit = max(
        CHEAP_TABLE_ENTRIES, TABLE_ENTRIES_AN_ANSWER * int(data.hosts.total(data.n_answers))
    )
    return min(limit, MAX_TABLE_ENTRIES)


def check_table_size(data: Annotations, n_states: int) -> None:
    limit = most_table_entries(data)
    if (entries := data.n_workers * n_states * data.n_responses) > limit:
        raise InputError(
            f"{data.size()} make worker tables of {entries:,} entries, past the limit of "
            f"{limit:,}. Check the label and worker columns. The default model gives "
            "labels and accuracies without such tables, as one-coin does if nobody abstains."
        )
