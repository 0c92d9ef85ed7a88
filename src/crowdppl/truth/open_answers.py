"""One open answer an item."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data.codes import recode
from crowdppl.data.open_answers import Compared
from crowdppl.truth.base import Sampler, Truth


def decided(answers: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """The beliefs of `Decided`."""
    return np.rec.fromarrays([answers, confidence], [("answer", object), ("confidence", float)])


class Decided(Truth[Compared]):
    """`beliefs` are records of an `answer`, None where nobody gave one, and its `confidence`."""

    @property
    def labels(self) -> pd.Series:
        return pd.Series(self.beliefs["answer"], self.data.items, object, "answer", copy=True)

    @property
    def doubt(self) -> pd.Series:
        return pd.Series(1 - self.beliefs["confidence"], self.data.items)

    def columns(self) -> pd.DataFrame:
        return self.labels.to_frame().assign(confidence=self.beliefs["confidence"])

    def for_review(self) -> pd.DataFrame:
        return self.columns().assign(answers=self.data.overlap().astype(int))

    @classmethod
    def named(cls, data: Compared, values: np.ndarray) -> pd.Series:
        """From the place of each item's best answer."""
        said = recode(data.seats()[np.arange(data.n_items), values], data.said)
        return pd.Series(data.named(said), data.items, object, "answer")

    def constrained(self, fitted: Compared) -> Self:
        known, beliefs = self.data.has_gold, self.beliefs.copy()
        beliefs[known] = decided(self.data.named(self.data.gold[known]), np.ones(known.sum()))
        return replace(self, beliefs=beliefs)

    def draw(self, sampler: Sampler, count: int, rng: np.random.Generator) -> np.ndarray:
        """The models that can draw such answers do so themselves, and the sampler names them."""
        return sampler(count).truths

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        """From answers as (draw, item)."""
        sure = np.ones(self.data.n_items)
        drawn = (replace(self, beliefs=decided(x, sure)).constrained(self.data) for x in draws)
        return pd.DataFrame(dict(enumerate(x.labels for x in drawn)))

    def describe(self) -> str:
        return f"mean confidence {self.beliefs['confidence'].mean():.2f}"
