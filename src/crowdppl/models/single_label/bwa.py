"""A weighted average of votes, each worker weighted by their precision."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.layout import lay_out
from crowdppl.inference.conjugate.passes import Items, Totals
from crowdppl.inference.conjugate.shards import ShardedCrowd
from crowdppl.inference.conjugate.tables import check_table_size
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.numerics.arrays import across_states
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import Shard
from crowdppl.numerics.loop import Progress, as_arrays, repeat
from crowdppl.numerics.padding import pad


class Workers(NamedTuple):
    precision: Array  # (worker, class)
    mean: Array  # (class,)
    objective: Array


class State(NamedTuple):
    scores: list[Array]  # (item, class) by shard
    totals: Totals
    workers: Workers | None = None


class Constants(NamedTuple):
    answers: Array  # (worker, class): how often each worker said each class
    is_worker: Array
    n_items: Array
    prior_answers: Array
    prior_error: Array  # (class,)


def weights_of(precision: Any) -> Any:
    """Tables whose scores are the weight of the votes for each class, then of all the votes."""
    k = precision.shape[1]
    ticks_then_all = np.vstack([np.eye(k), np.ones((k, k))]).astype(precision.dtype)
    return precision[:, np.arange(2 * k) % k, None] * ticks_then_all


@compiled
def update_workers(totals: Totals, constants: Constants) -> tuple[Workers, Array]:
    # sum (score - tick)^2 = sum score^2 - 2 sum score * tick + ticks, all of which are counted.
    sums, squares = jnp.split(totals.counts, 2, axis=1)
    errors = squares.sum(-1) - 2 * jnp.einsum("wkk->wk", sums) + constants.answers
    evidence = constants.prior_answers + constants.answers.sum(1, keepdims=True)
    precision = evidence / (constants.prior_error + errors.clip(0))
    total, total_square = jnp.split(totals.states, 2)
    mean = total / constants.n_items
    objective = constants.is_worker @ (evidence * jnp.log(precision)) - total_square + total * mean
    return Workers(precision, mean, objective.sum() / 2), weights_of(precision)


def weighted_average(shard: Shard, weights: Array, mean: Array) -> Array:
    (ticks, total), gold = jnp.split(weights, 2, axis=1), shard.gold[:, None]
    return jnp.where(gold < 0, (mean + ticks) / (1 + total), gold == jnp.arange(len(mean)))


def update_items(shard: Shard, weights: Array, old: Array, context: tuple[Array, Array]) -> Items:
    mean, started = context
    scores = jnp.where(started, weighted_average(shard, weights, mean), old)
    change = across_states(jnp.maximum, abs(scores - old))
    return Items(scores, jnp.hstack([scores, scores**2]), jnp.zeros_like(change), change)


def sweep(crowd: ShardedCrowd, constants: Constants, state: State) -> tuple[State, Progress]:
    workers, weights = update_workers(state.totals, constants)
    context = workers.mean, np.True_
    scores, totals = crowd.visit(update_items, state.scores, weights, context)
    return State(scores, totals, workers), Progress(totals.largest_change, workers.objective)


@dataclass(frozen=True, eq=False, repr=False)
class BWA(Model[Annotations]):
    """An item's score is an average of its votes, each weighted by its worker's precision.

    The Bayesian weighted average, each class against the rest.

        score[i, k]     ~ Normal(mean[k], 1)
        precision[j, k] ~ Gamma(prior_answers / 2, b / 2), b set from the vote's disagreement
        (response = k)  ~ Normal(score[item, k], precision[worker, k] ** -0.5)

    Li, Rubinstein and Cohn (2019). Its Gaussians cannot generate labels, so it is no program.
    `probabilities` are the scores normalised to sum to 1; they are not calibrated.
    """

    name = "bwa"
    citation = "Li, Rubinstein and Cohn (2019)"
    methods = ("em",)

    prior_answers: float = 15.0

    def fit_em(
        self, data: Annotations, run: Run, *, max_iter: int = 1000, tol: float = 1e-4
    ) -> Posterior:
        data = data.without_abstentions()
        k, shares = data.n_classes, data.vote_shares()
        check_table_size(data, 2 * k)
        crowd = lay_out(data, 2 * k)
        disagreement = data.support()["item"] @ (shares * (1 - shares)) / (data.weight.sum() + 1e-9)
        prior_error = np.maximum(4 * (1 - 1 / k) * self.prior_answers * disagreement, 1e-3)
        answers = pad(data.worker_counts(), len(crowd.is_worker))
        n_items = max(np.sum(data.is_answered | data.has_gold), 1)
        constants = Constants(answers, crowd.is_worker, n_items, self.prior_answers, prior_error)
        start = crowd.split(shares if run.beliefs is None else run.beliefs)
        blank, context = as_arrays((np.zeros(crowd.table_shape), (np.zeros(k), False)))
        solution = repeat(
            partial(sweep, crowd, as_arrays(constants)),
            State(*crowd.visit(update_items, start, blank, context)),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        scores = crowd.join(solution.state.scores)
        precision, mean, _ = jax.device_get(solution.state.workers)
        return Posterior(
            scores,
            estimates={"precision": precision[: data.n_workers], "mean": mean},
            scores=scores.astype(float),
            objective=solution.objective,
            n_iter=len(solution.objective),
            converged=solution.converged,
        )

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        crowd = lay_out(new.without_abstentions(), 2 * data.n_classes)
        precision = posterior.estimates["precision"]
        precision = pad(precision, len(crowd.is_worker), fill=precision.mean(axis=0))
        return crowd.read(weighted_average, weights_of(precision), posterior.estimates["mean"])
