"""Counting and sorting integer codes, without wide copies of arrays as long as the answers."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

MISSING = -1
BLOCK_ENTRIES, CACHED_ENTRIES = 2**23, 2**16


def blocks(n_rows: int, row_size: int, entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Runs of rows that are small enough to copy."""
    step = max(entries // max(row_size, 1), 1)
    return [slice(first, first + step) for first in range(0, n_rows, step)]


def cached_blocks(length: int) -> list[slice]:
    """Runs of entries whose temporaries stay in cache."""
    return blocks(length, 1, CACHED_ENTRIES)


def blocks_of_groups(group: np.ndarray) -> Iterator[slice]:
    """Blocks of a sorted array that cut no run of equal codes."""
    starts = np.unique(np.searchsorted(group, group[::CACHED_ENTRIES]))
    return (slice(*ends) for ends in pairwise([*starts, len(group)]))


def recode(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Translate codes, leaving `MISSING` as it is."""
    return np.concatenate([new_codes, [MISSING]]).astype(np.int32)[codes]


def totals(group: np.ndarray, size: int, weight: np.ndarray | None = None) -> np.ndarray:
    """Each group's number of entries, or their weight in float64. `MISSING` is no group."""
    total = np.zeros(size + 1, int if weight is None else float)
    for part in cached_blocks(len(group)):
        np.add.at(total, group[part], 1 if weight is None else np.asarray(weight[part], float))
    return total[:-1]


def cross_totals(
    row: np.ndarray, column: np.ndarray, shape: tuple[int, int], weight: np.ndarray
) -> np.ndarray:
    """The weight in each cell of a table, in float64."""
    total = np.zeros(math.prod(shape))
    for part in cached_blocks(len(row)):
        cell = np.asarray(row[part], np.int64) * shape[1] + np.asarray(column[part])
        np.add.at(total, cell, np.asarray(weight[part], float))
    return total.reshape(shape)


def first_of_pair(item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """Mark the first of each run of sorted answers by one worker on one item."""
    first = np.ones(len(item), bool)
    first[1:] = (item[1:] != item[:-1]) | (worker[1:] != worker[:-1])
    return first


def order_by(*columns: np.ndarray) -> np.ndarray:
    """The stable order of rows by their first column, then by their second, and so on."""
    if (widths := _widths(columns)) is None:
        return np.lexsort(columns[::-1])
    return np.argsort(_packed(columns, widths), kind="stable")


def sort_together(*columns: np.ndarray) -> None:
    """Put the columns in that order in place, which is many times faster than finding it."""
    if (widths := _widths(columns)) is None:
        order = order_by(*columns)
        for column in columns:
            column[:] = column[order]
        return
    keys = _packed(columns, widths)
    keys.sort()
    for part in cached_blocks(len(keys)):
        for column, width in zip(columns[::-1], widths[::-1], strict=True):
            column[part] = (keys[part] & (2**width - 1)) + MISSING
            keys[part] >>= width


def _widths(columns: Sequence[np.ndarray]) -> list[int] | None:
    """The bits that each column needs, if all are codes and a row fits in one integer."""
    if any(x.dtype.kind != "i" or x.min(initial=0) < MISSING for x in columns):
        return None
    widths = [(int(column.max(initial=0)) - MISSING).bit_length() for column in columns]
    return widths if sum(widths) < 64 else None


def _packed(columns: Sequence[np.ndarray], widths: list[int]) -> np.ndarray:
    keys = np.zeros(len(columns[0]), np.int64)
    for part in cached_blocks(len(keys)):
        for column, width in zip(columns, widths, strict=True):
            keys[part] = (keys[part] << width) + column[part] - MISSING
    return keys
