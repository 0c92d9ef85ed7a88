"""Blocked Gibbs sampling: draw every item's state, then every site."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference.chains import Schedule, sample_chains
from crowdppl.inference.conjugate.passes import Items, Totals
from crowdppl.inference.conjugate.tables import update_beliefs
from crowdppl.inference.conjugate.updates import Conjugate, Prior, Problem, Statistics, Tables
from crowdppl.inference.conjugate.variates import STREAMS, draw_statistics
from crowdppl.numerics.arrays import across_states
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import Shard
from crowdppl.numerics.loop import chain_keys
from crowdppl.numerics.streams import next_key, uniforms

FRESH_EVERY = 4  # sweeps; far from its centre, a site's overrelaxed moves can all be rejected


class State(NamedTuple):
    key: Array
    count: Array  # of the sweeps so far
    statistics: Statistics
    items: list[Array]  # by shard: beliefs given the statistics, and last the state that was drawn
    totals: Totals  # of states drawn from those beliefs


@dataclass(frozen=True)
class Gibbs:
    def step(self, state: State, problem: Problem) -> State:
        model, crowd = problem
        key, statistics, (log_prevalence, log_confusion) = _draw_sites(
            state.key, state.count, model, state.totals, state.statistics
        )
        context = Prior(log_prevalence, model.readout, state.count > 0), state.key
        beliefs, totals = crowd.visit(_draw_items, state.items, log_confusion, context)
        return State(key, state.count + 1, statistics, beliefs, totals)

    def record(self, state: State, problem: Problem) -> tuple[tuple[dict, dict], list[Array]]:
        model, crowd = problem
        kept = _values(model, state.statistics, state.totals.log_likelihood, crowd.is_worker)
        # Rao-Blackwellisation: average p(state | sites), and not the drawn states.
        return kept, [x[:, :-1] for x in state.items]


@compiled
def _draw_sites(
    key: Array, count: Array, model: Conjugate, totals: Totals, statistics: Statistics
) -> tuple[Array, Statistics, Tables]:
    factors, afresh = model.posteriors(totals, statistics), (count < 2) | (count % FRESH_EVERY == 0)
    drawn = draw_statistics(factors, key, model.by_worker, dict(statistics), afresh)
    return next_key(key), drawn, model.tables_at(drawn, len(totals.counts))


def _draw_items(shard: Shard, scores: Array, old: Array, context: tuple[Prior, Array]) -> Items:
    """Each item moves half way round a circle whose arcs are its beliefs.

    That leaves the beliefs invariant, and changes the state as often as they allow. An item's
    uniform is keyed by its number, so that no draw depends on where it is held.
    """
    (prior, key), n_states = context, scores.shape[1]
    beliefs, log_likelihood = update_beliefs(shard, scores, old[:, :-1], prior)
    numbers = shard.first_item + jnp.arange(len(beliefs), dtype=jnp.uint32)
    uniform = jax.vmap(lambda number: uniforms(key, STREAMS + number, (1,)))(numbers)
    ends, codes = _running_sums(beliefs), np.arange(n_states)
    passed = jnp.where(codes == old[:, -1:], uniform, codes < old[:, -1:])
    place = (across_states(jnp.add, passed * beliefs) + 0.5) % 1
    place = jnp.where(prior.started, place, uniform).clip(2.0**-24) * ends[:, -1:]
    state = across_states(jnp.add, (ends < place).astype(beliefs.dtype))
    drawn = (state == codes).astype(beliefs.dtype)
    return Items(jnp.hstack([beliefs, state]), drawn, log_likelihood, jnp.zeros_like(state))


def _running_sums(beliefs: Array) -> Array:
    """XLA's own way is slow on a short axis."""
    if (n_states := beliefs.shape[1]) <= 8:
        rows = np.triu(np.ones((n_states, n_states)))
        return reduce(jnp.add, (beliefs[:, at, None] * row for at, row in enumerate(rows)))
    return beliefs.cumsum(axis=1) if n_states > 64 else beliefs @ np.tri(n_states).T


@compiled
def _values(
    model: Conjugate, statistics: Statistics, log_likelihood: Array, is_worker: Array
) -> tuple[dict, dict]:
    values = {name: prior.value(statistics[name]) for name, prior in model.priors.items()}
    densities = {name: prior.log_density(statistics[name]) for name, prior in model.priors.items()}
    return values, {"lp": log_likelihood + model.total(densities, is_worker)}


def sample(
    problem: Problem, beliefs: np.ndarray, schedule: Schedule, seed: int, progress: bool | None
) -> tuple[dict, dict, np.ndarray]:
    """Return the draws, still with padding workers, their statistics and the mean beliefs."""
    model, crowd = problem
    nothing = Totals(np.zeros(crowd.table_shape), np.zeros(crowd.n_states), 0.0, 0.0, 0.0)
    items = crowd.split(np.pad(beliefs, ((0, 0), (0, 1))))
    start = 0, model.blank_statistics(len(crowd.is_worker)), items, nothing
    (values, stats), mean = sample_chains(
        Gibbs(),
        [State(key, *start) for key in chain_keys(seed, schedule.chains)],
        problem,
        # The first step only draws states from the starting beliefs.
        schedule._replace(warmup=schedule.warmup + 1),
        progress,
        is_whole=crowd.is_whole,
    )
    return values, stats, crowd.join(mean)
