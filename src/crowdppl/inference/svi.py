"""Stochastic variational inference through NumPyro, with a stopping rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import optim
from numpyro.infer import SVI, Trace_ELBO, init_to_value

from crowdppl.errors import InputError
from crowdppl.inference.loop import Progress, as_arrays, chain_keys, iterate
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import Program, Values, complete, sites_of, trace_at

WINDOW = 250  # steps over which the noisy objective is averaged


class State(NamedTuple):
    svi: Any
    step: Array
    window_loss: Array
    last_window_loss: Array


def _decaying_rate(step: Array) -> Array:
    return 0.05 / (1 + step / WINDOW)


@dataclass(frozen=True)
class Optimiser:
    """NumPyro's `SVI`, built anew inside each jitted function.

    Outside jit its `init` compiles hundreds of small operations; inside, XLA drops what is unused.
    """

    program: Program
    guide: Callable
    optimizer: Any
    loss: Any

    def build(self, key: Array, start: Values, data: Any) -> tuple[SVI, Any]:
        guide = self.guide
        if isinstance(guide, type):
            guide = guide(self.program, init_loc_fn=init_to_value(values=start))
        optimizer = self.optimizer or optim.Adam(_decaying_rate)
        svi = SVI(self.program, guide, optimizer, self.loss or Trace_ELBO())
        return svi, svi.init(key, data)

    def __call__(self, state: State, context: tuple[Array, Values, Any]) -> tuple[State, Progress]:
        svi_state, step_loss = self.build(*context)[0].stable_update(state.svi, context[2])
        window = state.window_loss + jnp.nan_to_num(step_loss) / WINDOW
        full = (state.step + 1) % WINDOW == 0
        gain = jnp.maximum(state.last_window_loss - window, 0) / jnp.abs(window)
        last = jnp.where(full, window, state.last_window_loss)
        new = State(svi_state, state.step + 1, jnp.where(full, 0, window), last)
        return new, Progress(jnp.where(full, gain, jnp.inf), -step_loss)


@partial(jax.jit, static_argnums=0)
def _first_state(optimiser: Optimiser, context: tuple) -> Any:
    return optimiser.build(*context)[1]


@partial(jax.jit, static_argnums=(0, 1))
def _draw(
    optimiser: Optimiser, names: tuple[str, ...], state: Any, keys: Array, context: tuple
) -> Values:
    svi, _ = optimiser.build(*context)
    params = svi.get_params(state)

    def draw(key: Array) -> dict[str, Array]:
        trace = trace_at(svi.guide, context[2], params, key)
        values = params | {name: site["value"] for name, site in trace.items()}
        return {name: values[name] for name in names}

    return jax.lax.map(draw, keys)


def fit(
    optimiser: Optimiser,
    data: Any,
    start: Values,
    run: Run,
    *,
    max_iter: int,
    tol: float,
    draws: int,
) -> Posterior:
    """Optimise a guide from `start` until a window of steps gains under `tol` of the loss."""
    program, keys = optimiser.program, chain_keys(run.seed, draws + 1)
    sites = sites_of(program, data)
    if not isinstance(optimiser.guide, type):
        trace_at(
            optimiser.guide, data, {}, jnp.asarray(keys[0])
        )  # its first call must not be under jit
    elif discrete := [name for name, site in sites.items() if site.discrete]:
        raise InputError(f"An automatic guide cannot fit the discrete site {discrete[0]!r}.")
    context = as_arrays((keys[0], start, data))
    first = State(_first_state(optimiser, context), 0, 0.0, np.inf)
    solution = iterate(optimiser, first, context, max_iter=max_iter, tol=tol, progress=run.progress)
    names = tuple(name for name, site in sites.items() if site.kind != "deterministic")
    latent = jax.device_get(_draw(optimiser, names, solution.state.svi, keys[1:], context))
    values, probabilities = complete(program, data, latent)
    return Posterior(
        probabilities,
        estimates={name: x.mean(0, float) for name, x in values.items()},
        draws={name: x[None] for name, x in values.items()},
        objective=solution.objective,
        n_iter=len(solution.objective),
        converged=solution.converged,
    )
