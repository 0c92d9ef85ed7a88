"""The drivers: iterate to a fixed point, and run Markov chains.

They return to Python every fraction of a second, so that progress shows and Ctrl-C works.
"""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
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
from crowdppl.inference.interrupts import with_these_settings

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


def _blocks(
    total: int, unit: str, progress: bool | None, longest: int = BLOCK_STEPS
) -> Generator[int]:
    """Yield block lengths that add up to `total`, each sized from the time that the last took."""
    done, size = 0, 1
    with progress_bar(total, unit, progress) as bar:
        while done < total:
            size, start = min(size, total - done), time.perf_counter()
            yield size
            bar.update(size)
            done += size
            affordable = size * BLOCK_SECONDS / (time.perf_counter() - start + 1e-6)
            size = int(np.clip(affordable, 1, longest))


def as_arrays(tree: Any) -> Any:
    """Move a pytree to the device, with no weak types: one would force a second compile."""
    return jax.device_put(
        jax.tree.map(lambda x: x if isinstance(x, Array) else np.asarray(x), tree)
    )


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Start the jobs at once. JAX runs each thread's compiled calls in turn, beside the others'."""
    with ThreadPoolExecutor(len(jobs)) as pool:  # which starts only the threads that it needs
        others = [pool.submit(with_these_settings(partial(work, job))) for job in jobs[1:]]
        return [work(jobs[0]), *(other.result() for other in others)]


def repeat[State](
    sweep: Callable[[State], tuple[State, Progress]],
    state: State,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Solution:
    """`iterate`, for a sweep that is compiled in parts because it spans shards."""
    trace, change = list[float](), math.inf
    with progress_bar(max_iter, "sweeps", progress) as bar:
        while len(trace) < max_iter and change >= tol:
            state, report = sweep(state)
            change = float(report.change)
            trace.append(float(report.objective))
            bar.update()
    return Solution(state, np.array(trace), change < tol)


def iterate[State, Context](
    sweep: Callable[[State, Context], tuple[State, Progress]],
    state: State,
    context: Context,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Solution:
    """Repeat `sweep`, in compiled blocks, until its change falls below `tol`."""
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

    def record(self, state: Any, context: Any, /) -> tuple[Any, Any]:
        """A pytree to keep from each draw, and one of probabilities to average."""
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
    compiled: bool = True,
) -> tuple[Any, Any]:
    """Run one chain from each state. Return draws as (chain, draw, ...), and the average.

    Chains run in compiled blocks, a thread each. A sampler that spans shards is not `compiled`:
    its chains take one step each in turn, so that all hosts keep the same order.
    """
    states, context = as_arrays((list(states), context))
    if compiled:
        # Compiled here, once: NumPyro's handlers must not be traced from several threads.
        block = _draw_block.lower(sampler, states[0], context, 1, 1).compile()
        shapes, longest = block.out_info[1], BLOCK_STEPS
    else:
        block, longest = partial(_one_draw, sampler), 1
        shapes = jax.tree.map(
            lambda x: x[None], jax.device_get(sampler.record(states[0], context)[0])
        )
    kept, total, done = _allocate(shapes, len(states), draws), None, 0

    def advance(size: int, steps: int) -> Iterator[tuple]:
        def run(chain: int) -> tuple:
            states[chain], *output = jax.block_until_ready(
                block(states[chain], context, size, steps)
            )
            return chain, *output

        chains = range(len(states))
        return iter(in_threads(run, chains)) if compiled else map(run, chains)

    for size in _blocks(warmup, "warm-up steps", progress, longest):
        deque(advance(size, 1), maxlen=0)
    for size in _blocks(draws, "draws", progress, longest):
        for chain, rows, parts in map(jax.device_get, advance(size, thin)):
            subtotal = jax.tree.map(lambda x: x.sum(axis=0, dtype=float), parts)
            total = subtotal if total is None else jax.tree.map(np.add, total, subtotal)
            for store, row in zip(jax.tree.leaves(kept), jax.tree.leaves(rows), strict=True):
                store[chain, done : done + size] = row[:size]
        done += size
    return kept, jax.tree.map(lambda x: x / (len(states) * draws), total)


def _one_draw(sampler: Sampler, state: Any, context: Any, size: int, steps: int) -> tuple:
    """`_draw_block` of size 1, without compiling the whole."""
    for _ in range(steps):
        state = sampler.step(state, context)
    return state, *jax.tree.map(lambda x: np.asarray(x)[None], sampler.record(state, context))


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
        return state, rows, jax.tree.map(lambda a, x: a + _in_two_parts(x), total, averaged)

    kept, averaged = jax.eval_shape(sampler.record, state, context)
    rows = jax.tree.map(lambda x: jnp.zeros((BLOCK_STEPS, *x.shape), x.dtype), kept)
    total = jax.tree.map(lambda x: jnp.zeros((2, *x.shape), x.dtype), averaged)
    return jax.lax.fori_loop(0, size, advance, (state, rows, total))


def _in_two_parts(probabilities: Array) -> Array:
    """Parts that a block adds without rounding, so that its timed length changes no result."""
    coarse = jnp.round(probabilities * 2.0**18) / 2.0**18
    return jnp.stack([coarse, jnp.round((probabilities - coarse) * 2.0**36) / 2.0**36])


def chain_keys(seed: int, chains: int) -> np.ndarray:
    """One raw JAX key a chain, made on the host: splitting a key would cost a compile."""
    return np.random.SeedSequence(seed).generate_state(2 * chains).reshape(chains, 2)
