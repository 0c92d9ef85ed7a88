"""What every kind of data is: arrays along declared axes, beside the user's names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdppl.data.axes import Axes
from crowdppl.data.basis import Basis
from crowdppl.data.codes import order_by, totals
from crowdppl.data.hosts import ALONE, Hosts
from crowdppl.data.names import MISSING, lookup
from crowdppl.display import ROWS, card
from crowdppl.errors import InputError, counted, examples

type Columns = Mapping[str, np.ndarray]

# What the manual shows of the containers.
PUBLIC = {
    *("items", "workers", "classes", "tags", "responses", "levels", "notes"),
    *("n_items", "n_workers", "n_classes", "n_tags", "n_answers"),
    *("item", "worker", "label", "weight", "gold", "features", "design", "candidates"),
    *("distributions", "covariates", "item_covariates", "worker_covariates", "gold_weight"),
    *("left", "right", "prompt", "style", "styles", "has_ties"),
    *("criteria", "criterion", "n_criteria", "grades"),
    *("types", "n_types", "n_tokens", "position", "length", "text"),
    *("to_frame", "vote_shares", "subset", "hold_out", "without_labels", "with_design"),
}
_CONTAINERS: list[type["Data"]] = []
_CALLS: list[Callable[[type["Data"]], None]] = []


def for_every_container(call: Callable[[type["Data"]], None]) -> None:
    """Call it with each subclass of `Data`: at once, or else when that is defined."""
    _CALLS.append(call)
    for container in _CONTAINERS:
        call(container)


def array(*axes: str, codes: str | None = None, fill: object = 0, **options: Any) -> Any:
    """Declare a field that is an array along `axes`, or a mapping of such arrays, or None.

    `codes` names the axis that its values are positions in; `fill` stands where nothing is known.
    Selecting, padding, tracing and saving all follow from these declarations.
    """
    declared = {"axes": axes, "codes": codes, "fill": fill}
    return field(metadata=declared, kw_only=True, **options)


@dataclass(frozen=True, eq=False, repr=False)
class Data(ABC):
    """Weighted answers about items: the `data` that a NumPyro program receives."""

    task: ClassVar[str]
    # What can be left out or batched, the largest first. New data bring new entries on these axes.
    UNITS: ClassVar[tuple[str, ...]] = ("answer",)
    # Whether a user's NumPyro function has a way to observe these answers.
    OBSERVABLE: ClassVar[bool] = True

    axes: Axes
    worker: np.ndarray = array("answer", codes="worker")  # -1 in data without workers
    label: np.ndarray = array("answer")  # what the worker said
    weight: np.ndarray = array("answer")  # 1, a share of a repeated vote, or 0 if held out
    gold: np.ndarray = array("item", fill=MISSING)  # the truth, where it is known
    covariates: Columns = array("answer", default_factory=dict)
    worker_covariates: Columns = array("worker", default_factory=dict)
    item_covariates: Columns = array("item", default_factory=dict)
    kept: Columns = array("item", fill=None, default_factory=dict)  # only to be written out again
    features: np.ndarray = array("item", fill=np.nan, default=None)  # as given, with gaps
    design: np.ndarray = array("item", default=None)  # the features under `basis`
    basis: Basis | None = None
    repeats: str = "share"
    notes: tuple[str, ...] = ()  # what the reader dropped or merged
    sources: tuple[str, ...] = ()  # the names of the files that it read
    parent_sizes: Mapping[str, int] = field(default_factory=dict)  # of the data that these subset
    hosts: Hosts = ALONE  # that hold the other items, while a fit over several is running

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _CONTAINERS.append(cls)
        for call in _CALLS:
            call(cls)

    @abstractmethod
    def size(self) -> str:
        """The size of the data, in words."""

    @classmethod
    def converted(cls, data: "Data") -> "Data":
        """Data of another kind as this one, where they can be; else as they are."""
        return data

    def __dir__(self) -> list[str]:
        """Tab completion leaves out what serves only the engines."""
        return [name for name in super().__dir__() if name in PUBLIC or name.startswith("_")]

    def _repr_html_(self) -> str:
        head, *lines = repr(self).split("\n  ")
        first = self.take(np.arange(min(self.n_answers, ROWS)))
        has_rows = self.has_workers and self.label is not None and hasattr(first, "to_frame")
        return card(head, lines, first.to_frame() if has_rows else None)  # type: ignore[attr-defined]

    def align(self, new: Self) -> Self:
        """Recode new answers to these names. Unseen workers are added at the end."""
        worker, axes = self._align_workers(new)
        return replace(new, axes=axes, worker=worker)

    @property
    def items(self) -> pd.Index:
        return self.axes.items if self.axes.items.nlevels > 1 else self.axes.items.rename("item")

    @property
    def workers(self) -> pd.Index:
        return self.axes.workers.rename("worker")

    @property
    def levels(self) -> Mapping[str, list[str]]:
        """The words behind the codes of each covariate that is not a number."""
        return self.axes.levels

    @property
    def n_answers(self) -> int:
        return len(self.weight)

    @property
    def n_items(self) -> int:
        return len(self.axes.items)

    @property
    def n_workers(self) -> int:
        return len(self.axes.workers)

    @property
    def has_workers(self) -> bool:
        return True

    def require_workers(self) -> None:
        if not self.has_workers:
            raise InputError(
                f"These {self.task} data have no workers. Only a crowd's answers have this: those "
                "from cp.read, cp.read_tags or cp.PartialLabels.from_tags."
            )

    @property
    def is_anonymous(self) -> bool:
        """Whether the workers are unnamed, so that one pooled worker stands for them all."""
        return bool(self.axes.reader.get("unnamed"))

    def require_named_workers(self) -> None:
        self.require_workers()
        if self.is_anonymous:
            raise InputError(
                "The data do not say who gave which answer, so there are no workers to tell apart. "
                "fit.confusion has the errors of the crowd as a whole."
            )

    def item_columns(self, rows: np.ndarray) -> dict[Hashable, pd.Index]:
        """The names of the items at these positions, with a column for each level."""
        items = self.items[rows]
        return {name: items.get_level_values(at) for at, name in enumerate(items.names)}

    def with_kept(self, table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
        """A table about the items at these positions, followed by the columns kept for them."""
        taken = {*table.columns, *table.index.names}
        kept = {f"{x}_kept" if x in taken else x: cells[rows] for x, cells in self.kept.items()}
        return table.assign(**kept) if kept else table

    @property
    def has_gold(self) -> np.ndarray:
        """Mark the items with any gold."""
        is_known = (self.gold != self._fill_of("gold")) & (self.gold == self.gold)  # not NaN
        return is_known.reshape(self.n_items, -1).any(axis=1)

    def sizes(self) -> dict[str, int]:
        """The length of each axis that differs between a file and its folds."""
        sizes = {"item": self.n_items, "answer": self.n_answers}
        sizes |= {"worker": self.n_workers} if self.n_workers else {}
        # A kernel keeps as many components as the items call for.
        is_projected = self.basis is not None and self.basis.projection is not None
        return sizes | ({"feature": self.design.shape[1]} if is_projected else {})

    def coordinates(self) -> dict[str, pd.Index]:
        """The names along each axis that a site can have."""
        return {"item": self.items, "worker": self.workers}

    @classmethod
    def arrays(cls, **wanted: object) -> dict[str, Field]:
        """The declared fields; or those whose first `axis`, or whose `codes`, are as wanted."""

        def matches(x: Field) -> bool:
            facts = {"axis": x.metadata["axes"][0], "codes": x.metadata["codes"]}
            return all(facts[name] == value for name, value in wanted.items())

        return {x.name: x for x in fields(cls) if x.metadata and matches(x)}

    def along(
        self,
        axis: str,
        change: Callable[[np.ndarray, Any], np.ndarray],
        names: pd.Index | None = None,
    ) -> Self:
        """Put `change(array, fill)` in place of every array along an axis, under new `names`."""

        def changed(value: Any, fill: object) -> Any:
            if isinstance(value, Mapping):
                return {name: change(x, fill) for name, x in value.items()}
            return None if value is None else change(value, fill)

        arrays = {
            name: changed(getattr(self, name), self._fill_of(name))
            for name in self.arrays(axis=axis)
        }
        renamed: dict[str, Any] = {} if names is None else {f"{axis}s": names}
        return replace(self, axes=replace(self.axes, **renamed) if renamed else self.axes, **arrays)

    def select(self, axis: str, rows: np.ndarray, names: pd.Index | None = None) -> Self:
        """These rows along an axis. The caller renumbers any codes that point into it."""
        if names is None and axis != "answer":
            names = getattr(self.axes, f"{axis}s")[rows]
        return self.along(axis, lambda x, _: x[rows], names)

    def take(self, answers: np.ndarray) -> Self:
        """Keep the chosen answers, and every item and worker."""
        return self.select("answer", answers)

    def of_items(self, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        """The items at these positions with their answers, and those answers' positions."""
        position = np.full(self.n_items, MISSING, np.int32)
        position[rows] = np.arange(len(rows))
        codes = {name: position[getattr(self, name)] for name in self.arrays(codes="item")}
        lowest = np.minimum.reduce([*codes.values()])
        answers = np.flatnonzero(lowest != MISSING)
        answers = answers[np.argsort(lowest[answers], kind="stable")]
        return replace(self, **codes).take(answers).select("item", rows), answers

    def subset(self, rows: ArrayLike) -> Self:
        """The chosen items, such as a training fold: a mask, whole-number positions, or names."""
        chosen = np.asarray(rows)
        if chosen.ndim > 1:  # names of several levels
            chosen = pd.MultiIndex.from_tuples(rows).to_numpy()
        if chosen.dtype.kind not in "biu":
            names, chosen = chosen, lookup(self.items, chosen)
            if (chosen == MISSING).any():
                raise InputError(f"No item is named {examples(names[chosen == MISSING])}.")
        chosen = np.arange(self.n_items)[chosen]
        if len(np.unique(chosen)) < len(chosen):
            raise InputError("subset takes each item once. For a bootstrap, build new data.")
        part, _ = self.of_items(chosen)
        unfitted: dict[str, Any] = {"basis": None, "design": None}
        return replace(
            part, axes=replace(part.axes, basis=""), parent_sizes=self.sizes(), **unfitted
        )

    def in_order(self) -> Self:
        """Sort the answers, down to repeats that differ only in a covariate."""
        items, said = self._codes("item"), np.atleast_2d(self.label.T)
        return self.take(order_by(*items, self.worker, *[*self.covariates.values(), *said][::-1]))

    def without_labels(self) -> Self:
        """The same design with the labels unknown, so that `Predictive` draws them."""
        return replace(self, label=None)

    def hold_out(self, answers: np.ndarray | bool = False, gold: np.ndarray | bool = False) -> Self:
        """Hide the masked answers and gold labels. Every array keeps its shape."""
        return replace(
            self,
            weight=np.where(answers, 0, self.weight),
            gold=np.where(gold, self._fill_of("gold"), self.gold.T).T,
        )

    def support(self) -> dict[str, np.ndarray]:
        """The weight of the answers behind each worker, item and answer, and behind them all."""
        sizes = {"worker": self.n_workers, "item": self.n_items}
        support = {
            axis: np.sum([totals(codes, size, self.weight) for codes in self._codes(axis)], axis=0)
            for axis, size in sizes.items()
        }
        return support | {"answer": np.asarray(self.weight), "all": np.sum(self.weight)}

    def answers_by_worker(self) -> np.ndarray:
        return totals(self.worker, self.n_workers)

    def votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each answer's weight and vote, and each vote's group. Groups are independent."""
        each = np.arange(self.n_answers, dtype=np.int32)
        return self.weight, each, each

    def same_answers(self, other: "Data") -> bool:
        """Whether both hold the same answers and gold labels under the same names."""
        names = {x for x in self.arrays(axis="answer") if not isinstance(getattr(self, x), Mapping)}
        names.add("gold")
        if bool(self.axes.powers) != bool(other.axes.powers):  # `soft.as_votes` reweighted one
            names.remove("weight")
        return (
            type(self) is type(other)
            and self.axes.same_names(other.axes, aside="features")
            and all(np.array_equal(getattr(self, x), getattr(other, x), True) for x in names)
        )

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

    def _codes(self, axis: str) -> Iterator[np.ndarray]:
        return (getattr(self, name) for name in self.arrays(codes=axis))

    def _fill_of(self, name: str) -> Any:
        return self.__dataclass_fields__[name].metadata["fill"]

    def _align_workers(self, new: Self) -> tuple[np.ndarray, Axes]:
        """Each new answer's worker among these, and axes with the new items and unseen workers."""
        worker = lookup(self.workers, new.workers)
        unseen = worker == MISSING
        worker[unseen] = self.n_workers + np.arange(unseen.sum())
        workers = self.workers.append(new.workers[unseen]) if unseen.any() else self.workers
        axes = replace(self.axes, items=new.items, workers=workers)
        return worker.astype(np.int32)[new.worker], axes
