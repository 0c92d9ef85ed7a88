"""EM and mean field: one loop, and three ways to summarise a site's posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference import conjugate
from crowdppl.inference.conjugate import Problem, Statistics, Tables
from crowdppl.inference.factors import Factor
from crowdppl.inference.kernels import across_states
from crowdppl.inference.loop import Progress, Solution, iterate

type Rule = Callable[[Factor, Factor], tuple[Array, Array]]


def em(posterior: Factor, prior: Factor) -> tuple[Array, Array]:
    """The mode. The objective is the log joint density of the parameters and the answers."""
    mode = posterior.mode()
    return mode, prior.log_density(mode)


def mean_field(posterior: Factor, prior: Factor) -> tuple[Array, Array]:
    """The expected statistic. The objective is the evidence lower bound."""
    expected = posterior.expected()
    return expected, prior.log_density(expected) + posterior.entropy()


def first_order(posterior: Factor, prior: Factor) -> tuple[Array, Array]:
    """log E p in place of E log p: EM under a prior with one more count in every cell."""
    mean = posterior.mean()
    return mean, prior.update(1).log_density(mean)


class State(NamedTuple):
    beliefs: Array  # (item, state)
    statistics: Statistics
    factors: Mapping[str, Factor]
    tables: Tables


@dataclass(frozen=True)
class Sweep:
    """Update every site, then every item."""

    rule: Rule

    def __call__(self, state: State, problem: Problem) -> tuple[State, Progress]:
        factors = conjugate.update_factors(problem, state.beliefs, state.statistics)
        statistics, penalties = {}, {}
        for name, prior in problem.model.priors.items():
            statistics[name], penalties[name] = self.rule(factors[name], prior)
        tables = problem.tables_at(statistics)
        beliefs, likelihood = conjugate.update_beliefs(problem.crowd, tables, problem.model.readout)
        change = across_states(jnp.maximum, (beliefs - state.beliefs) ** 2).max() ** 0.5
        objective = likelihood + conjugate.total_over_sites(problem, penalties)
        return State(beliefs, statistics, factors, tables), Progress(change, objective)


def ascend(
    problem: Problem,
    rule: Rule,
    beliefs: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Solution:
    """Climb from starting beliefs over the states."""
    beliefs, statistics = conjugate.start(problem, beliefs)
    factors = conjugate.with_parameters(problem.model, statistics)
    shapes = jax.eval_shape(Problem.tables_at, problem, statistics)
    tables = jax.tree.map(lambda table: np.zeros(table.shape, table.dtype), shapes)
    state = State(beliefs, statistics, factors, tables)
    return iterate(Sweep(rule), state, problem, max_iter=max_iter, tol=tol, progress=progress)
