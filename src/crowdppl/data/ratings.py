"""Numbers from a crowd."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdppl.data.answers import Answers
from crowdppl.data.axes import Axes
from crowdppl.data.base import array
from crowdppl.data.codes import totals
from crowdppl.data.names import MISSING, lookup
from crowdppl.data.rating_scales import MOST_GRADES, Scale
from crowdppl.errors import InputError, counted, examples

CRITERION = "criterion"  # the items' last level, where each is rated on several


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(Answers):
    """Who gave which number to which item. Build one with `cp.read_ratings`.

    `label` holds the numbers. With several criteria, an item is one subject on one criterion.
    """

    task = "rating"

    gold: np.ndarray = array("item", fill=np.nan)
    criterion: np.ndarray = array("item")
    subject: np.ndarray = array("item")  # equal among the neighbouring items of one subject
    # Folds and new ratings keep these three, so that their values are on the same scale.
    scales: np.ndarray = array(CRITERION, "fact")  # a `Scale` a row
    is_anchored: np.ndarray = array(CRITERION)  # whether any of its values is known
    load: np.ndarray = array("worker")  # the weight of each worker's ratings

    @classmethod
    def of(cls, axes: Axes, scales: list[Scale], **arrays: Any) -> Self:
        """From the arrays by answer, and `gold`."""
        criterion, subject = np.zeros(len(axes.items), np.int32), np.arange(len(axes.items))
        if axes.items.names[-1] == CRITERION:
            criterion = axes.items.codes[-1].astype(np.int32)
            subject = axes.items.droplevel(-1).factorize()[0]
        return cls(
            axes,
            criterion=criterion,
            subject=subject.astype(np.int32),
            scales=np.array(scales, float),
            is_anchored=np.zeros(len(scales), bool),
            load=totals(arrays["worker"], len(axes.workers), arrays["weight"]),
            **arrays,
        ).anchored()

    def __repr__(self) -> str:
        return "\n  ".join([f"Ratings: {self.size()}", *self.notes])

    def size(self) -> str:
        sizes = self.n_answers, self.n_items, self.n_workers
        words = [*map(counted, sizes, ("rating", "item", "worker"))]
        return ", ".join(words + [f"{self.n_criteria} criteria"] * (self.n_criteria > 1))

    @property
    def n_criteria(self) -> int:
        return len(self.scales)

    @property
    def criteria(self) -> pd.Index:
        has_level = self.items.names[-1] == CRITERION
        return self.items.levels[-1] if has_level else pd.Index(["rating"], name=CRITERION)

    @property
    def grades(self) -> np.ndarray:
        """The steps of a short scale that all the criteria share. Empty if there is none."""
        return self.axes.classes.to_numpy(float)

    def scale_of(self, item: Any = slice(None), xp: Any = np) -> Scale:
        """The scale of the items at these positions."""
        rows = 0 if self.n_criteria == 1 else xp.asarray(self.criterion)[item]
        return Scale(*(column[rows] for column in xp.asarray(self.scales).T))

    def coordinates(self) -> dict[str, pd.Index]:
        steps = self.axes.classes[1:]
        return super().coordinates() | {CRITERION: self.criteria, "step": steps}

    def hold_out(self, answers: np.ndarray | bool = False, gold: np.ndarray | bool = False) -> Self:
        hidden = super().hold_out(answers, gold)
        return hidden.anchored() if np.any(gold) else hidden

    def subset(self, rows: ArrayLike) -> Self:
        return super().subset(rows).anchored()

    def align(self, new: Self) -> Self:
        criterion = lookup(self.criteria, new.criteria)
        if (criterion == MISSING).any():
            raise InputError(
                f"The fit has the criteria {examples(self.criteria)}, and the new ratings have "
                f"{examples(new.criteria)}."
            )
        new = super().align(new)
        return replace(
            new,
            criterion=criterion.astype(np.int32)[new.criterion],
            scales=self.scales,
            is_anchored=self.is_anchored,
            load=np.pad(self.load, (0, new.n_workers - self.n_workers)),
        )

    def to_frame(self) -> pd.DataFrame:
        """The ratings in long form: `item`, any `criterion`, `worker` and `rating`."""
        names = {**self.item_columns(self.item), "worker": self.workers[self.worker]}
        return pd.DataFrame({**names, "rating": self.label})

    def anchored(self) -> Self:
        """After a change of the gold."""
        return replace(self, is_anchored=totals(self.criterion, self.n_criteria, self.has_gold) > 0)


def grades_of(
    ratings: np.ndarray, scales: list[Scale], ends: tuple[float, float] | None
) -> pd.Index:
    """Every step from the lowest rating to the highest, or between the declared ends."""
    low, high = ends or (ratings.min(), ratings.max())
    step = min((scale.step for scale in scales if scale.step), default=0)
    if not step or (high - low) / step >= MOST_GRADES:
        return pd.Index([], float)
    grades = (low + step * np.arange(round((high - low) / step) + 1)).round(9)
    return pd.Index(grades if np.isin(np.unique(ratings).round(9), grades).all() else [], float)
