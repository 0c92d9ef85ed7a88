"""Single labels from a crowd, as long integer arrays beside the user's names."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, as_numbers, lookup
from crowdppl.errors import InputError, counted, examples

TIE_TOLERANCE = 1e-5
ANSWER_ARRAYS = ("item", "worker", "label", "weight")
COVARIATE_GROUPS = ("covariates", "worker_covariates", "item_covariates")


@dataclass(frozen=True, eq=False)
class Axes:
    """The names along each axis. Equal by value, so compiled code serves a file read twice."""

    items: pd.Index
    workers: pd.Index
    classes: pd.Index
    abstentions: pd.Index = field(default_factory=lambda: pd.Index([]))
    ordered: bool = False  # whether the order of the classes was given, not merely sorted
    levels: Mapping[str, list[str]] = field(default_factory=dict)  # of covariates that are words

    @property
    def indexes(self) -> dict[str, pd.Index]:
        return {axis: names for axis, names in vars(self).items() if isinstance(names, pd.Index)}

    def __hash__(self) -> int:
        return hash(tuple(map(len, self.indexes.values())))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Axes)
            and (self.ordered, self.levels) == (other.ordered, other.levels)
            and all(names.equals(other.indexes[axis]) for axis, names in self.indexes.items())
        )


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Who gave which label to which item. Build one with `cp.read`.

    This is also the `data` that a NumPyro program receives. Answers are sorted by item, worker
    and label, whatever the order of the rows they came from.
    """

    task: ClassVar[str] = "single-label"
    ONE_CLASS: ClassVar[str] = "Every answer is the same, and one class says nothing about workers."

    axes: Axes
    item: np.ndarray  # (answer,) positions in `items`
    worker: np.ndarray  # (answer,) positions in `workers`
    label: np.ndarray  # (answer,) positions in `responses`
    weight: np.ndarray  # (answer,) 1, a share of a repeated vote, or 0 if held out
    gold: np.ndarray  # (item,) positions in `classes`, or -1
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (answer,)
    worker_covariates: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (worker,)
    item_covariates: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (item,)
    repeats: str = "share"
    notes: tuple[str, ...] = ()  # what the reader dropped or merged

    @property
    def items(self) -> pd.Index:
        return self.axes.items.rename("item")

    @property
    def workers(self) -> pd.Index:
        return self.axes.workers.rename("worker")

    @property
    def classes(self) -> pd.Index:
        return self.axes.classes.rename("class")

    @property
    def responses(self) -> pd.Index:
        """What a worker can say: the classes, then the abstentions."""
        classes, abstentions = self.axes.classes, self.axes.abstentions
        return (classes.append(abstentions) if len(abstentions) else classes).rename("response")

    @property
    def levels(self) -> Mapping[str, list[str]]:
        """The words behind the codes of each covariate that is not a number."""
        return self.axes.levels

    @property
    def n_answers(self) -> int:
        return len(self.item)

    @property
    def n_items(self) -> int:
        return len(self.axes.items)

    @property
    def n_workers(self) -> int:
        return len(self.axes.workers)

    @property
    def n_classes(self) -> int:
        return len(self.axes.classes)

    @property
    def n_responses(self) -> int:
        return self.n_classes + len(self.axes.abstentions)

    def __repr__(self) -> str:
        n_gold = int(np.sum(self.gold != MISSING))
        gold = f", {counted(n_gold, 'gold label')}" if n_gold else ""
        head = f"Annotations: {self.size()}{gold}\n  classes: {examples(self.classes, 8)}"
        return "\n  ".join([head, *self.notes])

    def size(self) -> str:
        """The size of the data, in words."""
        sizes = (self.n_answers, self.n_items, self.n_workers, self.n_classes)
        return ", ".join(map(counted, sizes, ("answer", "item", "worker", "class")))

    def to_frame(self) -> pd.DataFrame:
        """The answers in long form: `item`, `worker`, `label` and any covariates."""
        columns = {
            "item": self.items[self.item],
            "worker": self.workers[self.worker],
            "label": self.responses[self.label],
        }
        for name, values in self.covariates.items():
            columns[name] = np.array(self.levels[name])[values] if name in self.levels else values
        return pd.DataFrame(columns)

    def without_labels(self) -> Self:
        """The same design with the labels unknown, so that `Predictive` draws them."""
        return replace(self, label=None)  # type: ignore[arg-type]

    def hold_out(self, answers: np.ndarray | bool = False, gold: np.ndarray | bool = False) -> Self:
        """Hide the masked answers and gold labels. Every array keeps its shape."""
        return replace(
            self, weight=np.where(answers, 0, self.weight), gold=np.where(gold, MISSING, self.gold)
        )

    def take(self, answers: np.ndarray) -> Self:
        """Keep the chosen answers, and every item and worker."""
        arrays = {name: getattr(self, name)[answers] for name in ANSWER_ARRAYS}
        covariates = {name: values[answers] for name, values in self.covariates.items()}
        return replace(self, **arrays, covariates=covariates)

    def in_order(self) -> Self:
        """Sort the answers, down to repeats that differ only in a covariate."""
        return self.take(
            np.lexsort((*self.covariates.values(), self.label, self.worker, self.item))
        )

    def without_abstentions(self) -> Self:
        """Keep the answers that name a class."""
        if self.n_responses == self.n_classes:
            return self
        axes = replace(self.axes, abstentions=pd.Index([]))
        return replace(self.take(self.label < self.n_classes), axes=axes)

    def enlarged(self) -> tuple[Self, dict[int, str]]:
        """Meaningless data with longer axes, and which axis grew by how much.

        Running a program on it shows which axes of its sites are workers, items and answers.
        """
        workers = np.arange(self.n_workers + 11) % self.n_workers
        items = np.arange(self.n_items + 13) % self.n_items
        larger = replace(
            self.take(np.arange(self.n_answers + 17) % self.n_answers),
            axes=replace(self.axes, items=self.items[items], workers=self.workers[workers]),
            gold=self.gold[items],
            worker_covariates={name: x[workers] for name, x in self.worker_covariates.items()},
            item_covariates={name: x[items] for name, x in self.item_covariates.items()},
        )
        return larger, {11: "worker", 13: "item", 17: "answer"}

    def support(self) -> dict[str, np.ndarray]:
        """The weight of the answers behind each worker, item and answer, and behind them all."""
        return {
            "worker": np.bincount(self.worker, self.weight, self.n_workers),
            "item": np.bincount(self.item, self.weight, self.n_items),
            "answer": np.asarray(self.weight),
            "all": np.sum(self.weight),
        }

    def same_answers(self, other: "Annotations") -> bool:
        """Whether both hold the same answers and gold labels under the same names."""
        return replace(
            self.axes, ordered=other.axes.ordered, levels=other.levels
        ) == other.axes and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in (*ANSWER_ARRAYS, "gold")
        )

    def votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each answer's weight and vote, and each vote's item. Repeats may share one vote."""
        first = first_of_pair(self.item, self.worker) | (self.repeats != "share")
        return self.weight, np.cumsum(first) - 1, self.item[first]

    def answered_items(self) -> np.ndarray:
        """Positions of the items that have answers."""
        return np.flatnonzero(self.support()["item"])

    def coordinates(self) -> dict[str, pd.Index]:
        """The names along each axis that a site can have."""
        return {
            "item": self.items,
            "worker": self.workers,
            "class": self.classes,
            "true_class": self.classes,
            "response": self.classes,
            "any_response": self.responses,
        }

    def vote_counts(self) -> np.ndarray:
        """Votes for each class, as (item, class)."""
        return self.item_counts()[:, : self.n_classes]

    def item_counts(self) -> np.ndarray:
        """How often each item got each response, as (item, response)."""
        return self._tally(self.item, self.n_items)

    def worker_counts(self) -> np.ndarray:
        """How often each worker gave each response, as (worker, response)."""
        return self._tally(self.worker, self.n_workers)

    def require_order(self) -> None:
        if not (self.axes.ordered or self.n_classes == 2 or as_numbers(self.classes) is not None):
            raise InputError(
                f"This needs the order of the classes {examples(self.classes)}. "
                "List them from low to high with classes= (--classes)."
            )

    def _tally(self, group: np.ndarray, size: int) -> np.ndarray:
        cell = group.astype(np.int64) * self.n_responses + self.label
        return np.bincount(cell, self.weight, size * self.n_responses).reshape(size, -1)

    def vote_shares(self) -> np.ndarray:
        """Each class's share of an item's votes; even where there are none, and gold if known."""
        counts = self.vote_counts()
        counts[counts.sum(axis=1) == 0] = 1
        return self.clamp(counts)

    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        """Normalise rows, and put all of a gold item's probability on its gold label."""
        known = np.flatnonzero(self.gold != MISSING)
        clamped = np.array(probabilities, dtype=float)
        clamped /= clamped.sum(axis=1, keepdims=True)  # float32 leaves rows a little off 1
        clamped[known] = self.gold[known, None] == np.arange(self.n_classes)
        return clamped

    def name_probabilities(self, probabilities: np.ndarray) -> pd.DataFrame:
        """Label an (item, class) array with the user's names."""
        return pd.DataFrame(probabilities, index=self.items, columns=self.classes)

    def decide(self, probabilities: np.ndarray) -> pd.Series:
        """Each item's likeliest class; of tied classes, the first."""
        first = top_classes(probabilities).argmax(axis=1)
        return pd.Series(self.classes[first], index=self.items, name="label")

    def ties(self, probabilities: np.ndarray) -> pd.Series:
        """Whether each item's likeliest class has an equal."""
        return pd.Series(top_classes(probabilities).sum(axis=1) > 1, self.items, name="tie")

    def result_table(self, probabilities: np.ndarray) -> pd.DataFrame:
        """`item`, `label`, `confidence` and one `p_<class>` column a class."""
        table = self.decide(probabilities).to_frame().assign(confidence=probabilities.max(axis=1))
        return pd.concat(
            [table, self.name_probabilities(probabilities).add_prefix("p_")], axis=1
        ).reset_index()

    def describe(self, probabilities: np.ndarray) -> str:
        """One line on a result."""
        parts = [
            f"mean confidence {probabilities.max(axis=1).mean():.1%}",
            f"{counted(self.overruled(probabilities).sum(), 'label')} against the vote",
            counted(self.ties(probabilities).sum(), "tie"),
        ]
        return ", ".join(parts)

    def overruled(self, probabilities: np.ndarray) -> np.ndarray:
        """Mark the items whose likeliest class is no winner of the vote."""
        return ~(top_classes(probabilities) & top_classes(self.vote_shares())).any(axis=1)

    def overlap(self) -> np.ndarray:
        """How many different workers answered each item."""
        return np.bincount(self.item, first_of_pair(self.item, self.worker), self.n_items)

    def confusion_axes(self) -> tuple[pd.Index, pd.Index]:
        """The rows and the columns of a worker's table."""
        return self.classes.rename("true_class"), self.responses

    def limited_to(self, fitted: "Annotations") -> Self:
        """Only the answers that a fit of `fitted` can read."""
        known = lookup(fitted.responses, self.responses, any_case=True) != MISSING
        return self.take(known[self.label]).hold_out(gold=True)

    def beliefs_from(self, probabilities: pd.DataFrame) -> np.ndarray:
        """Another fit's probabilities for these items. Classes that it lacks get their votes."""
        column = lookup(probabilities.columns, self.classes, any_case=True)
        shares = self.vote_shares()
        known_share = shares[:, column != MISSING].sum(axis=1, keepdims=True)
        beliefs = np.where(
            column == MISSING, shares, known_share * probabilities.to_numpy()[:, column]
        )
        return self.clamp(beliefs + 1e-9)

    def align(self, new: "Annotations") -> Self:
        """Recode new answers to these classes and workers. Unseen workers are added at the end."""
        response = lookup(self.responses, new.responses, any_case=True)
        gold = np.where(new.gold == MISSING, MISSING, response[new.gold])
        used = np.union1d(new.label, new.gold[new.gold != MISSING])
        if len(unknown := used[response[used] == MISSING]):
            raise InputError(
                f"The fit has not seen the class {examples(new.responses[unknown])}; it knows "
                f"{examples(self.classes, 10)}. Refit with these answers included."
            )
        worker = lookup(self.workers, new.workers)
        unseen = worker == MISSING
        worker[unseen] = self.n_workers + np.arange(unseen.sum())
        workers = self.workers.append(new.workers[unseen]) if unseen.any() else self.workers
        recoded = {
            group: {name: self._recode(name, new, group) for name in getattr(self, group)}
            for group in ("covariates", "item_covariates")
        }
        aligned = replace(
            self,
            axes=replace(self.axes, items=new.items, workers=workers),
            item=new.item,
            worker=worker[new.worker].astype(np.int32),
            label=response[new.label].astype(np.int32),
            weight=new.weight,
            gold=gold.astype(np.int32),
            covariates=recoded["covariates"],
            item_covariates={k: v for k, v in recoded["item_covariates"].items() if v is not None},
            notes=new.notes,
        )
        return aligned.in_order()

    def with_stand_ins(self, fitted: "Annotations") -> tuple[Self, np.ndarray]:
        """Aligned data on the fitted worker axis, and each answer's number among unseen workers.

        That number is 0 for a fitted worker. The caller picks who stands in for the others.
        """
        answers = np.arange(self.n_answers)
        data = replace(self, axes=replace(self.axes, workers=fitted.axes.workers))
        if self.n_answers == fitted.n_workers:  # `observe` tells the two axes apart by length
            answers = np.concatenate([answers, answers[-1:]])
            data = data.take(answers).hold_out(np.arange(len(answers)) == self.n_answers)
        return data, np.maximum(data.worker - fitted.n_workers + 1, 0)

    def _recode(self, name: str, new: "Annotations", group: str) -> Any:
        """A covariate of `new`, with words coded as they are here."""
        if name not in new.covariates:
            raise InputError(f"The new answers lack {name!r}. Read them with covariates=.")
        values = getattr(new, group).get(name)
        if values is None or name not in self.levels:
            return values
        codes = lookup(pd.Index(self.levels[name]), new.levels.get(name, ["a number"]))
        if (codes == MISSING).any():
            raise InputError(f"The fit knows only {examples(self.levels[name])} as {name!r}.")
        return codes[values]

    def to_record(self) -> tuple[dict[str, Any], str]:
        """Arrays and one JSON text, from which `from_record` rebuilds the data."""
        arrays = {name: getattr(self, name) for name in (*ANSWER_ARRAYS, "gold", *COVARIATE_GROUPS)}
        names = {
            axis: {"dtype": str(index.dtype), "values": index.tolist()}
            for axis, index in self.axes.indexes.items()
        }
        rest = {"levels": self.levels, "repeats": self.repeats, "notes": self.notes}
        return arrays, json.dumps(
            {"names": names, "ordered": self.axes.ordered, **rest}, default=str
        )

    @classmethod
    def from_record(cls, arrays: Mapping[str, Any], text: str) -> Self:
        record = json.loads(text)
        names = {
            axis: pd.Index(
                [tuple(name) if isinstance(name, list) else name for name in index["values"]],
                dtype=index["dtype"],
                tupleize_cols=False,
            )
            for axis, index in record["names"].items()
        }
        return cls(
            Axes(**names, ordered=record["ordered"], levels=record["levels"]),
            **arrays,
            repeats=record["repeats"],
            notes=tuple(record["notes"]),
        )


def first_of_pair(item: np.ndarray, worker: np.ndarray) -> np.ndarray:
    """Mark the first of each run of sorted answers by one worker on one item."""
    return (np.diff(item, prepend=-1) != 0) | (np.diff(worker, prepend=-1) != 0)


def top_classes(probabilities: np.ndarray) -> np.ndarray:
    """Mark each row's largest entries, allowing for rounding."""
    return probabilities >= probabilities.max(axis=1, keepdims=True) - TIE_TOLERANCE


def credit(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """1 where the likeliest class is the true one, and a share of 1 where it is tied."""
    top = top_classes(probabilities)
    return top[np.arange(len(truth)), truth] / top.sum(axis=1)
