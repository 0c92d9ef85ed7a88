"""Mean field for workers' tables that are pooled towards a log-linear centre.

Each sweep takes one Newton step on the centre. Tables are (worker, state, response), and states
run over the classes once for each kind of item.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate import shards
from crowdppl.inference.conjugate.layout import Crowd, lay_out
from crowdppl.inference.conjugate.shards import Items, Totals
from crowdppl.inference.conjugate.updates import Prior, Tables, check_table_size, update_beliefs
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.numerics.kernels import Shard, across_states
from crowdppl.numerics.loop import Progress, as_arrays, repeat
from crowdppl.numerics.padding import pad

LEAN, MOST_CURVED = 2.0, 2.0
ECHO = 1.0  # log odds of skill that a spammer shows, as beliefs repeat the answers that made them
SPAM = 0.5, 4.5  # the Beta prior of the share of workers who have no skill at all
ABSTAINING = 4.5  # the spread of habits of abstaining, which range from never to nearly always
# The pattern is learned while beliefs are near the vote. Later it would follow them as they drift.
PATTERN_SWEEPS = 4


class Scale(NamedTuple):
    """How like each true class each response is, as (class, response)."""

    likeness: Array
    bend: Array | None = None  # what a curvature of 1 adds: at 0 the tails are Laplace's
    height: Array | None = None  # (response,) along which a worker leans

    @classmethod
    def of(cls, data: Annotations, levels: Sequence[int] | None) -> Self:
        if levels is None:
            return cls(np.eye(data.n_classes, data.n_responses))
        place, abstentions = np.array(levels, float), (0, data.n_responses - data.n_classes)
        steps = np.pad(np.abs(place[:, None] - place), ((0, 0), abstentions))
        return cls(
            -0.6 * steps, -0.3 * steps * (steps - 1), np.pad(place - place.mean(), abstentions)
        )


class Priors(NamedTuple):
    kinds: int = 1  # of item, each with its own tables
    habit: float = 0.4  # standard deviations, in log odds
    pattern: float = 1.0
    cell: float = 50.0  # answers' worth of the centre in each cell of a table
    anchor: float = 0.0  # items' worth, for each item, of the vote's class shares as a prior
    evenness: float = 0.0  # how far those shares are evened out, up to 1
    skill: float = 0.0  # if not 0, every worker's

    def typical(self, scale: Scale) -> tuple[float, float]:
        """The mean and deviation of the crowd's skill: it is expected to be 73% right."""
        usual = 1 + np.log(len(scale.likeness) - 1) if scale.bend is None else 1.5
        return (self.skill, 1e-3) if self.skill else (usual, 1.5)

    @property
    def variance(self) -> tuple[float, float]:
        """The inverse gamma of the skills' variance: five workers who spread by 0.5."""
        return (1e4, 1e-2) if self.skill else (2.5, 2.5 * 0.5**2)

    def habit_spread(self, data: Annotations) -> np.ndarray:
        return pad(np.full(data.n_classes, self.habit), data.n_responses, ABSTAINING)

    def pattern_spread(self, k: int, n_responses: int) -> np.ndarray:
        """The diagonal is skill's. So, between two classes, is the pattern habit's."""
        is_free = (k > 2) | (np.arange(n_responses) >= k)
        return self.pattern * is_free * (1 - np.eye(k, n_responses))


class Workers(NamedTuple):
    """The parameters of the centre."""

    typical: Array
    variance: Array
    spam_share: Array
    pattern: Array  # (class, response)
    curvature: Array
    skill: Array  # (worker,)
    habit: Array  # (worker, response)
    lean: Array  # (worker,)


class Problem(NamedTuple):
    scale: Scale
    readout: Array  # (state, class)
    typical: tuple[Array, Array]
    variance: tuple[Array, Array]
    habit: Array  # (response,) standard deviations
    pattern: Array  # (class, response) standard deviations
    cell: Array
    anchor: Array  # (class,) the prevalence's prior counts
    is_referee: Array  # (worker,)
    n_items: Array  # that have any data


class State(NamedTuple):
    items: list  # by shard: beliefs as (item, state), and the queue as (item, class)
    totals: Totals
    workers: Workers
    tables: Tables | None = None
    sweeps: int = 0


def readout(n_classes: int, kinds: int) -> np.ndarray:
    return np.tile(np.eye(n_classes), (kinds, 1))


def normalise(weights: Array, axis: int | tuple[int, ...] = -1) -> Array:
    return weights / weights.sum(axis, keepdims=True)


def centre(w: Workers, scale: Scale) -> Array:
    """Each worker's logits, as (worker, class, response)."""
    habit = w.habit if scale.bend is None else w.habit + w.lean[:, None] * scale.height
    return w.skill[:, None, None] * _likeness(w, scale) + _heed(w) * w.pattern + habit[:, None]


def _heed(w: Workers) -> Array:
    """How far each worker shares the crowd's mistakes. A spammer's ignore the item."""
    return (1 + (w.skill - w.typical) / jnp.maximum(w.typical, 1)).clip(0, 1)[:, None, None]


def _likeness(workers: Workers, scale: Scale) -> Array:
    return scale.likeness if scale.bend is None else scale.likeness + workers.curvature * scale.bend


def _step(gradient: Array, information: Array) -> Array:
    return (gradient / information).clip(-1, 1)


def _with_new_skills(
    w: Workers, slope: Array, curve: Array, own: Array, problem: Problem
) -> Workers:
    """The likelihood of each skill is taken for a normal with this gradient and information."""
    (usual, doubt), (shape, rate) = problem.typical, problem.variance
    prior = jnp.where(problem.is_referee, 1e4, 1 / w.variance)
    precision = own * curve + prior
    skill = (own * (slope + curve * w.skill) + prior * w.typical) / precision  # if no spammer
    known = 1 - prior / precision
    log_odds = (precision * skill**2 - prior * w.typical**2 + jnp.log(prior / precision)) / 2
    log_honest = jax.nn.log_sigmoid(log_odds - ECHO - jax.scipy.special.logit(w.spam_share))
    told = jnp.minimum(3 * known, 1)  # a worker of whom nothing is known is a typical one
    # Someone is honest: "nobody is" would be a fixed point.
    best = jnp.max(log_honest, where=told > told.max() / 2, initial=-1e3)
    spam = 1 - jnp.exp(jnp.minimum(log_honest - best, 0))
    honest = 1 - told * spam
    # The crowd's skill moves those whose own is little known along with it: a Schur complement.
    shift = _step(
        honest @ (slope - curve * (skill - w.skill)) - (w.typical - usual) / doubt**2,
        honest @ (curve * (1 - known)) + 1 / doubt**2,
    )
    return w._replace(
        typical=w.typical + shift,
        skill=w.skill + (honest * (skill + (1 - known) * shift) - w.skill).clip(-1, 1),
        variance=(honest @ (skill - w.typical) ** 2 + 2 * rate) / (honest @ known + 2 * shape),
        spam_share=(told @ spam + SPAM[0]) / (told.sum() + sum(SPAM)),
    )


def _newton_step(counts: Array, own: Array, w: Workers, problem: Problem, learns: Array) -> Workers:
    """Move each parameter of the centre in turn. `own` is the share of `counts` that a worker's
    own parameters see: all but one answer's worth, so that no answer vouches for itself."""
    scale, rows = problem.scale, counts.sum(-1, keepdims=True)

    def derivatives(w: Workers, direction: Array) -> tuple[Array, Array]:
        """Each worker's gradient and information along a change of the logits."""
        chance = jax.nn.softmax(centre(w, scale))
        centred = direction - (chance * direction).sum(-1, keepdims=True)
        return (counts * centred).sum((1, 2)), (rows * chance * centred**2).sum((1, 2))

    w = _with_new_skills(w, *derivatives(w, _likeness(w, scale)), own, problem)
    if scale.bend is not None:
        slope, curve = derivatives(w, scale.height)
        w = w._replace(lean=w.lean + _step(own * slope - w.lean / LEAN**2, own * curve + LEAN**-2))
        slope, curve = derivatives(w, w.skill[:, None, None] * scale.bend)
        curvature = w.curvature + _step(slope.sum(), curve.sum() + 1)
        w = w._replace(curvature=curvature.clip(0, MOST_CURVED))

    # Responses compete, so these steps of one entry at a time are halved.
    chance = jax.nn.softmax(centre(w, scale))
    slope, curve = counts - rows * chance, 2 * rows * chance * (1 - chance)
    own, prior, heed, variance = own[:, None], problem.habit**-2, _heed(w), problem.pattern**2
    habit = _step(own * slope.sum(1) - prior * w.habit, own * curve.sum(1) + prior)
    slope, curve = (heed * slope).sum(0), (heed**2 * curve).sum(0)
    pattern = _step(variance * slope - w.pattern, variance * curve + 1)
    return w._replace(habit=w.habit + habit, pattern=w.pattern + learns * pattern)


@jax.jit
def update_workers(
    totals: Totals, old: Workers, problem: Problem, learns: Array
) -> tuple[Workers, Tables, Array]:
    k = len(problem.anchor)
    counts = totals.counts.reshape(len(old.skill), -1, k, len(problem.habit))
    own = 1 - 1 / jnp.maximum(counts.sum((1, 2, 3)), 1)
    workers = _newton_step(counts.sum(1), own, old, problem, learns)
    prior = problem.cell * k * jax.nn.softmax(centre(workers, problem.scale)) + 1e-3
    confusion = normalise(own[:, None, None, None] * counts + prior[:, None])
    states = totals.states.reshape(-1, k)
    prevalence = normalise(states + 1, axis=0) * normalise(states.sum(0) + problem.anchor)
    tables = Tables(jnp.log(prevalence.ravel()), jnp.log(confusion).reshape(totals.counts.shape))
    return (
        workers,
        tables,
        jnp.abs(workers.habit - old.habit).max() + jnp.abs(workers.typical - old.typical),
    )


def update_items(shard: Shard, scores: Array, old: tuple[Array, Array], prior: Prior) -> Items:
    (before, queue), kinds = old, len(prior.readout) // prior.readout.shape[1]
    beliefs, log_likelihood = update_beliefs(shard, scores + jnp.tile(queue, kinds), before, prior)
    moved = across_states(jnp.add, jnp.abs(sum(jnp.split(beliefs - before, kinds, axis=1))))
    return Items((beliefs, queue), beliefs, log_likelihood, moved)


def sweep(crowd: Crowd, problem: Problem, state: State) -> tuple[State, Progress]:
    workers, learns = state.workers, np.bool_(state.sweeps < PATTERN_SWEEPS)
    for _ in range(1 if state.sweeps else 4):  # the centre starts far from the first counts
        workers, tables, moved = update_workers(state.totals, workers, problem, learns)
    prior = Prior(tables.log_prevalence, problem.readout, np.True_)
    items, totals = shards.visit(crowd, update_items, state.items, tables.log_confusion, prior)
    # Beliefs near 0 and 1 stand still while the centre is still on its way.
    change = max(float(totals.summed_change) / int(problem.n_items), float(moved) / 100)
    progress = Progress(change, totals.log_likelihood)
    return State(items, totals, workers, tables, state.sweeps + 1), progress


def fit(
    priors: Priors, scale: Scale, data: Annotations, run: Run, max_iter: int, tol: float
) -> Posterior:
    """Start from `run.beliefs`, in which a row of zeros teaches nothing."""
    k, kinds, support = data.n_classes, priors.kinds, data.support()["item"]
    check_table_size(data, kinds * k)
    crowd, start = lay_out(data, kinds * k), np.asarray(run.beliefs)
    doubt = np.where(data.gold < 0, 0.3 ** np.maximum(support, 1), 0)[:, None]  # of few answers
    start = (1 - doubt) * start + doubt * (start @ np.full(k, 1 / k))[:, None]
    if kinds > 1:  # an item starts as clear to the extent that the vote backs the class
        clear = np.minimum(start, 1 - 0.3 ** np.maximum(support, 1)[:, None])
        start = np.hstack([start * clear, start * (1 - clear)])

    n_workers, real = len(crowd.is_worker), jnp.result_type(float)
    anchor = 1 + data.item_covariates["anchor"].sum(axis=0)
    problem = Problem(
        scale,
        readout(k, kinds),
        priors.typical(scale),
        priors.variance,
        priors.habit_spread(data),
        priors.pattern_spread(k, data.n_responses),
        float(priors.cell),
        anchor,
        pad(data.worker_covariates["referee"], n_workers),
        max(np.sum((support > 0) | data.has_gold), 1),
    )
    usual, (shape, rate), zeros = problem.typical[0], problem.variance, np.zeros(n_workers)
    habit = np.zeros((n_workers, data.n_responses))
    workers = Workers(
        usual, rate / shape, 0.1, 0 * problem.pattern, 1.0, zeros + usual, habit, zeros
    )
    deviation, (problem, workers) = problem.pattern, as_arrays((problem, workers))
    items = list(zip(crowd.split(start), crowd.split(data.item_covariates["queue"]), strict=True))
    unstarted = Prior(np.zeros(kinds * k, real), problem.readout, np.False_)
    counted = shards.visit(crowd, update_items, items, np.zeros(crowd.table_shape, real), unstarted)
    state, objective, converged = repeat(
        partial(sweep, crowd, problem),
        State(*counted, workers),
        max_iter=max_iter,
        tol=tol,
        progress=run.progress,
    )

    totals, workers, tables = jax.device_get((state.totals, state.workers, state.tables))
    by_kind = np.exp(tables.log_prevalence).reshape(kinds, k).T
    own = {name: getattr(workers, name)[: data.n_workers] for name in ("skill", "habit", "lean")}
    estimates = workers._asdict() | own
    estimates["pattern"] = workers.pattern / (deviation + 1e-9)  # the site is in deviations
    estimates["curvature"] = workers.curvature.clip(1e-3, MOST_CURVED - 1e-3)
    if scale.bend is None:
        del estimates["curvature"], estimates["lean"]
    estimates["prevalence"] = by_kind.sum(axis=1)
    estimates["confusion"] = np.exp(tables.log_confusion[: data.n_workers])
    # The centre is itself estimated, so a row is worth its answers and a few more, whatever `cell`.
    worth = {
        "prevalence": totals.states.sum() + anchor.sum(),
        "confusion": totals.counts[: data.n_workers].sum(axis=2, keepdims=True) + 3 * k,
    }
    if kinds > 1:
        estimates["kind_share"] = normalise(by_kind)
        worth["kind_share"] = totals.states.reshape(kinds, k).sum(axis=0)[:, None] + kinds
    beliefs = crowd.join([beliefs for beliefs, _ in state.items])
    return Posterior(
        reduce(np.add, np.split(beliefs, kinds, axis=1)),
        estimates,
        factors={name: estimates[name] * x for name, x in worth.items()},
        objective=objective,
        n_iter=len(objective),
        converged=converged,
    )


def tables_at(means: Arrays) -> Tables:
    """The log tables at these values of the sites."""
    prevalence = means["prevalence"] * means.get("kind_share", np.ones((1, 1))).T
    return Tables(np.log(prevalence.ravel()), np.log(means["confusion"] + 1e-30))
