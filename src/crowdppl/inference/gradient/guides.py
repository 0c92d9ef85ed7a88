"""The families that SVI fits: a normal for each unconstrained parameter, or a NumPyro guide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from numpyro import optim
from numpyro.infer import SVI, init_to_value
from numpyro.primitives import Messenger

from crowdppl.data.base import Data
from crowdppl.inference.programs.density import Weighted, log_jacobian, log_terms, unconstrain
from crowdppl.inference.programs.tracing import ANY_KEY, Program, Unconstrained, Values, trace_at
from crowdppl.numerics.compiling import compiled


class Start(NamedTuple):
    values: Values
    scales: Values  # in unconstrained space
    sizes: Values  # of the sites that are padded, without their padding


class Drawn(NamedTuple):
    values: Values  # by site: (draw, ...)
    log_density: Array | np.ndarray  # (draw,) as `Posterior.log_guide`


@dataclass(frozen=True)
class Normals:
    """The family of NumPyro's `AutoNormal`, without its slow set-up, and with local sites.

    A site's parameters are its centre and its scale before a softplus. With `mirrored`, each draw
    is paired with its reflection, which keeps a batch's noise out of the gradient of the scales.
    """

    program: Program
    mirrored: bool

    def first(self, key: Array, start: Start, whole: Data, _: Weighted) -> Values:
        centres = unconstrain(self.program, start.values, {}, whole)
        return {name: (x, jnp.log(jnp.expm1(start.scales[name]))) for name, x in centres.items()}

    def gradient(
        self, params: Values, key: Array, part: Weighted, start: Start
    ) -> tuple[Array, Values]:
        noise = _noise(key, {name: x for name, (x, _) in params.items()}, start.sizes)

        def loss(params: Values, sign: Array) -> Array:
            normals = {name: (x, jax.nn.softplus(raw)) for name, (x, raw) in params.items()}
            drawn = {name: x + sign * scale * noise[name] for name, (x, scale) in normals.items()}
            terms, _ = log_terms(self.program, drawn, {}, part)
            for name, x in drawn.items():
                # The path derivative: stop_gradient drops the score term (Roeder et al. 2017).
                own = norm.logpdf(x, *jax.lax.stop_gradient(normals[name]))
                own = own.sum(tuple(range(terms[name].ndim, own.ndim)))
                terms[name] -= part.weights.get(name, 1) * own
            return -sum(map(jnp.sum, terms.values()), jnp.zeros(()))

        signs = jnp.array([1.0, -1.0][: 1 + self.mirrored])
        each = jax.lax.map(partial(jax.value_and_grad(loss), params), signs)
        return jax.tree.map(lambda x: x.mean(axis=0), each)

    def draws(self, params: Values, count: int, seed: int) -> Drawn:
        """The second half mirrors the first, so that even a few draws have the right mean."""
        rng, drawn, log_density = np.random.default_rng(seed), {}, np.zeros(count)
        for name, (centre, raw) in sorted(params.items()):
            noise = rng.standard_normal((-(-count // 2), *centre.shape), centre.dtype)
            noise = np.concatenate([noise, -noise])[:count]
            drawn[name] = Unconstrained(centre + np.logaddexp(raw, 0) * noise)
            log_density -= np.square(noise).reshape(count, -1).sum(axis=1, dtype=float) / 2
        return Drawn(drawn, log_density)


def _noise(key: Array, like: Values, sizes: Values) -> dict[str, Array]:
    """Standard normals, of which padding changes none that falls on a real entry."""
    # One draw for all sites compiles once; the barrier keeps XLA from copying it into each use.
    flat = jax.random.normal(key, (sum(x.size for x in like.values()),))
    flat, place, noise = jax.lax.optimization_barrier(flat), 0, {}
    for name, x in like.items():
        noise[name] = jax.lax.dynamic_slice(flat, [place], [x.size]).reshape(x.shape)
        place += sizes.get(name, x.size)
    return noise


class _Weigh(Messenger):
    def __init__(self, program: Program, weights: Mapping[str, Array]) -> None:
        self.weights = weights
        super().__init__(program)

    def process_message(self, msg: dict) -> None:
        if msg["type"] == "sample" and msg["name"] in self.weights:
            msg["scale"] = self.weights[msg["name"]] * (1 if msg["scale"] is None else msg["scale"])


@dataclass(frozen=True)
class Guided:
    """Any guide under NumPyro's `SVI`, which is built anew inside each jitted function.

    Outside jit its `init` compiles hundreds of small operations; inside, XLA drops what is unused.
    """

    program: Program
    guide: Callable
    loss: Any

    def build(self, start: Start, part: Weighted, key: Any = ANY_KEY) -> tuple[SVI, Values]:
        program, guide = _Weigh(self.program, part.weights), self.guide
        if isinstance(guide, type):
            guide = guide(program, init_loc_fn=init_to_value(values=start.values))
        svi = SVI(program, guide, optim.SGD(0.0), self.loss)
        return svi, svi.optim.get_params(svi.init(jnp.asarray(key), part.data).optim_state)

    def first(self, key: Array, start: Start, _: Data, part: Weighted) -> Values:
        return self.build(start, part, key)[1]

    def gradient(
        self, params: Values, key: Array, part: Weighted, start: Start
    ) -> tuple[Array, Values]:
        svi, _ = self.build(start, part)

        def loss(params: Values) -> Array:
            return self.loss.loss(key, svi.constrain_fn(params), svi.model, svi.guide, part.data)

        return jax.value_and_grad(loss)(params)


@compiled(static=(0, 1))
def draw_guided(
    family: Guided,
    names: tuple[str, ...],
    params: Values,
    keys: Array,
    start: Start,
    part: Weighted,
) -> Drawn:
    svi, _ = family.build(start, part)
    params = svi.constrain_fn(params)

    def draw(key: Array) -> Drawn:
        trace = trace_at(svi.guide, part.data, params, key)
        values = {**params, **{name: site["value"] for name, site in trace.items()}}
        values = {name: values[name] for name in names}
        samples = (site for site in trace.values() if site["type"] == "sample")
        log_density = sum(site["fn"].log_prob(site["value"]).sum() for site in samples)
        to_free = log_jacobian(trace_at(family.program, part.data, values, key))
        return Drawn(values, log_density + to_free)

    return jax.lax.map(draw, keys)
