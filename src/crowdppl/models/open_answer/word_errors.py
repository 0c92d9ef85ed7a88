"""Rates of wrong and of omitted words, for the crowd, each worker and each answer."""

from typing import NamedTuple, Self

import numpy as np
from rapidfuzz.distance import Levenshtein

from crowdppl.data.codes import totals
from crowdppl.data.texts import Texts
from crowdppl.inference.posterior import Arrays
from crowdppl.models.open_answer.rates import Record, for_all
from crowdppl.models.open_answer.slots import Slots

USUAL_RATE = 0.12  # of a crowd's errors a word, before any are seen
WORKERS_ERRORS, ITEMS_WORDS = 3, 50  # the weight of the usual rate, beside their own
PRIOR_PAIRS = 25  # of wrong words in a slot, of which one pair is taken to have been the same
SWEEPS = 4  # between the workers' rates and the items'


class Rates(NamedTuple):
    """Errors a word, of one sort."""

    usual: float
    ratio: np.ndarray  # (worker,) to the usual rate
    of_answer: np.ndarray  # pooled towards its worker's ratio times its item's rate
    record: Record

    @classmethod
    def counted(
        cls, data: Texts, errors: np.ndarray, size: np.ndarray, known: Arrays, name: str
    ) -> Self:
        """From each answer's errors among so many words. A fit's estimates may be `known`."""
        is_compared = (data.has_gold | (data.overlap() > 1))[data.item]
        errors, size = errors * is_compared, size * is_compared
        usual = (data.weight @ errors + USUAL_RATE * ITEMS_WORDS) / (
            data.weight @ size + ITEMS_WORDS
        )
        usual, ratio = float(known.get(f"usual_{name}", usual)), for_all(known.get(name, []), data)
        seen = totals(data.item, data.n_items, data.weight * errors) + usual * ITEMS_WORDS
        for _ in range(SWEEPS):  # an item is not hard for having had poor workers
            among = totals(data.item, data.n_items, data.weight * size * ratio[data.worker])
            of_item = (seen / (among + ITEMS_WORDS))[data.item]
            record = Record(data, errors, of_item * size, data.weight, WORKERS_ERRORS)
            ratio = ratio if known else record.ratio()
        return cls(usual, ratio, (errors + 1) / (size + 1 / (of_item * ratio[data.worker])), record)


def rates_in(
    slots: Slots, chance: np.ndarray, by_gold: np.ndarray, known: Arrays
) -> dict[str, Rates]:
    """Of `wrong` words, `omitted` ones and all `errors`, given each option's `chance`."""
    data, is_true = slots.data, 1 - chance[slots.gap]
    size, length = data.words.sizes[data.said], slots.by_item(is_true)[data.item]
    wrong, omitted = size - slots.by_answer(chance), length - slots.by_answer(is_true[slots.slot])
    is_gold = data.has_gold[data.item]
    wrong[is_gold], omitted[is_gold], length[is_gold] = by_gold
    sorts = {
        "wrong": (wrong, size),
        "omitted": (omitted, length),
        "errors": (wrong + omitted, np.maximum(size, length).clip(1)),
    }
    return {name: Rates.counted(data, *counts, known, name) for name, counts in sorts.items()}


def coinciding(slots: Slots, chance: np.ndarray) -> float:
    """How often two wrong words in a slot are the same, given each option's `chance`."""
    count = slots.votes(slots.data.weight) * slots.is_word
    others = slots.by_slot(count)[slots.slot] - count
    same = (1 - chance) @ (count * (count - 1).clip(0))
    pairs = chance @ (others * (others - 1).clip(0))
    return (same + 1) / (pairs + PRIOR_PAIRS)


def against_gold(data: Texts) -> np.ndarray:
    """For the answers to gold items: their wrong words, their omitted ones, and the gold's size."""
    rows, sequences, counts = np.flatnonzero(data.has_gold[data.item]), data.words.sequences, []
    for gold, own in zip(data.gold[data.item[rows]], data.said[rows], strict=True):
        edits = [edit.tag for edit in Levenshtein.editops(sequences[gold], sequences[own])]
        omitted = edits.count("delete")
        counts.append((len(edits) - omitted, omitted, len(sequences[gold])))
    return np.reshape(counts, (-1, 3)).T
