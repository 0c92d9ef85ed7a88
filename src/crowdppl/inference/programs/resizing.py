"""Data of other sizes and without names, so that a program's compiled code serves other data."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import jax
import pandas as pd

from crowdppl.data.answers import Axes
from crowdppl.data.names import MISSING
from crowdppl.numerics.padding import pad, padded_sizes

EVERY_AXIS = {"item", "worker", "answer", "feature"}


def unnamed(data: Any, free: Collection[str]) -> Any:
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
    return replace(data, axes=axes, notes=(), features=None, basis=None)


def sizes_of(data: Any) -> dict[str, int]:
    """The length of each axis that differs between a file and its folds, where there is one."""
    sizes = {"item": data.n_items, "answer": data.n_answers}
    if data.n_workers:
        sizes["worker"] = data.n_workers
    # A kernel keeps as many components as the items call for.
    if data.basis is not None and data.basis.projection is not None:
        sizes["feature"] = data.design.shape[1]
    return sizes


def shared_sizes(kind: Hashable, data: Any, free: Collection[str] = EVERY_AXIS) -> dict[str, int]:
    """Sizes for the `free` axes that similar data of this kind are padded to as well."""
    needs = {axis: size for axis, size in sizes_of(data).items() if axis in free}
    sizes = padded_sizes((kind, data.task, len(data.axes.classes), *needs), [*needs.values()])
    return dict(zip(needs, sizes, strict=True))


def padded(data: Any, sizes: Mapping[str, int]) -> Any:
    """Lengthen axes with answers of no weight, and with items and workers that have none.

    The result has no names along those axes and no covariates.
    """
    if not sizes:
        return data
    data = unnamed(data, {*sizes})
    data = replace(data, covariates={}, item_covariates={}, worker_covariates={})
    if "answer" in sizes:
        arrays = {name: pad(getattr(data, name), sizes["answer"]) for name in data.ANSWER_ARRAYS}
        data = replace(data, **arrays)
    if "item" in sizes:
        data = replace(
            data,
            axes=replace(data.axes, items=pd.RangeIndex(sizes["item"])),
            gold=pad(data.gold, sizes["item"], MISSING),
            design=None if data.design is None else pad(data.design, sizes["item"]),
        )
    if "worker" in sizes:
        data = replace(data, axes=replace(data.axes, workers=pd.RangeIndex(sizes["worker"])))
    if "feature" in sizes:
        data = replace(data, design=pad(data.design.T, sizes["feature"]).T)
    return data


def selected(data: Any, items: Any, answers: Any, names: pd.Index) -> Any:
    """These rows of every array, under new item `names`. The caller renumbers `item`."""
    by_item = {
        name: getattr(data, name) for name in ("gold", "features", "design", "item_covariates")
    }
    return replace(
        data.take(answers),
        axes=replace(data.axes, items=names),
        **jax.tree.map(lambda x: x[items], by_item),
    )
