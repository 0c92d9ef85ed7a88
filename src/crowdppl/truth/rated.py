"""The values of rated items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data.codes import blocks
from crowdppl.data.ratings import Ratings
from crowdppl.truth.values import Values


@dataclass(frozen=True, eq=False)
class RatedValues(Values):
    data: Ratings

    @property
    def labels(self) -> pd.Series:
        """The posterior mean. For amounts it is the median, which a long tail does not pull."""
        # In one memory order, so that a saved copy rounds alike.
        parts = (np.ascontiguousarray(self.beliefs[x]) for x in blocks(*self.beliefs.shape))
        value = np.concatenate([part.mean(axis=1, dtype=float) for part in parts])
        is_amount = np.broadcast_to(self.data.scale_of().knee > 0, len(value))
        value[is_amount] = np.median(self.beliefs[is_amount], axis=1)
        return self.named(self.data, np.where(self.data.has_gold, self.data.gold, value))

    def columns(self) -> pd.DataFrame:
        table, known = super().columns(), self.data.has_gold
        table[known] = np.repeat(self.data.gold[known, None], table.shape[1], axis=1)
        if "low" in table:  # at an end of the scale, the mean can lie outside the central interval
            table["low"], table["high"] = table.min(axis=1), table.max(axis=1)
        return table

    def constrained(self, fitted: Ratings) -> Self:  # type: ignore[override]
        if not (known := self.data.has_gold).any():
            return self
        beliefs = np.array(self.beliefs)
        beliefs[known] = self.data.gold[known, None]
        return replace(self, beliefs=beliefs)

    def describe(self) -> str:
        is_checked = self.data.is_anchored.all()
        about = "" if is_checked or self.beliefs.shape[1] == 1 else " of the crowd's view"
        return super().describe() + about
