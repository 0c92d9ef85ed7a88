"""One pass over all the items: on every core, device and host that holds some.

The workers' tables go out to the shards and only `Totals` come back, so an engine says what
happens to one shard's items, and is the same code wherever they are.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.inference.conjugate.layout import Crowd
from crowdppl.numerics import kernels
from crowdppl.numerics.kernels import Shard
from crowdppl.numerics.loop import in_threads


class Items(NamedTuple):
    """What an engine makes of one shard's scores."""

    beliefs: Array  # (item, ...) kept for the next pass
    counted: Array  # (item, state) to add into the workers' tables
    log_likelihood: Array  # (item, 1)
    change: Array  # (item, 1)


class Totals(NamedTuple):
    counts: Array  # shaped like the workers' tables
    states: Array  # (state,)
    log_likelihood: Array
    summed_change: Array
    largest_change: Array


type Update = Callable[[Shard, Array, Array, Any], Items]  # of scores, old beliefs and a context


def visit(
    crowd: Crowd, update: Update, beliefs: Sequence[Array], tables: Array, context: Any
) -> tuple[list[Array], Totals]:
    """Score the items under the workers' tables, update them, and count them."""
    n_lanes, updated = len(crowd.lanes), list(beliefs)
    shared, blanks = _open(tables, crowd.copied, crowd.n_states, n_lanes)

    def run(lane: int) -> Totals:
        table, totals, own_context = _sent((shared, blanks[lane], context), crowd.lanes[lane])
        for at in range(lane, len(beliefs), n_lanes):
            shard = crowd.shards[at]
            updated[at], totals = _visit(update, shard, beliefs[at], table, own_context, totals)
        return _sent(totals, crowd.lanes[0])

    *sums, largest = _close(in_threads(run, range(n_lanes)), crowd.copied, len(tables))
    sums, largest = crowd.hosts.combine(sums, largest)
    return updated, Totals._make((*sums, largest))


def read(
    crowd: Crowd, finish: Callable[[Shard, Array, Any], Array], tables: Array, context: Any
) -> np.ndarray:
    """Score this host's items, and return what `finish` makes of the scores, by item."""
    table, _ = _open(tables, crowd.copied, crowd.n_states, len(crowd.lanes))
    return crowd.join([_read(finish, x, table, context, crowd.n_states) for x in crowd.shards])


def _sent[Tree](tree: Tree, device: Any) -> Tree:
    return tree if device is None else jax.device_put(tree, device)


@partial(jax.jit, static_argnums=(2, 3))
def _open(tables: Array, copied: Array, n_states: int, n_lanes: int) -> tuple[Array, list[Totals]]:
    """The table that all lanes read, and totals for each to add to."""
    table = kernels.by_cell(tables, copied)
    blank = Totals(*(jnp.zeros(x, table.dtype) for x in (table.shape, n_states, (), (), ())))
    return table, [blank] * n_lanes


@partial(jax.jit, static_argnums=0, donate_argnames="totals")
def _visit(
    update: Update, shard: Shard, beliefs: Array, table: Array, context: Any, totals: Totals
) -> tuple[Array, Totals]:
    items = update(shard, kernels.score(shard, table, len(totals.states)), beliefs, context)
    change = shard.has_data * items.change[:, 0]
    return items.beliefs, Totals(
        kernels.count(shard, items.counted, totals.counts),
        totals.states + kernels.across_items(shard.has_data[:, None] * items.counted),
        totals.log_likelihood + (shard.has_data * items.log_likelihood[:, 0]).sum(),
        totals.summed_change + change.sum(),
        jnp.maximum(totals.largest_change, change.max()),
    )


@partial(jax.jit, static_argnums=2)
def _close(lanes: Sequence[Totals], copied: Array, n_workers: int) -> Totals:
    summed = jax.tree.map(lambda first, *others: sum(others, first), *lanes)
    return summed._replace(
        counts=kernels.by_worker(summed.counts, copied, n_workers),
        largest_change=jnp.stack([lane.largest_change for lane in lanes]).max(),
    )


@partial(jax.jit, static_argnums=(0, 4))
def _read(finish: Callable, shard: Shard, table: Array, context: Any, n_states: int) -> Array:
    return finish(shard, kernels.score(shard, table, n_states), context)
