"""What EM, mean field and Gibbs share: from beliefs to counts, and from tables to beliefs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference import kernels
from crowdppl.inference.factors import Factor
from crowdppl.inference.kernels import Crowd
from crowdppl.inference.likelihood import gold_offsets
from crowdppl.inference.padding import pad

MAX_TABLE_ENTRIES = 3 * 10**8  # workers x states x responses

type Statistics = Mapping[str, Array]


class Tables(NamedTuple):
    """All that the kernels need to know of a model's parameters."""

    log_prevalence: Array  # (state,)
    log_confusion: Array  # (worker, state, response)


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
            choice = logsumexp(sites["abstention"][:, None], axis=2, b=self.readout[..., None])
            log_confusion = jnp.concatenate([choice[..., :1] + log_confusion, choice[..., 1:]], -1)
        return Tables(log_prevalence, log_confusion)


class Problem(NamedTuple):
    model: Conjugate
    crowd: Crowd

    def tables_at(self, statistics: Statistics) -> Tables:
        return self.model.tables_at(statistics, len(self.crowd.is_worker))


def pose(model: Conjugate, data: Annotations, *, share_shape: bool = True) -> Problem:
    """Lay out the answers, and pad the model to the same number of workers."""
    crowd = kernels.lay_out(data, len(model.readout), share_shape=share_shape)

    def padded(array: np.ndarray) -> np.ndarray:
        return array if len(array) == 1 else pad(array, len(crowd.is_worker), fill=1)

    by_worker, fixed = jax.tree.map(padded, (model.by_worker, model.fixed_by_worker))
    return Problem(model._replace(by_worker=by_worker, fixed_by_worker=fixed), crowd)


def start(problem: Problem, beliefs: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Pad beliefs over states, and give blank statistics of the padded shapes to go with them."""
    model, crowd = problem
    statistics = {name: np.zeros(prior.parameter.shape) for name, prior in model.shared.items()}
    for name, prior in model.by_worker.items():
        statistics[name] = np.zeros((len(crowd.is_worker), *prior.parameter.shape[1:]))
    return pad(beliefs, len(crowd.gold)), statistics


def update_factors(problem: Problem, beliefs: Array, statistics: Statistics) -> dict[str, Factor]:
    """Each site's posterior, given beliefs about the items."""
    tables, pull_back = jax.vjp(problem.tables_at, statistics)
    crowd, n_responses = problem.crowd, tables.log_confusion.shape[-1]
    totals = Tables(
        kernels.across_items(crowd, beliefs), kernels.count(crowd, beliefs, n_responses)
    )
    (counts,) = pull_back(totals)
    return {name: prior.update(counts[name]) for name, prior in problem.model.priors.items()}


def log_joint(crowd: Crowd, tables: Tables, readout: Array) -> Array:
    """Log probability of each item's answers, its gold label and each state."""
    scores = kernels.score(crowd, tables.log_confusion)
    return scores + tables.log_prevalence + gold_offsets(crowd.gold, readout)


def update_beliefs(crowd: Crowd, tables: Tables, readout: Array) -> tuple[Array, Array]:
    """Each item's posterior over states, and the log-likelihood of all the answers."""
    joint = log_joint(crowd, tables, readout)
    peak = kernels.across_states(jnp.maximum, joint)
    weights = jnp.exp(joint - peak)
    total = kernels.across_states(jnp.add, weights)
    return weights / total, (crowd.has_data * (peak + jnp.log(total))[:, 0]).sum()


def total_over_sites(problem: Problem, terms: Mapping[str, Array]) -> Array:
    """Add up one array a site, leaving out the padding workers."""
    model, is_worker = problem.model, problem.crowd.is_worker
    return sum(
        ((terms[name].T * is_worker).sum() for name in model.by_worker),
        start=sum((terms[name].sum() for name in model.shared), start=jnp.zeros(())),
    )


def unpad[Value](
    model: Conjugate, sites: Mapping[str, Value], n_workers: int, axis: int = 0
) -> dict[str, Value]:
    """Bring sites to the host, without the padding workers."""
    real = (slice(None),) * axis + (slice(n_workers),)
    return {
        name: jax.tree.map(lambda x: x[real], value) if name in model.by_worker else value
        for name, value in jax.device_get(dict(sites)).items()
    }


def with_typical_workers(log_confusion: np.ndarray, n_workers: int) -> np.ndarray:
    """Lengthen the worker axis with the fitted workers' mean table."""
    return pad(log_confusion, n_workers, np.log(np.exp(log_confusion).mean(axis=0) + 1e-30))


def log_predict(tables: Tables, readout: np.ndarray, data: Annotations) -> np.ndarray:
    """Log class probabilities of new items. Workers past the fitted ones get their mean table."""
    crowd, known = kernels.lay_out(data, len(readout)), tables.log_confusion
    if data.n_workers > len(known):
        known = with_typical_workers(known, data.n_workers)
    everyone = tables._replace(log_confusion=pad(known, len(crowd.is_worker)))
    # Row k lists the states of class k, of which every class has as many.
    states = np.argsort(readout.argmax(axis=1), kind="stable").reshape(readout.shape[1], -1)
    return np.asarray(_log_posterior(crowd, everyone, readout, states), float)[: data.n_items]


@jax.jit
def _log_posterior(crowd: Crowd, tables: Tables, readout: Array, states: Array) -> Array:
    return jax.nn.log_softmax(logsumexp(log_joint(crowd, tables, readout)[:, states], axis=-1))


def check_table_size(data: Annotations, n_states: int) -> None:
    if (entries := data.n_workers * n_states * data.n_responses) > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{data.size()} make worker tables of {entries:,} entries, past the limit of "
            f"{MAX_TABLE_ENTRIES:,}. Check the label and worker columns, or use majority-vote."
        )


def with_parameters(model: Conjugate, parameters: Mapping[str, np.ndarray]) -> dict[str, Factor]:
    """Rebuild fitted factors from their saved parameters."""
    return {name: replace(model.priors[name], parameter=x) for name, x in parameters.items()}
