"""Single labels from a crowd."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.codes import cross_totals, first_of_pair, recode, totals
from crowdppl.data.names import MISSING, as_numbers, lookup
from crowdppl.data.one_class import OneClass, row_sums
from crowdppl.errors import InputError, examples

FEWEST_CHECKED = 20


@dataclass(frozen=True, eq=False, repr=False)
class Annotations(OneClass):
    """Who gave which label to which item. Build one with `cp.read`.

    `label` holds positions in `responses`.
    """

    task = "single-label"
    ONE_CLASS: ClassVar[str] = "Every answer is the same, and one class says nothing about workers."

    @property
    def responses(self) -> pd.Index:
        """What a worker can say: the classes, then the abstentions."""
        classes, abstentions = self.axes.classes, self.axes.abstentions
        return (classes.append(abstentions) if len(abstentions) else classes).rename("response")

    @property
    def ordered(self) -> bool | None:
        """Whether the classes are grades, or None if the user did not say."""
        return self.axes.reader.get("ordered")

    @property
    def n_responses(self) -> int:
        return self.n_classes + len(self.axes.abstentions)

    @property
    def reveals_accuracy(self) -> bool:
        """Whether enough items have two workers, or one and gold, to tell how good they are."""
        checked = self.overlap() + self.has_gold > 1
        return bool(checked.sum() >= min(FEWEST_CHECKED, self.is_answered.sum() / 2))

    def sharpened(self, powers: np.ndarray) -> np.ndarray:
        """The weights, with each worker's rows of probabilities raised to their power."""
        first = first_of_pair(self.item, self.worker)
        row, weight = np.cumsum(first) - 1, self.weight.astype(float)
        top = np.maximum.reduceat(weight, np.flatnonzero(first))[row] + 1e-300
        raised = (weight / top) ** powers[self.worker]
        scale = np.bincount(row, weight) / (np.bincount(row, raised) + 1e-300)
        return (raised * scale[row]).astype(np.float32)

    def to_frame(self) -> pd.DataFrame:
        """The answers in long form: `item`, `worker`, `label` and any covariates.

        Answers given as probabilities have a row a class, with its `probability`.
        """
        columns = {
            **self.item_columns(self.item),
            "worker": self.workers[self.worker],
            "label": self.responses[self.label],
        }
        if self.is_soft:
            columns["probability"] = self.weight / self.axes.worth
        for name, values in self.covariates.items():
            columns[name] = np.array(self.levels[name])[values] if name in self.levels else values
        return pd.DataFrame(columns)

    def without_abstentions(self) -> Self:
        """Keep the answers that name a class."""
        if self.n_responses == self.n_classes:
            return self
        axes = replace(self.axes, abstentions=pd.Index([]))
        return replace(self.take(self.label < self.n_classes), axes=axes)

    def coordinates(self) -> dict[str, pd.Index]:
        return super().coordinates() | {"any_response": self.responses}

    def vote_counts(self) -> np.ndarray:
        """Votes for each class, as (item, class)."""
        return self.item_counts()[:, : self.n_classes]

    def item_counts(self) -> np.ndarray:
        """How often each item got each response, as (item, response)."""
        return self._tally(self.item, self.n_items)

    def worker_counts(self) -> np.ndarray:
        """How often each worker gave each response, as (worker, response)."""
        return self._tally(self.worker, self.n_workers)

    def class_counts(self, probabilities: np.ndarray) -> np.ndarray:
        """The expected answers, given each item's class, as (worker, class, response)."""
        cells = self.worker * self.n_responses + self.label, self.item
        shape = self.n_workers * self.n_responses, self.n_items
        counts = sparse.coo_array((self.weight, cells), shape) @ probabilities
        return counts.reshape(self.n_workers, self.n_responses, -1).swapaxes(1, 2)

    def gathered(self, rows: np.ndarray) -> Self:
        """The items at these positions on each host, for all the hosts to hold whole."""
        own, joined = self.of_items(rows)[0], self.hosts.joined
        if self.hosts.count == 1:
            return own
        first, n_items = self.hosts.span(len(rows))
        return type(self)(
            replace(self.axes, items=pd.RangeIndex(n_items)),
            item=joined(own.item + first),
            **{name: joined(getattr(own, name)) for name in ("worker", "label", "weight", "gold")},
            repeats=self.repeats,
        )

    def scaled(self, factor: np.ndarray | float) -> Self:
        """With each answer's weight multiplied."""
        return replace(self, weight=(self.weight * factor).astype(np.float32))

    def require_order(self) -> None:
        if not (self.axes.ordered or self.n_classes == 2 or as_numbers(self.classes) is not None):
            raise InputError(
                f"This needs the order of the classes {examples(self.classes)}. "
                "List them from low to high with classes= (--classes)."
            )

    def grades(self) -> np.ndarray:
        """The number that each class stands for: its name, or else its place, counted from 0."""
        self.require_order()
        numbers = as_numbers(self.classes)
        return np.arange(self.n_classes, dtype=float) if numbers is None else numbers.astype(float)

    def _tally(self, group: np.ndarray, size: int) -> np.ndarray:
        return cross_totals(group, self.label, (size, self.n_responses), self.weight)

    def vote_shares(self) -> np.ndarray:
        """Each class's share of an item's votes; even where there are none, and gold if known."""
        counts = self.vote_counts()
        counts[row_sums(counts) == 0] = 1
        return self._clamp_in_place(counts)

    def single_labels(self) -> Self:
        return self

    def limited_to(self, fitted: Self) -> Self:
        known = lookup(fitted.responses, self.responses, any_case=True) != MISSING
        return self.take(known[self.label]).hold_out(gold=True)

    def align(self, new: Self) -> Self:
        response = lookup(self.responses, new.responses, any_case=True)
        # An abstention that the fit never saw tells it nothing.
        if not (tells := (np.arange(len(response)) < new.n_classes) | (response != MISSING)).all():
            new = new.take(tells[new.label])
        used = np.flatnonzero(totals(new.label, len(response)) + totals(new.gold, len(response)))
        if len(unknown := used[response[used] == MISSING]):
            raise InputError(
                f"The fit has not seen the class {examples(new.responses[unknown])}; it knows "
                f"{examples(self.classes, 10)}. Refit with these answers included."
            )
        worker, axes = self._align_workers(new)
        recoded = {
            group: {name: self._recode(name, new, group) for name in getattr(self, group)}
            for group in ("covariates", "item_covariates")
        }
        by_worker = {
            name: np.resize(x, len(axes.workers)) for name, x in self.worker_covariates.items()
        }
        for name, values in by_worker.items():
            values[worker] = recoded["covariates"][name]
        aligned = replace(
            self,
            axes=axes,
            item=new.item,
            worker=worker,
            label=recode(new.label, response),
            weight=new.weight,
            gold=recode(new.gold, response),
            gold_weight=new.gold_weight,
            covariates=recoded["covariates"],
            worker_covariates=by_worker,
            item_covariates={k: v for k, v in recoded["item_covariates"].items() if v is not None},
            kept=new.kept,
            notes=new.notes,
            **self._align_features(new),
        )
        aligned = aligned.in_order()
        if self.axes.powers and new.is_soft and new.n_answers and not new.axes.powers:
            unseen = [np.median(self.axes.powers)] * (aligned.n_workers - self.n_workers)
            weight = aligned.sharpened(np.array(self.axes.powers + unseen))
            return replace(aligned, weight=weight * np.float32(self.axes.worth))
        return aligned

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
