"""Answers that are each about one item."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.base import Data, array
from crowdppl.data.codes import first_of_pair, totals
from crowdppl.data.names import spelling
from crowdppl.errors import examples

TIE_TOLERANCE = 1e-5
GOLD_WEIGHT = "gold_weight"  # the column, in a table of gold


@dataclass(frozen=True, eq=False, repr=False)
class Answers(Data):
    """They are sorted by item and worker, whatever the order of the rows they came from."""

    UNITS: ClassVar[tuple[str, ...]] = ("item", "answer")

    item: np.ndarray = array("answer", codes="item")
    # In proportion to how many items without gold each gold item stands for; NaN if not given.
    gold_weight: np.ndarray = array("item", fill=np.nan, default=None)

    @property
    def is_soft(self) -> bool:
        """Whether the answers were given as probabilities."""
        return bool(self.axes.reader.get("probabilities"))

    @property
    def is_answered(self) -> np.ndarray:
        """Mark the items with any answer."""
        return totals(self.item, self.n_items, self.weight) > 0

    def in_words(self, at: int) -> str:
        """What was said in the answer at this position."""
        label, responses = self.label[at], [*self.axes.classes, *self.axes.abstentions]
        if np.ndim(label):
            return examples(list(self.axes.classes[label > 0]))
        return examples([spelling(label.item()) if label.dtype.kind == "f" else responses[label]])

    def whole_answers(self) -> "Answers":
        """The data with a row for all that a worker said of an item, as agreement compares them."""
        return self

    def answers_by_worker(self) -> np.ndarray:
        """How many answers each worker gave. A row of probabilities is one."""
        rows = first_of_pair(self.item, self.worker) if self.is_soft else slice(None)
        return totals(self.worker[rows], self.n_workers)

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """Add up rows of values, one an answer, within each item, by the answers' weights."""
        columns = self.weight, self.item, np.arange(self.n_answers + 1)
        return scipy.sparse.csc_array(columns, (self.n_items, self.n_answers)) @ values

    def votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A worker's repeats may share one vote, and an item's votes are one group."""
        first = first_of_pair(self.item, self.worker) | (self.repeats != "share")
        return self.weight, np.cumsum(first, dtype=np.int32) - 1, self.item[first]

    def overlap(self) -> np.ndarray:
        """How many different workers answered each item."""
        is_another = first_of_pair(self.item, self.worker) | self.is_anonymous
        return totals(self.item, self.n_items, is_another)


class Discrete(Answers):
    """Answers about classes or tags. Probabilities of either are (item, class or tag)."""

    @abstractmethod
    def vote_shares(self) -> np.ndarray:
        """Probabilities by the plain vote, and by gold where it is known."""

    @abstractmethod
    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        """Make gold certain."""

    @abstractmethod
    def limited_to(self, fitted: Self) -> Self:
        """Only the answers that a fit of `fitted` can read."""

    def single_labels(self) -> Any:
        """The same answers as single labels, for analyses of workers that need no more."""
        self.require_workers()
        raise NotImplementedError

    def single_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities as (item, class) of `single_labels`."""
        return probabilities

    def confusion_axes(self) -> tuple[pd.Index, pd.Index]:
        """The rows and the columns of a worker's table."""
        single = self.single_labels()
        return single.classes.rename("true_class"), single.responses
