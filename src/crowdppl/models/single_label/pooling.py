"""Dawid-Skene with each worker's table pulled towards the crowd's: the default model's loop.

It is first-order mean field under a prior that is re-estimated at every sweep, so it has no
objective that must rise. Tables are (worker, class, response).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.agreement import agreement_by_worker
from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import top_classes
from crowdppl.inference.conjugate import shards
from crowdppl.inference.conjugate import updates as conjugate
from crowdppl.inference.conjugate.layout import Crowd, lay_out
from crowdppl.inference.conjugate.shards import Items, Totals
from crowdppl.inference.conjugate.updates import Prior, Tables
from crowdppl.inference.orientation import best_oriented
from crowdppl.numerics.kernels import Shard, across_states
from crowdppl.numerics.loop import Progress, as_arrays, repeat

ABILITY_PRIOR = 5.0  # answers' worth: a newcomer is typical, and ten answers outweigh that
CELL_PRIOR = 3.0  # answers' worth in each cell: a row is free once it has a few answers a cell
CROWD_SHARE = 0.75  # of a prior table is the crowd's; the rest keeps that from confirming itself
ANCHOR = 100.0  # items' worth of pull on the prevalence towards the vote's
CONTESTED_ANCHOR = 0.5  # more an item: a contested state can mimic another class at no cost
MOST_LIKENESS = 200.0  # keeps a variance of zero finite


class Stage(NamedTuple):
    """How the loop is run: with spammers and one kind of item, or with contested items too."""

    kinds: int
    ability_prior: float
    row_prior: float
    anchor_per_item: float


class Pooled(NamedTuple):
    """A fitted stage. States run over the classes, once for each kind of item."""

    tables: Tables
    counts: np.ndarray  # (worker, state, response)
    totals: np.ndarray  # (state,)
    probabilities: np.ndarray  # (item, class)
    objective: np.ndarray  # (sweep,) the log-likelihood
    converged: bool

    @property
    def class_counts(self) -> np.ndarray:
        shape = len(self.counts), -1, self.probabilities.shape[1], self.counts.shape[2]
        return self.counts.reshape(shape).sum(axis=1)


class State(NamedTuple):
    beliefs: list[Array]  # (item, state) by shard
    totals: Totals
    honest: Array  # (worker,) the chance that their answers depend on the item at all
    tables: Tables | None = None
    counts: Array | None = None  # from which the tables came


class Problem(NamedTuple):
    is_worker: Array
    readout: Array  # (state, class)
    n_items: Array  # that have any data
    ability_prior: Array
    row_prior: Array
    anchor: Array  # (class,) the prevalence's prior counts


def normalise(weights: Array, axis: int = -1) -> Array:
    return weights / weights.sum(axis, keepdims=True)


def centre(crowd_table: Array, crowd_ability: Array, ability: Array) -> Array:
    """The crowd's pattern of mistakes at each worker's own ability, as (worker, class, class)."""
    k, ability = len(crowd_table), ability[:, None, None]
    diagonal = np.eye(k, dtype=bool)
    odds_ratio = ability / (1 - ability) * (1 - crowd_ability) / crowd_ability
    tilted = normalise(crowd_table * jnp.where(diagonal, odds_ratio, 1))
    return CROWD_SHARE * tilted + (1 - CROWD_SHARE) * jnp.where(
        diagonal, ability, (1 - ability) / (k - 1)
    )


def _estimated_centre(counts: Array, honest: Array, strength: Array) -> Array:
    k = counts.shape[1]
    answered, diagonal = counts[..., :k], np.eye(k, dtype=bool)
    right, total = (answered * diagonal).sum((1, 2)), answered.sum((1, 2))
    # Float32 would round the ability of a flawless crowd to 1.
    typical = jnp.minimum((honest @ right + 2) / (honest @ total + 3), 0.9999)
    ability = jnp.minimum((right + strength * typical) / (total + strength), 0.99999)
    crowd = jnp.tensordot(honest, answered, 1) + k * jnp.where(
        diagonal, typical, (1 - typical) / (k - 1)
    )
    table = centre(crowd, typical, ability)
    if counts.shape[2] == k:
        return table
    # Until their answers show otherwise, a worker abstains at one rate whatever the class.
    used = counts.sum(1, keepdims=True)
    silence = normalise(used + strength * normalise(used.sum(0) + 1))[..., k:]
    return jnp.concatenate([table * (1 - silence.sum(-1, keepdims=True)), silence.repeat(k, 1)], -1)


def _leave_one_out(counts: Array, prior: Array | float) -> Array:
    """The summed log probability of each of a worker's answers, given their others."""
    own = jnp.minimum(counts, 1)
    rest = (
        counts.sum(-1, keepdims=True) - own + (prior * jnp.ones_like(counts)).sum(-1, keepdims=True)
    )
    return (counts * jnp.log((counts - own + prior) / rest)).sum((1, 2))


def _honesty(counts: Array, prior: Array, honest: Array, problem: Problem) -> Array:
    is_worker, k = problem.is_worker, counts.shape[1]
    prior_odds = (honest.sum() + 4) / (is_worker.sum() - honest.sum() + 1)
    evidence = _leave_one_out(counts, prior) - _leave_one_out(counts.sum(1, keepdims=True), 1.0)
    seen = jnp.log1p(counts[..., :k].sum((1, 2)) / problem.ability_prior)  # by the centre, already
    log_honest = jax.nn.log_sigmoid(jnp.log(prior_odds) + evidence - seen) + jnp.log(is_worker)
    # Someone is honest; "nobody is" would be a fixed point.
    return jnp.exp(log_honest - log_honest.max())


@jax.jit
def update_workers(totals: Totals, honest: Array, problem: Problem) -> tuple[Array, Tables]:
    counts, k = totals.counts, len(problem.anchor)
    n_workers, n_states, n_responses = counts.shape
    kinds = n_states // k
    class_counts = counts.reshape(n_workers, kinds, k, n_responses).sum(1)
    prior = problem.row_prior * _estimated_centre(class_counts, honest, problem.ability_prior)
    confusion = normalise(counts + jnp.tile(prior, (1, kinds, 1)))
    if kinds == 1:
        honest = _honesty(counts, prior, honest, problem)
        used = counts.sum(1, keepdims=True)
        habit = normalise(used + problem.row_prior * normalise(used.sum(0) + 1))
        confusion = honest[:, None, None] * confusion + (1 - honest[:, None, None]) * habit
    states = totals.states.reshape(kinds, k)
    prevalence = normalise(states + 1, axis=0) * normalise(states.sum(0) + problem.anchor)
    return honest, Tables(jnp.log(prevalence.ravel()), jnp.log(confusion))


def update_items(shard: Shard, scores: Array, old: Array, prior: Prior) -> Items:
    beliefs, log_likelihood = conjugate.update_beliefs(shard, scores, old, prior)
    n_states, k = prior.readout.shape
    moved = sum(jnp.split(beliefs - old, n_states // k, axis=1))
    return Items(beliefs, beliefs, log_likelihood, across_states(jnp.add, jnp.abs(moved)))


def sweep(crowd: Crowd, problem: Problem, state: State) -> tuple[State, Progress]:
    honest, tables = update_workers(state.totals, state.honest, problem)
    prior = Prior(tables.log_prevalence, problem.readout, np.True_)
    beliefs, totals = shards.visit(crowd, update_items, state.beliefs, tables.log_confusion, prior)
    progress = Progress(float(totals.summed_change) / int(problem.n_items), totals.log_likelihood)
    return State(beliefs, totals, honest, tables, state.totals.counts), progress


@dataclass(frozen=True)
class Loop:
    max_iter: int
    tol: float
    progress: bool | None

    def run(self, data: Annotations, stage: Stage, start: np.ndarray) -> Pooled:
        """Fit from starting probabilities, in which a row of zeros teaches nothing."""
        k, n_states = data.n_classes, stage.kinds * data.n_classes
        conjugate.check_table_size(data, n_states)
        crowd, support = lay_out(data, n_states), data.support()["item"]
        doubt = 0.3 ** np.maximum(support, 1)[:, None]  # a lone answer must not start as certain
        share = (1 - doubt) * start + doubt * start.mean(axis=1, keepdims=True)
        classes = np.where(data.gold[:, None] < 0, share, start)
        # An item starts as clear to the extent that the vote backs the class: no random start.
        beliefs = (
            classes if stage.kinds == 1 else np.hstack([classes * share, classes * (1 - share)])
        )

        # The vote ignores silence, so only items on which nobody abstained anchor the prevalence.
        silent = np.bincount(data.item[data.label >= k], minlength=data.n_items) > 0
        winners = top_classes(classes)
        backing = ((support > 0) & ~silent) / winners.sum(axis=1) @ winners
        anchor = 1 + backing * (min(1, ANCHOR / data.n_items) + stage.anchor_per_item)

        n_items = max(np.sum((support > 0) | data.has_gold), 1)
        constants = n_items, stage.ability_prior, stage.row_prior, anchor
        problem = as_arrays(Problem(crowd.is_worker, readout(k, n_states), *constants))
        solution = repeat(
            partial(sweep, crowd, problem),
            State(
                *conjugate.count_start(crowd, update_items, beliefs, problem.readout),
                crowd.is_worker,
            ),
            max_iter=self.max_iter,
            tol=self.tol,
            progress=self.progress,
        )
        beliefs = crowd.join(solution.state.beliefs)
        tables, counts = jax.device_get((solution.state.tables, solution.state.counts))
        return Pooled(
            tables._replace(log_confusion=tables.log_confusion[: data.n_workers]),
            counts[: data.n_workers],
            (support > 0).astype(float) @ beliefs,
            beliefs.reshape(data.n_items, -1, k).sum(axis=1),
            solution.objective,
            solution.converged,
        )

    def oriented(self, data: Annotations, stage: Stage, start: np.ndarray | None) -> Pooled:
        """Fit from `start`, or else from the vote, with the classes the right way round."""
        if start is not None:
            return self.run(data, stage, start)
        return best_oriented(
            partial(self.run, data, stage), partial(ignoring_gold, data=data), data
        )


def readout(n_classes: int, n_states: int) -> np.ndarray:
    return np.tile(np.eye(n_classes), (n_states // n_classes, 1))


def ignoring_gold(fitted: Pooled, data: Annotations) -> np.ndarray:
    """The items' probabilities from their answers alone."""
    states = readout(data.n_classes, len(fitted.totals))
    return np.exp(conjugate.log_predict(fitted.tables, states, data.hold_out(gold=True)))


def plain_stage(data: Annotations) -> Stage:
    strength = _likeness(data)
    return Stage(1, strength, max(CELL_PRIOR * data.n_classes, strength), 0.0)


def contested_stage(data: Annotations) -> Stage:
    return Stage(2, ABILITY_PRIOR, CELL_PRIOR * data.n_classes, CONTESTED_ANCHOR)


def _likeness(data: Annotations) -> float:
    """The strength of the Beta from which workers' abilities seem drawn, by moments.

    It looks at agreement with the others, which unlike a fitted accuracy cannot confirm itself.
    """
    if data.n_responses > data.n_classes:  # agreement in silence says nothing of accuracy
        return ABILITY_PRIOR
    spread = agreement_by_worker(data)
    # Half a standard error is taken off the noise: in doubt, workers differ.
    noise = (spread.freedom - np.sqrt(spread.freedom / 2)) * spread.within
    variance = max(spread.between - noise, 0) / (spread.weight + 1e-12)
    chance = 1 / data.n_classes
    slope = np.sqrt(max(spread.mean - chance, 1e-3) / (1 - chance))  # of agreement on ability
    ability = chance + (1 - chance) * slope
    strength = ability * (1 - ability) * slope**2 / (variance + 1e-12)
    return float(np.clip(strength, ABILITY_PRIOR, MOST_LIKENESS))
