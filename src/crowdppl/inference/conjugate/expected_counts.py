"""EM and mean field for any likelihood of Dirichlet and Beta sites.

The gradient of the log marginal in a site's log probabilities is its expected counts, so
differentiation does the E-step. The rules for the M-step are those of `coordinate_ascent`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from crowdppl.inference.conjugate.coordinate_ascent import Rule
from crowdppl.inference.conjugate.factors import Dirichlet, Factor
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.posterior import Posterior
from crowdppl.inference.programs.resizing import padded, shared_sizes
from crowdppl.likelihoods.tags import Bias, TagResponses, belief_bias
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad

type Factors = Mapping[str, Factor]


NO_CELL = -1e20  # the log probability of padding, far below that of anything ruled out


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PaddedDirichlet(Dirichlet):
    """A Dirichlet over those cells whose concentration is not 0."""

    def _on_cells(self, values: Array, otherwise: float) -> Array:
        return jnp.where(self.parameter > 0, values, otherwise)

    def update(self, counts: Array) -> Self:
        return replace(self, parameter=self.parameter + (self.parameter > 0) * counts)

    def mean(self) -> Array:
        return self._on_cells(super().mean(), NO_CELL)

    def expected(self) -> Array:
        return self._on_cells(super().expected(), NO_CELL)

    def log_density(self, statistic: Array) -> Array:
        terms = (self.parameter - 1) * statistic - gammaln(self.parameter)
        total = self.parameter.sum(-1)
        return self._on_cells(terms, 0).sum(-1) + gammaln(jnp.where(total > 0, total, 1))


class Problem(NamedTuple):
    data: Any
    priors: Factors
    constants: Mapping[str, Array]  # fixed sites, and the model's structure
    statistics: Statistics  # for the first sweep, at every site's full shape
    anchor: Array  # (item, tag) beliefs for the first sweep


class Masks(NamedTuple):
    """False for padding."""

    items: Array
    workers: Mapping[str, Array]  # for each site whose first axis is the worker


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

    def __call__(self, state: State, context: tuple[Problem, Masks]) -> tuple[State, Progress]:
        problem, real = context
        data, factors, statistics, objective = problem.data, {}, {}, 0.0
        for name, prior in self.pool(problem.priors, state.counts).items():
            factors[name] = prior.update(state.counts[name])
            summary, penalty = self.rule(factors[name], prior)
            statistics[name] = jnp.where(state.started, summary, state.statistics[name])
            objective += (penalty.T * real.workers.get(name, 1)).sum()

        def log_marginal(statistics: Statistics, anchor: Bias) -> Array:
            responses = self.likelihood(data, {**problem.constants, **statistics})
            bias = jax.tree.map(jnp.add, responses.gold_bias(data.gold), anchor)
            by_item = responses.log_marginal(responses.item_evidence(data.label), bias)
            return (real.items * by_item).sum()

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
    by_worker: Collection[str],
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Posterior:
    """Climb from the anchor. The sites `by_worker` have the worker as their first axis."""
    data = problem.data
    sizes = shared_sizes(sweep.likelihood, data)
    lengthened = partial(_with_workers, by_worker=by_worker, count=sizes["worker"])
    problem = Problem(
        padded(data, sizes),
        lengthened(problem.priors),
        lengthened(problem.constants),
        lengthened(problem.statistics),
        pad(np.asarray(problem.anchor, float), sizes["item"]),
    )
    is_worker = np.arange(sizes["worker"]) < data.n_workers
    real = Masks(np.arange(sizes["item"]) < data.n_items, dict.fromkeys(by_worker, is_worker))
    blank = {name: np.zeros(x.shape) for name, x in problem.statistics.items()}
    factors = {name: prior.update(blank[name]) for name, prior in problem.priors.items()}
    first = State(np.array(False), blank, problem.statistics, factors, problem.anchor)
    solution = iterate(
        sweep, first, (problem, real), max_iter=max_iter + 1, tol=tol, progress=progress
    )
    state = jax.device_get(solution.state)
    statistics, factors = (
        _with_workers(sites, by_worker, data.n_workers)
        for sites in (state.statistics, state.factors)
    )
    return Posterior(
        state.beliefs[: data.n_items],
        estimates={name: factors[name].value(x) for name, x in statistics.items()},
        factors={name: factor.parameter for name, factor in factors.items()},
        extras=statistics,
        objective=solution.objective[1:],
        n_iter=len(solution.objective) - 1,
        converged=solution.converged,
    )


def _with_workers(sites: Mapping[str, Any], by_worker: Collection[str], count: int) -> dict:
    """Cut the worker axis to `count`, or lengthen it with copies of the last worker."""
    resized = partial(np.take, indices=np.arange(count), axis=0, mode="clip")
    return {name: jax.tree.map(resized, x) if name in by_worker else x for name, x in sites.items()}


def probabilities(
    likelihood: Callable, data: Any, logs: Statistics, by_worker: Collection[str]
) -> np.ndarray:
    """Each tag's posterior under fixed tables."""
    sizes = shared_sizes(likelihood, data)
    logs = _with_workers(logs, by_worker, sizes["worker"])
    return np.asarray(_probabilities(likelihood, padded(data, sizes), logs), float)[: data.n_items]


@partial(jax.jit, static_argnums=0)
def _probabilities(likelihood: Callable, data: Any, logs: Statistics) -> Array:
    return likelihood(data, logs).probabilities(data.label)
