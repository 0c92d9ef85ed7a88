"""Running Markov chains: warm-up, the kept draws, and an average over them."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.errors import InputError, choices
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import COMPILER_OPTIONS, put_row
from crowdppl.numerics.loop import BLOCK_STEPS, as_arrays, chain_keys, in_threads, timed_blocks

MAX_DRAW_BYTES = 4 * 2**30


class Schedule(NamedTuple):
    """The options that all samplers share, with their defaults."""

    draws: int = 1000
    warmup: int = 500
    chains: int = 4
    thin: int = 1

    @classmethod
    def of(cls, sampler: str, options: Mapping[str, Any], others: Sequence[str] = ()) -> Self:
        """`others` are the names of the sampler's own options."""
        for name in options.keys() - cls._fields:
            known = choices(name, [*cls._fields, *others])
            raise InputError(f"{sampler} has no option {name!r}. {known}")
        return cls(**options)


class Origin(NamedTuple):
    """Where chains start."""

    values: Sequence[Mapping[str, Any]]  # by chain and site
    jitter: float  # the most by which each unconstrained entry is then moved
    seed: int

    def by_chain(self) -> Iterator[tuple[np.ndarray, Mapping[str, Any]]]:
        """Each chain's key and values."""
        return zip(chain_keys(self.seed, len(self.values)), self.values, strict=True)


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
    schedule: Schedule,
    progress: bool | None,
    *,
    is_whole: bool = True,
) -> tuple[Any, Any]:
    """Run one chain from each state. Return draws as (chain, draw, ...), and the average.

    Chains run in compiled blocks, a thread each. A sampler that spans shards is not
    compiled whole: its chains take one step each in turn, so that all hosts keep the same order.
    """
    draws, warmup, _, thin = schedule
    states, context = as_arrays((list(states), context))
    block = partial(_draw_block if is_whole else _one_draw, sampler)
    longest = BLOCK_STEPS if is_whole else 1
    # This call also compiles: NumPyro's handlers must not be traced from several threads.
    shapes = block(states[0], context, 1, 0)[1]
    kept, total, done = _allocate(shapes, len(states), draws), None, 0

    def advance(size: int, steps: int) -> Iterator[tuple]:
        def run(chain: int) -> tuple:
            states[chain], *output = block(states[chain], context, size, steps)
            return chain, *jax.block_until_ready(output)

        chains = range(len(states))
        return iter(in_threads(run, chains)) if is_whole else map(run, chains)

    for size in timed_blocks(warmup, "warm-up steps", progress, longest):
        deque(advance(size, 1), maxlen=0)
    for size in timed_blocks(draws, "draws", progress, longest):
        for chain, rows, parts in map(jax.device_get, advance(size, thin)):
            subtotal = jax.tree.map(lambda x: x.sum(axis=0, dtype=float), parts)
            total = subtotal if total is None else jax.tree.map(np.add, total, subtotal)
            for store, row in zip(jax.tree.leaves(kept), jax.tree.leaves(rows), strict=True):
                store[chain, done : done + size] = row[:size]
        done += size
    return kept, jax.tree.map(lambda x: x / (len(states) * draws), total)


def frequencies(codes: np.ndarray, n_values: int) -> np.ndarray:
    """How often a discrete site took each value: (chain, draw, ...) -> (..., value)."""
    return np.stack([np.mean(codes == value, axis=(0, 1)) for value in range(n_values)], axis=-1)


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


@compiled(static=0, options=COMPILER_OPTIONS)
def _draw_block(sampler: Sampler, state: Any, context: Any, size: int, steps: int) -> tuple:
    def advance(draw: Array, carry: tuple) -> tuple:
        state, rows, total = carry
        state = jax.lax.fori_loop(0, steps, lambda _, state: sampler.step(state, context), state)
        kept, averaged = record(state, context)
        rows = jax.tree.map(lambda a, x: put_row(a, x, draw), rows, kept)
        return state, rows, jax.tree.map(lambda a, x: a + _in_two_parts(x), total, averaged)

    record = jax.jit(sampler.record)  # so that it is traced once
    kept, averaged = record.eval_shape(state, context)
    rows = jax.tree.map(lambda x: jnp.zeros((BLOCK_STEPS, *x.shape), x.dtype), kept)
    total = jax.tree.map(lambda x: jnp.zeros((2, *x.shape), x.dtype), averaged)
    # A weak type in the state would have the next block compiled again.
    return jax.tree.map(
        lambda x: x.astype(x.dtype), jax.lax.fori_loop(0, size, advance, (state, rows, total))
    )


def _in_two_parts(probabilities: Array) -> Array:
    """Parts that a block adds without rounding, so that its timed length changes no result."""
    coarse = jnp.round(probabilities * 2.0**18) / 2.0**18
    return jnp.stack([coarse, jnp.round((probabilities - coarse) * 2.0**36) / 2.0**36])
