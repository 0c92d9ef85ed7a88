"""A set of tags an item."""

from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data.answers import TIE_TOLERANCE
from crowdppl.data.names import MISSING
from crowdppl.data.tags import STATES, TagAnnotations
from crowdppl.errors import counted
from crowdppl.truth.base import Probabilities


class TagSets(Probabilities[TagAnnotations]):
    DECISIONS = "item-tag pairs"

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.beliefs, index=self.data.items, columns=self.data.tags)

    @property
    def labels(self) -> pd.DataFrame:
        """The tags that are more likely present than not."""
        return self.table > 0.5 + TIE_TOLERANCE

    @property
    def ties(self) -> pd.DataFrame:
        return abs(self.table - 0.5) <= TIE_TOLERANCE

    @property
    def decisions(self) -> pd.DataFrame:
        item, tag = np.divmod(np.arange(self.beliefs.size), self.data.n_tags)
        levels = self.data.item_columns(item) | {"tag": self.data.tags[tag]}
        cells = pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
        return pd.DataFrame(self.data.single_probabilities(self.beliefs), cells, STATES)

    def columns(self) -> pd.DataFrame:
        """`tags` joined by "|", and one `p_<tag>` column a tag."""
        table = self.table.add_prefix("p_")
        table.insert(0, "tags", joined(self.labels))
        return table

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        return super().draws_table(draws.astype(bool))

    def describe(self) -> str:
        chosen, ties = self.labels.to_numpy().sum(), self.ties.to_numpy().sum()
        return f"{chosen / self.data.n_items:.2f} tags an item, {counted(ties, 'tie')}"

    def constrained(self, fitted: TagAnnotations) -> Self:
        """A tag about which nobody was ever asked stays at 1/2."""
        is_informed = fitted.cell_weight.any(axis=0) | (fitted.gold != MISSING).any(axis=0)
        return type(self)(self.data, self.data.clamp(np.where(is_informed, self.beliefs, 0.5)))


def joined(labels: pd.DataFrame) -> list[str]:
    """Each row's chosen tags as one text."""
    names = labels.columns.map(str).to_numpy(object)
    return ["|".join(names[row]) for row in labels.to_numpy()]
