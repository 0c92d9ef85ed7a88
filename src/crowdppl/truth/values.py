"""One number an item."""

import numpy as np
import pandas as pd

from crowdppl.data.base import Data
from crowdppl.errors import InputError
from crowdppl.truth.base import Sampler, Truth

INTERVAL = (0.05, 0.95)


class Values(Truth[Data]):
    """`beliefs` are (item, draw). A point estimate is one draw, and has no interval."""

    @property
    def labels(self) -> pd.Series:
        """The posterior mean."""
        return self.named(self.data, self.beliefs.mean(axis=1, dtype=float))

    @property
    def doubt(self) -> pd.Series:
        """The posterior standard deviation."""
        return pd.Series(self.beliefs.std(axis=1, dtype=float), self.data.items)

    @classmethod
    def named(cls, data: Data, values: np.ndarray) -> pd.Series:
        return pd.Series(values, data.items, float, name="value")

    def columns(self) -> pd.DataFrame:
        """`value`, and a 90% interval from `low` to `high`."""
        table = self.labels.to_frame()
        if self.beliefs.shape[1] > 1:
            ends = np.quantile(self.beliefs, INTERVAL, axis=1, method="hazen")
            table["low"], table["high"] = ends.astype(float)
        return table

    def draw(self, sampler: Sampler, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.beliefs.shape[1] == 1:
            raise InputError("This fit is a point estimate. For draws, fit by nuts or svi.")
        return self.beliefs.T[np.resize(rng.permutation(self.beliefs.shape[1]), count)]

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(draws.T, self.data.items, dtype=float)

    def describe(self) -> str:
        doubt = f", each to within {self.doubt.mean():.2g} (sd)" * (self.beliefs.shape[1] > 1)
        return f"values from {self.labels.min():.4g} to {self.labels.max():.4g}{doubt}"
