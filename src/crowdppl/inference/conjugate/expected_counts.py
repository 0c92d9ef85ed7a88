"""EM and mean field for any likelihood of Dirichlet and Beta sites.

The gradient of the log marginal in a site's log probabilities is its expected counts, so
differentiation does the E-step. The rules for the M-step are those of `coordinate_ascent`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.tags import TagAnnotations
from crowdppl.inference.conjugate.coordinate_ascent import Rule
from crowdppl.inference.conjugate.factors import Factor
from crowdppl.inference.conjugate.updates import Statistics, with_workers
from crowdppl.inference.posterior import Posterior
from crowdppl.inference.programs.resizing import padded, shared_sizes
from crowdppl.likelihoods.tags import Bias, TagResponses, belief_bias
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad

type Factors = Mapping[str, Factor]


class Inputs(NamedTuple):
    data: TagAnnotations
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

    likelihood: Callable[[TagAnnotations, Statistics], TagResponses]
    rule: Rule
    pool: Callable[[Factors, Statistics], Factors]  # may re-estimate the priors from the counts

    def __call__(self, state: State, context: tuple[Inputs, Masks]) -> tuple[State, Progress]:
        inputs, real = context
        data, factors, statistics, objective = inputs.data, {}, {}, 0.0
        for name, prior in self.pool(inputs.priors, state.counts).items():
            factors[name] = prior.update(state.counts[name])
            summary, penalty = self.rule(factors[name], prior)
            statistics[name] = jnp.where(state.started, summary, state.statistics[name])
            objective += (penalty.T * real.workers.get(name, 1)).sum()

        def log_marginal(statistics: Statistics, anchor: Bias) -> Array:
            responses = self.likelihood(data, {**inputs.constants, **statistics})
            bias = jax.tree.map(jnp.add, responses.gold_bias(data.gold), anchor)
            by_item = responses.log_marginal(responses.item_evidence(data.label), bias)
            return (real.items * by_item).sum()

        anchor = jax.tree.map(lambda x: x * ~state.started, belief_bias(inputs.anchor))
        likelihood, (counts, marginals) = jax.value_and_grad(log_marginal, (0, 1))(
            statistics, anchor
        )
        change = jnp.where(state.started, jnp.abs(marginals.present - state.beliefs).max(), jnp.inf)
        new = State(jnp.array(True), counts, statistics, factors, marginals.present)
        return new, Progress(change, likelihood + objective)


def ascend(
    sweep: Sweep,
    inputs: Inputs,
    by_worker: Collection[str],
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Posterior:
    """Climb from the anchor. The sites `by_worker` have the worker as their first axis."""
    data = inputs.data
    sizes = shared_sizes(data)
    lengthened = partial(with_workers, by_worker=by_worker, count=sizes["worker"])
    inputs = Inputs(
        padded(data, sizes),
        lengthened(inputs.priors),
        lengthened(inputs.constants),
        lengthened(inputs.statistics),
        pad(np.asarray(inputs.anchor, float), sizes["item"]),
    )
    is_worker = np.arange(sizes["worker"]) < data.n_workers
    real = Masks(np.arange(sizes["item"]) < data.n_items, dict.fromkeys(by_worker, is_worker))
    blank = {name: np.zeros(x.shape) for name, x in inputs.statistics.items()}
    factors = {name: prior.update(blank[name]) for name, prior in inputs.priors.items()}
    first = State(np.array(False), blank, inputs.statistics, factors, inputs.anchor)
    solution = iterate(
        sweep, first, (inputs, real), max_iter=max_iter + 1, tol=tol, progress=progress
    )
    state = jax.device_get(solution.state)
    statistics, factors = (
        with_workers(sites, by_worker, data.n_workers)
        for sites in (state.statistics, state.factors)
    )
    return Posterior(
        state.beliefs[: data.n_items],
        estimates={name: factors[name].value(x) for name, x in statistics.items()},
        factors={name: factor.parameter for name, factor in factors.items()},
        tables=statistics,
        objective=solution.objective[1:],
        n_iter=len(solution.objective) - 1,
        converged=solution.converged,
    )


def probabilities(
    likelihood: Callable, data: TagAnnotations, logs: Statistics, by_worker: Collection[str]
) -> np.ndarray:
    """Each tag's posterior under fixed tables."""
    sizes = shared_sizes(data)
    logs = with_workers(logs, by_worker, sizes["worker"])
    return np.asarray(_probabilities(likelihood, padded(data, sizes), logs), float)[: data.n_items]


@compiled(static=0)
def _probabilities(likelihood: Callable, data: TagAnnotations, logs: Statistics) -> Array:
    return likelihood(data, logs).probabilities(data.label)
