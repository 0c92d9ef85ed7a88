"""One transition of multinomial NUTS (Hoffman and Gelman 2014; Betancourt 2017), on one vector.

The tree is walked without recursion, after Phan, Pradhan and Jankowiak (2019). The gradient stands
in the code once, so that this compiles several times faster than a general kernel. Momenta are
standard normal, and `stride` holds both the step size and the diagonal metric.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from crowdppl.numerics.kernels import put_row
from crowdppl.numerics.streams import normal_from, uniforms

DIVERGENT_ERROR = 1000.0  # in the energy, as in Stan and NumPyro

type Potential = Callable[[Array], tuple[Array, Array]]  # position -> its value and gradient


class Point(NamedTuple):
    position: Array
    potential: Array
    gradient: Array


class Info(NamedTuple):
    diverging: Array
    energy: Array
    n_steps: Array
    acceptance_rate: Array


class _End(NamedTuple):
    """An end of a trajectory. Its momentum points outwards."""

    position: Array
    gradient: Array
    momentum: Array


class _Tree(NamedTuple):
    """The trajectory so far, or the half that is being added to it."""

    end: _End  # where it last grew
    chosen: tuple[Point, Array]  # with its energy
    log_weight: Array
    momenta: Array  # their sum, pointing towards `end`
    n_steps: Array
    acceptance: Array  # summed over the steps
    turned: Array
    diverging: Array


def transition(
    potential: Potential, key: Array, start: Point, stride: Array, max_depth: int, depth: Array
) -> tuple[Point, Info]:
    """Double a trajectory until it turns back, `depth` times at most, and choose a point on it."""
    size = len(start.position)
    uniform = uniforms(key, 0, (size + 2 * max_depth,))
    momentum, (turns, jumps) = normal_from(uniform[:size]), uniform[size:].reshape(2, -1)
    energy = start.potential + momentum @ momentum / 2

    def double(carry: tuple) -> tuple:
        level, tree, other = carry
        turn = turns[level] < 0.5
        end, other = _choose(turn, (other, tree.end), (tree.end, other))
        half = _grow(potential, key, tree._replace(end=end), stride, energy, max_depth)
        momenta = jnp.where(turn, -tree.momenta, tree.momenta) + half.momenta
        # The new half is favoured, which moves the chain further.
        jump = _is_open(half) & (jnp.log(jumps[level]) < half.log_weight - tree.log_weight)
        joined = half._replace(
            chosen=_choose(jump, half.chosen, tree.chosen),
            log_weight=jnp.logaddexp(tree.log_weight, half.log_weight),
            momenta=momenta,
            turned=half.turned | _has_turned(-other.momentum, half.end.momentum, momenta),
        )
        return level + 1, joined, other

    forward, backward = (_End(start.position, start.gradient, x) for x in (momentum, -momentum))
    first = _Tree(forward, (start, energy), 0.0, momentum, 0, 0.0, False, False)
    _, tree, _ = jax.lax.while_loop(
        lambda carry: (carry[0] < depth) & _is_open(carry[1]), double, (0, first, backward)
    )
    point, energy = tree.chosen
    return point, Info(tree.diverging, energy, tree.n_steps, tree.acceptance / tree.n_steps)


def _grow(
    potential: Potential, key: Array, old: _Tree, stride: Array, first_energy: Array, max_depth: int
) -> _Tree:
    """As many leapfrog steps from `old.end` as `old` has points, unless a subtree turns back.

    A subtree that starts at leaf n keeps its first momentum, and the sum before that, in the row
    numbered by the ones among n's bits. No other takes that row until the subtree is complete.
    """

    def step(carry: tuple) -> tuple:
        tree, firsts, sums = carry
        leaf, (position, gradient, momentum) = tree.n_steps - old.n_steps, tree.end
        momentum -= stride / 2 * gradient
        position += stride * momentum
        value, gradient = potential(position)
        momentum -= stride / 2 * gradient
        energy = value + momentum @ momentum / 2
        # The bound lets a chain leave an infinite potential.
        error = jnp.where(jnp.isnan(energy - first_energy), jnp.inf, energy - first_energy)
        error = jnp.maximum(error, -1e30)
        log_weight = jnp.logaddexp(tree.log_weight, -error)
        take = uniforms(key, tree.n_steps + 1, ()) < jnp.exp(-error - log_weight)

        row, momenta = jax.lax.population_count(leaf), tree.momenta + momentum
        firsts, sums = put_row(firsts, momentum, row), put_row(sums, tree.momenta, row)

        def check(row: Array, turned: Array) -> Array:
            return turned | _has_turned(firsts[row], momentum, momenta - sums[row])

        # One subtree ends here for each one that the next leaf's number carries away.
        turned = jax.lax.fori_loop(jax.lax.population_count(leaf + 1) - 1, row, check, False)
        grown = _Tree(
            _End(position, gradient, momentum),
            _choose(take, (Point(position, value, gradient), energy), tree.chosen),
            log_weight,
            momenta,
            tree.n_steps + 1,
            tree.acceptance + jnp.exp(-jnp.maximum(error, 0)),
            turned,
            error > DIVERGENT_ERROR,
        )
        return grown, firsts, sums

    def is_growing(carry: tuple) -> Array:
        return (carry[0].n_steps <= 2 * old.n_steps) & _is_open(carry[0])

    rows = jnp.zeros((max_depth, len(stride)))
    empty = old._replace(log_weight=-jnp.inf, momenta=jnp.zeros_like(stride))
    return jax.lax.while_loop(is_growing, step, (empty, rows, rows))[0]


def _has_turned(first: Array, last: Array, momenta: Array) -> Array:
    """The ends count for half in the sum, as in the trapezoid rule."""
    span = momenta - (first + last) / 2
    return (first @ span <= 0) | (last @ span <= 0)


def _is_open(tree: _Tree) -> Array:
    return ~(tree.turned | tree.diverging)


def _choose[Tree](condition: Array, first: Tree, second: Tree) -> Tree:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)
