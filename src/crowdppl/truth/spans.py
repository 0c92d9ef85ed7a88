"""Some spans an item, which do not overlap."""

from typing import Self

import numpy as np
import pandas as pd

from crowdppl.data.codes import order_by, totals
from crowdppl.data.spans import Runs, Spans
from crowdppl.errors import counted
from crowdppl.truth.base import Sampler, Truth

CANDIDATE = np.dtype(
    [("first", int), ("stop", int), ("type", int), ("probability", float), ("is_chosen", bool)]
)


def candidates(data: Spans, chosen: Runs) -> tuple[np.ndarray, Runs]:
    """The `chosen` spans and every span that a worker marked, in order, without probabilities."""
    every = Runs(*map(np.concatenate, zip(chosen, data.marks()[0], strict=True)))
    order = order_by(*every)  # which is stable, so a chosen span comes before its copies
    order = order[np.diff(every.take(order), prepend=-1).any(axis=0)]
    beliefs = np.zeros(len(order), CANDIDATE)
    for name, column in zip(Runs._fields, every, strict=True):
        beliefs[name] = column[order]
    beliefs["is_chosen"] = order < len(chosen.first)
    return beliefs, runs_of(beliefs)


def runs_of(beliefs: np.ndarray) -> Runs:
    return Runs(*(beliefs[name] for name in Runs._fields))


def joined(parts: list[tuple[Spans, np.ndarray]]) -> np.ndarray:
    """The beliefs about each of `Spans.parts`, as those about the whole."""
    for (_, beliefs), shift in zip(
        parts, np.cumsum([0, *(x.n_tokens for x, _ in parts)]), strict=False
    ):
        beliefs["first"] += shift
        beliefs["stop"] += shift
    return np.concatenate([beliefs for _, beliefs in parts])


def decoded(data: Spans, shares: np.ndarray) -> Runs:
    """Legal spans from (token, tag) shares: where they lie, where they break, then their types.

    Ties go to a span, and to `I`.
    """
    begin, inner = shares[:, 1::2], shares[:, 2::2]
    is_inside = (shares[:, 0] <= shares[:, 1:].sum(axis=1)) & shares[:, 1:].any(axis=1)
    is_inside &= (totals(data.token, data.n_tokens) > 0) | (data.gold > 0)  # not by the prior alone
    spans = data.spans_in(is_inside * (2 - (begin.sum(axis=1) > inner.sum(axis=1))))
    tokens = spans.covered()[0]
    return spans._replace(type=spans.reduce(np.add, (begin + inner)[tokens]).argmax(axis=1) + 1)


class ChosenSpans(Truth[Spans]):
    """`beliefs` has a `CANDIDATE` for each span that a worker marked or the model chose."""

    @property
    def chosen(self) -> Runs:
        return runs_of(self.beliefs[self.beliefs["is_chosen"]])

    @property
    def labels(self) -> pd.Series:
        """Each item's list of `(start, end, label)`."""
        return _listed(self.data, self.chosen)

    @classmethod
    def named(cls, data: Spans, values: np.ndarray) -> pd.Series:
        return _listed(data, data.spans_in(values))

    @property
    def confidence(self) -> np.ndarray:
        """The chance that each candidate was rightly chosen, or rightly left out."""
        probability = self.beliefs["probability"]
        return np.where(self.beliefs["is_chosen"], probability, 1 - probability)

    @property
    def doubt(self) -> pd.Series:
        """The chance that the item's least sure decision is wrong."""
        doubt = 1.0 - (self.data.is_answered | self.data.has_gold)
        np.maximum.at(doubt, self.data.item_of(self.beliefs["first"]), 1 - self.confidence)
        return pd.Series(doubt, self.data.items)

    def columns(self) -> pd.DataFrame:
        return self.labels.to_frame().assign(confidence=1 - self.doubt)

    @property
    def table(self) -> pd.DataFrame:
        """The chosen spans: `start`, `end`, `label`, `probability`, and any `text`."""
        return self._described(self.beliefs[self.beliefs["is_chosen"]])

    def to_frame(self) -> pd.DataFrame:
        return self.data.with_kept(self.table, self.data.item_of(self.chosen.first))

    def for_file(self) -> pd.DataFrame:
        """An item without spans has a blank row, as in the input."""
        item = self.data.item_of(self.chosen.first)
        every = np.append(item, np.setdiff1d(np.arange(self.data.n_items), item))
        order = np.argsort(every, kind="stable")
        table = self.table.reset_index(drop=True).astype(
            {"start": "Int64", "end": "Int64", "label": object}
        )
        table = table.reindex(order).set_axis(self.data.items[every[order]])
        return self.data.with_kept(table, every[order])

    def for_review(self) -> pd.DataFrame:
        """Spans that were left out can be mistakes too."""
        table = self._described(self.beliefs)
        return table.assign(chosen=self.beliefs["is_chosen"], confidence=self.confidence)

    def _described(self, beliefs: np.ndarray) -> pd.DataFrame:
        data = self.data
        table = data.located(runs_of(beliefs)).assign(probability=beliefs["probability"])
        if data.text is not None:
            table["text"] = data.excerpts(
                beliefs["first"], beliefs["stop"], data.item_of(beliefs["first"])
            )
        return table

    def constrained(self, fitted: Spans) -> Self:
        if not self.data.has_gold.any():
            return self
        known, _ = candidates(self.data, self.data.spans_in(self.data.gold))
        known["probability"] = known["is_chosen"]
        known, rest = (
            x[(self.data.gold[x["first"]] >= 0) == is_gold]
            for x, is_gold in [(known, True), (self.beliefs, False)]
        )
        return type(self)(self.data, np.sort(np.concatenate([known, rest])))

    def draw(self, sampler: Sampler, count: int, rng: np.random.Generator) -> np.ndarray:
        """From left to right, each candidate is drawn unless an earlier one covers its start."""
        draws, free_from = np.zeros((len(self.beliefs), count), bool), np.zeros(count, int)
        taken = np.zeros(self.data.n_tokens)
        for at, (first, stop, _, probability, _) in enumerate(self.beliefs.tolist()):
            draws[at] = (free_from <= first) & (
                rng.random(count) * (1 - taken[first]) < probability
            )
            free_from[draws[at]] = stop
            taken[first:stop] += probability
        return draws.T

    def draws_table(self, draws: np.ndarray) -> pd.DataFrame:
        """A row for each candidate."""
        spans = self.data.located(runs_of(self.beliefs))
        return pd.DataFrame(draws.T, spans.set_index([*spans], append=True).index)

    def describe(self) -> str:
        probability = self.beliefs["probability"][self.beliefs["is_chosen"]]
        mean = f", mean probability {probability.mean():.1%}" if len(probability) else ""
        return f"{counted(len(probability), 'span')} chosen{mean}"


def _listed(data: Spans, spans: Runs) -> pd.Series:
    lists: list[list[tuple]] = [[] for _ in range(data.n_items)]
    rows = data.located(spans).itertuples(index=False, name=None)
    for item, row in zip(data.item_of(spans.first), rows, strict=True):
        lists[item].append(row)
    return pd.Series(lists, data.items, name="spans")
