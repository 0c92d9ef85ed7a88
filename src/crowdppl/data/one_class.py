"""What holds wherever a result is a distribution over classes for each item."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data.answers import TIE_TOLERANCE
from crowdppl.data.featured import Featured
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, counted, examples

FEW_CLASSES = 8


@dataclass(frozen=True, eq=False, repr=False)
class OneClass(Featured):
    """Answers about items that each get one label. `gold` holds positions in `classes`."""

    @property
    def classes(self) -> pd.Index:
        return self.axes.classes.rename("class")

    @property
    def n_classes(self) -> int:
        return len(self.axes.classes)

    def __repr__(self) -> str:
        gold = f", {counted(self.has_gold.sum(), 'gold label')}" if self.has_gold.any() else ""
        head = f"{type(self).__name__}: {self.size()}{gold}\n  classes: {examples(self.classes, 8)}"
        return "\n  ".join([head, *self.notes])

    def size(self) -> str:
        sizes = {"item": self.n_items, "worker": self.n_workers, "class": self.n_classes}
        sizes = {"answer": self.answers_by_worker().sum(), **sizes}
        sizes["feature"] = len(self.axes.features)
        return ", ".join(counted(size, noun) for noun, size in sizes.items() if size)

    def coordinates(self) -> dict[str, pd.Index]:
        axes = {"item": self.items, "class": self.classes, "true_class": self.classes}
        if self.n_workers:
            axes |= {"worker": self.workers, "response": self.classes}
        return axes if self.design is None else axes | {"feature": self.design_names}

    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        """Normalise rows, and put all of a gold item's probability on its gold label."""
        return self._clamp_in_place(np.array(probabilities, dtype=float))

    def _clamp_in_place(self, shares: np.ndarray) -> np.ndarray:
        known = np.flatnonzero(self.gold != MISSING)
        shares /= shares.sum(axis=1, keepdims=True)  # float32 leaves rows a little off 1
        shares[known] = self.gold[known, None] == np.arange(self.n_classes)
        return shares

    def name_probabilities(self, probabilities: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(probabilities, index=self.items, columns=self.classes)

    def decide(self, probabilities: np.ndarray) -> pd.Series:
        """Each item's likeliest class; of tied classes, the first."""
        first = top_classes(probabilities).argmax(axis=1)
        return pd.Series(self.classes[first], index=self.items, name="label")

    def ties(self, probabilities: np.ndarray) -> pd.Series:
        """Whether each item's likeliest class has an equal."""
        return pd.Series(top_classes(probabilities).sum(axis=1) > 1, self.items, name="tie")

    def result_table(self, probabilities: np.ndarray, labels: pd.Series) -> pd.DataFrame:
        """`item`, `label`, `confidence` and one `p_<class>` column a class."""
        table = labels.to_frame().assign(confidence=largest(probabilities))
        shares = pd.DataFrame(probabilities, table.index, self.classes, copy=False)
        return pd.concat([table, shares.add_prefix("p_")], axis=1).reset_index()

    def describe(self, probabilities: np.ndarray) -> str:
        ties = counted(self.ties(probabilities).sum(), "tie")
        return f"mean confidence {largest(probabilities).mean():.1%}, {ties}"

    def single_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def beliefs_from(self, probabilities: pd.DataFrame) -> np.ndarray:
        column = lookup(probabilities.columns, self.classes, any_case=True)
        shares = self.vote_shares()
        known_share = shares[:, column != MISSING].sum(axis=1, keepdims=True)
        beliefs = np.where(
            column == MISSING, shares, known_share * probabilities.to_numpy()[:, column]
        )
        return self.clamp(beliefs + 1e-9)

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


def top_classes(probabilities: np.ndarray) -> np.ndarray:
    """Mark each row's largest entries, allowing for rounding."""
    return probabilities >= largest(probabilities)[:, None] - TIE_TOLERANCE


def credit(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """1 where the likeliest class is the true one, and a share of 1 where it is tied."""
    top = top_classes(probabilities)
    return top[np.arange(len(truth)), truth] / top.sum(axis=1)
