"""The two sparse products that most crowd models need.

A shard's answers form a sparse matrix of items by cells, a cell being one response of one worker.
`score` multiplies by it and `count` by its transpose. Both walk the items in order, and touch at
random only the workers' table.

Workers' tables are (worker, state, response). *Coins* are tables of (worker, 2, 1), with one entry
for the right response and one for each wrong one: their cost does not grow with the classes.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

ROW_SLOTS = 8
EMPTY_ROWS = 256  # of the workers' table, for padding to point at
FOLDS, FOLDED_ROWS = 8, 512
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
# On a CPU, these passes make code of many lookups and short sums up to twice as slow.
COMPILER_OPTIONS = {"xla_disable_hlo_passes": "small-while-loop-hoisting,dot-library-rewriter"}


class Block(NamedTuple):
    """A dense part of the matrix."""

    cells: Array  # (slot, row); an empty slot points at one of the table's last rows
    item: Array | None = None  # (row,), where rows are not simply the items
    weight: Array | None = None  # (row, 1), where it is not 1
    label: Array | None = None  # (row,), for coins, whose cells are the workers


class Shard(NamedTuple):
    """A run of items, with all their answers."""

    blocks: tuple[Block, ...]
    gold: Array  # (item,) a class, or -1
    has_data: Array  # (item,) 0 for padding and for items with neither answers nor gold
    first_item: Array  # its number among the items of all hosts


def rows_of(values: ArrayLike, index: ArrayLike) -> Array:
    """`values[index]` without bounds checks, which cost as much as the lookup."""
    return jnp.asarray(values).at[index].get(**UNCHECKED)


def put_row(rows: Array, row: Array, index: ArrayLike) -> Array:
    """`rows.at[index].set(row)` for one index, without bounds checks."""
    return jax.lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)


def sum_by(index: ArrayLike, values: Array, size: int) -> Array:
    """Add each row of `values` into the row that `index` names."""
    return jnp.zeros((size, *values.shape[1:]), values.dtype).at[index].add(values, **UNCHECKED)


def are_coins(tables: Any) -> bool:
    return tables.shape[-2:] == (2, 1)


def by_cell(tables: Array, copied: Array) -> Array:
    """Workers' tables as (cell, state), then the `copied` cells again, then rows of zeros."""
    rows = tables.swapaxes(1, 2).reshape(-1, tables.shape[1])
    empty = jnp.zeros((EMPTY_ROWS, rows.shape[1]), rows.dtype)
    return jnp.concatenate([rows, rows_of(rows, copied), empty])


def by_worker(counts: Array, copied: Array, n_workers: int) -> Array:
    """The transpose of `by_cell`: (cell, state) -> (worker, state, response)."""
    own, copies = jnp.split(counts[:-EMPTY_ROWS], [len(counts) - EMPTY_ROWS - len(copied)])
    own = own.at[copied].add(copies, **UNCHECKED)
    return own.reshape(n_workers, -1, own.shape[1]).swapaxes(1, 2)


def score(shard: Shard, table: Array, n_states: int) -> Array:
    """Add each answer's row into its item: (cell, state) -> (item, state)."""

    def add_slot(total: Array, cells: Array) -> tuple[Array, None]:
        return total + rows_of(table, cells), None

    total = jnp.zeros((len(shard.gold), n_states), table.dtype)
    for cells, item, weight, label in shard.blocks:
        # Unrolled, several slots fuse into one pass over the rows.
        start = total if item is None else jnp.zeros((len(item), table.shape[1]), table.dtype)
        rows, _ = jax.lax.scan(add_slot, start, cells, unroll=ROW_SLOTS)
        rows = rows if weight is None else weight * rows
        if label is None:
            total = rows if item is None else total.at[item].add(rows, **UNCHECKED)
        else:
            all_wrong = total + sum_by(item, rows[:, 1:], len(total))
            total = all_wrong.at[item, label].add(rows[:, 0] - rows[:, 1], **UNCHECKED)
    return total


def count(shard: Shard, beliefs: Array, counts: Array) -> Array:
    """Add each item's beliefs, as (item, state), into its answers' rows of (cell, state) counts."""

    def add_slot(rows: Array, counts: Array, cells: Array) -> tuple[Array, None]:
        return counts.at[cells].add(rows, **UNCHECKED), None

    for cells, item, weight, label in shard.blocks:
        if label is None:
            rows = beliefs if item is None else rows_of(beliefs, item)
        else:
            right = rows_of(beliefs, (item, label))
            rows = jnp.stack([right, (rows_of(beliefs.sum(axis=1), item) - right).clip(0)], axis=1)
        rows = rows if weight is None else weight * rows
        counts, _ = jax.lax.scan(partial(add_slot, rows), counts, cells, unroll=len(cells) == 1)
    return counts


def across_items(values: Array) -> Array:
    """Sum (item, state) over the items. Folding first is much faster than XLA's own way."""
    while len(values) > FOLDED_ROWS and len(values) % FOLDS == 0:
        values = sum(jnp.split(values, FOLDS))
    return values.sum(axis=0)
