"""Conjugate distributions, as the kernel engines see them.

A model's log tables are written in each site's *statistic*: the log probabilities of a Dirichlet
or Beta site, the one-hot code of a categorical one. EM feeds them `mode()`, mean field
`expected()` and Gibbs a draw. The gradient of the expected log-likelihood in a statistic is
that site's expected counts, and `update` adds them to the prior.

`value` and `estimate` use operators alone, so on NumPy arrays they compile nothing. `values`
draws a fitted factor in NumPy, whose generator is many times faster than JAX's on a CPU.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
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
        if small.any():  # as in `log_gamma_variates`; without logs, a whole row could round to 0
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


def draw_statistics(
    factors: Mapping[str, Factor], key: Array, by_worker: Container[str] = ()
) -> dict[str, Array]:
    """One draw of each site. The Dirichlets share a rejection loop, which is slow to compile.

    The sites `by_worker` come last, worker by worker, so that padding workers change no draw.
    """
    key, *keys = jax.random.split(key, 1 + len(factors))
    shapes = {name: x.parameter for name, x in factors.items() if isinstance(x, Dirichlet)}
    own = {name: shapes.pop(name) for name in list(shapes) if name in by_worker}
    rows = jax.vmap(lambda worker: ravel_pytree(worker)[0])(own) if own else ()
    flat, unravel = ravel_pytree((shapes, rows))
    gammas, rows = unravel(log_gamma_variates(key, flat) if flat.size else flat)
    if own:
        gammas |= jax.vmap(ravel_pytree({name: x[0] for name, x in own.items()})[1])(rows)
    return {
        name: jax.nn.log_softmax(gammas[name])
        if isinstance(factor, Dirichlet)
        else factor.draw(key)
        for (name, factor), key in zip(sorted(factors.items()), keys, strict=True)
    }


def _log_normalise(weights: Array) -> Array:
    return jnp.log(weights / weights.sum(-1, keepdims=True))


def log_gamma_variates(key: Array, shape_parameter: Array) -> Array:
    """Logs of Gamma draws, by Marsaglia and Tsang's (2000) rejection method.

    A whole vector is proposed at once. `jax.random.gamma` loops over the elements on a CPU, which
    would be most of a Gibbs sweep.
    """
    small = shape_parameter < 1
    centre = shape_parameter + small - 1 / 3

    def propose(state: tuple[Array, Array]) -> tuple[Array, Array]:
        attempt, drawn = state
        uniform = jax.random.uniform(
            jax.random.fold_in(key, attempt), (len(centre), 3), centre.dtype, minval=1e-7
        ).T
        normal = jnp.sqrt(2) * jax.lax.erf_inv(2 * uniform[0] - 1)
        step = normal * jax.lax.rsqrt(9 * centre)
        log_cube = 3 * jnp.log1p(step)  # NaN below -1, which the comparison rejects
        accept = jnp.log(uniform[1]) < normal**2 / 2 + centre * (log_cube - jnp.expm1(log_cube))
        # Gamma(a) = Gamma(a + 1) * U^(1/a) reaches the shapes below 1.
        proposal = log_cube + jnp.where(small, jnp.log(uniform[2]) / shape_parameter, 0)
        return attempt + 1, jnp.where(jnp.isnan(drawn) & accept, proposal, drawn)

    def unfinished(state: tuple[Array, Array]) -> Array:
        return jnp.isnan(state[1]).any() & (state[0] < 100)  # a NaN shape must not hang

    start = jnp.array(0), jnp.full_like(centre, jnp.nan)
    return jnp.log(centre) + jax.lax.while_loop(unfinished, propose, start)[1]
