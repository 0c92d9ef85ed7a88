"""EM and mean field for any likelihood of Dirichlet and Beta sites.

The gradient of the log marginal in a site's log probabilities is its expected counts, so
differentiation does the E-step. The rules for the M-step are those of `coordinate_ascent`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference.conjugate import Statistics
from crowdppl.inference.coordinate_ascent import Rule
from crowdppl.inference.factors import Factor
from crowdppl.inference.loop import Progress, iterate
from crowdppl.inference.posterior import Posterior
from crowdppl.inference.tag_likelihoods import Bias, TagResponses, belief_bias

type Factors = Mapping[str, Factor]


class Problem(NamedTuple):
    data: Any
    priors: Factors
    constants: Mapping[str, Array]  # fixed sites, and the model's structure
    anchor: Array  # (item, tag) beliefs for the first sweep


class State(NamedTuple):
    started: Array
    counts: Statistics
    statistics: Statistics
    factors: Factors
    beliefs: Array


@dataclass(frozen=True)
class Sweep:
    """Update every site from its counts, then count again. The first sweep only counts."""

    likelihood: Callable[[Any, Statistics], TagResponses]
    rule: Rule
    pool: Callable[[Factors, Statistics], Factors]  # may re-estimate the priors from the counts

    def __call__(self, state: State, problem: Problem) -> tuple[State, Progress]:
        data, factors, statistics, objective = problem.data, {}, {}, 0.0
        for name, prior in self.pool(problem.priors, state.counts).items():
            factors[name] = prior.update(state.counts[name])
            summary, penalty = self.rule(factors[name], prior)
            statistics[name] = jnp.where(state.started, summary, state.statistics[name])
            objective += penalty.sum()

        def log_marginal(statistics: Statistics, anchor: Bias) -> Array:
            responses = self.likelihood(data, {**problem.constants, **statistics})
            bias = jax.tree.map(jnp.add, responses.gold_bias(data.gold), anchor)
            return responses.log_marginal(responses.item_evidence(data.label), bias).sum()

        anchor = jax.tree.map(lambda x: x * ~state.started, belief_bias(problem.anchor))
        likelihood, (counts, marginals) = jax.value_and_grad(log_marginal, (0, 1))(
            statistics, anchor
        )
        change = jnp.where(state.started, jnp.abs(marginals.present - state.beliefs).max(), jnp.inf)
        new = State(jnp.array(True), counts, statistics, factors, marginals.present)
        return new, Progress(change, likelihood + objective)


def ascend(
    sweep: Sweep,
    problem: Problem,
    statistics: Mapping[str, np.ndarray],
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Posterior:
    """Climb from the problem's anchor, and from statistics of every site's full shape."""
    blank = {name: np.zeros(x.shape) for name, x in statistics.items()}
    factors = {name: prior.update(blank[name]) for name, prior in problem.priors.items()}
    first = State(np.array(False), blank, statistics, factors, problem.anchor)
    solution = iterate(sweep, first, problem, max_iter=max_iter + 1, tol=tol, progress=progress)
    state = jax.device_get(solution.state)
    return Posterior(
        state.beliefs,
        estimates={name: state.factors[name].value(x) for name, x in state.statistics.items()},
        factors={name: factor.parameter for name, factor in state.factors.items()},
        extras=state.statistics,
        objective=solution.objective[1:],
        n_iter=len(solution.objective) - 1,
        converged=solution.converged,
    )
