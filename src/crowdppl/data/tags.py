"""Tag sets from a crowd."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from crowdppl.data.account import account
from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.axes import Axes
from crowdppl.data.base import array
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, counted, examples

STATES = pd.Index([False, True])


@dataclass(frozen=True, eq=False, repr=False)
class TagAnnotations(Discrete):
    """Who ticked which tags on which item. Build one with `cp.read_tags`.

    An answer is all that one worker said of one item. `label` is 1 for a tick, as (answer, tag);
    `gold` is (item, tag).
    """

    task = "multi-label"

    label: np.ndarray = array("answer", "tag")
    # 1, a share where the question was repeated, or 0 where it was not asked
    asked: np.ndarray = array("answer", "tag")

    @property
    def tags(self) -> pd.Index:
        return self.axes.classes.rename("tag")

    @property
    def n_tags(self) -> int:
        return len(self.axes.classes)

    @property
    def cell_weight(self) -> np.ndarray:
        """How much each (answer, tag) counts."""
        return self.weight[:, None] * self.asked

    def __repr__(self) -> str:
        return f"{type(self).__name__}: " + "\n  ".join(account(self))

    def size(self) -> str:
        sizes = (self.n_answers, self.n_items, self.n_workers, self.n_tags)
        return ", ".join(map(counted, sizes, ("answer", "item", "worker", "tag")))

    def to_frame(self) -> pd.DataFrame:
        """One row for each tag that a worker was asked of an item: `item, worker, tag, value`."""
        answer, tag = np.nonzero(self.asked)
        return pd.DataFrame(
            {
                **self.item_columns(self.item[answer]),
                "worker": self.workers[self.worker[answer]],
                "tag": self.tags[tag],
                "value": self.label[answer, tag].astype(int),
            }
        )

    def coordinates(self) -> dict[str, pd.Index]:
        states = pd.Index(["absent", "present"])
        binary = dict.fromkeys(("class", "true_class", "response"), states)
        return super().coordinates() | {"tag": self.tags, **binary}

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """Add up (answer, tag) values within each item, by the weight of each cell."""
        return super().by_item(self.asked * values)

    def vote_shares(self) -> np.ndarray:
        ticks, votes = self.by_item(self.label), self.by_item(np.ones(1, np.float32))
        return self.clamp(np.divide(ticks, votes, out=np.full(votes.shape, 0.5), where=votes > 0))

    def clamp(self, probabilities: np.ndarray) -> np.ndarray:
        return np.where(self.gold == MISSING, np.clip(probabilities, 0, 1), self.gold).astype(float)

    def confusion_axes(self) -> tuple[pd.Index, pd.Index]:
        return STATES.rename("applies"), STATES.rename("ticked")

    def one_tag(self, tag: int) -> Annotations:
        """One tag as a choice between two classes. Every tag's data have the same shapes."""
        return Annotations(
            Axes(self.axes.items, self.axes.workers, STATES),
            item=self.item,
            worker=self.worker,
            label=self.label[:, tag].astype(np.int32),
            weight=(self.weight * self.asked[:, tag]).astype(np.float32),
            gold=self.gold[:, tag].astype(np.int32),
            repeats=self.repeats,
        )

    def single_labels(self) -> Annotations:
        """Each tag of each item as an item of its own."""
        return self._cells

    @cached_property
    def _cells(self) -> Annotations:
        answer, tag = np.nonzero(self.asked)
        cell = self.item[answer] * np.int32(self.n_tags) + tag.astype(np.int32)
        order = np.argsort(cell, kind="stable")
        answer, tag = answer[order], tag[order]
        by_cell: Any = None if self.gold_weight is None else self.gold_weight.repeat(self.n_tags)
        return Annotations(
            Axes(pd.RangeIndex(self.gold.size), self.workers, STATES),
            item=cell[order],
            worker=self.worker[answer],
            label=self.label[answer, tag].astype(np.int32),
            weight=self.cell_weight[answer, tag].astype(np.float32),
            gold=self.gold.ravel().astype(np.int32),
            covariates={name: values[answer] for name, values in self.covariates.items()},
            gold_weight=by_cell,
            repeats=self.repeats,
        )

    def single_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return np.stack([1 - probabilities.ravel(), probabilities.ravel()], axis=1)

    def align(self, new: Self) -> Self:
        unknown = lookup(self.tags, new.tags, any_case=True) == MISSING
        if (unknown & new.label.any(axis=0)).any():
            raise InputError(
                f"The fit has not seen the tag {examples(new.tags[unknown])}; it knows "
                f"{examples(self.tags, 10)}. Refit with these answers included."
            )
        worker, axes = self._align_workers(new)
        column = lookup(new.tags, self.tags, any_case=True)
        # A file that lists only ticks cannot show the tags that nobody ticked.
        asked = np.where(
            column == MISSING, new.axes.ticks_only * new.asked[:, :1], new.asked[:, column]
        )
        return replace(
            new,
            axes=replace(axes, partial=not asked.all()),
            worker=worker,
            label=np.where(column == MISSING, 0, new.label[:, column]).astype(np.int8),
            asked=asked.astype(np.float32),
            gold=np.where(column == MISSING, MISSING, new.gold[:, column]).astype(np.int8),
        ).in_order()

    def limited_to(self, fitted: Self) -> Self:
        known = lookup(fitted.tags, self.tags, any_case=True) != MISSING
        return replace(self, label=self.label * known).hold_out(gold=True)
