"""Blocked Gibbs sampling: draw every item's state, then every site."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference import conjugate
from crowdppl.inference.conjugate import Problem, Statistics
from crowdppl.inference.factors import draw_statistics
from crowdppl.inference.loop import chain_keys, sample_chains


class State(NamedTuple):
    key: Array
    beliefs: Array  # (item, state), given the current statistics
    statistics: Statistics
    log_likelihood: Array


@dataclass(frozen=True)
class Gibbs:
    def step(self, state: State, problem: Problem) -> State:
        key, item_key, site_key = jax.random.split(state.key, 3)
        factors = conjugate.update_factors(
            problem, _draw_one_hot(item_key, state.beliefs), state.statistics
        )
        statistics = draw_statistics(factors, site_key)
        tables = problem.tables_at(statistics)
        beliefs, likelihood = conjugate.update_beliefs(problem.crowd, tables, problem.model.readout)
        return State(key, beliefs, statistics, likelihood)

    def record(self, state: State, problem: Problem) -> tuple[tuple[dict, dict], Array]:
        priors = problem.model.priors
        values = {name: prior.value(state.statistics[name]) for name, prior in priors.items()}
        densities = {
            name: prior.log_density(state.statistics[name]) for name, prior in priors.items()
        }
        log_joint = state.log_likelihood + conjugate.total_over_sites(problem, densities)
        # The average of the beliefs is less noisy than that of the states drawn from them.
        return (values, {"lp": log_joint}), state.beliefs


def _draw_one_hot(key: Array, beliefs: Array) -> Array:
    """One uniform an item, where `jax.random.categorical` would take one a state."""
    n_states = beliefs.shape[1]
    below = beliefs @ jnp.triu(jnp.ones((n_states, n_states)))
    threshold = (1 - jax.random.uniform(key, (len(beliefs), 1))) * below[:, -1:]
    return jax.nn.one_hot((below < threshold).sum(axis=1), n_states)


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
    """Return the draws, their statistics and the mean beliefs, all still padded."""
    start = conjugate.start(problem, beliefs)
    states = [State(key, *start, np.zeros(())) for key in chain_keys(seed, chains)]
    (values, stats), mean = sample_chains(
        Gibbs(),
        states,
        problem,
        warmup=warmup,
        draws=draws,
        thin=thin,
        progress=progress,
    )
    return values, stats, mean
