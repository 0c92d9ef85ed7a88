"""Blocked Gibbs sampling: draw every item's state, then every site."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference.chains import sample_chains
from crowdppl.inference.conjugate import shards
from crowdppl.inference.conjugate import updates as conjugate
from crowdppl.inference.conjugate.factors import draw_statistics
from crowdppl.inference.conjugate.shards import Items, Totals
from crowdppl.inference.conjugate.updates import Conjugate, Prior, Problem, Statistics, Tables
from crowdppl.numerics.kernels import Shard
from crowdppl.numerics.loop import chain_keys


class State(NamedTuple):
    key: Array
    started: Array
    statistics: Statistics
    beliefs: list[Array]  # (item, state) by shard, given the statistics
    totals: Totals  # of states drawn from those beliefs


@dataclass(frozen=True)
class Gibbs:
    def step(self, state: State, problem: Problem) -> State:
        model, crowd = problem
        key, item_key, statistics, (log_prevalence, log_confusion) = _draw_sites(
            state.key, model, state.totals, state.statistics
        )
        context = Prior(log_prevalence, model.readout, state.started), item_key
        beliefs, totals = shards.visit(crowd, _draw_items, state.beliefs, log_confusion, context)
        return State(key, np.True_, statistics, beliefs, totals)

    def record(self, state: State, problem: Problem) -> tuple[tuple[dict, dict], list[Array]]:
        model, crowd = problem
        kept = _values(model, state.statistics, state.totals.log_likelihood, crowd.is_worker)
        # Rao-Blackwellisation: average p(state | sites), and not the drawn states.
        return kept, state.beliefs


@jax.jit
def _draw_sites(
    key: Array, model: Conjugate, totals: Totals, statistics: Statistics
) -> tuple[Array, Array, Statistics, Tables]:
    key, item_key, site_key = jax.random.split(key, 3)
    drawn = draw_statistics(model.posteriors(totals, statistics), site_key, model.by_worker)
    return key, item_key, drawn, model.tables_at(drawn, len(totals.counts))


def _draw_items(shard: Shard, scores: Array, old: Array, context: tuple[Prior, Array]) -> Items:
    """One uniform an item, keyed by its number, so that no draw depends on where it is held."""
    prior, key = context
    beliefs, log_likelihood = conjugate.update_beliefs(shard, scores, old, prior)
    numbers = shard.first_item + jnp.arange(len(beliefs), dtype=jnp.uint32)
    bits = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)[:, :1]
    below = _running_sums(beliefs)
    threshold = ((bits >> 8) + 1) * 2.0**-24 * below[:, -1:]
    drawn = jax.nn.one_hot((below < threshold).sum(axis=1), beliefs.shape[1])
    return Items(beliefs, drawn, log_likelihood, jnp.zeros_like(log_likelihood))


def _running_sums(beliefs: Array) -> Array:
    """On a short axis, a product is much the faster."""
    n_states = beliefs.shape[1]
    return beliefs.cumsum(axis=1) if n_states > 64 else beliefs @ np.tri(n_states).T


@jax.jit
def _values(
    model: Conjugate, statistics: Statistics, log_likelihood: Array, is_worker: Array
) -> tuple[dict, dict]:
    values = {name: prior.value(statistics[name]) for name, prior in model.priors.items()}
    densities = {name: prior.log_density(statistics[name]) for name, prior in model.priors.items()}
    return values, {"lp": log_likelihood + model.total(densities, is_worker)}


def sample(
    problem: Problem,
    beliefs: np.ndarray,
    *,
    seed: int,
    chains: int,
    warmup: int,
    draws: int,
    thin: int,
    progress: bool | None,
) -> tuple[dict, dict, np.ndarray]:
    """Return the draws, still with padding workers, their statistics and the mean beliefs."""
    model, crowd = problem
    nothing = Totals(np.zeros(crowd.table_shape), np.zeros(crowd.n_states), 0.0, 0.0, 0.0)
    start = np.False_, model.blank_statistics(len(crowd.is_worker)), crowd.split(beliefs), nothing
    (values, stats), mean = sample_chains(
        Gibbs(),
        [State(key, *start) for key in chain_keys(seed, chains)],
        problem,
        warmup=warmup + 1,  # the first step only draws states from the starting beliefs
        draws=draws,
        thin=thin,
        progress=progress,
        compiled=crowd.is_whole,
    )
    return values, stats, crowd.join(mean)
