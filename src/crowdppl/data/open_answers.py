"""Answers of any form, of which models see only the distances."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from crowdppl.data.answers import Answers
from crowdppl.data.axes import Axes
from crowdppl.data.base import array
from crowdppl.data.codes import MISSING, blocks, totals
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.formats.tables import Sources
from crowdppl.io.readers.open_answers import objects, read_whole
from crowdppl.io.readers.single_labels import Labels, reported

MOST_COMPARED = 64  # of an item's answers. With more, each is compared with a random 64.

type Between = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the distances of pairs of codes
type Embedding = Callable[[list[Any]], ArrayLike]


@dataclass(frozen=True, eq=False, repr=False)
class Compared(Answers):
    """Each answer has a `place` in its item, and `label` holds its distance to each place."""

    task = "open"
    OBSERVABLE = False

    label: np.ndarray = array("answer", "place")
    place: np.ndarray = array("answer", fill=MOST_COMPARED)  # past the last column, it has none
    said: np.ndarray = array("answer")  # a position in `values`, as `gold` is
    from_gold: np.ndarray = array("answer")  # the distance, where the item has gold
    unit: np.ndarray = array("fact")  # the mean distance within items, which new answers keep
    values: np.ndarray = array("value", fill=None, default=None)  # the answers themselves
    vectors: np.ndarray = array("value", "dimension", fill=None, default=None)
    # These two are code, so a saved fit lacks them.
    between: Between | None = None
    functions: Mapping[str, Any] = field(default_factory=dict)  # the user's, for new answers

    @classmethod
    def of(
        cls, axes: Axes, *, distance: Between, gold: np.ndarray | None = None, **arrays: Any
    ) -> Self:
        """From sorted `item`, `worker`, `weight` and `said`, and any other fields."""
        item = arrays["item"]
        size = totals(item, len(axes.items))
        shuffle = np.random.default_rng(0).random(len(item)) * (size > MOST_COMPARED)[item]
        place = np.argsort(np.lexsort((shuffle, item))) - np.searchsorted(item, item)
        data = cls(
            axes=axes,
            gold=np.full(len(size), MISSING, np.int32) if gold is None else gold,
            label=np.zeros((len(item), np.clip(size.max(), 1, MOST_COMPARED)), np.float32),
            place=place.astype(np.int32),
            from_gold=np.zeros(len(item), np.float32),
            unit=np.ones(1, np.float32),
            **arrays,
        )
        return data.measured_by(distance)

    def measured_by(self, between: Between) -> Self:
        """The same answers under this distance."""

        def checked(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            found = np.asarray(between(self.said[rows], others) if len(rows) else [], np.float32)
            if (is_odd := ~(np.isfinite(found) & (found > -1e-6))).any():
                raise InputError(
                    f"A distance must be finite and 0 or more, but it is {found[is_odd][0]} for "
                    f"the item {examples(self.items[self.item[rows[is_odd][:1]]])}."
                )
            return found.clip(0)

        label, from_gold = np.zeros_like(self.label), np.zeros_like(self.from_gold)
        for column, seat in enumerate(self.seats().T):
            rows = np.flatnonzero((self.place > column) & (seat[self.item] != MISSING))
            others, has_column = seat[self.item[rows]], self.place[rows] < label.shape[1]
            label[rows, column] = found = checked(rows, self.said[others])
            label[others[has_column], self.place[rows[has_column]]] = found[has_column]
        known = np.flatnonzero(self.has_gold[self.item])
        from_gold[known] = checked(known, self.gold[self.item[known]])
        data = replace(self, label=label, from_gold=from_gold, between=between)
        apart, others = data.apart()
        unit = np.average(apart, weights=others > 0) if others.any() else 0
        return replace(data, unit=np.array([unit or 1], np.float32))

    def __repr__(self) -> str:
        return "\n  ".join([f"{type(self).__name__}: {self.size()}", *self.notes])

    def size(self) -> str:
        sizes = self.n_answers, self.n_items, self.n_workers
        return ", ".join(map(counted, sizes, ("answer", "item", "worker")))

    def named(self, codes: np.ndarray) -> np.ndarray:
        """The answers that these codes stand for, and None for `MISSING`."""
        return np.where(
            codes == MISSING, np.array(None), codes if self.values is None else self.values[codes]
        )

    def in_words(self, at: int) -> str:
        return examples(self.named(self.said[[at]]))

    def marked(self, answer: str, result: str) -> list[tuple[str, bool]]:
        """The parts of an answer as it is shown, and whether the result lacks each."""
        return [(answer, answer != result)]

    def to_frame(self) -> pd.DataFrame:
        """The answers in long form: `item`, `worker` and `answer`."""
        names = {**self.item_columns(self.item), "worker": self.workers[self.worker]}
        return pd.DataFrame({**names, "answer": self.named(self.said)})

    def align(self, new: Self) -> Self:
        return replace(super().align(new), unit=self.unit)

    def seats(self) -> np.ndarray:
        """The position of the answer in each place, as (item, place), or `MISSING`."""
        width = self.label.shape[1]
        seats = np.full((self.n_items, width + 1), MISSING, np.int32)
        seats[self.item, self.place.clip(max=width)] = np.arange(self.n_answers)
        return seats[:, :width]

    def by_place(self, values: np.ndarray) -> np.ndarray:
        """One number an answer, as (answer, place): that of each place's answer, or 0."""
        return np.pad(values, (0, 1)).astype(np.float32)[self.seats()][self.item]

    def of_others(self) -> np.ndarray:
        """The weight of each place's answer, as (answer, place), unless it is the worker's own."""
        source = np.arange(self.n_answers) if self.is_anonymous else self.worker
        return self.by_place(self.weight) * (source[self.seats()][self.item] != source[:, None])

    def apart(self) -> tuple[np.ndarray, np.ndarray]:
        """Each answer's mean distance to those of other workers, and the weight of those."""
        weights = self.of_others()
        others = weights.sum(axis=1, dtype=float)
        return np.einsum("ap,ap->a", weights, self.label) / others.clip(1e-9), others

    def least(self, cost: np.ndarray) -> np.ndarray:
        """The position of each item's answer of least cost, or `MISSING` if it has none."""
        rows = np.flatnonzero(self.weight > 0)[::-1]
        lowest, chosen = np.full(self.n_items, np.inf), np.full(self.n_items, MISSING)
        np.minimum.at(lowest, self.item[rows], cost[rows])
        rows = rows[np.isclose(cost[rows], lowest[self.item[rows]], 1e-6, 0)]
        chosen[self.item[rows]] = rows  # of equal ones, the first
        return chosen

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between any answers, by position, whatever their items."""
        if self.between is None:
            raise InputError(
                "This needs the distance itself, which a saved or simulated fit does not hold. "
                "Build the data with cp.OpenAnswers(table, distance=...)."
            )
        return np.asarray(self.between(self.said[first], self.said[second]), float)

    def embedded(self) -> Self:
        """The same answers under the Euclidean distance of their vectors, if they have any."""
        return self if self.vectors is None else self.measured_by(partial(euclidean, self.vectors))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class OpenAnswers(Compared):
    """Answers of any form, such as rankings, trees or key points, and a distance between them.

    Args:
        table: A DataFrame or a file with a row an answer. A missing answer is dropped.
        distance: A symmetric function of two answers, which is 0 for equal ones.
        embedding: A function from a list of answers to a matrix with a row for each, or a column
            of vectors. Without a `distance`, theirs is Euclidean.
        answer: Its column, if that is not `answer`, `output`, `text` or `label`.
        gold: Known answers by item: a Series, a mapping, or a table with `item` and `answer`.
        item, worker, repeats, keep: As in `cp.read`.
    """

    def __init__(
        self,
        table: Sources | None = None,
        distance: Callable[[Any, Any], float] | None = None,
        *,
        embedding: Embedding | Hashable | None = None,
        item: Hashable | list[Hashable] | None = None,
        worker: Hashable | None = None,
        answer: Hashable | None = None,
        gold: Labels | None = None,
        repeats: str = "share",
        keep: Sequence[Hashable] = (),
        **fields: Any,
    ) -> None:
        shared: dict[str, Any] = {"item": item, "worker": worker, "gold": gold, "repeats": repeats}
        if "axes" in fields:  # as `dataclasses.replace` and JAX call it
            Compared.__init__(self, **shared, **fields)
            return
        for name in fields:
            raise InputError(f"OpenAnswers has no option {name!r}.")
        if not (callable(distance) or (distance is None and embedding is not None)):
            raise InputError(
                "OpenAnswers needs distance=, a function of two answers, or embedding=. "
                "For texts, use cp.read_texts."
            )
        found, notes = read_whole(table, objects, embedding, answer=answer, keep=keep, **shared)
        between = partial(euclidean, found["vectors"])
        if distance is not None:
            between = partial(_pair_by_pair, distance, found["values"])
        functions = {"distance": distance, "embedding": embedding}
        data = self.of(distance=between, functions=functions, **found)
        Compared.__init__(self, **vars(reported(data, notes)))


def _pair_by_pair(
    distance: Callable[[Any, Any], float], values: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    return np.fromiter(map(distance, values[first], values[second]), float, len(first))


def euclidean(
    vectors: np.ndarray | sparse.csr_array, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    parts = blocks(len(first), vectors.size // vectors.shape[0], 2**20)
    gaps = (vectors[first[rows]] - vectors[second[rows]] for rows in parts)
    return np.sqrt(np.concatenate([(gap * gap).sum(axis=1) for gap in gaps]))
