"""Merging texts by a plain vote on each word."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.texts import Texts
from crowdppl.inference.posterior import Learned, Posterior, Run
from crowdppl.models.base import Model
from crowdppl.models.open_answer.medoid import IS_SCORE, choose
from crowdppl.models.open_answer.slots import Slots
from crowdppl.truth.open_answers import decided

TIE = 1e-4  # of a vote, by which a tie goes to a word, and then to the more central answers


@dataclass(frozen=True, eq=False)
class Merged(Learned):
    text: np.ndarray  # (item,) None where nobody answered
    confidence: np.ndarray  # (item,)


@dataclass(frozen=True, eq=False, repr=False)
class Merger(Model[Texts]):
    """A method whose text for an item may be one that nobody wrote."""

    task = "text"

    def prepared(self, data: Texts) -> Texts:
        return data

    def truth(self, posterior: Posterior, data: Texts) -> np.ndarray:
        merged = posterior.found(Merged)
        return decided(merged.text, merged.confidence)


@dataclass(frozen=True, eq=False, repr=False)
class ROVER(Merger):
    """Texts are aligned into slots, and each slot takes the word, or the gap, with most votes.

    Fiscus (1997), who adds the texts to the alignment one by one. Here each is aligned to the
    medoid, so their order does not matter. The confidence is the winners' mean share of the votes.
    """

    name = "rover"
    citation = "Fiscus (1997)"
    methods = ("count",)

    def fit_count(self, data: Texts, run: Run) -> Posterior:
        data = data.take(data.weight > 0)
        slots = Slots.aligned(data, choose(data)[0])
        votes, central = slots.votes(data.weight), slots.votes(1 - data.apart()[0])
        central[slots.gap] = 0
        best = slots.best(votes + TIE * (central + slots.is_word))
        # With half a vote for and against, so that one answer is not as sure as seven.
        cast = data.support()["item"]
        shares = (votes[best] + 0.5) / (cast[slots.item] + 1)
        size = slots.by_item(np.ones(len(best)))
        mean = np.where(size, slots.by_item(shares) / size.clip(1), (cast + 0.5) / (cast + 1))
        return Posterior(learned=Merged(slots.written(best, data.weight), mean * (cast > 0)))

    def predict(self, posterior: Posterior, data: Texts, new: Texts) -> np.ndarray:
        return self.truth(self.fit_count(new, Run()), new)

    def decisions(self, posterior: Posterior, data: Texts) -> list[str]:
        return [IS_SCORE]
