"""Cutting a crowd's answers into shards for the kernels, and dealing those to cores or devices.

Shards share a few shapes, so more answers mean more shards and no more compiling. Each is the sum
of three blocks: a few slots for every item; rows of eight for what an item has beyond those, so
that one with thousands of answers pads no other; and single answers with weights.
"""

import os
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import totals
from crowdppl.data.names import MISSING
from crowdppl.inference.conjugate.shards import ShardedCrowd
from crowdppl.numerics.kernels import EMPTY_ROWS, ROW_SLOTS, Block, Shard
from crowdppl.numerics.padding import MOST_WASTE, pad, padded_sizes, with_headroom

SHARD_ENTRIES = 2**18  # beliefs and answers; with them, a shard's work stays in a core's cache
TABLE_PASSES = 8  # a shard has at least this many entries for each cell of the workers' table
FEW_ITEMS = 128  # of the narrowest shards
MOST_THREADS = 8  # more would only contend for the GIL
FILLED_SHARE = 1 / 3  # every item gets a slot if this share of the items would fill it
LONGEST_SUM = 2**12  # terms; a float32 sum of n has a relative error of n * 2^-25 at most

# Compiling costs as much as a thousand sweeps of a small problem, so those all share shapes.
SMALL_ANSWERS, SMALL_ENTRIES = 160_000, 2**21  # the entries are answers x states
SMALL_WORKERS, SMALL_TABLES = 2**10, 2**15  # workers are padded to the first, within these entries


class Shape(NamedTuple):
    items: int
    slots: int
    rows: int
    singles: int

    @property
    def cost(self) -> int:
        return self.items * (2 + self.slots) + self.rows * (2 + ROW_SLOTS) + 2 * self.singles


SMALL_SHARD = Shape(items=2**12, slots=0, rows=0, singles=2**14)


def lay_out(
    data: Annotations,
    n_states: int,
    *,
    coins: bool = False,
    tight: bool = False,
) -> ShardedCrowd:
    """Prepare the answers for tables of `n_states`, or for coins.

    Work of thousands of sweeps asks for `tight` padding, which then repays a compile.
    """
    columns, n_responses = (2, 1) if coins else (n_states, data.n_responses)
    # All choices follow from these sizes, which holding answers out does not change.
    sizes = padded_sizes(data.n_items, data.n_workers, data.n_answers)
    n_items, n_workers, n_answers = sizes
    is_small = n_answers <= min(SMALL_ANSWERS, SMALL_ENTRIES // n_states) and not tight
    if is_small:
        n_workers = small_workers(data, columns * n_responses)
    n_workers = max(data.hosts.gather(n_workers))
    n_cells, n_copies = n_workers * n_responses, 2 * max(n_answers, SMALL_ANSWERS) // LONGEST_SUM
    cell = data.worker.copy() if coins else data.worker * np.int32(n_responses) + data.label
    copied = _spread_busy_cells(cell, n_cells)

    starts = np.searchsorted(data.item, np.arange(data.n_items + 1, dtype=data.item.dtype))
    capacity, lanes = (
        (SMALL_SHARD.items, (None,)) if is_small else _plan_lanes(sizes, n_states, n_cells)
    )
    usual = n_answers * capacity // n_items
    # A shard's answers are capped as well as its items, to balance the lanes' load.
    bounds = _cut(starts, capacity, SMALL_SHARD.singles if is_small else usual * 3 // 2)
    offset = data.hosts.span(data.n_items)[0]
    shards, shapes = [], list[Shape]()
    for at, (first, last) in enumerate(pairwise(bounds)):
        own = slice(starts[first], starts[last])
        label = data.label[own] if coins else None
        answers = _Answers(data.item[own] - np.int32(first), cell[own], data.weight[own], label)
        if is_small:
            shape = SMALL_SHARD._replace(singles=_power_of_two(len(answers.item), SMALL_SHARD[-1]))
        else:
            shape = _shape(answers, capacity, usual, shapes)
            shapes += [shape] * (shape not in shapes)
        shard = _shard(answers, data.gold[first:last], shape, n_cells + n_copies, offset + first)
        shards.append(jax.device_put(shard, lanes[at % len(lanes)]))
    return ShardedCrowd(
        tuple(shards),
        bounds,
        copied=jax.device_put(pad(copied, n_copies)),
        is_worker=jax.device_put(pad(np.ones(data.n_workers), n_workers)),
        table_shape=(n_workers, columns, n_responses),
        n_states=n_states,
        lanes=lanes,
        is_whole=not is_small and capacity == n_items and data.hosts.count == 1,
        hosts=data.hosts,
    )


def small_workers(data: Annotations, entries: int) -> int:
    """The padded number of workers of a small problem, whose tables have so many entries."""
    cheap = min(SMALL_WORKERS, SMALL_TABLES // _power_of_two(entries, 1))
    return max(with_headroom(data.n_workers), cheap)


def _spread_busy_cells(cell: np.ndarray, n_cells: int) -> np.ndarray:
    """Move busy cells' answers to copies, numbered from `n_cells`. Return what each copies."""
    load = totals(cell, n_cells)
    copies = np.where(load > LONGEST_SUM, -(-load // LONGEST_SUM), 0).astype(np.int32)
    if copies.any():
        first, is_busy = n_cells + copies.cumsum(dtype=np.int32) - copies, (copies > 0)[cell]
        busy = cell[is_busy]
        # At random, since round-robin could alias with a periodic order of the answers.
        chance = np.random.default_rng(0).integers(2**31, size=len(busy), dtype=np.int32)
        cell[is_busy] = first[busy] + chance % copies[busy]
    return np.repeat(np.arange(n_cells, dtype=np.int32), copies)


def _plan_lanes(sizes: Sequence[int], n_states: int, n_cells: int) -> tuple[int, tuple[Any, ...]]:
    """The items that a shard holds, and the lanes."""
    (n_items, _, n_answers), devices = sizes, tuple(jax.local_devices())
    if jax.config.jax_default_device is not None:  # the user chose one
        devices = (jax.device_put(0).device,)
    # `score` and `count` evict each other's table, so a shard must be worth reloading it.
    entries = max(SHARD_ENTRIES, TABLE_PASSES * n_cells)
    in_cache = _power_of_two(entries // (n_states + n_answers // n_items) // 2, FEW_ITEMS)
    if n_items <= 2 * in_cache:
        return n_items, (None,)
    if len(devices) > 1:
        is_cpu = devices[0].platform == "cpu"
        return in_cache if is_cpu else with_headroom(n_items // len(devices)), devices
    if devices[0].platform != "cpu":
        return n_items, (None,)
    # XLA's scatter uses one core, so each thread counts into a table of its own.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    threads = min(cores, MOST_THREADS, n_items // in_cache, n_answers // n_cells)
    return in_cache, (None,) * max(threads, 1)


def _power_of_two(size: int, least: int) -> int:
    return max(1 << (size - 1).bit_length(), least)


def _cut(starts: np.ndarray, most_items: int, most_answers: int) -> np.ndarray:
    """Where shards begin and end, from where the items' answers do."""
    bounds, n_items = [0], len(starts) - 1
    while len(bounds) == 1 or bounds[-1] < n_items:
        first = bounds[-1]
        fitting = np.searchsorted(starts, starts[first] + most_answers, side="right") - 1
        bounds.append(min(max(int(fitting), first + 1), first + most_items, n_items))
    return np.array(bounds)


class _Answers(NamedTuple):
    item: np.ndarray
    cell: np.ndarray
    weight: np.ndarray
    label: np.ndarray | None

    @property
    def fits_a_slot(self) -> np.ndarray:
        """A held-out answer keeps its slot, empty, so that a fold has the shapes of the whole."""
        return ((self.weight == 1) | (self.weight == 0)) & (self.label is None)


def _shape(answers: _Answers, n_items: int, usual_answers: int, earlier: Sequence[Shape]) -> Shape:
    """An earlier shard's shape if these answers fit it well, or else their own, with some room."""
    slotted = answers.fits_a_slot
    lengths = np.bincount(answers.item[slotted], minlength=n_items)
    singles = int(len(slotted) - lengths.sum())

    def rows_beyond(slots: int) -> int:
        return int(np.sum(-(-(lengths[lengths > slots] - slots) // ROW_SLOTS)))

    slots = int(np.quantile(lengths, 1 - FILLED_SHARE, method="lower"))
    rows = with_headroom(rows_beyond(slots) + n_items // 64) if answers.label is None else 0
    own = Shape(n_items, slots, rows, with_headroom(singles + n_items // 16))
    affordable = MOST_WASTE * max(own.cost, 2 * n_items + 2 * usual_answers)

    def serves(shape: Shape) -> bool:
        fits = rows_beyond(shape.slots) <= shape.rows and singles <= shape.singles
        return shape.items == n_items and fits and shape.cost <= affordable

    return next(filter(serves, earlier), own)


def _shard(answers: _Answers, gold: np.ndarray, shape: Shape, empty: int, first_item: int) -> Shard:
    item, cell, weight, label = answers
    slotted = answers.fits_a_slot & (shape.rows > 0)
    if not weight.all():
        cell = np.where(weight > 0, cell, empty + _scattered(len(cell), EMPTY_ROWS))
    blocks = _slots(item[slotted], cell[slotted], shape, empty) if shape.rows else []

    single = np.flatnonzero(~slotted & (weight > 0))
    # Interleave the items, for the reason of `_scattered`.
    single = single[np.argsort(single.astype(np.uint8) % ROW_SLOTS, kind="stable")]
    spare = shape.singles - len(single)
    singles = Block(
        np.concatenate([cell[single], empty + _scattered(spare, EMPTY_ROWS)])[None],
        np.concatenate([item[single], _scattered(spare, shape.items)]),
        pad(weight[single].astype(float), shape.singles)[:, None],
        None if label is None else pad(label[single], shape.singles),
    )
    has_data = (gold != MISSING).astype(float)
    has_data[item[weight > 0]] = 1
    gold, has_data = pad(gold, shape.items, MISSING), pad(has_data, shape.items)
    return Shard((*blocks, singles), gold, has_data, np.uint32(first_item))


def _slots(item: np.ndarray, cell: np.ndarray, shape: Shape, empty: int) -> list[Block]:
    """The blocks of answers of weight 1, which are sorted by item."""
    lengths = np.bincount(item, minlength=shape.items).astype(np.int32)
    rank = np.arange(len(item), dtype=np.int32) - (lengths.cumsum(dtype=np.int32) - lengths)[item]
    first = _empty(shape.slots + 1, shape.items, empty)  # one takes the overflow
    first[np.minimum(rank, shape.slots), item] = cell
    further = np.flatnonzero(rank >= shape.slots)
    slot = (rank[further] - shape.slots) % ROW_SLOTS
    rows = _empty(ROW_SLOTS, shape.rows, empty)
    rows[slot, np.cumsum(slot == 0) - 1] = cell[further]
    owners = item[further[slot == 0]]
    owners = np.concatenate([owners, _scattered(shape.rows - len(owners), shape.items)])
    order = np.random.default_rng(0).permutation(shape.rows)  # which parts each item's rows
    return [Block(first[: shape.slots]), Block(rows.take(order, axis=1), owners[order])]


def _empty(slots: int, rows: int, first: int) -> np.ndarray:
    return np.tile(first + _scattered(rows, EMPTY_ROWS), (slots, 1))


def _scattered(length: int, n_rows: int) -> np.ndarray:
    """Rows for padding. Additions in turn to one row, or to its neighbour, wait for each other."""
    return np.arange(length, dtype=np.int32) * 7 % n_rows
