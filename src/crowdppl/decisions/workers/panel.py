"""The workers as their answers show them, whatever model was fitted.

A vote cannot see an adversary, one coin cannot see a bias, and most models take copies for skill.
So the decisions that hang on such things share one `Census`, with suspected copies discounted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax

from crowdppl.data.annotations import Annotations
from crowdppl.data.assignment import queue_by_item
from crowdppl.data.names import MISSING
from crowdppl.decisions.workers.census import Census, one_hot
from crowdppl.decisions.workers.copies import Pairings
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Run
from crowdppl.models.default import dependence
from crowdppl.models.default.dependence import Links
from crowdppl.models.default.pilot import pilot_of
from crowdppl.numerics.arrays import normalise
from crowdppl.results.fit import Fit

IDLE = 0.1  # the most that the truth changes the chance of any response
NOTABLE_SPAM = 0.15  # of the answers


class Judged(NamedTuple):
    """The answers that something else can vouch for."""

    answers: Annotations
    truth: np.ndarray  # (answer, class) by gold, or by workers who are not linked to this one

    @property
    def right(self) -> np.ndarray:
        return self.truth[np.arange(len(self.truth)), self.answers.label]


@dataclass(frozen=True, eq=False)
class Panel:
    """For tags, each tag of each item is an item here. Abstentions are left out."""

    answers: Annotations
    pairings: Pairings
    suspects: Links
    census: Census
    is_idle: np.ndarray  # (worker,) whether the plain fit learned next to nothing from them
    error_correlation: float

    @classmethod
    def of(cls, answers: Annotations, n_tags: int) -> Self:
        """The default model's plain fit settles what the classes mean, and finds cliques."""
        pilot = pilot_of(answers, Run(progress=False), dependence.NOTABLE, max_iter=30)
        pairings = Pairings(answers)
        suspects = pairings.suspects(pilot.links)
        worth = dependence.repeat_worth(answers, pilot.repeat_correlation)
        confusion = normalise(pilot.posterior.estimates["confusion"].astype(float) + 1e-6)
        prevalence = pilot.probabilities.reshape(-1, n_tags, answers.n_classes).sum(0, float) + 1
        counted = answers.scaled(worth * suspects.discount(answers))
        queue = queue_by_item(answers, pilot.assignment.queue)
        census = Census.of(counted, confusion, normalise(prevalence), queue)
        is_idle = np.ptp(confusion, axis=1).max(axis=1) < IDLE
        return cls(answers, pairings, suspects, census, is_idle, pilot.error_correlation)

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each worker, shared by those suspected of erring together."""
        return self.suspects.groups(self.answers.n_workers)

    @cached_property
    def copies(self) -> Links:
        """Pairs of workers, with the chance that one copies the other in place of `shared`."""
        if not len(self.suspects.shared):
            return self.suspects
        judged = self.judged()
        return self.pairings.chances(self.suspects, judged.answers, judged.right)

    @cached_property
    def voices(self) -> np.ndarray:
        """A number for each worker, shared by those who are more likely copies than not."""
        likely = self.copies.shared > 0.5
        return Links(*(x[likely] for x in self.copies)).groups(self.answers.n_workers)

    def without_spam(self) -> Self:
        """Fit again without the likely spammers, if they are enough to blur every judgement."""
        data = self.census.data
        if data.weight @ self.is_idle[data.worker] <= NOTABLE_SPAM * data.weight.sum():
            return self
        kept = data.scaled(np.where(self.is_idle, 1e-6, 1)[data.worker])
        return replace(self, census=self.census.refit(kept))

    def judged(self) -> Judged:
        """What each answer's item is, were neither it nor its suspected copies there."""
        data, (_, _, log_prior, confusion) = self.census.data, self.census.read()
        key = data.item * np.int64(data.n_workers) + self.groups[data.worker]
        parties, party = np.unique(key, return_inverse=True)

        def from_others(values: np.ndarray) -> np.ndarray:
            by_party = (one_hot(party, len(parties)).T * data.weight) @ values
            by_item = one_hot(parties // data.n_workers, data.n_items).T @ by_party
            return by_item[data.item] - by_party[party]

        evidence = from_others(np.log(confusion)[self.census.seat, :, data.label])
        evidence += self.census.queue[data.item]
        truth = softmax(evidence + log_prior[data.item % len(log_prior)], axis=1)
        gold = data.gold[data.item]
        truth[gold != MISSING] = np.eye(data.n_classes)[gold[gold != MISSING]]
        vouched = (from_others(np.ones(data.n_answers)) > 1e-3) | (gold != MISSING)
        return Judged(self.answers.take(vouched), truth[vouched])

    def usual_confusion(self, *, skilled: bool = False) -> np.ndarray:
        """The table behind the average answer, or with `skilled`, the average skilled worker."""
        confusion, load = (
            self.census.read().confusion,
            np.bincount(self.census.seat, self.census.data.weight),
        )
        skill = (np.einsum("skk->s", confusion) - 1).clip(1e-6)
        return np.average(
            confusion, axis=0, weights=(skill * np.sqrt(load) if skilled else load) + 1e-12
        )


_PANELS: WeakKeyDictionary[Fit, Panel] = WeakKeyDictionary()


def panel_of(fit: Fit) -> Panel:
    """The panel behind a fit's answers, kept for as long as the fit is."""
    if fit not in _PANELS:
        answers = fit.data.single_labels().without_abstentions()
        if answers.n_classes == 1:
            raise InputError(answers.ONE_CLASS)
        _PANELS[fit] = Panel.of(answers, answers.n_items // fit.data.n_items)
    return _PANELS[fit]
