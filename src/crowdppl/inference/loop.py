"""The two drivers: iterate to a fixed point, and run Markov chains.

Both run compiled blocks of a fraction of a second, so that progress shows and Ctrl-C works.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from crowdppl.errors import InputError

BLOCK_STEPS = 50
BLOCK_SECONDS = 0.3
QUIET_SECONDS = 2.0
MAX_DRAW_BYTES = 4 * 2**30


class Progress(NamedTuple):
    """What a sweep reports beside its state."""

    change: Array
    objective: Array


class Solution(NamedTuple):
    state: Any
    objective: np.ndarray  # (sweep,)
    converged: bool


def progress_bar(total: int, unit: str, progress: bool | None) -> tqdm:
    """A bar on standard error. Left to itself, it appears where someone watches long work."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    shown, delay = (watched, QUIET_SECONDS) if progress is None else (progress, 0)
    return tqdm(total=total, unit=f" {unit}", delay=delay, disable=not shown, leave=False)


def _blocks(total: int, unit: str, progress: bool | None) -> Generator[int]:
    """Yield block lengths that add up to `total`, each sized from the time that the last took."""
    done, size = 0, 1
    with progress_bar(total, unit, progress) as bar:
        while done < total:
            size, start = min(size, total - done), time.perf_counter()
            yield size
            bar.update(size)
            done += size
            affordable = size * BLOCK_SECONDS / (time.perf_counter() - start + 1e-6)
            size = int(np.clip(affordable, 1, BLOCK_STEPS))


def as_arrays(tree: Any) -> Any:
    """Move a pytree to the device, with no weak types: one would force a second compile."""
    return jax.device_put(
        jax.tree.map(lambda x: x if isinstance(x, Array) else np.asarray(x), tree)
    )


def iterate[State, Context](
    sweep: Callable[[State, Context], tuple[State, Progress]],
    state: State,
    context: Context,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Solution:
    """Repeat `sweep` until its change falls below `tol`."""
    state, context = as_arrays((state, context))
    trace, converged = [], False
    with closing(_blocks(max_iter, "sweeps", progress)) as blocks:
        for size in blocks:
            state, *report = _sweep_block(sweep, state, context, size, float(tol))
            done, change, objective = jax.device_get(report)
            trace.append(objective[:done])
            converged = bool(change < tol)
            if converged or np.isnan(change):
                break
    return Solution(state, np.concatenate(trace).astype(float), converged)


@partial(jax.jit, static_argnums=0)
def _sweep_block(sweep: Callable, state: Any, context: Any, size: int, tol: float) -> tuple:
    def unsettled(carry: tuple) -> Array:
        _, done, change, _ = carry
        return (done < size) & (change >= tol)

    def advance(carry: tuple) -> tuple:
        state, done, _, trace = carry
        state, report = sweep(state, context)
        return state, done + 1, report.change, trace.at[done].set(report.objective)

    return jax.lax.while_loop(unsettled, advance, (state, 0, jnp.inf, jnp.zeros(BLOCK_STEPS)))


class Sampler(Protocol):
    """A Markov kernel. Equal samplers share compiled code."""

    def step(self, state: Any, context: Any, /) -> Any: ...

    def record(self, state: Any, context: Any, /) -> tuple[Any, Array]:
        """A pytree to keep from each draw, and probabilities to average."""
        ...


def sample_chains(
    sampler: Sampler,
    states: Sequence[Any],
    context: Any,
    *,
    warmup: int,
    draws: int,
    thin: int,
    progress: bool | None,
) -> tuple[Any, np.ndarray]:
    """Run one chain from each state, a thread a core. Return (chain, draw, ...) and the average."""
    states, context = as_arrays((list(states), context))
    # Compiled here, once: NumPyro's handlers must not be traced from several threads.
    block = _draw_block.lower(sampler, states[0], context, 1, 1).compile()
    _, shapes, average = block.out_info
    kept = _allocate(shapes, len(states), draws)
    total = np.zeros(average.shape[1:])
    x64 = jax.config.jax_enable_x64

    def advance(state: Any, size: int, steps: int) -> tuple:
        with jax.enable_x64(x64):  # a new thread forgets the setting
            state, *output = block(state, context, size, steps)
            return state, *jax.device_get(output)

    with ThreadPoolExecutor(min(len(states), os.cpu_count() or 1)) as pool:
        for size in _blocks(warmup, "warm-up steps", progress):
            states = [out[0] for out in pool.map(partial(advance, size=size, steps=1), states)]
        done = 0
        for size in _blocks(draws, "draws", progress):
            outputs = pool.map(partial(advance, size=size, steps=thin), list(states))
            for chain, (states[chain], rows, subtotal) in enumerate(outputs):
                total += subtotal.sum(axis=0, dtype=float)
                for store, row in zip(jax.tree.leaves(kept), jax.tree.leaves(rows), strict=True):
                    store[chain, done : done + size] = row[:size]
            done += size
    return kept, total / (len(states) * draws)


def _allocate(shapes: Any, chains: int, draws: int) -> Any:
    leaves = jax.tree.leaves(shapes)
    needed = chains * draws * sum(math.prod(x.shape[1:]) * x.dtype.itemsize for x in leaves)
    if needed > MAX_DRAW_BYTES:
        raise InputError(
            f"{chains} chains of {draws:,} draws would take {needed / 2**30:.0f} GB, past the "
            f"limit of {MAX_DRAW_BYTES // 2**30} GB. Ask for fewer draws, or another method."
        )
    return jax.tree.map(lambda x: np.empty((chains, draws, *x.shape[1:]), x.dtype), shapes)


@partial(jax.jit, static_argnums=0)
def _draw_block(sampler: Sampler, state: Any, context: Any, size: int, steps: int) -> tuple:
    def advance(draw: Array, carry: tuple) -> tuple:
        state, rows, total = carry
        state = jax.lax.fori_loop(0, steps, lambda _, state: sampler.step(state, context), state)
        kept, averaged = sampler.record(state, context)
        rows = jax.tree.map(lambda a, x: a.at[draw].set(x), rows, kept)
        return state, rows, total + _in_two_parts(averaged)

    kept, averaged = jax.eval_shape(sampler.record, state, context)
    rows = jax.tree.map(lambda x: jnp.zeros((BLOCK_STEPS, *x.shape), x.dtype), kept)
    return jax.lax.fori_loop(
        0, size, advance, (state, rows, jnp.zeros((2, *averaged.shape), averaged.dtype))
    )


def _in_two_parts(probabilities: Array) -> Array:
    """Parts that a block adds without rounding, so that its timed length changes no result."""
    coarse = jnp.round(probabilities * 2.0**18) / 2.0**18
    return jnp.stack([coarse, jnp.round((probabilities - coarse) * 2.0**36) / 2.0**36])


def chain_keys(seed: int, chains: int) -> np.ndarray:
    """One raw JAX key a chain, made on the host: splitting a key would cost a compile."""
    return np.random.SeedSequence(seed).generate_state(2 * chains).reshape(chains, 2)
