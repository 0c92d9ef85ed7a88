"""What every kind of truth offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from crowdppl.data.answers import Discrete
from crowdppl.data.base import Data
from crowdppl.data.names import MISSING, lookup
from crowdppl.truth.coupling import coupled, tilted
from crowdppl.truth.linear_response import LinearResponse

TRUTH = "truth"  # the site that holds the truth, in a program that samples it


class Drawn(NamedTuple):
    """A program's own draws of the truth."""

    truths: np.ndarray  # (draw, item, ...)
    probabilities: np.ndarray  # their expected mean
    # (worker, class, response) the chance of each pair, if a crowd's posterior is approximate
    outcomes: np.ndarray | None


type Sampler = Callable[[int], Drawn]  # of how many


@dataclass(frozen=True, eq=False)
class Truth[Container: Data](ABC):
    """Beliefs about the items of `data`, in the user's names."""

    data: Container
    beliefs: np.ndarray  # (item, ...) probabilities of a discrete truth; draws of a continuous one

    @property
    @abstractmethod
    def labels(self) -> pd.Series | pd.DataFrame:
        """The point estimate, by item."""

    @property
    @abstractmethod
    def doubt(self) -> pd.Series:
        """By item, larger where the point estimate is less sure."""

    @abstractmethod
    def columns(self) -> pd.DataFrame:
        """The point estimate and how sure it is, by item."""

    @property
    def table(self) -> pd.DataFrame:
        """What `Fit.predict` returns."""
        return self.columns()

    def for_review(self) -> pd.DataFrame:
        """What `cp.review` ranks: by `confidence` if that is a column, and else by `doubt`."""
        table = self.columns()
        return table if "confidence" in table else table.assign(doubt=self.doubt)

    def to_frame(self) -> pd.DataFrame:
        """The result, indexed by item."""
        return self.data.with_kept(self.columns(), np.arange(self.data.n_items))

    def for_file(self) -> pd.DataFrame:
        """What the command writes, in which every item has a row."""
        return self.to_frame()

    @classmethod
    @abstractmethod
    def named(cls, data: Container, values: np.ndarray) -> pd.Series | pd.DataFrame:
        """One draw of the truth, as a program gives it, in the user's names."""

    @abstractmethod
    def draw(self, sampler: Sampler, count: int, rng: np.random.Generator) -> np.ndarray:
        """Joint draws that agree with the beliefs, as (draw, item, ...)."""

    @abstractmethod
    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        """Such draws in the user's names, a column each."""

    @abstractmethod
    def describe(self) -> str:
        """One line for a fit's summary."""

    def constrained(self, fitted: Container) -> Self:
        """The beliefs within what is known for certain, and what the `fitted` data can tell."""
        return self


class Probabilities[Container: Discrete](Truth[Container]):
    """A discrete truth, whose beliefs are (item, class or tag)."""

    DECISIONS: ClassVar[str] = "items"  # what gets one label each

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The probabilities, under the names of the items and the classes or tags."""

    @property
    @abstractmethod
    def ties(self) -> pd.Series | pd.DataFrame:
        """Which of the labels have an equal."""

    @property
    def decisions(self) -> pd.DataFrame:
        """One row for each thing that gets a label, with the probability of each label."""
        return self.table

    @property
    def doubt(self) -> pd.Series:
        """The chance that the item's least sure label is wrong."""
        sure = self.data.single_probabilities(self.beliefs).max(axis=1)
        return pd.Series(1 - sure.reshape(self.data.n_items, -1).min(axis=1), self.data.items)

    @classmethod
    def named(cls, data: Container, values: np.ndarray) -> pd.Series | pd.DataFrame:
        return cls(data, replace(data, gold=values).vote_shares()).labels

    def draw(self, sampler: Sampler, count: int, rng: np.random.Generator) -> np.ndarray:
        """The program's draws, moved where the fit was calibrated, or corrected by features.

        What such a correction allows for, such as errors that workers share, does not average out
        over the items. So its strength varies from draw to draw, between none and double.
        """
        data, (truths, probabilities, outcomes) = self.data, sampler(count)
        source, target = map(data.single_probabilities, (probabilities, self.beliefs))
        correction, response = 1 - source / (target + 1e-12), None
        if outcomes is not None:
            answers = data.single_labels().without_abstentions()
            response = LinearResponse.of(answers, source, outcomes, data.n_items)

        def moved(truth: np.ndarray) -> np.ndarray:
            tilt = rng.uniform(-1, 1) * correction + (response.log_factors(rng) if response else 0)
            return coupled(truth.ravel(), source, tilted(target, tilt), rng).reshape(truth.shape)

        return np.stack([moved(truth) for truth in truths])

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        """A row for each item and column of `table`."""
        cells = self.table.stack(future_stack=True).index
        return pd.DataFrame(draws.reshape(len(draws), -1).T, cells)

    def constrained(self, fitted: Container) -> Self:
        return type(self)(self.data, self.data.clamp(self.beliefs))

    def as_start(self, data: Container) -> np.ndarray:
        """As starting beliefs for the same items in other `data`. A new column gets the vote."""
        column = lookup(self.data.axes.classes, data.axes.classes, any_case=True)
        return data.clamp(
            np.where(column == MISSING, data.vote_shares(), self.beliefs[:, column]) + 1e-9
        )
