"""One pass over all the items: what an engine sees of it, and the pass itself in NumPy.

The workers' tables go out to the shards and only `Totals` come back, so an engine says what
happens to one shard's items, and is the same code wherever they are. `shards` has the compiled
pass, which is the faster once there is enough work to repay importing JAX and compiling.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import CACHED_ENTRIES, blocks
from crowdppl.data.hosts import Hosts
from crowdppl.numerics.arrays import Array, by_column
from crowdppl.numerics.padding import pad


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


# Of a shard, its scores, its old beliefs and a context.
type Update = Callable[[Any, Array, Array, Any], Items]


class Crowd(Protocol):
    """This host's answers, cut into shards of items."""

    is_compiled: ClassVar[bool]

    @property
    def table_shape(self) -> tuple[int, int, int]:
        """(worker, state, response), with any padding."""

    @property
    def is_worker(self) -> Array:
        """0 for padding."""

    def split(self, by_item: np.ndarray) -> list[Array]:
        """Cut an array of floats into the shards' parts."""

    def join(self, parts: Sequence[Array]) -> np.ndarray: ...

    def visit(
        self, update: Update, beliefs: Sequence[Any], tables: Array, context: Any
    ) -> tuple[list[Any], Totals]:
        """Score the items under the workers' tables, update them, and count them."""


class Rows(NamedTuple):
    """A run of items whose beliefs fit in a core's cache."""

    rows: slice
    gold: np.ndarray  # (item,) a class or -1; a single -1 if none has gold
    has_data: np.ndarray  # (item,) 0 for items with neither answers nor gold


@dataclass(frozen=True)
class SparseCrowd:
    """The answers as one of SciPy's sparse matrices. Its arithmetic is float64."""

    is_compiled: ClassVar[bool] = False

    matrix: sparse.csr_array  # (item, cell)
    transposed: sparse.csc_array
    shards: Sequence[Rows]
    is_worker: np.ndarray
    table_shape: tuple[int, int, int]
    hosts: Hosts

    @classmethod
    def of(cls, data: Annotations, n_states: int, n_workers: int) -> Self:
        matrix = answer_matrix(data, n_workers)
        has_data = ((np.diff(matrix.indptr) > 0) | data.has_gold).astype(float)
        shards = [
            Rows(x, gold if (gold := data.gold[x]).max() >= 0 else gold[:1], has_data[x])
            for x in blocks(data.n_items, n_states, CACHED_ENTRIES)
        ]
        is_worker = pad(np.ones(data.n_workers), n_workers)
        shape = n_workers, n_states, data.n_responses
        return cls(matrix, matrix.T, shards, is_worker, shape, data.hosts)

    def split(self, by_item: np.ndarray) -> list[Array]:
        return [np.array(by_item[x.rows], float, order="F") for x in self.shards]

    def join(self, parts: Sequence[Array]) -> np.ndarray:
        joined = np.empty((self.matrix.shape[0], self.table_shape[1]))
        for shard, part in zip(self.shards, parts, strict=True):
            joined[shard.rows] = part
        return joined

    def visit(
        self, update: Update, beliefs: Sequence[Any], tables: Array, context: Any
    ) -> tuple[list[Any], Totals]:
        n_workers, n_states, _ = self.table_shape
        by_item, updated = self.matrix @ as_rows(tables), []
        states, log_likelihood, summed, largest = np.zeros(n_states), 0.0, 0.0, 0.0
        for shard, old in zip(self.shards, beliefs, strict=True):
            items = update(shard, by_column(by_item[shard.rows]), old, context)
            updated.append(items.beliefs)
            by_item[shard.rows], change = items.counted, shard.has_data * items.change[:, 0]
            states += np.einsum("i,is->s", shard.has_data, items.counted)
            log_likelihood += np.einsum("i,i", shard.has_data, items.log_likelihood[:, 0])
            summed, largest = summed + change.sum(), np.maximum(largest, change.max())
        counts = (self.transposed @ by_item).reshape(n_workers, -1, n_states).swapaxes(1, 2)
        sums, largest = self.hosts.combine((counts, states, log_likelihood, summed), largest)
        return updated, Totals._make((*sums, largest))


def answer_matrix(
    data: Annotations, n_workers: int, items: slice = slice(None)
) -> sparse.csr_array:
    """The answers' weights as (item, cell), a cell being one response of one worker."""
    first, last, _ = items.indices(data.n_items)
    starts = np.searchsorted(data.item, np.arange(first, last + 1, dtype=data.item.dtype))
    own, shape = slice(starts[0], starts[-1]), (last - first, n_workers * data.n_responses)
    cell = data.worker[own] * np.int32(data.n_responses) + data.label[own]
    starts = (starts - starts[0]).astype(cell.dtype)
    matrix = sparse.csr_array((data.weight[own].astype(float), cell, starts), shape)
    matrix.eliminate_zeros()  # or a held-out answer that is impossible would score NaN
    return matrix


def as_rows(tables: Array) -> np.ndarray:
    """Workers' tables as (cell, state)."""
    rows = np.ascontiguousarray(np.asarray(tables).swapaxes(1, 2), float)
    return rows.reshape(-1, rows.shape[2])
