"""What candidate sets and label distributions share: features, and a value for every class."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.base import array
from crowdppl.data.features import Features
from crowdppl.data.names import MISSING, lookup
from crowdppl.data.one_class import OneClass
from crowdppl.errors import InputError, examples
from crowdppl.io.labels import MAX_CLASSES, listed


@dataclass(frozen=True, eq=False, repr=False)
class Examples(OneClass):
    """`label` is (answer, class). Without workers, each item has one answer, in the rows' order."""

    label: np.ndarray = array("answer", "class")

    @property
    def has_workers(self) -> bool:
        return False

    @staticmethod
    def _fields(features: Features, label: np.ndarray, classes: pd.Index) -> dict[str, Any]:
        """The fields of a container with one answer an item."""
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"There are {len(classes):,} classes ({examples(classes, 3)}), and a fit needs "
                f"from 2 to {MAX_CLASSES:,}."
            )
        size = len(label)
        axes = Axes(features.items, pd.Index([]), classes, ordered=True)
        return {
            "axes": replace(axes, features=features.names, feature_levels=features.levels),
            "item": np.arange(size, dtype=np.int32),
            "worker": np.full(size, MISSING, np.int32),
            "label": label,
            "weight": np.ones(size, np.float32),
            "gold": np.full(size, MISSING, np.int32),
            "features": features.values,
        }

    def _fill(self, fields: dict[str, Any]) -> None:
        """Finish a subclass's `__init__`, which `dataclasses.replace` and JAX call with fields."""
        OneClass.__init__(self, **fields)

    def vote_shares(self) -> np.ndarray:
        votes = self.by_item(self.label / np.maximum(self.label.sum(axis=1, keepdims=True), 1e-30))
        votes[votes.sum(axis=1) == 0] = 1
        return self.clamp(votes)

    @abstractmethod
    def log_score(self, probabilities: np.ndarray) -> np.ndarray:
        """How well probabilities predict what was said of each item, in nats. 0 is the best."""

    @abstractmethod
    def match(self, probabilities: np.ndarray) -> float:
        """The field's own score of predictions, without true labels. Higher is better."""

    def inseparable_classes(self) -> pd.Index:
        """The classes that no model could tell from another."""
        return self.classes[:0]

    def align(self, new: Self) -> Self:
        column = lookup(new.classes, self.classes, any_case=True)
        unknown = ~np.isin(np.arange(new.n_classes), column)
        if (unknown & new.label.any(axis=0)).any():
            raise InputError(
                f"The fit has not seen the class {examples(new.classes[unknown])}; it knows "
                f"{examples(self.classes, 10)}. Refit with these items included."
            )
        if new.n_answers and new.has_workers != self.has_workers:
            raise InputError("Either the fitted data and the new data have workers, or neither.")
        worker, axes = (
            self._align_workers(new)
            if new.has_workers
            else (new.worker, replace(self.axes, items=new.items))
        )
        gold = lookup(self.classes, new.classes, any_case=True)[new.gold]
        return replace(
            new,
            axes=axes,
            worker=worker,
            label=np.where(column == MISSING, 0, new.label[:, column]),
            gold=np.where(new.gold == MISSING, MISSING, gold).astype(np.int32),
            **self._align_features(new),
        )

    def limited_to(self, fitted: Self) -> Self:
        return self.take(np.zeros(self.n_answers, bool)).hold_out(gold=True)


def in_rows_of(features: Features, table: Any, what: str, *given: Any) -> Any:
    """Match a table's rows to the features': by name if both were `given` with names."""
    if len(table) != len(features.items):
        first = min(len(table), len(features.items))
        raise InputError(
            f"There are {len(features.items):,} rows of features and {len(table):,} of {what}, "
            f"so row {first} has only one of them. Both need a row an item."
        )
    numbered = pd.RangeIndex(len(table))
    is_named = all(isinstance(x, pd.DataFrame | pd.Series | dict) for x in given)
    if not is_named or table.index.equals(features.items):
        return table
    row = lookup(table.index, features.items) if table.index.is_unique else np.array([MISSING])
    if (row != MISSING).all():
        return table.iloc[row]
    if any(map(numbered.equals, (table.index, features.items))):
        return table
    raise InputError(
        f"The features and the {what} name different items: {examples(features.items, 3)} "
        f"against {examples(table.index, 3)}. Give them one index."
    )


def class_columns(table: pd.DataFrame, classes: Iterable[Any] | None, option: str) -> pd.DataFrame:
    """Name a matrix's columns, or put named ones in the order of `classes`."""
    names = table.columns if classes is None else pd.Index(listed(classes), tupleize_cols=False)
    if names.has_duplicates:
        raise InputError(f"The class {examples(names[names.duplicated()])} is listed twice.")
    if classes is None:
        return table
    if len(names) != table.shape[1]:
        raise InputError(f"{option} lists {len(names)} names for {table.shape[1]} columns.")
    if table.columns.equals(pd.RangeIndex(len(names))):
        return table.set_axis(names, axis=1)
    column = lookup(table.columns, names, any_case=True)
    if (column == MISSING).any():
        raise InputError(
            f"No column is named {examples(names[column == MISSING])}; "
            f"there are {examples(table.columns, 10)}."
        )
    return table.iloc[:, column].set_axis(names, axis=1)
