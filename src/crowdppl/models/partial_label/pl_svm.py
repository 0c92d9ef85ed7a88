"""A margin between the best candidate and the best other class."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.basis import row_keys
from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.feature_model import zero_weights
from crowdppl.models.partial_label.method import PartialMethod
from crowdppl.numerics.loop import Progress, chain_keys, iterate
from crowdppl.numerics.padding import pad, round_up

SWEEP_STEPS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class PLSVM(PartialMethod):
    """A linear classifier with a margin between the best candidate and the best other class.

    Minimises `penalty / 2 * |W|²` plus the mean hinge loss of that margin, by Pegasos.

    Nguyen and Caruana (2008). The result is the average of the steps, the later weighing more,
    which is steadier than the last. A sweep is 1,000 steps, and `max_iter` of them always run.
    """

    name = "pl-svm"
    citation = "Nguyen and Caruana (2008)"
    methods = ("pegasos",)
    POSITIVE = ("penalty",)

    penalty: float = 0.001

    def fit_pegasos(self, data: PartialLabels, run: Run, *, max_iter: int = 300) -> Posterior:
        order, length = np.argsort(row_keys(data.design), kind="stable"), round_up(data.n_items)
        design = np.pad(data.design[order], ((0, 0), (0, 1)), constant_values=1)
        rows = pad(design, length), pad(data.known_candidates[order], length)
        # The noise breaks the first ties.
        start = np.random.default_rng(run.seed).normal(0, 1e-6, zero_weights(data).T.shape)
        context = *rows, data.n_items, float(self.penalty), chain_keys(run.seed, 1)[0]
        solution = iterate(
            _sweep, (start, start, 0), context, max_iter=max_iter, tol=0, progress=run.progress
        )
        weights = np.asarray(solution.state[1], float).T
        return self.result({"weights": weights}, data, solution._replace(converged=True))


def _sweep(state: tuple, context: tuple) -> tuple[tuple, Progress]:
    design, sets, size, penalty, key = context

    def step(state: tuple, item: Array) -> tuple[tuple, Array]:
        weights, average, done = state
        features, inside, t = design[item], sets[item], done + 1
        scores = weights @ features
        best, rival = (jnp.where(side, scores, -jnp.inf).argmax() for side in (inside, ~inside))
        hinge = jnp.where(inside.all(), 0, jnp.maximum(1 - scores[best] + scores[rival], 0))
        push = (hinge > 0) * features / (penalty * t)
        weights = (weights * (1 - 1 / t)).at[best].add(push).at[rival].add(-push)
        size = penalty * jnp.square(weights).sum()
        weights = weights / jnp.sqrt(jnp.maximum(size, 1))
        return (weights, average + 4 / (t + 3) * (weights - average), t), hinge + size / 2

    items = jax.random.randint(jax.random.fold_in(key, state[2]), (SWEEP_STEPS,), 0, size)
    state, losses = jax.lax.scan(step, state, items)
    return state, Progress(jnp.inf, -losses.mean())
