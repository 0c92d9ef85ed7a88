"""Mean field for workers' tables that are pooled towards a log-linear centre.

Each sweep takes one Newton step on the centre. Tables are (worker, state, response), and states
run over the classes once for each kind of item.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.centres import (
    MOST_CURVED,
    Hyperpriors,
    Priors,
    Scale,
    Workers,
    centre,
    newton_step,
)
from crowdppl.inference.conjugate.passes import Crowd, Items, SparseCrowd, Totals
from crowdppl.inference.conjugate.tables import Prior, Tables, check_table_size, update_beliefs
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.numerics.arrays import Array, across_states, by_column, namespace, normalise, softmax
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import Progress, as_arrays, repeat
from crowdppl.numerics.padding import pad

# The pattern is learned while beliefs are near the vote. Later it would follow them as they drift.
# Between two classes it is only the crowd's bias, which is safe to learn throughout.
PATTERN_SWEEPS = 4
# In answers x states. Below this, a fit in NumPy is over before JAX would be loaded and compiled.
MOST_UNCOMPILED = 13 * 10**6
ITEM_COST, CELL_COST = 3, 6  # in answers; a cell is one response of one worker


class State(NamedTuple):
    items: list  # by shard: beliefs and the queue, each as (item, state)
    totals: Totals
    workers: Workers
    tables: Tables | None = None
    sweeps: int = 0


def readout(n_classes: int, kinds: int) -> np.ndarray:
    return np.tile(np.eye(n_classes), (kinds, 1))


@compiled
def update_workers(
    totals: Totals, old: Workers, priors: Hyperpriors, learns: Array
) -> tuple[Workers, Tables, Array]:
    xp, k = namespace(old.skill), len(priors.anchor)
    counts = by_column(totals.counts.reshape(len(old.skill), -1, k, len(priors.habit)))
    own = 1 - 1 / xp.maximum(counts.sum((1, 2, 3)), 1)
    workers = newton_step(counts.sum(1), own, old, priors, learns)
    prior = priors.cell * k * softmax(centre(workers, priors.scale)) + 1e-3
    confusion = normalise(own[:, None, None, None] * counts + prior[:, None])
    states = totals.states.reshape(-1, k)
    prevalence = normalise(states + 1, axis=0) * normalise(states.sum(0) + priors.anchor)
    tables = Tables(xp.log(prevalence.ravel()), xp.log(confusion).reshape(totals.counts.shape))
    moved = xp.abs(workers.habit - old.habit).max() + xp.abs(workers.typical - old.typical)
    return workers, tables, moved


def update_items(shard: Any, scores: Array, old: tuple[Array, Array], prior: Prior) -> Items:
    xp, (before, queue) = namespace(scores), old
    kinds = len(prior.readout) // prior.readout.shape[1]
    beliefs, log_likelihood = update_beliefs(shard, scores + queue, before, prior)
    moved = across_states(xp.add, xp.abs(sum(xp.split(beliefs - before, kinds, axis=1))))
    return Items((beliefs, queue), beliefs, log_likelihood, moved)


def sweep(
    crowd: Crowd, priors: Hyperpriors, states: Array, n_items: int, state: State
) -> tuple[State, Progress]:
    workers, learns = state.workers, np.bool_(state.sweeps < PATTERN_SWEEPS or len(states) == 2)
    update = update_workers if crowd.is_compiled else update_workers.function
    for _ in range(1 if state.sweeps else 4):  # the centre starts far from the first counts
        workers, tables, moved = update(state.totals, workers, priors, learns)
    prior = Prior(tables.log_prevalence, states, np.True_)
    items, totals = crowd.visit(update_items, state.items, tables.log_confusion, prior)
    # Beliefs near 0 and 1 stand still while the centre is still on its way.
    change = max(float(totals.summed_change) / n_items, float(moved) / 100)
    progress = Progress(change, totals.log_likelihood)
    return State(items, totals, workers, tables, state.sweeps + 1), progress


def _crowd(data: Annotations, n_states: int) -> Crowd:
    by_items = data.hosts.total(data.n_answers + ITEM_COST * data.n_items)
    if n_states * (by_items + CELL_COST * data.n_workers * data.n_responses) <= MOST_UNCOMPILED:
        return SparseCrowd.of(data, n_states, data.n_workers)
    from crowdppl.inference.conjugate.layout import lay_out

    return lay_out(data, n_states)


def fit(
    priors: Priors, scale: Scale, data: Annotations, run: Run, max_iter: int, tol: float
) -> Posterior:
    """Start from `run.beliefs`, in which a row of zeros teaches nothing."""
    k, kinds, support = data.n_classes, priors.kinds, data.support()["item"]
    check_table_size(data, kinds * k)
    crowd, start = _crowd(data, kinds * k), np.asarray(run.beliefs)
    doubt = np.where(data.gold < 0, 0.3 ** np.maximum(support, 1), 0)[:, None]  # of few answers
    start = (1 - doubt) * start + doubt * (start @ np.full(k, 1 / k))[:, None]
    if kinds > 1:  # an item starts as clear to the extent that the vote backs the class
        clear = np.minimum(start, 1 - 0.3 ** np.maximum(support, 1)[:, None])
        start = np.hstack([start * clear, start * (1 - clear)])

    n_workers, real = len(crowd.is_worker), crowd.is_worker.dtype
    anchor = 1 + data.hosts.total(data.item_covariates["anchor"].sum(axis=0))
    hyperpriors = Hyperpriors(
        scale,
        priors.typical(scale),
        priors.variance,
        priors.habit_spread(data),
        priors.pattern_spread(k, data.n_responses),
        float(priors.cell),
        anchor,
        pad(data.worker_covariates["referee"], n_workers),
    )
    (usual, _), (shape, rate), zeros = hyperpriors.typical, priors.variance, np.zeros(n_workers)
    habit, pattern = np.zeros((n_workers, data.n_responses)), np.zeros((k, data.n_responses))
    workers = Workers(usual, rate / shape, 0.0, pattern, 1.0, zeros + usual, habit, zeros)
    states, queue = readout(k, kinds), np.tile(data.item_covariates["queue"], kinds)
    if crowd.is_compiled:
        hyperpriors, states, workers = as_arrays((hyperpriors, states, workers))
    items = list(zip(crowd.split(start), crowd.split(queue), strict=True))
    unstarted = Prior(np.zeros(kinds * k, real), states, np.False_)
    counted = crowd.visit(update_items, items, np.zeros(crowd.table_shape, real), unstarted)
    n_items = max(int(data.hosts.total(np.sum((support > 0) | data.has_gold))), 1)
    state, objective, converged = repeat(
        partial(sweep, crowd, hyperpriors, states, n_items),
        State(*counted, workers),
        max_iter=max_iter,
        tol=tol,
        progress=run.progress,
    )

    totals, workers, tables = (
        x._make(map(np.asarray, x)) for x in (state.totals, state.workers, state.tables)
    )
    by_kind = np.exp(tables.log_prevalence).reshape(kinds, k).T
    own = {name: getattr(workers, name)[: data.n_workers] for name in ("skill", "habit", "lean")}
    estimates = workers._asdict() | own
    estimates["pattern"] = workers.pattern / (priors.pattern_spread(k, data.n_responses) + 1e-9)
    estimates["spam_share"] = workers.spam_share.clip(1e-3)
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
