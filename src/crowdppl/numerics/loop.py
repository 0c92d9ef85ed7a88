"""Iterating to a fixed point.

The loops return to Python every fraction of a second, so that progress shows and Ctrl-C works.
"""

import math
import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from crowdppl.numerics.arrays import Array
from crowdppl.numerics.compiling import compiled, thread_settings

BLOCK_STEPS = 50
BLOCK_SECONDS = 0.3
QUIET_SECONDS = 2.0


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


def timed_blocks(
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
    import jax

    return jax.device_put(
        jax.tree.map(lambda x: x if isinstance(x, jax.Array) else np.asarray(x), tree)
    )


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Start the jobs at once. JAX runs each thread's compiled calls in turn, beside the others'."""
    with ThreadPoolExecutor(len(jobs)) as pool:  # which starts only the threads that it needs
        others = [pool.submit(_with_these_settings(partial(work, job))) for job in jobs[1:]]
        return [work(jobs[0]), *(other.result() for other in others)]


def _with_these_settings[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """The work, for another thread to do under this one's JAX settings."""
    import jax

    values, is_eager = [x.value for x in thread_settings()], jax.config.jax_disable_jit

    def configured() -> Result:
        with jax.disable_jit(is_eager), ExitStack() as stack:
            for setting, value in zip(thread_settings(), values, strict=True):
                if setting.value != value:
                    stack.enter_context(setting(value))
            return work()

    return partial(copy_context().run, configured)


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
    import jax

    state, context = as_arrays((state, context))
    trace, converged = [], False
    with closing(timed_blocks(max_iter, "sweeps", progress)) as blocks:
        for size in blocks:
            state, *report = _sweep_block(sweep, state, context, size, float(tol))
            done, change, objective = jax.device_get(report)
            trace.append(objective[:done])
            converged = bool(change < tol)
            if converged or np.isnan(change):
                break
    return Solution(state, np.concatenate(trace).astype(float), converged)


@compiled(static=0)
def _sweep_block(sweep: Callable, state: Any, context: Any, size: int, tol: float) -> tuple:
    import jax
    import jax.numpy as jnp

    def unsettled(carry: tuple) -> Array:
        _, done, change, _ = carry
        return (done < size) & (change >= tol)

    def advance(carry: tuple) -> tuple:
        state, done, _, trace = carry
        state, report = sweep(state, context)
        return state, done + 1, report.change, trace.at[done].set(report.objective)

    return jax.lax.while_loop(unsettled, advance, (state, 0, jnp.inf, jnp.zeros(BLOCK_STEPS)))


def chain_keys(seed: int, chains: int) -> np.ndarray:
    """One raw JAX key a chain, made on the host: splitting a key would cost a compile."""
    return np.random.SeedSequence(seed).generate_state(2 * chains).reshape(chains, 2)
