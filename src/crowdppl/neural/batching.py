"""A crowd's answers in batches of whole items, with one shape so that a step compiles once."""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING
from crowdppl.errors import InputError, require_whole
from crowdppl.numerics.padding import pad


class Batch(NamedTuple):
    """Some items and all their answers. Give your classifier `inputs[batch.rows]`."""

    rows: np.ndarray  # (item,) positions in `data.items`
    is_real: np.ndarray  # (item,) False for padding
    gold: np.ndarray  # (item,) the known class, or -1
    item: np.ndarray  # (answer,) positions in `rows`
    worker: np.ndarray  # (answer,)
    label: np.ndarray  # (answer,)
    weight: np.ndarray  # (answer,) 0 for padding


def require_single_labels(data: object) -> None:
    if not isinstance(data, Annotations):
        raise InputError(f"This takes the data from cp.read, not {type(data).__name__}.")


def batches(
    data: Annotations, size: int | None = None, *, epochs: int = 1, seed: int = 0
) -> Iterator[Batch]:
    """Deal the items into batches of `size` at most, afresh for each of `epochs` passes.

    Without `size`, a batch has them all. Abstentions are left out, and so are the items with
    neither an answer nor gold.
    """
    require_single_labels(data)
    require_whole("size", 1 if size is None else size, 1, Integral)
    require_whole("epochs", epochs, 1, Integral)
    data = data.without_abstentions()
    data = data.take(np.argsort(data.item, kind="stable"))
    lengths = np.bincount(data.item, minlength=data.n_items)
    if not len(used := np.flatnonzero((lengths > 0) | data.has_gold)):
        raise InputError("These data have neither answers nor gold to train on.")
    n_batches, firsts = -(-len(used) // (size or len(used))), np.cumsum(lengths) - lengths
    n_rows = -(-len(used) // n_batches)
    # Items are dealt like cards, the longest first, so no batch has more answers than this.
    room = max(int(np.sort(lengths[used])[::-1][::n_batches].sum()), 1)

    def batch_of(rows: np.ndarray) -> Batch:
        item = np.arange(len(rows), dtype=np.int32).repeat(lengths[rows])
        answers = firsts[rows][item] + np.arange(len(item)) - np.searchsorted(item, item)
        return Batch(
            pad(rows, n_rows, rows[0]),
            np.arange(n_rows) < len(rows),
            pad(data.gold[rows], n_rows, MISSING),
            pad(item, room),
            *(pad(x[answers], room) for x in (data.worker, data.label, data.weight)),
        )

    def dealt(rng: np.random.Generator) -> Iterator[Batch]:
        for _ in range(epochs):
            order = used[np.lexsort([rng.random(len(used)), -lengths[used]])]
            hands = rng.permuted(
                pad(order, n_rows * n_batches, MISSING).reshape(n_rows, -1), axis=1
            )
            yield from (batch_of(rows[rows != MISSING]) for rows in hands.T)

    return dealt(np.random.default_rng(seed))
