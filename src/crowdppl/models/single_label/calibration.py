"""The final pass of the default models: from a fit's probabilities to ones that can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import CACHED_ENTRIES, blocks
from crowdppl.inference import gold
from crowdppl.inference.posterior import Arrays, Learned, Posterior, Run
from crowdppl.models.single_label.dependence import scaled
from crowdppl.numerics.padding import pad

# Simulated independent workers stay under this error correlation, and real crowds pass it.
MISFIT = 0.01


class Calibration(NamedTuple):
    """The constants of the final pass, fitted by `benchmarks/default_constants.py`."""

    temperature: float = 1.1  # plug-in tables are too sharp
    tempering: float = 15.0  # more with the error correlation, of which a fit absorbs the most
    hedge: float = 0.5  # the largest weight of the vote, the fallback when the model is wrong
    floor: float = 0.02  # the weight of the uniform distribution: the truth slips too


@dataclass(frozen=True, eq=False)
class Dependence(Learned):
    """How far a crowd's answers fall short of independent, and what gold made of that."""

    error_correlation: float  # between two workers on one item
    repeat_correlation: float = 1.0  # between one worker's repeats
    links: Arrays = field(default_factory=dict)  # the fields of `dependence.Links`
    power: float | None = None  # by which gold sharpened the probabilities


class Evidence(NamedTuple):
    """What the final pass works from."""

    log_probabilities: np.ndarray  # (item, class) under the fitted tables
    ballots: np.ndarray  # (item, class) votes, weighted by their workers' skill
    votes: np.ndarray  # (item, 1)
    error_correlation: float

    def calibrated(self, constants: Calibration) -> np.ndarray:
        """The final probabilities. Blocks of items keep the temporaries in cache."""
        result = np.empty_like(self.ballots, float)
        for rows in blocks(len(result), result.shape[1], CACHED_ENTRIES):
            by_item = self.log_probabilities[rows], self.ballots[rows], self.votes[rows]
            result[rows] = Evidence(*by_item, self.error_correlation)._calibrated(constants)
        return result

    def _calibrated(self, constants: Calibration) -> np.ndarray:
        k, rho = self.ballots.shape[1], self.error_correlation
        temperature = constants.temperature + constants.tempering * rho * np.sqrt(self.votes)
        tempered = softmax(self.log_probabilities / temperature, axis=1)
        vote = (self.ballots + tempered) / (self.ballots.sum(axis=1, keepdims=True) + 1)
        hedge = constants.hedge * rho / (rho + MISFIT)
        return (1 - constants.floor) * ((1 - hedge) * tempered + hedge * vote) + constants.floor / k


def weigh(
    log_probabilities: np.ndarray, data: Annotations, skill: np.ndarray, learned: Dependence
) -> Evidence:
    """Set the vote beside a fit's probabilities. `skill` is each fitted worker's Youden's J."""
    ballots = scaled(data, pad(skill, data.n_workers, skill.mean())[data.worker]).vote_counts()
    votes = np.bincount(data.item, data.weight, data.n_items)[:, None]
    return Evidence(log_probabilities, ballots, votes, learned.error_correlation)


def final_probabilities(evidence: Evidence, learned: Dependence) -> np.ndarray:
    probabilities, power = evidence.calibrated(Calibration()), learned.power
    return probabilities if power is None else gold.sharpen(probabilities, power)


def recalibrated(
    fit: Callable[[Annotations, Run], Posterior], data: Annotations, run: Run
) -> Posterior:
    """Fit, then sharpen or soften by the gold labels, if they are a fair sample."""
    posterior = fit(data, run)
    weights, objection = gold.weigh_gold(data)
    if objection:
        return posterior
    afresh = run._replace(beliefs=None)
    held_out = gold.out_of_fold(lambda fold: fit(fold, afresh).probabilities, data, run.seed)
    power = gold.best_power(held_out, data.gold[data.gold >= 0], weights)
    return replace(
        posterior,
        probabilities=gold.sharpen(np.asarray(posterior.probabilities), power),
        out_of_fold=gold.sharpen(held_out, power),
        learned=replace(posterior.found(Dependence), power=power),
    )


def gold_findings(learned: Dependence, data: Annotations) -> list[str]:
    if learned.power is not None:
        return [f"Gold recalibrated the probabilities by the power {learned.power:.2f}."]
    if data.has_gold.any():
        return [f"Gold did not recalibrate the probabilities: {gold.weigh_gold(data).objection}."]
    return []
