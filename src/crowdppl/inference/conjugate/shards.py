"""The compiled pass over all the items: on every core, device and host that holds some."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.hosts import Hosts
from crowdppl.inference.conjugate.passes import Totals, Update
from crowdppl.numerics import kernels
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import Shard
from crowdppl.numerics.loop import in_threads
from crowdppl.numerics.padding import pad

STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ShardedCrowd:
    """This host's answers, laid out for the kernels. Shard `i` runs in lane `i % len(lanes)`."""

    is_compiled: ClassVar[bool] = True

    shards: tuple[Shard, ...]
    bounds: np.ndarray  # (shard + 1,) where each shard's items start
    copied: Array  # cells whose answers are spread over copies, so that no sum grows long
    is_worker: Array  # (worker,) 0 for padding
    table_shape: tuple[int, int, int] = field(metadata=STATIC)  # (worker, state, response)
    n_states: int = field(metadata=STATIC)
    lanes: tuple[Any, ...] = field(metadata=STATIC)  # a device each, or None for a thread
    is_whole: bool = field(metadata=STATIC)  # whether data like these are one shard on one host
    hosts: Hosts = field(metadata=STATIC)

    def split(self, by_item: np.ndarray) -> list[Array]:
        parts = zip(self.shards, pairwise(self.bounds), strict=True)
        return [
            jax.device_put(
                pad(by_item[start:stop].astype(jnp.result_type(float)), len(shard.gold)),
                self.lanes[at % len(self.lanes)],
            )
            for at, (shard, (start, stop)) in enumerate(parts)
        ]

    def join(self, parts: Sequence[Array]) -> np.ndarray:
        sizes = np.diff(self.bounds)
        return np.concatenate([np.asarray(x)[:size] for x, size in zip(parts, sizes, strict=True)])

    def visit(
        self, update: Update, beliefs: Sequence[Array], tables: Array, context: Any
    ) -> tuple[list[Array], Totals]:
        n_lanes, updated = len(self.lanes), list(beliefs)
        shared, blanks = _open(tables, self.copied, self.n_states, n_lanes)

        def run(lane: int) -> Totals:
            table, totals, own_context = _sent((shared, blanks[lane], context), self.lanes[lane])
            for at in range(lane, len(beliefs), n_lanes):
                shard = self.shards[at]
                updated[at], totals = _visit(update, shard, beliefs[at], table, own_context, totals)
            return _sent(totals, self.lanes[0])

        *sums, largest = _close(in_threads(run, range(n_lanes)), self.copied, len(tables))
        sums, largest = self.hosts.combine(sums, largest)
        return updated, Totals._make((*sums, largest))

    def read(
        self, finish: Callable[[Shard, Array, Any], Array], tables: Array, context: Any
    ) -> np.ndarray:
        """Score this host's items, and return what `finish` makes of the scores, by item."""
        table, _ = _open(tables, self.copied, self.n_states, len(self.lanes))
        return self.join([_read(finish, x, table, context, self.n_states) for x in self.shards])


def _sent[Tree](tree: Tree, device: Any) -> Tree:
    return tree if device is None else jax.device_put(tree, device)


@compiled(static=(2, 3))
def _open(tables: Array, copied: Array, n_states: int, n_lanes: int) -> tuple[Array, list[Totals]]:
    """The table that all lanes read, and totals for each to add to."""
    table = kernels.by_cell(tables, copied)
    blank = Totals(*(jnp.zeros(x, table.dtype) for x in (table.shape, n_states, (), (), ())))
    return table, [blank] * n_lanes


@compiled(static=0, donate=5)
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


@compiled(static=2)
def _close(lanes: Sequence[Totals], copied: Array, n_workers: int) -> Totals:
    summed = jax.tree.map(lambda first, *others: sum(others, first), *lanes)
    return summed._replace(
        counts=kernels.by_worker(summed.counts, copied, n_workers),
        largest_change=jnp.stack([lane.largest_change for lane in lanes]).max(),
    )


@compiled(static=(0, 4))
def _read(finish: Callable, shard: Shard, table: Array, context: Any, n_states: int) -> Array:
    return finish(shard, kernels.score(shard, table, n_states), context)
