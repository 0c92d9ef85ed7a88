"""The default for texts."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from rapidfuzz.distance import Indel, LCSseq
from rapidfuzz.process import cpdist

from crowdppl.data.texts import Texts
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.models.open_answer.medoid import IS_SCORE, choose, selected, trust_in
from crowdppl.models.open_answer.rates import for_all
from crowdppl.models.open_answer.rover import Merged, Merger
from crowdppl.models.open_answer.slots import Slots
from crowdppl.models.open_answer.word_errors import USUAL_RATE, against_gold, coinciding, rates_in

# Paraphrases move words about, and mistakes do not. Of the rarer words that two answers share,
# none beyond chance have moved in the benchmark's transcriptions, and 5% to 7% in its translations.
MOST_MOVED, RARER, PRIOR_WORDS, SAMPLED_ANSWERS = 0.015, 0.6, 100, 5000
UNRELATED, FEWEST_WORDS = 0.8, 3  # the distance of texts that are about different things
ROUNDS, COMPARED_SPELLINGS = 6, 8
# These were tuned on transcriptions of English speech, thinned and spoilt in several ways.
OF_WORKER, OF_WORDS, OF_GAPS = 4.0, 1.8, 1.3
GAP_ODDS, OF_LIKENESS, UNFAMILIAR, TEMPERATURE = -2.8, 2.5, -1.0, 2.5
# The bonus is 3 log(0.2 / how often two wrong words of a slot are the same), from 0 to 5.
USUALLY_ALIKE, OF_SECONDING, MOST_BONUS = 0.2, 3.0, 5.0
# The temperature of the confidence, and the power of the answers by which shared errors fall.
CALIBRATION, OUTVOTING = 1.25, 0.65


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedTexts(Merger):
    """Merges word by word, by each worker's and answer's reliability; selects among paraphrases.

    Texts are aligned to their weighted medoid. With g(rate) = log(1 + (1 / rate - 1) / 10):

        a word's vote = 4 g(the worker's wrong words) + 1.8 g(the answer's errors)
        a gap's vote  = 4 g(the worker's wrong words) + 1.3 g(the answer's omissions)

    A word gains if it is spelled like the slot's others, and loses if no other item has it. Where
    two workers seldom err alike, each of its votes after the first gains too. Rates are counted
    against the slots' probabilities, or gold, and those follow from the votes, in turn.
    An answer's rate is pooled towards its worker's times its item's, and those towards the crowd's.
    `confidence` is the chance that every word is right.

    Where workers put the same words in different orders, the result is that of `weighted-medoid`.
    `merge=True` or `False` overrules that choice.
    """

    name = "calibrated-texts"
    citation = "crowdppl"
    methods = ("count",)

    merge: bool | None = None

    def __post_init__(self) -> None:
        if self.merge not in (None, True, False):
            raise InputError(f"merge is True, False or None, not {self.merge!r}.")

    def fit_count(self, data: Texts, run: Run) -> Posterior:
        data = data.take(data.weight > 0)
        trust, merge = trust_in(data), self.merge
        if merge is None:
            merge = moved_share(data, choose(data, trust)[0]) < MOST_MOVED
        return _merged(data, trust, {}, ()) if merge else _selected(data, trust)

    def predict(self, posterior: Posterior, data: Texts, new: Texts) -> np.ndarray:
        known, new = posterior.estimates, new.take(new.weight > 0)
        trust = for_all(known["trust"], new)
        if "wrong" not in known:
            return self.truth(_selected(new, trust), new)
        return self.truth(_merged(new, trust, known, data.words.vocabulary), new)

    def decisions(self, posterior: Posterior, data: Texts) -> list[str]:
        if "wrong" in posterior.estimates:
            return ["merged word by word"]
        return ["took the answers for paraphrases, and selected one an item", IS_SCORE]

    def worker_columns(self, posterior: Posterior, data: Texts) -> dict[str, np.ndarray]:
        return {name: x for name, x in posterior.estimates.items() if name.startswith("error_rate")}


def moved_share(data: Texts, guide: np.ndarray) -> float:
    """Of the rarer words that answers share with their item's `guide`, those out of order."""
    words, rows = data.words, np.flatnonzero(data.said != data.said[guide[data.item]])
    if not len(rows := rows[:: len(rows) // SAMPLED_ANSWERS + 1]):
        return 0
    count = np.bincount(words.word)
    count *= count <= np.quantile(count[words.word], RARER)
    is_rare = (count > 0).tolist()
    pairs = [
        [[word for word in text if is_rare[word]] for text in words.sequences[data.said[own]]]
        for own in (rows, guide[data.item[rows]])
    ]
    in_order = cpdist(*pairs, scorer=LCSseq.similarity)
    shared = cpdist(*pairs, scorer=LCSseq.similarity, processor=sorted).sum()
    # Left-over words also meet by chance, as wrong digits often do.
    fewer, more = np.sort([[*map(len, texts)] for texts in pairs] - in_order, axis=0)
    by_chance = fewer @ -np.expm1(-more * (count @ (count - 1)) / count.sum() ** 2)
    return float((shared - in_order.sum() - by_chance) / (shared + PRIOR_WORDS))


def _selected(data: Texts, trust: np.ndarray) -> Posterior:
    beliefs = selected(data, choose(data, trust))
    merged = Merged(beliefs["answer"], beliefs["confidence"])
    return Posterior(estimates={"trust": trust}, learned=merged)


def _merged(data: Texts, trust: np.ndarray, known: Arrays, familiar: Collection[str]) -> Posterior:
    """An earlier fit's estimates may be `known`, and its words `familiar`."""
    slots, by_gold = Slots.aligned(data, choose(data, trust)[0]), against_gold(data)
    spelling = OF_LIKENESS * _likeness(slots) + UNFAMILIAR * _is_unfamiliar(slots, familiar)
    prior = np.where(slots.is_word, spelling, GAP_ODDS)

    def scores(weight: np.ndarray, says: list[np.ndarray], bonus: float) -> np.ndarray:
        """`says` are each answer's as a word and as a gap. A word's further votes get `bonus`."""
        count = slots.votes(weight)
        of_words, of_gaps = (slots.votes(weight * say) for say in says)
        votes = np.where(slots.is_word, of_words + bonus * (count - 1).clip(0), of_gaps)
        return np.where(count > 1e-6, prior + votes, -np.inf)

    says = [OF_WORKER * trust[data.worker] ** 0.25] * 2
    alike = known.get(
        "alike", coinciding(slots, slots.softmax(scores(data.weight, says, MOST_BONUS)))
    )
    bonus = np.clip(OF_SECONDING * np.log(USUALLY_ALIKE / alike), 0, MOST_BONUS)
    for _ in range(ROUNDS):
        score = scores(data.weight, says, bonus)
        # Tempered, or a worker's own votes would prove them right.
        rates = rates_in(slots, slots.softmax(score / TEMPERATURE), by_gold, known)
        wrong, omitted, errors = rates.values()
        scale = max(wrong.usual / USUAL_RATE, 1)  # so that a noisier crowd's votes count no less
        of_worker = OF_WORKER * _say(wrong.usual * wrong.ratio, scale)
        own = OF_WORDS * _say(errors.of_answer, scale), OF_GAPS * _say(omitted.of_answer, scale)
        says = [of_worker[data.worker] + x for x in own]

    # A mixture of unrelated texts would be none of them, so only the leader's kin decide.
    leader, sizes = choose(data, of_worker)[0][data.item], data.words.sizes[data.said]
    is_kin = data.distances(np.arange(data.n_answers), leader) < UNRELATED
    is_kin |= np.minimum(sizes, sizes[leader]) < FEWEST_WORDS
    best = slots.best(scores(data.weight * is_kin, says, bonus))
    # Without the bonus, since three answers cannot show that two of them never err alike.
    chance = slots.softmax(scores(data.weight, says, 0) / CALIBRATION)[best]
    # An error that all the workers share wins its slot unopposed.
    rate = data.by_item(says[0] * errors.of_answer) / data.by_item(says[0]).clip(1e-9)
    expected = rate * slots.by_item(slots.is_word[best]).clip(1)
    shared = expected * data.support()["item"].clip(1e-9) ** -OUTVOTING
    confidence = np.exp(slots.by_item(np.log(chance + 1e-300)) - shared) * data.is_answered

    estimates = {"trust": trust, "alike": np.array(alike)}
    estimates |= errors.record.columns("error_rate", errors.usual, least_dispersion=1)
    for name, sort in rates.items():
        estimates |= {name: sort.ratio, f"usual_{name}": np.array(sort.usual)}
    texts = slots.written(best, data.weight * says[0])
    return Posterior(estimates=estimates, learned=Merged(texts, confidence))


def _likeness(slots: Slots) -> np.ndarray:
    """By option: the squared likeness of its spelling to the slot's commonest others, added up."""
    order = np.lexsort((-slots.votes(slots.data.weight), ~slots.is_word, slots.slot))
    n_words, total = slots.by_slot(slots.is_word)[slots.slot], np.zeros(len(order))
    for rank in range(COMPARED_SPELLINGS):
        own = np.flatnonzero(slots.is_word & (n_words > max(rank, 1)))
        other = order[slots.gap[slots.slot[own]] + rank]
        words = (slots.data.words.vocabulary[slots.word[x]] for x in (own, other))
        total[own] += (own != other) * cpdist(*words, scorer=Indel.normalized_similarity) ** 2
    return total


def _is_unfamiliar(slots: Slots, familiar: Collection[str]) -> np.ndarray:
    """Mark the options whose word is in one item alone, and is not `familiar`."""
    n_items = pd.Series(slots.item[slots.slot]).groupby(slots.word).transform("nunique")
    is_known = pd.Index(slots.data.words.vocabulary, object).isin(familiar)
    return (n_items.to_numpy() == 1) & ~np.pad(is_known, (0, 1))[slots.word]


def _say(rate: np.ndarray, scale: float) -> np.ndarray:
    return np.log1p(scale * (1 / rate.clip(1e-4, 0.99) - 1) / 10)
