"""A weighted average of votes, each worker weighted by their precision."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.annotations import Annotations
from crowdppl.inference import kernels
from crowdppl.inference.kernels import Crowd
from crowdppl.inference.loop import Progress, iterate
from crowdppl.inference.padding import pad
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model


class State(NamedTuple):
    scores: Array  # (item, class)
    precision: Array  # (worker, class)
    mean: Array  # (class,)


class Problem(NamedTuple):
    crowd: Crowd
    answers: Array  # (worker, class): how often each worker said each class
    prior_answers: Array
    prior_error: Array  # (class,)


def sweep(state: State, problem: Problem) -> tuple[State, Progress]:
    crowd, scores, k = problem.crowd, state.scores, len(state.mean)
    # Squared errors expand into sums of scores and of their squares, which `count` gives at once.
    sums = kernels.count(crowd, jnp.concatenate([scores, scores**2], axis=1), k)
    errors = sums[:, k:].sum(-1) - 2 * jnp.einsum("wkk->wk", sums[:, :k]) + problem.answers
    evidence = problem.prior_answers + problem.answers.sum(1, keepdims=True)
    precision = evidence / (problem.prior_error + errors.clip(0))
    mean = crowd.has_data @ scores / crowd.has_data.sum().clip(1)
    objective = (crowd.is_worker @ (evidence * jnp.log(precision))).sum()
    objective -= (crowd.has_data @ (scores - mean) ** 2).sum()
    new = weighted_average(crowd, precision, mean)
    change = (jnp.abs(new - scores) * crowd.has_data[:, None]).max()
    return State(new, precision, mean), Progress(change, objective / 2)


def weighted_average(crowd: Crowd, precision: Array, mean: Array) -> Array:
    k = len(mean)
    weights = precision[:, :, None] * jnp.stack([jnp.eye(k), jnp.ones((k, k))])[:, None]
    ticks, total = jnp.split(kernels.score(crowd, jnp.concatenate(weights, axis=1)), 2, axis=1)
    gold = crowd.gold[:, None]
    return jnp.where(gold < 0, (mean + ticks) / (1 + total), gold == jnp.arange(k))


@dataclass(frozen=True, eq=False, repr=False)
class BWA(Model):
    """The Bayesian weighted average, each class against the rest.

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
        crowd = kernels.lay_out(data, 2 * k)
        disagreement = data.support()["item"] @ (shares * (1 - shares)) / (data.weight.sum() + 1e-9)
        prior_error = np.maximum(4 * (1 - 1 / k) * self.prior_answers * disagreement, 1e-3)
        answers = pad(data.worker_counts(), len(crowd.is_worker))
        start = pad(shares if run.beliefs is None else run.beliefs, len(crowd.gold))
        solution = iterate(
            sweep,
            State(start, np.zeros(answers.shape), np.zeros(k)),
            Problem(crowd, answers, self.prior_answers, prior_error),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        scores, precision, mean = map(np.asarray, solution.state)
        return Posterior(
            scores[: data.n_items],
            estimates={"precision": precision[: data.n_workers], "mean": mean},
            scores=scores[: data.n_items].astype(float),
            objective=solution.objective,
            n_iter=len(solution.objective),
            converged=solution.converged,
        )

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        crowd = kernels.lay_out(new.without_abstentions(), 2 * data.n_classes)
        precision = posterior.estimates["precision"]
        precision = pad(precision, len(crowd.is_worker), fill=precision.mean(axis=0))
        return np.asarray(weighted_average(crowd, precision, posterior.estimates["mean"]))[
            : new.n_items
        ]
