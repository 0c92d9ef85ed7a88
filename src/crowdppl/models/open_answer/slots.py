"""Aligning each item's texts, so that every word stands in a slot that can be voted on."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from crowdppl.data.codes import totals
from crowdppl.data.texts import Texts

GAP = -1  # the word of an answer that has none in a slot


class Slots(NamedTuple):
    """A token is one word of one answer. A slot's options are the gap, and then its words."""

    data: Texts
    answer: np.ndarray  # (token,)
    source: np.ndarray  # (token,) its position in the data's `words`
    option: np.ndarray  # (token,)
    word: np.ndarray  # (option,)
    slot: np.ndarray  # (option,)
    gap: np.ndarray  # (slot,) its first option
    item: np.ndarray  # (slot,)

    @classmethod
    def aligned(cls, data: Texts, guide: np.ndarray) -> Self:
        """Each text against the answer that is its item's `guide`. Further words get more slots."""
        words = data.words
        sequences, sizes = words.sequences[data.said], words.sizes[data.said]
        answer, starts = np.arange(data.n_answers).repeat(sizes), sizes.cumsum() - sizes
        source = np.arange(len(answer)) + (words.starts[data.said] - starts)[answer]
        # Each word's place in the guide, and for an inserted one how far it is before that place.
        beside, ahead = np.zeros((2, len(answer)), int)
        guides = sequences[guide[data.item]]
        for other, own, start in zip(guides, sequences, starts.tolist(), strict=True):
            for tag, at, _, first, last in Levenshtein.opcodes(other, own).as_list():
                if tag == "insert":
                    beside[start + first : start + last] = at
                    ahead[start + first : start + last] = range(first - last, 0)
                elif tag != "delete":
                    beside[start + first : start + last] = range(at, at + last - first)
        slot = _ranks(data.item[answer], beside, ahead)
        item = np.zeros(slot.max(initial=-1) + 1, int)
        item[slot] = data.item[answer]
        slot, word = np.r_[: len(item), slot], np.r_[np.full(len(item), GAP), words.word[source]]
        gap, option = np.split(ranks := _ranks(slot, word), [len(item)])
        first = np.unique(ranks, return_index=True)[1]
        return cls(data, answer, source, option, word[first], slot[first], gap, item)

    @property
    def is_word(self) -> np.ndarray:
        return self.word != GAP

    def votes(self, weight: np.ndarray) -> np.ndarray:
        """The total `weight` of the answers that have each option."""
        votes = totals(self.option, len(self.word), weight[self.answer])
        cast = totals(self.data.item, self.data.n_items, weight)[self.item]
        votes[self.gap] = cast - self.by_slot(votes)
        return votes

    def by_slot(self, of_options: np.ndarray) -> np.ndarray:
        return totals(self.slot, len(self.gap), of_options)

    def by_item(self, of_slots: np.ndarray) -> np.ndarray:
        return totals(self.item, self.data.n_items, of_slots)

    def by_answer(self, of_options: np.ndarray) -> np.ndarray:
        """The total over each answer's words."""
        return totals(self.answer, self.data.n_answers, of_options[self.option])

    def softmax(self, score: np.ndarray) -> np.ndarray:
        odds = np.exp(score - np.maximum.reduceat(score, self.gap)[self.slot])
        return odds / self.by_slot(odds)[self.slot]

    def best(self, score: np.ndarray) -> np.ndarray:
        """Each slot's option of the highest score."""
        return np.lexsort((-score.round(9), self.slot))[self.gap]

    def written(self, best: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The text of each item's `best` options, or None if it has no answer.

        Each word is typed as most `weight` has it, with its punctuation, among the answers in which
        the same word follows it. A tie goes to the answer that has most of the chosen words.
        """
        data, best = self.data, best[self.is_word[best]]
        follower = np.full(len(self.word), GAP - 1)
        follower[best] = _following(self.word[best], self.item[self.slot[best]])
        is_break = _following(self.word[self.option], self.answer) != follower[self.option]
        is_chosen = follower >= GAP
        token = np.flatnonzero(is_chosen[self.option])
        answer, option, is_break = self.answer[token], self.option[token], is_break[token]
        piece = data.words.piece[self.source[token]]
        form = _ranks(option, piece)
        support, nearness = np.bincount(form, weight[answer])[form], self.by_answer(is_chosen)
        order = np.lexsort((-nearness[answer], -support.round(9), is_break, option))
        taken = order[np.diff(option[order], prepend=-1) > 0]
        typed = data.words.typed(piece[taken], is_break[taken])
        ends = np.searchsorted(data.item[answer[taken]], np.arange(1, data.n_items))
        texts = np.fromiter(("".join(x).rstrip() for x in np.split(typed, ends)), object)
        return np.where(data.is_answered, texts, np.array(None))


def _following(word: np.ndarray, text: np.ndarray) -> np.ndarray:
    """The word after each, or `GAP` at the end of its text."""
    return np.where(np.diff(text, append=-1) == 0, np.roll(word, -1), GAP)


def _ranks(*columns: np.ndarray) -> np.ndarray:
    """Each row's rank among the distinct rows."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        shifted = column - column.min(initial=0)
        key = key * (shifted.max(initial=0) + 1) + shifted
    return pd.factorize(key, sort=True)[0]
