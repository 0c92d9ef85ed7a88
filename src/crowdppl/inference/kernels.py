"""The two sparse products that most crowd models need.

The answers form a sparse matrix of items by cells, a cell being one response of one worker.
`score` multiplies by it and `count` by its transpose. Both walk the items in order and touch at
random only the workers' table, which stays in cache.

The matrix is a sum of three dense blocks: a few slots for every item; rows of eight for what an
item has beyond those, so that one with thousands of answers pads no other; and single answers
with weights.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING
from crowdppl.inference.padding import pad, round_up


class Block(NamedTuple):
    cells: Array  # (slot, row); an empty slot points one past the last cell
    item: Array | None = None  # (row,), where rows are not simply the items
    weight: Array | None = None  # (row, 1), where it is not 1


class Crowd(NamedTuple):
    """Answers laid out for the kernels, padded to a bucketed shape."""

    blocks: tuple[Block, ...]
    gold: Array  # (item,) a class, or -1
    has_data: Array  # (item,) 0 for padding and for items with neither answers nor gold
    is_worker: Array  # (worker,) 0 for padding


class Bucket(NamedTuple):
    items: int
    workers: int
    answers: int
    table_size: int  # the most responses x states for which this much padding is cheap


# Compiling costs as much as a thousand sweeps of a small problem, so small problems share shapes.
SHARED_BUCKETS = (Bucket(2**15, 2**10, 2**17, 32), Bucket(2**12, 2**9, 2**15, 256))
ROW_SLOTS = 8
FILLED_SHARE = 1 / 3  # one more slot for every item pays while this many would fill it
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def rows_of(values: ArrayLike, index: ArrayLike) -> Array:
    """`values[index]` without bounds checks, which cost as much as the lookup."""
    return jnp.asarray(values).at[index].get(**UNCHECKED)


def sum_by(index: ArrayLike, values: Array, size: int) -> Array:
    """Add each row of `values` into the row that `index` names."""
    return jnp.zeros((size, *values.shape[1:]), values.dtype).at[index].add(values, **UNCHECKED)


def score(crowd: Crowd, log_confusion: Array) -> Array:
    """Add each answer's row into its item: (worker, state, response) -> (item, state)."""
    n_states = log_confusion.shape[1]
    table = jnp.pad(log_confusion.swapaxes(1, 2).reshape(-1, n_states), ((0, 1), (0, 0)))

    def add_slot(total: Array, cells: Array) -> tuple[Array, None]:
        return total + rows_of(table, cells), None

    total = jnp.zeros((len(crowd.gold), n_states), table.dtype)
    for cells, item, weight in crowd.blocks:
        # Unrolled, several slots fuse into one pass over the rows.
        start = total if item is None else jnp.zeros((len(item), n_states), table.dtype)
        rows, _ = jax.lax.scan(add_slot, start, cells, unroll=ROW_SLOTS)
        rows = rows if weight is None else weight * rows
        total = rows if item is None else total.at[item].add(rows, **UNCHECKED)
    return total


def count(crowd: Crowd, beliefs: Array, n_responses: int) -> Array:
    """Add each item's beliefs into its workers: (item, state) -> (worker, state, response)."""

    def add_slot(rows: Array, total: Array, cells: Array) -> tuple[Array, None]:
        return total.at[cells].add(rows, **UNCHECKED), None

    n_workers = len(crowd.is_worker)
    total = jnp.zeros((n_workers * n_responses + 1, beliefs.shape[1]), beliefs.dtype)
    for cells, item, weight in crowd.blocks:
        rows = beliefs if item is None else rows_of(beliefs, item)
        rows = rows if weight is None else weight * rows
        total, _ = jax.lax.scan(partial(add_slot, rows), total, cells, unroll=len(cells) == 1)
    return total[:-1].reshape(n_workers, n_responses, -1).swapaxes(1, 2)


def across_states(operation: Any, values: Array) -> Array:
    """Reduce (item, state) to (item, 1). XLA's own reduction is slow on a very short axis."""
    if values.shape[1] > 6:
        return operation.reduce(values, axis=1, keepdims=True)
    return reduce(operation, jnp.split(values, values.shape[1], axis=1))


def across_items(crowd: Crowd, values: Array) -> Array:
    """Sum (item, state) over the items that have data, in rows long enough to vectorise."""
    wide = (crowd.has_data[:, None] * values).reshape(-1, ROW_SLOTS * values.shape[1])
    return wide.sum(axis=0).reshape(ROW_SLOTS, -1).sum(axis=0)


def lay_out(data: Annotations, n_states: int, *, share_shape: bool = True) -> Crowd:
    """Prepare the answers for `score` and `count`.

    Work of thousands of sweeps sets `share_shape=False`, since tight padding then repays a compile.
    """
    needs = data.n_items, data.n_workers, data.n_answers, data.n_responses * n_states
    shared = [x for x in SHARED_BUCKETS if share_shape and np.less_equal(needs, x).all()]
    n_items, n_workers = shared[0][:2] if shared else map(round_up, needs[:2])
    cell = data.worker * np.int32(data.n_responses) + data.label
    slotted = (data.weight == 1) & (not shared)
    empty = n_workers * data.n_responses
    blocks = [] if shared else _slots(data.item[slotted], cell[slotted], n_items, empty)

    single = np.flatnonzero(~slotted & (data.weight > 0))
    # In item order, each addition would wait for the one before it. So would padding in one place.
    single = single[np.argsort(single.astype(np.uint8) % ROW_SLOTS, kind="stable")]
    length = shared[0].answers if shared else round_up(max(len(single), n_items // 64))
    spread = np.arange(length - len(single), dtype=np.int32) % ROW_SLOTS
    blocks.append(
        Block(
            np.concatenate([cell[single], spread])[None],
            np.concatenate([data.item[single], spread]),
            pad(data.weight[single].astype(float), length)[:, None],
        )
    )
    has_data = data.gold != MISSING
    has_data[data.item[data.weight > 0]] = True
    gold, has_data = pad(data.gold, n_items, MISSING), pad(has_data.astype(float), n_items)
    return jax.device_put(
        Crowd(tuple(blocks), gold, has_data, pad(np.ones(data.n_workers), n_workers))
    )


def _slots(item: np.ndarray, cell: np.ndarray, n_items: int, empty: int) -> list[Block]:
    """The blocks of answers of weight 1, which are sorted by item."""
    lengths = np.bincount(item, minlength=n_items).astype(np.int32)
    width = int(np.quantile(lengths, 1 - FILLED_SHARE, method="lower"))
    rank = np.arange(len(item), dtype=np.int32) - (lengths.cumsum(dtype=np.int32) - lengths)[item]
    first = np.full((width + 1, n_items), empty, np.int32)  # the spare slot takes the overflow
    first[np.minimum(rank, width), item] = cell
    blocks = [Block(first[:width])]
    if len(further := np.flatnonzero(rank >= width)):
        slot = (rank[further] - width) % ROW_SLOTS
        row = np.cumsum(slot == 0) - 1
        rows = np.full((ROW_SLOTS, round_up(row[-1] + 1)), empty, np.int32)
        rows[slot, row] = cell[further]
        blocks.append(Block(rows, pad(item[further[slot == 0]], rows.shape[1])))
    return blocks
