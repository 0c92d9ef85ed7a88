"""What every kind of data has in common: answers about items, most often by workers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.axes import Axes
from crowdppl.data.basis import Basis
from crowdppl.data.codes import first_of_pair, order_by, totals
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, counted, examples

TIE_TOLERANCE = 1e-5
COVARIATE_GROUPS = ("covariates", "worker_covariates", "item_covariates")
FEATURE_FIELDS = ("features", "basis", "design")


@dataclass(frozen=True, eq=False, repr=False)
class Answers(ABC):
    """Long integer arrays beside the user's names: the `data` that a NumPyro program receives.

    Answers are sorted by item and worker, whatever the order of the rows they came from. The
    abstract methods are all that a `Fit` needs to know about a kind of data.
    """

    task: ClassVar[str]
    decisions: ClassVar[str] = "items"  # what gets one label each
    ANSWER_ARRAYS: ClassVar[tuple[str, ...]] = ("item", "worker", "label", "weight")

    axes: Axes
    item: np.ndarray  # (answer,) positions in `items`
    worker: np.ndarray  # (answer,) positions in `workers`, or -1 in data without any
    label: np.ndarray  # (answer, ...) what the worker said
    weight: np.ndarray  # (answer,) 1, a share of a repeated vote, or 0 if held out
    gold: np.ndarray  # (item, ...) the truth, or -1 where it is unknown
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (answer,)
    worker_covariates: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (worker,)
    item_covariates: Mapping[str, np.ndarray] = field(default_factory=dict)  # each (item,)
    repeats: str = "share"
    notes: tuple[str, ...] = ()  # what the reader dropped or merged
    features: Any = None  # (item, feature) raw, with NaN for gaps
    basis: Any = None  # the `Basis` that a model had fitted to them
    design: Any = None  # (item, column) the features under that basis

    @abstractmethod
    def size(self) -> str:
        """The size of the data, in words."""

    @abstractmethod
    def coordinates(self) -> dict[str, pd.Index]:
        """The names along each axis that a site can have."""

    @abstractmethod
    def vote_shares(self) -> np.ndarray:
        """Probabilities by the plain vote, and by gold where it is known."""

    @abstractmethod
    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        """Make gold certain."""

    @abstractmethod
    def name_probabilities(self, probabilities: np.ndarray) -> pd.DataFrame:
        """Label an array by item with the user's names."""

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> Any:
        """The labels that the probabilities favour."""

    @abstractmethod
    def ties(self, probabilities: np.ndarray) -> Any:
        """Which of those labels have an equal."""

    @abstractmethod
    def describe(self, probabilities: np.ndarray) -> str:
        """One line on a result."""

    @abstractmethod
    def result_table(self, probabilities: np.ndarray, labels: Any) -> pd.DataFrame:
        """What the command writes."""

    def confusion_axes(self) -> tuple[pd.Index, pd.Index]:
        """The rows and the columns of a worker's table."""
        raise self.lack_of_workers()

    def single_labels(self) -> Any:
        """The same answers as `Annotations`, for analyses that need no more."""
        raise self.lack_of_workers()

    def lack_of_workers(self) -> InputError:
        return InputError(
            f"These {self.task} data have no workers. Only a crowd's answers have this: those "
            "from cp.read, cp.read_tags or cp.PartialLabels.from_tags."
        )

    @abstractmethod
    def single_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities as (item, class) of `single_labels`."""

    @abstractmethod
    def align(self, new: Self) -> Self:
        """Recode new answers to these names. Unseen workers are added at the end."""

    @abstractmethod
    def limited_to(self, fitted: Self) -> Self:
        """Only the answers that a fit of `fitted` can read."""

    @abstractmethod
    def beliefs_from(self, probabilities: pd.DataFrame) -> np.ndarray:
        """Another fit's probabilities for these items. What it lacks gets the vote."""

    def decisions_in(self, probabilities: np.ndarray) -> pd.DataFrame:
        """One row for each thing that gets a label, with the probability of each label."""
        return self.name_probabilities(probabilities)

    def without_guesses(self, probabilities: np.ndarray) -> np.ndarray:
        """Leave open whatever these data say nothing of at all."""
        return probabilities

    def worker_columns(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """What this kind of data adds to `Fit.workers`, from (worker, class, response) chances."""
        return {}

    @property
    def has_gold(self) -> np.ndarray:
        """Mark the items with any gold."""
        return (self.gold != MISSING).reshape(self.n_items, -1).any(axis=1)

    @property
    def is_soft(self) -> bool:
        """Whether the answers were given as probabilities."""
        return bool(self.axes.reader.get("probabilities"))

    def answers_by_worker(self) -> np.ndarray:
        """How many answers each worker gave. A row of probabilities is one."""
        rows = first_of_pair(self.item, self.worker) if self.is_soft else slice(None)
        return totals(self.worker[rows], self.n_workers)

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """Add up rows of values, one an answer, within each item, by the answers' weights."""
        columns = self.weight, self.item, np.arange(self.n_answers + 1)
        return scipy.sparse.csc_array(columns, (self.n_items, self.n_answers)) @ values

    @property
    def is_answered(self) -> np.ndarray:
        """Mark the items with any answer."""
        return totals(self.item, self.n_items, self.weight) > 0

    @property
    def items(self) -> pd.Index:
        return self.axes.items.rename("item")

    @property
    def workers(self) -> pd.Index:
        return self.axes.workers.rename("worker")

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

    def match_items(self, given: pd.Index, what: str, notes: list[str] | None) -> np.ndarray:
        """Positions of another table's items among these. `notes` hears of those dropped."""
        item = lookup(self.items, given)
        if len(item) and (item == MISSING).all():
            raise InputError(
                f"No {what} item is in the table. The {what} items are {examples(given, 3)}; "
                f"the table has {examples(self.items, 3)}."
            )
        if notes is not None and len(absent := given[item == MISSING]):
            notes.append(
                f"Dropped the {what} of {counted(len(absent), 'item')} not in the table: "
                f"{examples(absent, 3)}."
            )
        return item

    def without_labels(self) -> Self:
        """The same design with the labels unknown, so that `Predictive` draws them."""
        return replace(self, label=None)  # type: ignore[arg-type]

    def hold_out(self, answers: np.ndarray | bool = False, gold: np.ndarray | bool = False) -> Self:
        """Hide the masked answers and gold labels. Every array keeps its shape."""
        return replace(
            self,
            weight=np.where(answers, 0, self.weight),
            gold=np.where(gold, MISSING, self.gold.T).T,
        )

    def take(self, answers: np.ndarray) -> Self:
        """Keep the chosen answers, and every item and worker."""
        arrays = {name: getattr(self, name)[answers] for name in self.ANSWER_ARRAYS}
        covariates = {name: values[answers] for name, values in self.covariates.items()}
        return replace(self, **arrays, covariates=covariates)

    def enlarged(self) -> tuple[Self, dict[int, str]]:
        """Meaningless data with longer axes, and which axis grew by how much.

        Running a program on it shows which axes of its sites are workers, items and answers.
        """
        workers = np.resize(np.arange(self.n_workers), self.n_workers and self.n_workers + 11)
        items = np.arange(self.n_items + 13) % self.n_items
        larger = replace(
            self.take(np.arange(self.n_answers + 17) % self.n_answers),
            axes=replace(self.axes, items=self.items[items], workers=self.workers[workers]),
            gold=self.gold[items],
            features=None if self.features is None else self.features[items],
            design=None if self.design is None else self.design[items],
            worker_covariates={name: x[workers] for name, x in self.worker_covariates.items()},
            item_covariates={name: x[items] for name, x in self.item_covariates.items()},
        )
        return larger, {11: "worker", 13: "item", 17: "answer"}

    def support(self) -> dict[str, np.ndarray]:
        """The weight of the answers behind each worker, item and answer, and behind them all."""
        return {
            "worker": totals(self.worker, self.n_workers, self.weight),
            "item": totals(self.item, self.n_items, self.weight),
            "answer": np.asarray(self.weight),
            "all": np.sum(self.weight),
        }

    def same_answers(self, other: "Answers") -> bool:
        """Whether both hold the same answers and gold labels under the same names."""
        arrays = {*self.ANSWER_ARRAYS, "gold"}
        if bool(self.axes.powers) != bool(other.axes.powers):  # one is the other, sharpened
            arrays.remove("weight")
        return (
            self.task == other.task
            and self.axes.same_names(other.axes, aside="features")
            and all(np.array_equal(getattr(self, name), getattr(other, name)) for name in arrays)
        )

    def votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each answer's weight and vote, and each vote's item. Repeats may share one vote."""
        first = first_of_pair(self.item, self.worker) | (self.repeats != "share")
        return self.weight, np.cumsum(first, dtype=np.int32) - 1, self.item[first]

    def answered_items(self) -> np.ndarray:
        """Positions of the items that have answers."""
        return np.flatnonzero(self.is_answered)

    def overlap(self) -> np.ndarray:
        """How many different workers answered each item."""
        return totals(self.item, self.n_items, first_of_pair(self.item, self.worker))

    def with_stand_ins(self, fitted: "Answers") -> Self:
        """Aligned data on the fitted worker axis. The caller picks who stands in for the unseen."""
        answers = np.arange(self.n_answers)
        data = replace(self, axes=replace(self.axes, workers=fitted.axes.workers))
        if self.n_answers == fitted.n_workers > 0:  # `observe` tells the two axes apart by length
            answers = np.concatenate([answers, answers[-1:]])
            data = data.take(answers).hold_out(np.arange(len(answers)) == self.n_answers)
        return data

    def to_record(self) -> tuple[dict[str, Any], str]:
        """Arrays and one JSON text, from which `from_record` rebuilds the data."""
        arrays = {
            name: getattr(self, name) for name in (*self.ANSWER_ARRAYS, "gold", *COVARIATE_GROUPS)
        }
        arrays |= {"features": self.features, "basis": self.basis and self.basis._asdict()}
        record = self.axes.to_record() | {"repeats": self.repeats, "notes": self.notes}
        return arrays, json.dumps(record, default=str)

    @classmethod
    def from_record(cls, arrays: Mapping[str, Any], text: str) -> Self:
        record = json.loads(text)
        fields: dict[str, Any] = {"features": None, **arrays}
        if "basis" in fields:
            fields["basis"] = Basis(**fields["basis"])
            fields["design"] = fields["basis"].apply(fields["features"])
        return cls(
            axes=Axes.from_record(record),
            **fields,
            repeats=record["repeats"],
            notes=tuple(record["notes"]),
        )

    def in_order(self) -> Self:
        """Sort the answers, down to repeats that differ only in a covariate."""
        said = np.atleast_2d(self.label.T)
        return self.take(
            order_by(self.item, self.worker, *[*self.covariates.values(), *said][::-1])
        )

    def _align_workers(self, new: Self) -> tuple[np.ndarray, Axes]:
        """Each new answer's worker among these, and axes with the new items and unseen workers."""
        worker = lookup(self.workers, new.workers)
        unseen = worker == MISSING
        worker[unseen] = self.n_workers + np.arange(unseen.sum())
        workers = self.workers.append(new.workers[unseen]) if unseen.any() else self.workers
        return worker.astype(np.int32)[new.worker], replace(
            self.axes, items=new.items, workers=workers
        )
