"""The two sparse products that most crowd models need.

The answers form a sparse matrix of items by cells, a cell being one response of one worker.
`score` multiplies by it and `count` by its transpose. Each item has a few dense *slots*, which
both products walk in item order, touching at random only the workers' table, which stays in
cache. Answers that find no slot, or whose weight is not 1, go to a plain list at a few times the
cost. So an item with thousands of answers pads no other.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING


class Crowd(NamedTuple):
    """Answers laid out for the kernels, padded to a bucketed shape."""

    slots: Array  # (slot, item) a cell; an empty slot points one past the last
    item: Array  # (listed answer,)
    cell: Array  # (listed answer,)
    weight: Array  # (listed answer,) 0 for padding
    gold: Array  # (item,) a class, or -1
    has_data: Array  # (item,) 0 for padding and for items with neither answers nor gold
    is_worker: Array  # (worker,) 0 for padding


class Bucket(NamedTuple):
    items: int
    workers: int
    listed: int
    slots: int = 0


# Compiling costs as much as a thousand sweeps of a small problem, so small problems share shapes.
SHARED_BUCKETS = (Bucket(2**12, 2**9, 2**15), Bucket(2**15, 2**10, 2**17))
# Padded workers cost responses x states each; past this, a shape of its own is cheaper.
SHARED_TABLE_SIZE = 2**17
LISTED_COST = 3  # of a listed answer, in slots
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

    # Unrolled, several slots fuse into one pass over the items.
    total = jnp.zeros((len(crowd.gold), n_states), table.dtype)
    total, _ = jax.lax.scan(add_slot, total, crowd.slots, unroll=8)
    return total.at[crowd.item].add(crowd.weight[:, None] * rows_of(table, crowd.cell), **UNCHECKED)


def count(crowd: Crowd, beliefs: Array, n_responses: int) -> Array:
    """Add each item's beliefs into its workers: (item, state) -> (worker, state, response)."""

    def add_slot(total: Array, cells: Array) -> tuple[Array, None]:
        return total.at[cells].add(beliefs, **UNCHECKED), None

    n_workers = len(crowd.is_worker)
    listed = crowd.weight[:, None] * rows_of(beliefs, crowd.item)
    total = sum_by(crowd.cell, listed, n_workers * n_responses + 1)
    total, _ = jax.lax.scan(add_slot, total, crowd.slots)
    return total[:-1].reshape(n_workers, n_responses, -1).swapaxes(1, 2)


def across_states(operation: jnp.ufunc, values: Array) -> Array:
    """Reduce (item, state) to (item, 1). XLA's own reduction is slow on a very short axis."""
    if values.shape[1] > 6:
        return operation.reduce(values, axis=1, keepdims=True)
    return reduce(operation, jnp.split(values, values.shape[1], axis=1))


def lay_out(data: Annotations, n_states: int, *, share_shape: bool = True) -> Crowd:
    """Prepare the answers for `score` and `count`.

    Work of thousands of sweeps sets `share_shape=False`, since tight padding then repays a compile.
    """
    whole = data.weight == 1
    lengths = np.bincount(data.item[whole], minlength=data.n_items)
    shared = [
        bucket
        for bucket in SHARED_BUCKETS
        if share_shape
        and data.n_items <= bucket.items
        and data.n_workers <= bucket.workers
        and data.n_answers <= bucket.listed
        and bucket.workers * data.n_responses * n_states <= SHARED_TABLE_SIZE
    ]
    bucket = shared[0] if shared else _own_bucket(data, lengths)

    cell = data.worker * np.int32(data.n_responses) + data.label
    rank = (
        np.cumsum(whole, dtype=np.int32)
        - (lengths.cumsum() - lengths + 1).astype(np.int32)[data.item]
    )
    slotted = whole & (rank < bucket.slots)
    slots = np.full((bucket.slots, bucket.items), bucket.workers * data.n_responses, np.int32)
    slots[rank[slotted], data.item[slotted]] = cell[slotted]
    listed = np.flatnonzero(~slotted & (data.weight > 0))
    # In item order, each addition would wait for the one before it.
    listed = listed[np.argsort(listed.astype(np.uint8) % 8, kind="stable")]
    has_data = (lengths > 0) | (data.gold != MISSING)
    has_data[data.item[listed]] = True
    return jax.device_put(
        Crowd(
            slots,
            np.concatenate(
                [
                    data.item[listed],
                    np.arange(bucket.listed - len(listed), dtype=np.int32) % bucket.items,
                ]
            ),
            np.concatenate(
                [
                    cell[listed],
                    np.arange(bucket.listed - len(listed), dtype=np.int32) % bucket.workers,
                ]
            ),
            pad(data.weight[listed].astype(float), bucket.listed),
            pad(data.gold, bucket.items, MISSING),
            pad(has_data.astype(float), bucket.items),
            pad(np.ones(data.n_workers), bucket.workers),
        )
    )


def _own_bucket(data: Annotations, lengths: np.ndarray) -> Bucket:
    """One more slot pays while enough of the items would fill it."""
    n_slots = int(np.quantile(lengths, 1 - 1 / LISTED_COST, method="lower"))
    listed = np.count_nonzero(data.weight) - np.minimum(lengths, n_slots).sum()
    return Bucket(round_up(data.n_items), round_up(data.n_workers), round_up(listed), n_slots)


def pad(array: np.ndarray, length: int, fill: float | np.ndarray = 0) -> np.ndarray:
    """Lengthen the first axis."""
    padded = np.full((length, *array.shape[1:]), fill, array.dtype)
    padded[: len(array)] = array
    return padded


def round_up(size: int) -> int:
    """The next of eight sizes an octave, so that similar data share compiled code."""
    step = 1 << max(int(size).bit_length() - 4, 3)
    return max(-(-int(size) // step), 1) * step
