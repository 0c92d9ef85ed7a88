"""Spans that a crowd marked in sequences, held as a BIO tag for each token that a worker saw.

The tag 0 is `O`. The span type `x`, from 1 up, has the tags `2x - 1` (`B`) and `2x` (`I`).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from crowdppl.data.answers import Answers
from crowdppl.data.base import array
from crowdppl.data.codes import BLOCK_ENTRIES, first_of_pair, totals
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, counted, examples

OUTSIDE = "O"


def type_of(tag: Any) -> Any:
    return (tag + 1) // 2


def continues(previous: Any, tag: Any) -> Any:
    """Whether `tag` is the `I` of the span that `previous` is in."""
    return (tag > 0) & (tag == 2 * type_of(previous))


def is_legal(previous: Any, tag: Any) -> Any:
    return (tag == 0) | (tag % 2 == 1) | continues(previous, tag)


class Runs(NamedTuple):
    """Spans, as positions among all the tokens or all the answers."""

    first: np.ndarray
    stop: np.ndarray
    type: np.ndarray

    @classmethod
    def of(cls, tags: np.ndarray, follows: np.ndarray) -> "Runs":
        """An `I` with no span to continue starts one. `follows` is false at a first token."""
        inside = np.flatnonzero(tags > 0)
        goes_on = follows[inside] & continues(tags[inside - 1], tags[inside])
        first = inside[~goes_on]
        return cls(first, inside[~np.roll(goes_on, -1)] + 1, type_of(tags[first]))

    def take(self, rows: np.ndarray) -> "Runs":
        return Runs(*(column[rows] for column in self))

    def covered(self) -> tuple[np.ndarray, np.ndarray]:
        """Each position within each span, and the tag that the span gives it."""
        span, offset = spread(self.stop - self.first)
        return self.first[span] + offset, 2 * self.type[span] - (offset == 0)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combine values, one for each of `covered`, within each span."""
        lengths = self.stop - self.first
        return operation.reduceat(values, lengths.cumsum() - lengths)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.reduce(np.add, values) / (self.stop - self.first)

    def keys(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(self)


def spread(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes laid end to end, each member's group and its place in that."""
    group = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    starts = (sizes.cumsum() - sizes).astype(np.int32)
    return group, np.arange(len(group), dtype=np.int32) - starts[group]


@dataclass(frozen=True, eq=False, repr=False)
class Spans(Answers):
    """Who marked what in which item. Build one with `cp.read_spans`.

    An answer is one worker's tag for one token. A *reading*, all of a worker's answers on an item,
    lies together in the order of its tokens. `axes.classes` are the types of span.
    """

    task = "span"
    OBSERVABLE = False

    position: np.ndarray = array("answer")  # of its token in the item
    length: np.ndarray = array("item")  # in tokens
    text: np.ndarray = array("item", fill=None, default=None)
    bounds: np.ndarray = array("token", "end")  # the user's offsets of each token, end excluded
    gold: np.ndarray = array("token", fill=MISSING)  # known for all of an item, or none of it

    def __repr__(self) -> str:
        return "\n  ".join([f"Spans: {self.size()}", *self.notes])

    def size(self) -> str:
        n_spans = 0 if self.label is None else len(self.marks()[1])
        sizes = n_spans, self.n_items, self.n_workers, self.n_types
        return ", ".join(map(counted, sizes, ("marked span", "item", "worker", "type")))

    @property
    def types(self) -> pd.Index:
        return self.axes.classes.rename("label")

    @property
    def n_types(self) -> int:
        return len(self.axes.classes)

    @property
    def n_tags(self) -> int:
        return 2 * self.n_types + 1

    @property
    def n_tokens(self) -> int:
        return len(self.gold)

    @property
    def is_silence(self) -> bool:
        """Whether to mark nothing is to say nothing, as it is for a rule."""
        return OUTSIDE in self.axes.reader.get("abstain", ())

    @property
    def first_token(self) -> np.ndarray:
        """Of each item, among all the tokens."""
        return self.length.cumsum(dtype=np.int32) - self.length

    @property
    def token(self) -> np.ndarray:
        """Of each answer, among all the tokens."""
        return self.first_token[self.item] + self.position

    @property
    def follows(self) -> np.ndarray:
        """Mark the answers that are about the token after that of the answer before."""
        item, worker, position = (  # which a program may be tracing
            x.__array_namespace__().roll(x, 1) for x in (self.item, self.worker, self.position)
        )
        return (self.item == item) & (self.worker == worker) & (self.position == position + 1)

    @property
    def has_gold(self) -> np.ndarray:
        return self.gold[self.first_token] != MISSING

    def item_of(self, tokens: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first_token, tokens, "right") - 1

    def spans_in(self, tags: np.ndarray) -> Runs:
        """The spans that a tag for each token makes."""
        return Runs.of(tags, spread(self.length)[1] > 0)

    def marks(self) -> tuple[Runs, np.ndarray]:
        """The workers' spans among the tokens, and the first answer of each."""
        own = Runs.of(self.label, self.follows)
        first = self.first_token[self.item[own.first]] + self.position[own.first]
        return Runs(first, first + (own.stop - own.first).astype(first.dtype), own.type), own.first

    def tally(self, column: np.ndarray, width: int, weight: Any = 1) -> np.ndarray:
        """The weight of each token's answers, as (token, `column` of the answer)."""
        cell = self.token * np.int64(width) + column
        return np.bincount(cell, self.weight * weight, self.n_tokens * width).reshape(-1, width)

    def parts(self) -> Iterator[Self]:
        """Runs of items whose tables of tokens by tags are small."""
        block = self.first_token // (BLOCK_ENTRIES // 4 // self.n_tags)
        edges = [*np.unique(block, return_index=True)[1], self.n_items]
        for first, stop in pairwise(edges):
            yield self._run_of_items(first, stop)

    def _run_of_items(self, first: int, stop: int) -> Self:
        answers = slice(*np.searchsorted(self.item, np.array([first, stop], self.item.dtype)))
        part = self.along("answer", lambda x, _: x[answers])
        return replace(part, item=part.item - np.int32(first)).select(
            "item", np.arange(first, stop)
        )

    def select(self, axis: str, rows: np.ndarray, names: pd.Index | None = None) -> Self:
        chosen = super().select(axis, rows, names)
        if axis != "item":
            return chosen
        item, position = spread(chosen.length)
        tokens = self.first_token[rows][item] + position
        return chosen.along("token", lambda x, _: x[tokens])

    def in_order(self) -> Self:
        return self

    def hold_out(self, answers: np.ndarray | bool = False, gold: np.ndarray | bool = False) -> Self:
        return super().hold_out(answers, np.broadcast_to(gold, self.n_items).repeat(self.length))

    def answers_by_worker(self) -> np.ndarray:
        """How many items each worker read."""
        return totals(self.worker[first_of_pair(self.item, self.worker)], self.n_workers)

    def align(self, new: Self) -> Self:
        known = lookup(self.types, new.types, any_case=True)
        used = np.unique(type_of(np.concatenate([new.label, new.gold])))[:, None] - 1
        if len(odd := new.types[(known == MISSING) & (used == np.arange(new.n_types)).any(axis=0)]):
            raise InputError(f"The fit has the types {examples(self.types)}, not {examples(odd)}.")
        tags = np.int32([0, *np.add.outer(2 * known, [1, 2]).ravel(), MISSING])
        reader = {**self.axes.reader, "by_token": new.axes.reader.get("by_token")}
        new = super().align(new)
        axes = replace(new.axes, reader=reader)
        return replace(new, axes=axes, label=tags[new.label], gold=tags[new.gold])

    def coordinates(self) -> dict[str, pd.Index]:
        tags = pd.Index([OUTSIDE, *(f"{role}-{x}" for x in self.types for role in "BI")])
        openings = tags[[0, *range(1, len(tags), 2)]]
        own = {"true_tag": tags, "previous_tag": tags[1:], "opening_move": openings}
        return super().coordinates() | own | {"move": pd.Index([*openings, "I"])}

    def located(self, spans: Runs) -> pd.DataFrame:
        """`start`, `end` and `label` in the user's terms, indexed by item."""
        columns = {
            "start": self.bounds[spans.first, 0].astype(int),
            "end": self.bounds[spans.stop - 1, 1].astype(int),
            "label": self.types[spans.type - 1],
        }
        return pd.DataFrame(columns, self.items[self.item_of(spans.first)])

    def excerpts(self, first: np.ndarray, stop: np.ndarray, item: np.ndarray) -> list[str]:
        """The text from each `first` token up to each `stop`, within its item."""
        if not self.axes.reader.get("by_token"):
            ends = self.bounds[first, 0], self.bounds[stop - 1, 1]
            return [self.text[at][start:end] for at, start, end in zip(item, *ends, strict=True)]
        words, shift = {at: self.text[at].split(" ") for at in set(item)}, self.first_token[item]
        places = zip(item, first - shift, stop - shift, strict=True)
        return [" ".join(words[at][start:end]) for at, start, end in places]

    def in_words(self, at: int) -> str:
        tag = self.coordinates()["true_tag"][self.label[at]]
        return f"{tag!r} at {self.bounds[self.first_token[self.item[at]] + self.position[at], 0]}"

    def to_frame(self) -> pd.DataFrame:
        """`item`, `worker`, `start`, `end` and `label`. Who marked nothing has an empty row."""
        spans, answer = self.marks()
        reading = np.flatnonzero(first_of_pair(self.item, self.worker))
        empty = np.setdiff1d(reading, reading[np.searchsorted(reading, answer, "right") - 1])
        rows = np.union1d(answer, empty)
        marked = self.located(spans).astype({"start": "Int64", "end": "Int64"}).set_axis(answer)
        names = {**self.item_columns(self.item[rows]), "worker": self.workers[self.worker[rows]]}
        return pd.DataFrame(names, rows).join(marked).reset_index(drop=True)
