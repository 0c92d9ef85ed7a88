"""One class an item, or a distribution over the classes."""

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import OneClass, largest, top_classes
from crowdppl.errors import counted
from crowdppl.truth.base import Probabilities, Sampler


class Classes(Probabilities[OneClass]):
    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.beliefs, index=self.data.items, columns=self.data.classes)

    @property
    def labels(self) -> pd.Series:
        """Each item's likeliest class; of tied classes, the first."""
        first = top_classes(self.beliefs).argmax(axis=1)
        return pd.Series(self.data.classes[first], index=self.data.items, name="label")

    @property
    def ties(self) -> pd.Series:
        return pd.Series(top_classes(self.beliefs).sum(axis=1) > 1, self.data.items, name="tie")

    def columns(self) -> pd.DataFrame:
        """`label`, `confidence` and one `p_<class>` column a class."""
        table = self.labels.to_frame().assign(confidence=largest(self.beliefs))
        shares = pd.DataFrame(self.beliefs, table.index, self.data.classes, copy=False)
        return pd.concat([table, shares.add_prefix("p_")], axis=1)

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.data.classes.to_numpy()[draws.T], self.data.items)

    def describe(self) -> str:
        ties = counted(self.ties.sum(), "tie")
        return f"mean confidence {largest(self.beliefs).mean():.1%}, {ties}"


class VotedClasses(Classes):
    """Classes for which workers voted."""

    data: Annotations

    @property
    def overruled(self) -> np.ndarray:
        """Mark the items whose likeliest class is no winner of the vote."""
        winners = top_classes(self.data.hold_out(gold=True).vote_shares())
        return ~(top_classes(self.beliefs) & winners).any(axis=1)

    def describe(self) -> str:
        return f"{super().describe()}, {counted(self.overruled.sum(), 'label')} against the vote"


class Degrees(Classes):
    """The truth is the distribution itself, so a degree is no confidence in a label."""

    @classmethod
    def named(cls, data: OneClass, values: np.ndarray) -> pd.DataFrame:
        return cls(data, values.astype(float)).table

    def draw(self, sampler: Sampler, count: int, rng: np.random.Generator) -> np.ndarray:
        return sampler(count).truths

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        return Probabilities.draws_table(self, draws)

    def describe(self) -> str:
        overlap = np.minimum(self.beliefs, self.data.vote_shares()).sum(axis=1).mean()
        return f"fitted and given distributions overlap by {overlap:.1%}"
