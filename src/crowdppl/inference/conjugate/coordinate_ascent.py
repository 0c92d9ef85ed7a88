"""EM and mean field: one loop, and three ways to summarise a site's posterior."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference.conjugate import updates as conjugate
from crowdppl.inference.conjugate.factors import Factor
from crowdppl.inference.conjugate.passes import Items, Totals
from crowdppl.inference.conjugate.tables import Prior, Tables, update_beliefs
from crowdppl.inference.conjugate.updates import Conjugate, Problem, Statistics
from crowdppl.numerics.arrays import across_states, namespace
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import Progress, Solution, repeat

LARGEST_TO_MEAN = 100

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


class Sites(NamedTuple):
    statistics: Statistics
    factors: Mapping[str, Factor]
    tables: Tables
    objective: Array  # the priors' and the entropy's terms


class State(NamedTuple):
    beliefs: list[Array]  # (item, state) by shard
    totals: Totals
    sites: Sites


@compiled(static=0)
def update_sites(
    rule: Rule, model: Conjugate, totals: Totals, statistics: Statistics, is_worker: Array
) -> Sites:
    factors, summaries, terms = model.posteriors(totals, statistics), {}, {}
    for name, prior in model.priors.items():
        summaries[name], terms[name] = rule(factors[name], prior)
    tables = model.tables_at(summaries, len(is_worker))
    return Sites(summaries, factors, tables, model.total(terms, is_worker))


def update_items(shard: Any, scores: Array, old: Array, prior: Prior) -> Items:
    beliefs, log_likelihood = update_beliefs(shard, scores, old, prior)
    return Items(
        beliefs, beliefs, log_likelihood, across_states(namespace(old).maximum, abs(beliefs - old))
    )


@compiled
def _largest_move(old: Statistics, new: Statistics) -> Array:
    return jnp.array([abs(jnp.exp(new[x]) - jnp.exp(old[x])).max() for x in new]).max(initial=0)


def sweep(rule: Rule, problem: Problem, is_linear: bool, state: State) -> tuple[State, Progress]:
    """Update every site, then every item."""
    model, crowd = problem
    sites = update_sites(rule, model, state.totals, state.sites.statistics, crowd.is_worker)
    log_prevalence, log_confusion = sites.tables
    prior = Prior(log_prevalence, model.readout, np.True_)
    prior = prior if crowd.is_compiled else Prior(*map(np.asarray, prior))
    beliefs, totals = crowd.visit(update_items, state.beliefs, log_confusion, prior)
    objective = float(totals.log_likelihood) + float(sites.objective)
    # The largest change grows with the number of items, so a small mean change also counts.
    mean_change = float(totals.summed_change) / max(np.asarray(totals.states).sum(), 1)
    change = min(float(totals.largest_change), LARGEST_TO_MEAN * mean_change)
    if not is_linear:  # parameters can then change while the beliefs do not
        change = max(change, float(_largest_move(state.sites.statistics, sites.statistics)))
    return State(beliefs, totals, sites), Progress(change, objective)


def start(problem: Problem, beliefs: np.ndarray) -> State:
    model, crowd = problem
    blank = Sites(model.blank_statistics(len(crowd.is_worker)), {}, Tables((), ()), 0)
    return State(*conjugate.count_start(crowd, update_items, beliefs, model.readout), blank)


def ascend(
    problem: Problem,
    rule: Rule,
    beliefs: np.ndarray,
    *,
    is_linear: bool,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Solution:
    """Climb from starting beliefs over the states. `is_linear` says that the model's tables are."""
    step = partial(sweep, rule, problem, is_linear)
    return repeat(step, start(problem, beliefs), max_iter=max_iter, tol=tol, progress=progress)
