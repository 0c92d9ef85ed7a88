"""Random numbers that are quick to compile.

Each use of JAX's default generator, and each split of its keys, compiles to a loop of its own.
Philox (Salmon et al. 2011) is one fused operation, and any two of its keys give independent
streams, so keys are counted, not split. A key is two words, as `loop.chain_keys` makes them.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


def next_key(key: Array) -> Array:
    """The key of a chain's next step."""
    return key + np.array([1, 0], np.uint32)


def generator(key: Array, stream: ArrayLike = 0) -> Array:
    """One of a step's numbered streams, as a key for `jax.random`."""
    words = key + jnp.asarray(stream, np.uint32) * np.array([0, 1], np.uint32)
    return jax.random.wrap_key_data(words, impl="philox4x32")


def uniforms(key: Array, stream: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Draws strictly between 0 and 1."""
    bits = jax.random.bits(generator(key, stream), shape, np.uint32)
    # Without the barrier, XLA would copy the generator into each use of its draws.
    return jax.lax.optimization_barrier(((bits >> 9) + 0.5) * 2.0**-23)


def normal_from(uniform: Array) -> Array:
    return 2**0.5 * jax.lax.erf_inv(2 * uniform - 1)
