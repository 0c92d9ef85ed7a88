"""What holds wherever a result is a distribution over classes for each item."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data.account import account
from crowdppl.data.answers import TIE_TOLERANCE, Discrete
from crowdppl.data.featured import Featured
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, counted, examples

FEW_CLASSES = 8


@dataclass(frozen=True, eq=False, repr=False)
class OneClass(Featured, Discrete):
    """Answers about items that each get one label. `gold` holds positions in `classes`."""

    @property
    def classes(self) -> pd.Index:
        return self.axes.classes.rename("class")

    @property
    def n_classes(self) -> int:
        return len(self.axes.classes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}: " + "\n  ".join(account(self))

    def size(self) -> str:
        sizes = {"item": self.n_items, "worker": self.n_workers, "class": self.n_classes}
        sizes = {"answer": self.answers_by_worker().sum(), **sizes}
        sizes["worker"] *= not self.is_anonymous
        sizes["feature"] = len(self.axes.features)
        return ", ".join(counted(size, noun) for noun, size in sizes.items() if size)

    def coordinates(self) -> dict[str, pd.Index]:
        axes = super().coordinates() | dict.fromkeys(
            ("class", "true_class", "response"), self.classes
        )
        return axes if self.design is None else axes | {"feature": self.design_names}

    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        """Normalise rows, and put all of a gold item's probability on its gold label."""
        return self._clamp_in_place(np.array(probabilities, dtype=float))

    def _clamp_in_place(self, shares: np.ndarray) -> np.ndarray:
        known = np.flatnonzero(self.gold != MISSING)
        shares /= row_sums(shares)[:, None]  # float32 leaves rows a little off 1
        shares[known] = self.gold[known, None] == np.arange(self.n_classes)
        return shares

    def with_gold(self, labels: pd.Series, notes: list[str]) -> Self:
        """Add known labels, by item."""
        item = self.match_items(labels.index, "gold", notes)
        item, labels = item[item != MISSING], labels[item != MISSING]
        label = lookup(self.classes, labels, any_case=True)
        if (outside := label == MISSING).any():
            raise InputError(
                f"The gold label {examples(labels[outside].unique())} is not among the classes "
                f"{examples(self.classes, 10)}. Mend it, or list every class with classes=."
            )
        gold = self.gold.copy()
        gold[item] = label
        if (torn := gold[item] != label).any():
            raise InputError(f"Gold gives two labels to {examples(labels.index[torn])}. Keep one.")
        return replace(self, gold=gold)


def largest(probabilities: np.ndarray) -> np.ndarray:
    """Each row's largest entry. NumPy is several times slower along many short rows."""
    if probabilities.ndim == 2 and 1 < probabilities.shape[1] <= FEW_CLASSES:
        return reduce(np.maximum, probabilities.T)
    return probabilities.max(axis=1)


def row_sums(table: np.ndarray) -> np.ndarray:
    """The sum of each row of numbers, quick in the same way."""
    return reduce(np.add, table.T) if 1 < table.shape[1] < FEW_CLASSES else table.sum(axis=1)


def top_classes(probabilities: np.ndarray) -> np.ndarray:
    """Mark each row's largest entries, allowing for rounding."""
    return probabilities >= largest(probabilities)[:, None] - TIE_TOLERANCE


def credit(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """1 where the likeliest class is the true one, and a share of 1 where it is tied."""
    top = top_classes(probabilities)
    return top[np.arange(len(truth)), truth] / top.sum(axis=1)
