"""Data of other sizes and without names, so that a program's compiled code serves other data."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.numerics.padding import MOST_WASTE, pad, with_headroom

EVERY_AXIS = {"item", "worker", "answer", "feature"}


def unnamed[Container: Data](data: Container, free: Collection[str]) -> Container:
    """Number the `free` axes, and drop what only a reader or a report needs."""
    if not free:
        return data
    names = data.axes
    axes = Axes(
        pd.RangeIndex(data.n_items) if "item" in free else names.items,
        pd.RangeIndex(data.n_workers) if "worker" in free else names.workers,
        names.classes,
        names.abstentions,
        ordered=names.ordered,
        partial=names.partial,
        counts=names.counts,
    )
    unread: dict[str, Any] = {"features": None, "basis": None, "kept": {}}
    return replace(data, axes=axes, **unread)


def shared_sizes(data: Data, free: Collection[str] = EVERY_AXIS) -> dict[str, int]:
    """Padded sizes of the `free` axes. A fold takes its parent's, if they waste little."""

    def inherited(axis: str, need: int) -> int:
        parent = data.parent_sizes.get(axis, 0)
        return parent if need <= parent <= MOST_WASTE * need else need

    needs = data.sizes().items()
    return {axis: with_headroom(inherited(axis, need)) for axis, need in needs if axis in free}


def padded[Container: Data](data: Container, sizes: Mapping[str, int]) -> Container:
    """Lengthen axes with answers of no weight, and with items and workers that have none.

    The result has no names along those axes and no covariates.
    """
    if not sizes:
        return data
    data = unnamed(data, {*sizes})
    data = replace(data, covariates={}, item_covariates={}, worker_covariates={})
    for axis, size in sizes.items():
        if axis == "feature":
            data = replace(data, design=pad(data.design.T, size).T)
        else:
            names = None if axis == "answer" else pd.RangeIndex(size)
            data = data.along(axis, lambda x, fill, size=size: pad(x, size, fill), names)  # type: ignore[misc]
    return data


def lengthened[Container: Data](data: Container, axis: str) -> Container:
    """The data with the first item, worker or answer once more at the end."""
    size = data.sizes()[axis]
    return data.select(axis, np.arange(size + 1) % size)


def unambiguous[Container: Data](data: Container) -> Container:
    """Add a weightless answer if there are as many as workers: `observe` goes by these lengths."""
    if data.n_answers != data.n_workers or not data.n_workers:
        return data
    rows = np.arange(data.n_answers + 1)
    return data.take(rows.clip(max=data.n_answers - 1)).hold_out(rows == data.n_answers)
