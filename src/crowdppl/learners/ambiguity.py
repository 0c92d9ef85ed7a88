"""The kurtosis of a distribution's degrees, and the loss of LDL-KQA that is built on it."""

from typing import Any

from numpy.typing import ArrayLike

from crowdppl.numerics.arrays import Array

FLAT = 1e-12  # gives the uniform distribution a kurtosis of 1 and a finite gradient
FEWEST_LABELS = 4  # with fewer, every distribution has the same kurtosis


def kurtosis(degrees: Any) -> Any:
    """m4 / m2² of the degrees along the last axis, for NumPy or JAX arrays."""
    squares = (degrees.shape[-1] * degrees - 1) ** 2
    return ((squares**2).mean(-1) + FLAT) / (squares.mean(-1) ** 2 + FLAT)


def kqa_loss(
    logits: ArrayLike,
    distributions: ArrayLike,
    *,
    weighting: ArrayLike = True,
    alignment: ArrayLike | None = 1e-3,
) -> Array:
    """Each item's LDL-KQA loss, for any JAX model that yields logits. Sum it, and add a ridge.

        kurtosis(d) * KL(d || p) + alignment * |kurtosis(p) - kurtosis(d)|,  p = softmax(logits)

    Args:
        logits, distributions: As (item, label).
        weighting: Whether the divergence is weighted by the kurtosis, which favours clear items.
        alignment: The weight of the second term, which is left out for three labels or fewer.
    """
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import xlogy

    log_p, given = jax.nn.log_softmax(jnp.asarray(logits)), jnp.asarray(distributions)
    loss = (xlogy(given, given) - given * log_p).sum(-1) * jnp.where(weighting, kurtosis(given), 1)
    if alignment is None or given.shape[-1] < FEWEST_LABELS:
        return loss
    return loss + alignment * jnp.abs(kurtosis(jnp.exp(log_p)) - kurtosis(given))
