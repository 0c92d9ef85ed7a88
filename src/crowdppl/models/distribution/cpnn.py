"""One small network scores each pair of an item and a label."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from crowdppl.data.basis import blocks, row_groups
from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners.ambiguity import kqa_loss
from crowdppl.models.distribution.method import DistributionMethod
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad, round_up

FIRST_STEP, SMALLEST_STEP, LARGEST_STEP = 1e-3, 1e-6, 0.1
FASTER, SLOWER = 1.2, 0.5
PATIENCE = 100


class State(NamedTuple):
    weights: Any
    step: Any  # (weight,)
    direction: Any  # (weight,) the sign of the last gradient, or 0 after a turn
    best: Any
    best_loss: Any  # on the held-out items
    waited: Any


@dataclass(frozen=True, eq=False, repr=False)
class CPNN(DistributionMethod):
    """One small neural network scores each pair of an item and a label.

    The features and the label's position feed `hidden` sigmoids, and one output is its score.

    RPROP minimises the KL divergence. Results depend on the order of the labels. Geng, Yin and
    Zhou (2013). The network soon overfits, so a tenth of the items is held out here, and the
    weights that did best on them are kept.
    """

    name = "cpnn"
    citation = "Geng, Yin and Zhou (2013)"
    methods = ("rprop",)

    hidden: int = 50

    def fit_rprop(
        self, data: LabelDistributions, run: Run, *, max_iter: int = 5000, tol: float = 1
    ) -> Posterior:
        """It stops after 100 steps without progress on the held-out items, unless `tol` is 0."""
        rng, (size, width) = np.random.default_rng(run.seed), data.design.shape
        weights = {
            "input": rng.normal(0, (width + self.hidden) ** -0.5, (width, self.hidden)),
            "position": rng.normal(0, 1, self.hidden),
            "bias": rng.normal(0, 1, self.hidden),
            "output": rng.normal(0, 0.1 * self.hidden**-0.5, self.hidden),
        }
        count = sum(x.size for x in weights.values())
        state = State(weights, np.full(count, FIRST_STEP), np.zeros(count), weights, np.inf, 0)
        held = row_groups(data.design, run.seed) % 10 == 9
        roles = np.stack([~held, held if held.any() else ~held]).astype(np.float32).T
        unit = max(float(data.design.std()), 1)  # large features would saturate the sigmoids
        rows = [pad(x, round_up(size)) for x in (data.design / unit, data.vote_shares(), roles)]
        solution = iterate(_step, state, rows, max_iter=max_iter, tol=tol, progress=run.progress)
        best = jax.device_get(solution.state.best)
        return self.result(best | {"input": best["input"] / unit}, data, solution)

    def scores(self, fitted: Arrays, data: LabelDistributions, design: np.ndarray) -> np.ndarray:
        parts = blocks(len(design), self.hidden * data.n_classes)
        scores = [_network(fitted, design[rows], data.n_classes, np.tanh) for rows in parts]
        return np.concatenate(scores, dtype=float)


def _network(weights: Any, design: Any, n_labels: int, tanh: Any) -> Any:
    """A sigmoid is half a tanh, plus a constant that the softmax ignores."""
    positions = np.linspace(-2, 2, n_labels, dtype=np.float32)[:, None]
    by_label = positions * weights["position"] + weights["bias"]
    return tanh(((design @ weights["input"])[:, None] + by_label) / 2) @ weights["output"] / 2


def _step(state: State, rows: list[Array]) -> tuple[State, Progress]:
    design, degrees, roles = rows

    def losses(weights: Any) -> tuple[Array, Array]:
        scores = _network(weights, design, degrees.shape[1], jnp.tanh)
        return tuple(kqa_loss(scores, degrees, weighting=False, alignment=None) @ roles)

    (loss, held_out), gradient = jax.value_and_grad(losses, has_aux=True)(state.weights)
    gradient, unravel = ravel_pytree(gradient)
    turn = jnp.sign(gradient) * state.direction
    step = state.step * jnp.where(turn > 0, FASTER, jnp.where(turn < 0, SLOWER, 1))
    step = step.clip(SMALLEST_STEP, LARGEST_STEP)
    direction = jnp.where(turn < 0, 0, jnp.sign(gradient))
    better = held_out < state.best_loss
    state = State(
        jax.tree.map(jnp.subtract, state.weights, unravel(step * direction)),
        step,
        direction,
        jax.tree.map(partial(jnp.where, better), state.weights, state.best),
        jnp.minimum(held_out, state.best_loss),
        jnp.where(better, 0, state.waited + 1),
    )
    return state, Progress(jnp.where(state.waited < PATIENCE, jnp.inf, 0), -loss)
