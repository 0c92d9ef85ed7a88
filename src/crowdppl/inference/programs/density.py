"""A program's log density in unconstrained space, which NUTS, SVI and L-BFGS differentiate.

A weight on each item, worker and answer takes padding out of it, and scales up a minibatch.
"""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to
from numpyro.distributions.constraints import simplex, unit_interval

from crowdppl.data.base import Data
from crowdppl.inference.programs.resizing import padded, shared_sizes
from crowdppl.inference.programs.tracing import (
    ANY_KEY,
    Axes,
    Program,
    Site,
    Unconstrained,
    Values,
    every_site,
    is_kept,
    trace_at,
)
from crowdppl.likelihoods.base import Likelihood, Trace
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.padding import resized

type Anchor = tuple[
    Array | None, Array
]  # beliefs about the truth, and 1 to hold it to them or else 0


class Weighted(NamedTuple):
    data: Data
    weights: Mapping[str, Array] = {}  # by site, on its log probabilities; left out, 1


class Layout(NamedTuple):
    """Where each site's unconstrained values lie in one vector."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, sites: Values) -> Self:
        return cls(tuple(sites), tuple(map(np.shape, sites.values())))

    def joined(self, sites: Values) -> np.ndarray:
        return np.concatenate([np.empty(0), *(np.asarray(sites[x]).ravel() for x in self.names)])

    def split(self, vector: Any) -> dict[str, Any]:
        """Any axes before the vector's last, as of draws, stay first."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes], dtype=int)
        split = np.split if isinstance(vector, np.ndarray) else jnp.split
        return {
            name: part.reshape(vector.shape[:-1] + shape)
            for name, shape, part in zip(*self, split(vector, ends[:-1], -1), strict=False)
        }


def log_terms(
    program: Callable, position: Values, held: Values, part: Weighted, anchor: Anchor | None = None
) -> tuple[dict[str, Array], dict[str, dict]]:
    """Each site's terms of the log density at `position`, and the program's trace there."""
    free = {name: Unconstrained(x) for name, x in position.items()}
    terms, trace = {}, trace_at(program, part.data, {**held, **free}, ANY_KEY)
    for name, site in trace.items():
        if site["type"] != "sample":
            continue
        prior, value = site["fn"], site["value"]
        term = prior.log_prob(value)
        if anchor is not None and isinstance(prior, Likelihood):
            beliefs, strength = anchor
            term += strength * (prior.anchored_log_prob(value, beliefs) - term)
        if name in position:
            term += biject_to(prior.support).log_abs_det_jacobian(position[name], value)
        terms[name] = term * scale_of(site)
        terms[name] *= part.weights.get(name, 1)
    return terms, trace


def log_density(program: Callable, position: Values, part: Weighted) -> Array:
    terms, _ = log_terms(program, position, {}, part)
    return sum(map(jnp.sum, terms.values()), jnp.zeros(()))


def log_jacobian(trace: Trace) -> Array:
    """What a log density of the latent sites gains by the move to unconstrained space."""
    total = jnp.zeros(())
    for site in trace.values():
        if is_latent(site) and not site["fn"].support.is_discrete:
            transform, value = biject_to(site["fn"].support), inside_support(site)
            total += transform.log_abs_det_jacobian(transform.inv(value), value).sum()
    return total


def log_priors(trace: Trace) -> dict[str, Array]:
    """Each latent site's log density given its parents, and each `numpyro.factor`."""
    return {
        name: jnp.sum(site["fn"].log_prob(inside_support(site)) * scale_of(site))
        for name, site in trace.items()
        if is_latent(site) or site.get("infer", {}).get("is_auxiliary")
    }


def scale_of(site: dict) -> Array | int:
    return 1 if site["scale"] is None else site["scale"]


def is_latent(site: dict) -> bool:
    return site["type"] == "sample" and is_kept(site)


def inside_support(site: dict) -> Array:
    """A site's value. A drawn probability can round to 0 or 1, where it has no density."""
    support = site["fn"].support
    if getattr(support, "base_constraint", support) in (simplex, unit_interval):
        return clipped(site["value"])
    return site["value"]


def clipped(probability: Array) -> Array:
    return jnp.clip(probability, 1e-30, 1 - 1e-7)


@compiled(static=0)
def unconstrain(program: Callable, values: Values, others: Values, data: Data) -> dict[str, Array]:
    """Map `values` to unconstrained space. `others` holds the remaining sites."""
    trace = trace_at(program, data, {**others, **values}, ANY_KEY)
    return {name: biject_to(trace[name]["fn"].support).inv(x) for name, x in values.items()}


def batch_axes(sites: Mapping[str, Site]) -> dict[str, Axes]:
    """The axes of each site's log probabilities."""
    return {
        name: site.axes[: len(site.axes) - site.event_dim]
        for name, site in sites.items()
        if site.kind in {"sample", "observed"}
    }


def by_site(axes: Mapping[str, Axes], weights: Mapping[Any, Any]) -> dict[str, Any]:
    """Turn weights along axes into weights on the log probabilities of the sites that have them."""
    return {
        name: math.prod(
            along(weights[axis], at, len(names)) for at, axis in enumerate(names) if axis in weights
        )
        for name, names in axes.items()
        if weights.keys() & names
    }


def along(values: Any, axis: int, ndim: int) -> Any:
    """Shape a vector to broadcast along one axis of an array."""
    return values.reshape(-1, *[1] * (ndim - axis - 1))


def widths(sites: Mapping[str, Site], data: Data) -> dict[str, np.ndarray]:
    """Guess each unconstrained parameter's posterior width from the answers behind it."""
    support, guesses = data.support(), {}
    for name, site in sites.items():
        if (shape := site.free_shape) is None:
            continue
        answers = np.full(shape, support["all"], float)
        for at, axis in enumerate(site.axes):
            if axis in support and shape[at : at + 1] == support[axis].shape:
                answers = np.minimum(answers, along(support[axis], at, len(shape)))
        guesses[name] = (1 + answers / 25) ** -0.5
    return guesses


class Padding:
    """The data at sizes that their folds share, and the way there and back for sites' values."""

    def __init__(self, program: Program, data: Data, free: Collection[str]) -> None:
        self.sites = every_site(program, data)
        self.real, self.sizes = data.sizes(), shared_sizes(data, free)
        is_real = {axis: np.arange(size) < self.real[axis] for axis, size in self.sizes.items()}
        self.part = Weighted(padded(data, self.sizes), by_site(batch_axes(self.sites), is_real))

    def lengthened(self, values: Values, leading: int = 0) -> dict[str, Any]:
        """Pad the values of sites, which may have `leading` axes more, as of draws."""
        return self._resized(values, self.sizes, leading)

    def trimmed(self, values: Values, leading: int = 0) -> dict[str, Any]:
        return self._resized(values, self.real, leading)

    def _resized(self, values: Values, sizes: Mapping[str, int], leading: int) -> dict[str, Any]:
        def along_all(axes: Axes, array: np.ndarray) -> np.ndarray:
            for at, axis in enumerate(axes, leading):
                array = resized(array, sizes[axis], at) if axis in self.sizes else array
            return array

        return {
            name: jax.tree.map(partial(along_all, self.sites[name].axes), x)
            for name, x in values.items()
        }
