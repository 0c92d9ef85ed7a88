"""Conjugate distributions, as the kernel engines see them.

A model's log tables are written in each site's *statistic*: the log probabilities of a Dirichlet
or Beta site, the one-hot code of a categorical one. EM feeds them `mode()`, mean field
`expected()` and Gibbs a draw. The gradient of the expected log-likelihood in a statistic is
that site's expected counts, and `update` adds them to the prior.

`value` and `estimate` use operators alone, so on NumPy arrays they compile nothing. `values`
draws a fitted factor in NumPy, whose generator is many times faster than JAX's on a CPU.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import digamma, gammaln, xlogy

SMALLEST_COUNT = 1e-6  # keeps a mode inside the simplex, where its log is finite


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dirichlet:
    """A Dirichlet over the last axis; with `scalar`, a Beta held as (value, 1 - value)."""

    parameter: Array  # the concentration
    scalar: bool = field(default=False, metadata={"static": True})

    def update(self, counts: Array) -> Self:
        return replace(self, parameter=self.parameter + counts)

    def mode(self) -> Array:
        return _log_normalise(jnp.maximum(self.parameter - 1, SMALLEST_COUNT))

    def mean(self) -> Array:
        return _log_normalise(self.parameter)

    def expected(self) -> Array:
        return digamma(self.parameter) - digamma(self.parameter.sum(-1, keepdims=True))

    def log_density(self, statistic: Array) -> Array:
        log_beta = gammaln(self.parameter).sum(-1) - gammaln(self.parameter.sum(-1))
        return ((self.parameter - 1) * statistic).sum(-1) - log_beta

    def entropy(self) -> Array:
        return -self.log_density(self.expected())

    def value(self, statistic: Array) -> Array:
        return np.e ** (statistic[..., 0] if self.scalar else statistic)

    def estimate(self) -> Array:
        mean = self.parameter / self.parameter.sum(-1, keepdims=True)
        return mean[..., 0] if self.scalar else mean

    def values(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shape = np.asarray(self.parameter, jnp.result_type(float))
        small, size = shape < 1, (count, *shape.shape)
        gammas = rng.standard_gamma(shape + small, size, shape.dtype)
        if small.any():  # as in `variates.log_gamma`; without logs, a whole row could round to 0
            logs = (
                np.log(gammas + 1e-30) - small * rng.standard_exponential(size, shape.dtype) / shape
            )
            gammas = np.exp(logs - logs.max(axis=-1, keepdims=True))
        gammas /= np.einsum("...k->...", gammas)[..., None]
        return gammas[..., 0] if self.scalar else gammas


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Categorical:
    """A choice among the last axis."""

    parameter: Array  # the logits

    def update(self, counts: Array) -> Self:
        return replace(self, parameter=self.parameter + counts)

    def mode(self) -> Array:
        return jax.nn.one_hot(self.parameter.argmax(-1), self.parameter.shape[-1])

    def mean(self) -> Array:
        return jax.nn.softmax(self.parameter)

    expected = mean

    def draw(self, key: Array) -> Array:
        return jax.nn.one_hot(jax.random.categorical(key, self.parameter), self.parameter.shape[-1])

    def log_density(self, statistic: Array) -> Array:
        return (statistic * jax.nn.log_softmax(self.parameter)).sum(-1)

    def entropy(self) -> Array:
        return -xlogy(self.mean(), self.mean()).sum(-1)

    def value(self, statistic: Array) -> Array:
        return statistic.argmax(-1)

    def estimate(self) -> Array:
        return self.parameter.argmax(-1)

    def values(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return (
            np.asarray(self.parameter) + rng.gumbel(size=(count, *self.parameter.shape))
        ).argmax(-1)


type Factor = Dirichlet | Categorical


class Priors(NamedTuple):
    """A conjugate program's sites. A worker axis of length 1 stands for every worker."""

    shared: Mapping[str, Factor]  # priors of the sites that all workers share
    by_worker: Mapping[str, Factor]  # priors of the sites whose first axis is the worker
    fixed: Mapping[str, Array] = {}  # statistics of the sites that are held at a value
    fixed_by_worker: Mapping[str, Array] = {}

    @property
    def random(self) -> dict[str, Factor]:
        return {**self.shared, **self.by_worker}


def closed_forms(
    parameters: Mapping[str, np.ndarray], estimates: Mapping[str, np.ndarray]
) -> dict[str, Factor]:
    """Rebuild fitted factors. A site's estimate shows its family: a code, a scalar or a simplex."""
    return {
        name: Categorical(x)
        if estimates[name].dtype.kind in "iu"
        else Dirichlet(x, scalar=x.ndim > estimates[name].ndim)
        for name, x in parameters.items()
    }


def _log_normalise(weights: Array) -> Array:
    return jnp.log(weights / weights.sum(-1, keepdims=True))
