"""The expected gain from one more answer: its value of information."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import entr, ndtr

from crowdppl.data.basis import blocks
from crowdppl.data.names import MISSING
from crowdppl.decisions.edges import by_decision
from crowdppl.decisions.workers.panel import panel_of
from crowdppl.numerics.arrays import normalise
from crowdppl.results.fit import Fit
from crowdppl.summaries.drift import known_drift

LOOK_AHEAD = np.array([1, 2, 4, 8])  # one answer often cannot turn a label that a few could
SATURATION = 3.0  # times the measured error correlation, of which a fit absorbs the most
OPEN_MIND = 0.25  # answers' worth of doubt in the fit, which may be certain after a single answer
USUAL_SKILL, USUAL_ANSWERS = 0.6, 20  # what a crowd is taken for until its answers overlap
# Two poor workers who agree look good, so a shorter record than usual counts against a worker.
POOR_SKILL, PROOF = 0.25, 15


class Pairs(NamedTuple):
    """Answers that could be asked for. The worker `MISSING` is a newcomer."""

    item: np.ndarray
    worker: np.ndarray

    def take(self, rows: Any) -> Self:
        return type(self)(self.item[rows], self.worker[rows])


@dataclass(frozen=True)
class ExpectedGain:
    """An item is one decision, or one for each tag."""

    beliefs: np.ndarray  # (item, decision, class)
    confusion: np.ndarray  # (worker + 1, class, response), a newcomer's last
    freshness: np.ndarray  # (item,) the share of an answer that is not the earlier ones again
    voice: np.ndarray  # (worker + 1,) a number that copies share
    heard: Pairs
    unknown: np.ndarray  # (item,) whether gold leaves anything open

    @classmethod
    def of(cls, fit: Fit) -> Self:
        data, panel = fit.data, panel_of(fit)
        cells = data.single_labels()
        is_checked = (cells.support()["item"] > 1.001) | cells.has_gold  # a lone answer is not
        record = np.bincount(cells.worker, cells.weight * is_checked[cells.item], data.n_workers)
        # Until answers overlap, a fit knows nothing of the workers, whatever it says.
        ignorance = USUAL_ANSWERS / (USUAL_ANSWERS + record.sum())
        outcomes, beliefs = fit.outcomes, by_decision(fit, fit.truth.beliefs)
        if drift := known_drift(fit):
            now = np.zeros(outcomes.shape)
            now[..., : cells.n_classes] = drift.tables[:, 1]
            outcomes = np.where(drift.changed[:, None, None], now, outcomes)
            # The fit is too sure of what a worker who has changed answered.
            touched = np.unique(data.item[drift.changed[data.worker]])
            beliefs = beliefs.copy()
            beliefs[touched] = drift.beliefs.reshape(beliefs.shape)[touched]
        return cls(
            _beliefs(fit, beliefs, ignorance),
            _confusion(outcomes, record + 1e-9, ignorance),
            (1 + SATURATION * panel.error_correlation * data.support()["item"]) ** -2,
            np.pad(panel.voices, (0, 1), constant_values=data.n_workers),
            Pairs(data.item, data.worker).take(data.weight > 0),
            (data.gold == MISSING).reshape(data.n_items, -1).any(axis=1),
        )

    def with_newcomers(self, n: int) -> Self:
        """With `n` more workers, who are typical and copy nobody."""
        known = len(self.voice) - 1
        tables = np.minimum(np.arange(known + n + 1), known)
        voice = np.append(self.voice[:known], known + np.arange(n + 1))
        return replace(self, confusion=self.confusion[tables], voice=voice)

    def turns(self, pairs: Pairs) -> np.ndarray:
        """A number for each pair, the same for copies on one item."""
        return pairs.item * np.int64(len(self.voice)) + self.voice[pairs.worker]

    def is_open(self, pairs: Pairs) -> np.ndarray:
        """Mark the pairs that are not gold, nor answered by that worker or a copy of theirs."""
        heard = self.heard.take(np.isin(self.heard.item, pairs.item))
        return self.unknown[pairs.item] & ~np.isin(self.turns(pairs), self.turns(heard))

    def skill(self) -> np.ndarray:
        """Each worker's information about a new item."""
        return _information(self.beliefs.mean(axis=(0, 1))[None, None], self.confusion)

    def at_stake(self) -> dict[str, np.ndarray]:
        """Each item's worth, were its truth to be told."""
        return {
            "information": _bits(self.beliefs).sum(axis=1),
            "gain": (1 - self.beliefs.max(axis=2)).sum(axis=1),
        }

    def worth(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Each pair's bits, and the wrong labels that it would mend."""
        information, gain = np.empty((2, len(pairs.item)))
        for rows in blocks(len(pairs.item), 8 * self.beliefs[0].size * self.confusion.shape[2]):
            item, worker = pairs.take(rows)
            beliefs, tables = self.beliefs[item], self.confusion[worker]
            information[rows] = self.freshness[item] * _information(beliefs, tables)
            gain[rows] = _gain(beliefs, tables, self.freshness[item])
        return {"information": information, "gain": gain}


def _beliefs(fit: Fit, fitted: np.ndarray, ignorance: float) -> np.ndarray:
    data = fit.data
    votes = by_decision(fit, data.vote_shares())
    answers = data.single_labels().support()["item"].reshape(data.n_items, -1, 1)
    by_vote = (answers * votes + 1 / votes.shape[2]) / (answers + 1)
    is_voted = (answers > 0) & (data.gold == MISSING).reshape(answers.shape)
    doubt = is_voted * np.maximum(OPEN_MIND / (OPEN_MIND + answers), ignorance)
    return fitted + doubt * (by_vote - fitted)


def _confusion(outcomes: np.ndarray, record: np.ndarray, ignorance: float) -> np.ndarray:
    def towards(tables: np.ndarray, skill: float, share: Any) -> np.ndarray:
        target = skill * np.eye(*tables.shape[1:]) + (1 - skill) / tables.shape[2]
        return tables + np.reshape(share, (-1, 1, 1)) * (target - tables)

    typical = np.average(outcomes, axis=0, weights=record)
    tables = normalise(np.concatenate([outcomes, typical[None]]) + 1e-12)
    tables = towards(tables, USUAL_SKILL, ignorance)
    unproven = PROOF / (PROOF + np.pad(record, (0, 1), "mean"))
    unproven -= np.average(unproven[:-1], weights=record)
    return towards(tables, POOR_SKILL, unproven.clip(0))


def _bits(probabilities: np.ndarray) -> np.ndarray:
    return entr(probabilities).sum(axis=-1) / np.log(2)


def _information(beliefs: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """The mutual information of response and truth, summed over an item's decisions."""
    noise = (beliefs * _bits(tables)[:, None]).sum(axis=2)
    return (_bits(beliefs @ tables) - noise).sum(axis=1).clip(0)


def _gain(beliefs: np.ndarray, tables: np.ndarray, freshness: np.ndarray) -> np.ndarray:
    """Labels mended an answer, by the best of a few short runs of answers like this one.

    Each decision is a duel of its two likeliest classes, and an answer is a normal measurement
    that separates them as well as the worker's two rows do (by their Bhattacharyya distance).
    """
    duel = np.argsort(beliefs, axis=2)[..., -2:]
    rival, leader = np.moveaxis(np.take_along_axis(beliefs, duel, axis=2) + 1e-12, 2, 0)
    rows = tables[np.arange(len(tables))[:, None, None], duel]
    distance = -np.log(np.sqrt(rows.prod(axis=2)).sum(axis=2)).clip(max=-1e-12)
    run, lead = LOOK_AHEAD[:, None, None], np.log(leader / rival)
    apart = np.sqrt(8 * distance * freshness[:, None] * run)
    mended = rival * ndtr(apart / 2 - lead / apart) - leader * ndtr(-apart / 2 - lead / apart)
    return (mended / run).sum(axis=2).max(axis=0).clip(0)
