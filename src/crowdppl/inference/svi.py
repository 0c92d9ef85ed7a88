"""Stochastic variational inference through NumPyro, with a stopping rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import optim
from numpyro.infer import SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoNormal

from crowdppl.errors import InputError
from crowdppl.inference.loop import Progress, chain_keys, iterate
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


def fit(
    program: Program,
    data: Any,
    start: Values,
    run: Run,
    *,
    guide: Callable | None,
    optimizer: Any,
    loss: Any,
    max_iter: int,
    tol: float,
    draws: int,
) -> Posterior:
    """Optimise a guide from `start` until a window of steps gains under `tol` of the loss."""
    sites = sites_of(program, data)
    keys, start = chain_keys(run.seed, draws + 1), jax.device_put(start)
    guide = guide or AutoNormal
    if not isinstance(guide, type):
        trace_at(guide, data, {}, jnp.asarray(keys[0]))  # its first call must not be under jit
    elif discrete := [name for name, site in sites.items() if site.discrete]:
        raise InputError(f"An automatic guide cannot fit the discrete site {discrete[0]!r}.")

    def build(data: Any) -> tuple[SVI, Any]:
        """Outside jit, `SVI.init` compiles hundreds of small operations; inside, XLA drops it."""
        built = (
            guide(program, init_loc_fn=init_to_value(values=start))
            if isinstance(guide, type)
            else guide
        )
        svi = SVI(program, built, optimizer or optim.Adam(_decaying_rate), loss or Trace_ELBO())
        return svi, svi.init(jnp.asarray(keys[0]), data)

    def step(state: State, data: Any) -> tuple[State, Progress]:
        svi_state, step_loss = build(data)[0].stable_update(state.svi, data)
        window = state.window_loss + jnp.nan_to_num(step_loss) / WINDOW
        full = (state.step + 1) % WINDOW == 0
        gain = jnp.maximum(state.last_window_loss - window, 0) / jnp.abs(window)
        last = jnp.where(full, window, state.last_window_loss)
        new = State(svi_state, state.step + 1, jnp.where(full, 0, window), last)
        return new, Progress(jnp.where(full, gain, jnp.inf), -step_loss)

    first = State(jax.jit(lambda data: build(data)[1])(data), 0, 0.0, np.inf)
    solution = iterate(step, first, data, max_iter=max_iter, tol=tol, progress=run.progress)

    @jax.jit
    def draw_all(state: Any, keys: Array, data: Any) -> dict[str, Array]:
        def draw(key: Array) -> dict[str, Array]:
            trace = trace_at(svi.guide, data, params, key)
            values = params | {name: site["value"] for name, site in trace.items()}
            return {
                name: values[name] for name, site in sites.items() if site.kind != "deterministic"
            }

        svi, _ = build(data)
        params = svi.get_params(state)
        return jax.lax.map(draw, keys)

    latent = jax.device_get(draw_all(solution.state.svi, keys[1:], data))
    values, probabilities = complete(program, data, latent)
    return Posterior(
        probabilities,
        estimates={name: x.mean(0, float) for name, x in values.items()},
        draws={name: x[None] for name, x in values.items()},
        objective=solution.objective,
        n_iter=len(solution.objective),
        converged=solution.converged,
    )
