"""Candidate sets: each item's true class is one of several."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.examples import Examples, class_columns, in_rows_of
from crowdppl.data.features import Features, as_table, encode_features, read_features, row_name
from crowdppl.data.names import MISSING
from crowdppl.data.one_class import top_classes
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.labels import encode_labels, listed
from crowdppl.io.readers.single_labels import Labels, read_labels, reported


@dataclass(frozen=True, eq=False, repr=False, init=False)
class PartialLabels(Examples):
    """Items with features, and for each a set of classes that holds its true one.

    Args:
        features: A matrix, or a DataFrame whose index names the items.
        candidates: A 0/1 matrix of items by classes, or each item's list of class names.
        classes: The names of the matrix's columns, or all the classes in order.
        gold: Known labels by item.

    `from_complementary` and `from_tags` are other ways to build one.
    """

    task = "partial-label"

    def __init__(
        self,
        features: Any,
        candidates: Any = None,
        *,
        classes: Iterable[Any] | None = None,
        gold: Any = None,
        **fields: Any,
    ) -> None:
        if "axes" in fields:
            self._fill({"features": features, "gold": gold, **fields})
            return
        for name in fields:
            raise InputError(f"PartialLabels has no option {name!r}. It takes classes and gold.")
        notes: list[str] = []
        table = encode_features(as_table(features, "features"), notes).require_finite(gaps=False)
        sets = as_sets(table, features, candidates, classes, notes)
        if (empty := ~sets.any(axis=1).to_numpy()).any():
            raise InputError(
                f"The candidate set of {row_name(table.items, empty.argmax())} is empty "
                f"({counted(empty.sum(), 'row')} in all). List every class that it may be."
            )
        self._fill(self._fields(table, sets.to_numpy(np.int8), sets.columns))
        self._fill(vars(reported(self._checked_gold(gold, notes), notes)))

    def _checked_gold(self, gold: Labels | None, notes: list[str]) -> Self:
        if isinstance(gold, list | np.ndarray):
            if len(gold) != self.n_items:
                raise InputError("A list of gold needs a label or None for every item.")
            gold = pd.Series(gold, self.items, object)
        data = self if gold is None else self.with_gold(read_labels(gold), notes)
        outside = data.has_gold & ~self.candidates[np.arange(self.n_items), data.gold]
        if outside.any():
            raise InputError(
                f"The gold label of {examples(self.items[outside])} is not among its candidates."
            )
        return data

    @classmethod
    def from_complementary(
        cls, features: Any, excluded: Any, *, classes: Iterable[Any] | None = None
    ) -> Self:
        """From what each item is not: one class an item, lists of them, or a 0/1 matrix."""
        table = encode_features(as_table(features, "features"), [])
        sets = as_sets(table, features, excluded, classes, [])
        return cls(features, ~sets.to_numpy(), classes=sets.columns)

    @classmethod
    def from_tags(cls, tags: TagAnnotations, features: Any = None) -> "CrowdCandidates":
        """The crowd form: each worker ticked every class that an item may be, and may miss it."""
        if tags.axes.partial or (tags.asked % 1).any():
            raise InputError(
                "Each answer must judge every class once. Fill in the gaps, and settle repeats "
                "with repeats='keep' or 'last'."
            )
        known = (tags.gold == 1).sum(axis=1)
        if (known > 1).any():
            raise InputError(f"Gold gives several classes to {examples(tags.items[known > 1])}.")
        fields = {name: x for name, x in vars(tags).items() if name in cls.__dataclass_fields__}
        gold = np.where(known == 1, tags.gold.argmax(axis=1), MISSING).astype(np.int32)
        data = CrowdCandidates(**fields | {"gold": gold})
        notes: list[str] = []
        if features is None:
            return data
        data = data.with_features(read_features(features, notes), notes)
        return replace(reported(data, notes), notes=(*tags.notes, *notes))

    @classmethod
    def converted(cls, data: Data) -> Data:
        return cls.from_tags(data) if isinstance(data, TagAnnotations) else data

    @property
    def candidates(self) -> np.ndarray:
        """Mark the classes that each item can be. A crowd's sets rule out none."""
        return self.by_item(1 - self.label) == 0

    @property
    def known_candidates(self) -> np.ndarray:
        """The candidates, or the gold label alone."""
        gold = self.gold[:, None] == np.arange(self.n_classes)
        return np.where(self.has_gold[:, None], gold, self.candidates)

    def size(self) -> str:
        return f"{super().size()}, {self.label.sum() / max(self.n_answers, 1):.2f} candidates a set"

    def to_frame(self) -> pd.DataFrame:
        """One row a set: `item`, `worker` if there are any, and a list of `candidates`."""
        names = self.classes.to_numpy(object)
        sets = [[*names[row > 0]] for row in self.label]
        return pd.DataFrame({"item": self.items[self.item], "candidates": sets})

    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        """Also keep each item's probability inside its set."""
        return super().clamp((np.asarray(probabilities, float) + 1e-300) * self.candidates)

    def log_score(self, probabilities: np.ndarray) -> np.ndarray:
        """The log probability of the set."""
        return np.log(np.maximum((probabilities * self.known_candidates).sum(axis=1), 1e-6))

    def match(self, probabilities: np.ndarray) -> float:
        """How often the likeliest class is a candidate."""
        top = top_classes(probabilities)
        return float(np.mean((top & self.known_candidates).sum(axis=1) / top.sum(axis=1)))

    def inseparable_classes(self) -> pd.Index:
        columns = pd.Index(map(np.ndarray.tobytes, self.known_candidates.T.copy()))
        return self.classes[columns.duplicated(keep=False) & self.label.any(axis=0)]


class CrowdCandidates(PartialLabels):
    """Several workers' sets for each item, any of which may miss the truth."""

    @property
    def has_workers(self) -> bool:
        return True

    @property
    def candidates(self) -> np.ndarray:
        return np.ones((self.n_items, self.n_classes), bool)

    def to_frame(self) -> pd.DataFrame:
        table = super().to_frame()
        table.insert(1, "worker", self.workers[self.worker])
        return table

    def single_labels(self) -> Annotations:
        """Each set as one vote, shared among its classes."""
        answer, label = np.nonzero(self.label)
        return Annotations(
            Axes(self.axes.items, self.axes.workers, self.axes.classes),
            item=self.item[answer],
            worker=self.worker[answer],
            label=label.astype(np.int32),
            weight=(self.weight[answer] / self.label.sum(axis=1)[answer]).astype(np.float32),
            gold=self.gold,
        )


def as_sets(
    features: Features, source: Any, given: Any, classes: Iterable[Any] | None, notes: list[str]
) -> pd.DataFrame:
    """Sets of classes as a bool table of items by classes. `source` is the features as given."""
    if given is None or isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError("candidates must be a 0/1 matrix, or a list of classes for each item.")
    if not is_matrix(given):
        lists = in_rows_of(features, _as_series(given), "candidates", source, given).reset_index(
            drop=True
        )
        members = lists.map(members_of).explode().infer_objects().rename("candidate")
        code, names, *_ = encode_labels(members, classes, None, notes)
        sets = np.zeros((len(lists), len(names)), bool)
        sets[members.index[code != MISSING], code[code != MISSING]] = True
        return pd.DataFrame(sets, columns=names)
    rows = pd.DataFrame([*given], given.index) if isinstance(given, pd.Series) else given
    rows = [*rows] if getattr(rows, "ndim", 2) == 1 else rows
    table = in_rows_of(features, as_table(rows, "candidates"), "candidates", source, given)
    table = class_columns(table, classes, "classes")
    ticks = table.to_numpy()
    absent = -1 if (ticks == -1).any() and not (ticks == 0).any() else 0
    if (unclear := (ticks != 1) & (ticks != absent)).any():
        row, column = np.argwhere(unclear)[0]
        raise InputError(
            f"The candidates of {row_name(features.items, row)} hold {str(ticks[row, column])!r}, "
            "where a matrix needs 0 or 1. For class names or numbers, pass a list for each item."
        )
    return table == 1


def _as_series(given: Any) -> pd.Series:
    return pd.Series(given if isinstance(given, pd.Series | dict) else list(given))


def members_of(cell: Any) -> list[Any]:
    """The classes in a list of them, a single one, or text such as "cat|dog"."""
    return [x.strip() for x in cell.split("|")] if isinstance(cell, str) else listed(cell)


def is_matrix(given: Any) -> bool:
    """Equally long lists of numbers are a matrix if they are all 0 or 1, or cannot be sets."""
    if sparse.issparse(given) or hasattr(given, "columns"):
        return True
    if getattr(given, "ndim", 1) == 2:
        return given.dtype.kind in "fiub"
    rows = list(given)
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return False
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    cells = np.array(rows)
    return cells.dtype.kind in "fiub" and bool(
        np.isin(cells, (0, 1)).all() or (cells % 1).any() or not np.diff(np.sort(cells)).all()
    )
