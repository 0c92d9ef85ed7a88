"""Votes on which of two items is better."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.base import Columns, Data, array
from crowdppl.data.codes import MISSING, first_of_pair, order_by, recode, totals
from crowdppl.data.names import lookup
from crowdppl.errors import counted

OUTCOMES = ("left", "right", "tie")
LEFT, RIGHT, TIE = range(3)


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons(Data):
    """Who preferred which of two items. Build one with `cp.read_comparisons`.

    `label` is 0 where `left` won, 1 where `right` did, and 2 for a tie. A ranking is held as its
    pairs, which share a `ballot` and are weighted down because they are not independent.
    """

    task = "comparison"

    left: np.ndarray = array("answer", codes="item")
    right: np.ndarray = array("answer", codes="item")
    prompt: np.ndarray = array("answer", fill=MISSING)  # a position in levels["prompt"]
    ballot: np.ndarray = array("answer", fill=MISSING)  # the ranking that the pair is part of
    of_worst: np.ndarray = array("answer")  # whether it stems from choosing the worst of several
    style: np.ndarray = array("answer", "style")  # left's covariates against right's, standardised
    gold: np.ndarray = array("item", fill=np.nan)  # known values, of which only the order counts
    # By context, such as "prompt": the (context, item) couples that occur, and each side's couple.
    couples: Columns = array("couple", default_factory=dict)
    couple: Columns = array("answer", "side", default_factory=dict)

    def __repr__(self) -> str:
        return "\n  ".join([f"Comparisons: {self.size()}", *self.notes])

    def size(self) -> str:
        sizes = {"comparison": self.n_answers, "item": self.n_items}
        sizes |= {} if self.is_anonymous else {"worker": self.n_workers}
        sizes |= {"prompt": len(self.levels["prompt"])} if "prompt" in self.levels else {}
        return ", ".join(counted(size, noun) for noun, size in sizes.items())

    @property
    def has_ties(self) -> bool:
        return len(self.axes.classes) > TIE

    @property
    def has_sides(self) -> bool:
        """Whether the sides can show a position bias: not so if the winner is always first."""
        return bool(self.axes.reader.get("sides", True))

    @property
    def styles(self) -> pd.Index:
        """The names of the columns of `style`."""
        return self.axes.features

    @property
    def is_separable(self) -> np.ndarray:
        """Mark the styles that vary within an item, and so can be told from its score."""
        return ~self.styles.isin(self.axes.reader.get("inseparable", []))

    def coordinates(self) -> dict[str, pd.Index]:
        return super().coordinates() | {"style": self.styles}

    @cached_property
    def wins(self) -> "scipy.sparse.csr_array":
        """The weight of each item's wins over each other. A tie is half a win each way."""
        shape = self.n_items, self.n_items
        rows, counts = self.tally(self.left, self.right)
        left, right = self.left[rows], self.right[rows]
        won = counts[:, :TIE] + counts[:, TIE:] / 2
        wins = scipy.sparse.csr_array(
            (won.T.ravel(), (np.append(left, right), np.append(right, left))), shape
        )
        wins.eliminate_zeros()
        return wins

    @cached_property
    def part(self) -> np.ndarray:
        """Each item's connected part of the graph of votes, the largest first."""
        from scipy.sparse.csgraph import connected_components

        part = connected_components(self.wins, directed=False)[1]
        return np.argsort(np.argsort(-np.bincount(part), kind="stable"))[part]

    def tally(self, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each run of answers that agree in the columns: its first, and its weight by outcome."""
        is_first = np.arange(self.n_answers) == 0
        for column in columns:
            is_first[1:] |= column[1:] != column[:-1]
        rows, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        counts = np.bincount(3 * run + self.label, self.weight, 3 * len(rows))
        return rows, counts.reshape(-1, 3)

    def in_order(self) -> Self:
        keys = self.left, self.right, self.worker, self.prompt, self.ballot
        return self.take(order_by(*keys, *self.covariates.values(), self.label))

    def ballots(self) -> np.ndarray:
        """A number for each independent vote: a whole ranking, or else one comparison."""
        alone = self.ballot.max(initial=0) + 1 + np.arange(self.n_answers)
        ballots = np.where(self.ballot == MISSING, alone, self.ballot)
        return np.unique(ballots, return_inverse=True)[1].astype(np.int32)

    def votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A ranking is one vote, and the votes on a prompt are one group."""
        vote = self.ballots()
        first = np.unique(vote, return_index=True)[1]
        alone = self.prompt.max(initial=0) + 1 + np.arange(len(first), dtype=np.int32)
        return self.weight, vote, np.where(self.prompt[first] == MISSING, alone, self.prompt[first])

    def coupled(self, contexts: Mapping[str, np.ndarray]) -> Self:
        """With a code for each item in each context, so that a model can give it an effect."""
        couples, couple = {}, {}
        for name, context in contexts.items():
            keys, codes = np.unique(self._keys(context), return_inverse=True)
            couples[name] = np.column_stack(np.divmod(keys, self.n_items)).astype(np.int32)
            couple[name] = codes.reshape(-1, 2).astype(np.int32)
        return replace(self, couples=couples, couple=couple)

    def repeats_within(self, context: np.ndarray) -> bool:
        """Whether a third of the votes' items meet another vote in the same context."""
        if (context == MISSING).all() or np.ptp(context) == 0:
            return False
        keys, ballot = self._keys(context).ravel(), self.ballots().repeat(2)
        order = order_by(keys, ballot)
        keys = keys[order][first_of_pair(keys[order], ballot[order])]
        uses = np.unique(keys, return_counts=True)[1]
        return bool(3 * uses[uses > 1].sum() >= uses.sum())

    def _keys(self, context: np.ndarray) -> np.ndarray:
        sides = np.column_stack([self.left, self.right])
        return context[:, None].astype(np.int64) * self.n_items + sides

    def align(self, new: Self) -> Self:
        """Recode new pairs to these names. Whatever is unseen, or not given, is `MISSING`."""
        item = lookup(self.items, new.items)
        worker = lookup(self.workers, new.workers)
        prompt = lookup(pd.Index(self.levels.get("prompt", [])), new.levels.get("prompt", []))
        new = replace(
            new,
            axes=self.axes,
            left=recode(new.left, item),
            right=recode(new.right, item),
            worker=recode(new.worker, worker),
            prompt=recode(new.prompt, prompt),
            gold=self.gold,
        )
        couple = {}
        for name, known in self.couples.items():
            keys = pd.Index(known[:, 0].astype(np.int64) * self.n_items + known[:, 1])
            couple[name] = keys.get_indexer(new._keys(getattr(new, name)).ravel()).reshape(-1, 2)
        return replace(new, couples=self.couples, couple=couple)

    def agreement_with_gold(self) -> tuple[np.ndarray, np.ndarray]:
        """By worker: the decided votes between items of known order, and how many were right."""
        gap = self.gold[self.left] - self.gold[self.right]
        is_tested = (abs(gap) > 0) & (self.label != TIE) & (self.weight > 0)
        is_right = is_tested & ((gap > 0) == (self.label == LEFT))
        tested, right = (totals(self.worker[x], self.n_workers) for x in (is_tested, is_right))
        return tested, right

    def to_frame(self) -> pd.DataFrame:
        """A row a vote: `worker`, `left`, `right`, `winner` (a side, or "tie") and the rest."""
        columns = {} if self.is_anonymous else {"worker": self.workers[self.worker]}
        columns |= {"left": self.items[self.left], "right": self.items[self.right]}
        columns["winner"] = np.array(OUTCOMES)[self.label]
        if "prompt" in self.levels:
            columns["prompt"] = np.array([*self.levels["prompt"], None])[self.prompt]
        if (self.ballot != MISSING).any():
            columns["ranking"] = self.ballots()
        return pd.DataFrame({**columns, **self.covariates})
