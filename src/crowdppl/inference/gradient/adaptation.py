"""Tuning NUTS during its warm-up: a step size, and a scale for each parameter.

At first a scale is the geometric mean of the draws' spread and the reciprocal of their gradients',
as in nutpie. For a normal that is exact after two draws, so trajectories are short from the start.
It then gives way to the draws' spread alone, as in Stan, under which correlated parameters mix
better. All are running estimates that forget their beginning.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from crowdppl.inference.gradient.trajectories import Point

LEARNING_SCALES = 0.85  # the part of the warm-up; in the rest only the step size moves
ENOUGH_DRAWS = 300  # for their spread to need no help from the gradients
SCALE_FORGETTING, STEP_FORGETTING = 3, 8  # the nth draw's weight grows as n to this power, less 1


class Tuning(NamedTuple):
    step_size: Array
    means: Array  # (2, parameter) of the positions and of the gradients
    variances: Array  # likewise


def scales(tuning: Tuning, count: Array, warmup: Array) -> Array:
    seen = jnp.minimum(count, LEARNING_SCALES * warmup)
    share = jnp.maximum(1 - seen / ENOUGH_DRAWS, 0) / 2
    of_draws, of_gradients = jnp.log(tuning.variances + 1e-30) / 2
    return jnp.exp((1 - share) * of_draws - share * of_gradients)


def boldness(count: Array, warmup: Array, target: Array) -> Array:
    """The factor on rejections while the scales are learned, for which longer steps will do."""
    return jnp.where(count < LEARNING_SCALES * warmup, 1 + target, 1)


def with_scales(tuning: Tuning, point: Point, count: Array, warmup: Array) -> Tuning:
    is_learning = (count > 0) & (count < LEARNING_SCALES * warmup)
    weight = jnp.where(is_learning, SCALE_FORGETTING / (count + 2 * SCALE_FORGETTING), 0)
    offset = jnp.stack([point.position, point.gradient]) - tuning.means
    return tuning._replace(
        means=tuning.means + jnp.where(count == 0, 1, weight) * offset,
        variances=(1 - weight) * (tuning.variances + weight * offset * offset),
    )


def with_step_size(
    tuning: Tuning, acceptance: Array, target: Array, count: Array, warmup: Array
) -> Tuning:
    """Rejections grow as the square of the step size, so average their ratio to that square."""
    is_learning = (count > 0) & (count <= warmup)
    weight = jnp.where(is_learning, STEP_FORGETTING / (count + STEP_FORGETTING), 0)
    excess = (1 - acceptance) / (1 - target) / boldness(count, warmup, target) - 1
    return tuning._replace(step_size=tuning.step_size / jnp.sqrt(1 + weight * excess))
