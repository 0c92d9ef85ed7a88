"""Array code that runs in NumPy or in JAX, whichever its arguments come from."""

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import jax

type Array = jax.Array | np.ndarray  # evaluated lazily, so it imports nothing

SHORT_AXIS = 32


def namespace(array: Array) -> Any:
    """`numpy` or `jax.numpy`."""
    return array.__array_namespace__()


def by_column(array: Array) -> Array:
    """The same values, with the first axis innermost. NumPy is slow along a short inner axis."""
    is_narrow = isinstance(array, np.ndarray) and array.shape[-1] < SHORT_AXIS
    return np.asfortranarray(array) if is_narrow else array


def normalise(weights: Array, axis: int | tuple[int, ...] = -1) -> Array:
    return weights / weights.sum(axis, keepdims=True)


def softmax(logits: Array) -> Array:
    logits = by_column(logits)
    return normalise(namespace(logits).exp(logits - logits.max(axis=-1, keepdims=True)))


def across_states(operation: Any, values: Array) -> Array:
    """Reduce (item, state) to (item, 1). XLA's own reduction is slow on a very short axis."""
    if values.shape[1] > 6 or isinstance(values, np.ndarray):
        return operation.reduce(values, axis=1, keepdims=True)
    return reduce(operation, namespace(values).split(values, values.shape[1], axis=1))
