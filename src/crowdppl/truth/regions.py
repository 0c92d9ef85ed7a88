"""Each item's boxes, or its mask."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data import runs
from crowdppl.data.regions import Boxes, Masks
from crowdppl.errors import InputError, counted
from crowdppl.truth.open_answers import Decided, decided

MOST_PIXELS = 2**32  # in all the arrays of `labels`


class MergedBoxes(Decided):
    """An `answer` has a row a box: its corners, class, probability and its class's vote share."""

    data: Boxes  # type: ignore[assignment]

    @property
    def labels(self) -> pd.Series:
        """An array of corners for each item."""
        return super().labels.map(lambda boxes: boxes[:, :4].copy()).rename("boxes")

    def columns(self) -> pd.DataFrame:
        counts = [*map(len, self.beliefs["answer"])]
        columns = {"boxes": counts, "confidence": self.beliefs["confidence"]}
        return pd.DataFrame(columns, self.data.items)

    @property
    def table(self) -> pd.DataFrame:
        return self._rows.set_axis(self.data.items[self._rows.index])

    def to_frame(self) -> pd.DataFrame:
        """A row a box, and a blank row for an item without any."""
        return self.data.with_kept(self.table, self._rows.index.to_numpy())

    @property
    def _rows(self) -> pd.DataFrame:
        return self.data.table(np.arange(self.data.n_items), self.beliefs["answer"])

    def constrained(self, fitted: object) -> Self:
        """Boxes that were not merged get their item's confidence, which for gold is 1."""
        beliefs = super().constrained(self.data).beliefs  # type: ignore[arg-type]
        padded = (
            x if x.shape[1] > 5 else np.hstack([x, np.tile([confidence, 1], (len(x), 1))])
            for x, confidence in zip(beliefs["answer"], beliefs["confidence"], strict=True)
        )
        return replace(self, beliefs=decided(np.fromiter(padded, object), beliefs["confidence"]))

    def describe(self) -> str:
        return f"boxes: {self.columns()['boxes'].sum():,}; {super().describe()}"


class MergedMasks(Decided):
    """An `answer` is a mask as runs."""

    data: Masks  # type: ignore[assignment]

    @property
    def labels(self) -> pd.Series:
        """A boolean array for each item."""
        self._require_room(1)
        arrays = map(runs.to_array, self.beliefs["answer"], self.data.canvas)
        return pd.Series(np.fromiter(arrays, object), self.data.items, object, "mask")

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        self._require_room(len(draws))
        return super().draws_table(draws)

    def _require_room(self, copies: int) -> None:
        if (count := copies * self.data.canvas.prod(axis=1, dtype=int).sum()) > MOST_PIXELS:
            raise InputError(
                f"As arrays the masks have {counted(count, 'pixel')}, past the limit of "
                f"{MOST_PIXELS:,}. fit.to_frame() and cp.write_coco give them as runs."
            )

    def columns(self) -> pd.DataFrame:
        table = self.data.table(np.arange(self.data.n_items), self.beliefs["answer"])
        table.insert(1, "confidence", self.beliefs["confidence"])
        return table.set_axis(self.data.items)

    def for_review(self) -> pd.DataFrame:
        return super().for_review().drop(columns="segmentation")
