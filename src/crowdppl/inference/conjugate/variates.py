"""Drawing conjugate sites inside a Gibbs sweep.

A Dirichlet is a row of Gamma variates over their sum. Marsaglia and Tsang (2000) write a Gamma
variate of shape a as (a - 1/3) (1 + x / sqrt(9a - 3))^3, where x is very nearly a standard normal.
"""

from collections.abc import Callable, Container, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.nn import log_softmax, logsumexp

from crowdppl.inference.conjugate.factors import Dirichlet, Factor
from crowdppl.numerics.streams import generator, normal_from, uniforms

MOST_ATTEMPTS = 100  # a NaN shape must not hang
STREAMS = 1000  # those of a key that are kept for the sites
OVERRELAXATION = -0.6  # the correlation of x with the last sweep's

type Sites = dict[str, Array]


def draw_statistics(
    factors: Mapping[str, Factor], key: Array, by_worker: Container[str], old: Sites, afresh: Array
) -> Sites:
    """Move each site from its `old` statistic, leaving its factor invariant.

    Unless they are drawn `afresh`, Dirichlets move to the other side of their factor's centre,
    which carries a chain further. They share one rejection loop, which is slow to compile.
    """
    shapes = {name: x.parameter for name, x in factors.items() if isinstance(x, Dirichlet)}
    drawn = {
        name: factor.draw(generator(key, STREAMS - 1 - at))
        for at, (name, factor) in enumerate(sorted(factors.items()))
        if not isinstance(factor, Dirichlet)
    }
    if not shapes:
        return drawn
    flat, split = _joined(shapes, by_worker)
    logs = split(log_gamma(key, flat))
    # Fresh variates' sum is independent of their shares, so it can scale the old shares.
    before = {name: old[name] + logsumexp(x, axis=-1, keepdims=True) for name, x in logs.items()}
    moved = split(_overrelaxed(key, _joined(before, by_worker)[0], flat))
    for name, shape in shapes.items():
        is_fresh = afresh | (shape < 1).any(axis=-1, keepdims=True)
        drawn[name] = log_softmax(jnp.where(is_fresh, logs[name], moved[name]))
    return drawn


def _joined(sites: Sites, by_worker: Container[str]) -> tuple[Array, Callable[[Array], Sites]]:
    """The sites `by_worker` come last, worker by worker, so that padding changes no draw."""
    own = {name: x for name, x in sites.items() if name in by_worker}
    rows = jax.vmap(lambda worker: ravel_pytree(worker)[0])(own) if own else ()
    flat, unravel = ravel_pytree(({x: sites[x] for x in sites if x not in own}, rows))

    def split(vector: Array) -> Sites:
        shared, rows = unravel(vector)
        of_one = ravel_pytree({name: x[0] for name, x in own.items()})[1]
        return shared | (jax.vmap(of_one)(rows) if own else {})

    return flat, split


def log_gamma(key: Array, shape: Array) -> Array:
    """Logs of Gamma variates, by rejection.

    A whole vector is proposed at once. `jax.random.gamma` loops over the elements on a CPU, which
    would be most of a sweep.
    """
    small = shape < 1
    centre = shape + small - 1 / 3

    def propose(state: tuple[Array, Array]) -> tuple[Array, Array]:
        attempt, drawn = state
        normal, uniform = _pair(key, attempt, len(centre))
        log_cube = _log_cube(normal, centre)
        # Where a proposal is accepted, this is the log of another uniform, U.
        margin = jnp.log(uniform) - _log_acceptance(normal, log_cube, centre)
        # Gamma(a) = Gamma(a + 1) * U^(1/a) reaches the shapes below 1.
        proposal = log_cube + jnp.where(small, margin / shape, 0)
        return attempt + 1, jnp.where(jnp.isnan(drawn) & (margin < 0), proposal, drawn)

    def unfinished(state: tuple[Array, Array]) -> Array:
        return jnp.isnan(state[1]).any() & (state[0] < MOST_ATTEMPTS)

    start = jnp.array(0), jnp.full_like(centre, jnp.nan)
    return jnp.log(centre) + jax.lax.while_loop(unfinished, propose, start)[1]


def _overrelaxed(key: Array, old: Array, shape: Array) -> Array:
    """Adler's (1981) step on the x behind a log Gamma variate, made exact by a Metropolis test."""
    centre, (normal, uniform) = shape - 1 / 3, _pair(key, MOST_ATTEMPTS, len(shape))
    old_cube = old - jnp.log(centre)
    before = jnp.expm1(old_cube / 3) * jnp.sqrt(9 * centre)
    after = OVERRELAXATION * before + (1 - OVERRELAXATION**2) ** 0.5 * normal
    log_cube = _log_cube(after, centre)
    gain = _log_acceptance(after, log_cube, centre) - _log_acceptance(before, old_cube, centre)
    moved = jnp.where(jnp.log(uniform) < gain, old + log_cube - old_cube, old)
    return jax.lax.optimization_barrier(moved)


def _pair(key: Array, attempt: Array | int, size: int) -> tuple[Array, Array]:
    """Standard normals and uniforms."""
    first, second = jax.vmap(lambda at: uniforms(key, at, (size,)))(2 * attempt + np.arange(2))
    return normal_from(first), second


def _log_cube(x: Array, centre: Array) -> Array:
    """NaN where the cube is negative, which every comparison rejects."""
    return 3 * jnp.log1p(x * jax.lax.rsqrt(9 * centre))


def _log_acceptance(x: Array, log_cube: Array, centre: Array) -> Array:
    """The log density of x over a standard normal's, which is 0 at most."""
    return x**2 / 2 + centre * (log_cube - jnp.expm1(log_cube))
