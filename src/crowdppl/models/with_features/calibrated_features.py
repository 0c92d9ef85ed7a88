"""The default model of single labels with features."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.data.error_correlation import moments_of_being_right
from crowdppl.data.one_class import top_classes
from crowdppl.errors import examples
from crowdppl.inference import gold
from crowdppl.inference.posterior import Arrays, Learned, Posterior
from crowdppl.learners.stacking import (
    GATE,
    Stack,
    by_cross_entropy,
    by_evidence,
    describe_stack,
    stack_over,
)
from crowdppl.models.with_features.corrector import Correction, Corrector
from crowdppl.models.with_features.learners import learn, names_of, scores_of
from crowdppl.models.with_features.sources import suspect_features

FEWEST_ITEMS = 10
CLOSE = 0.1  # the chance of a wrong label, from which a vote counts as close
SHARED_ERRORS = 0.03  # the crowd's error correlation at which features count for half
POWER_PRIOR = 0.5  # standard deviation of the log of each power, against the gold


Verdict = IntEnum("Verdict", "NO_GAIN REFUTED LONE_ANSWERS ECHO UNCHECKED CHECKED SUSPECT")
USED = "The features were used, at weight {weight:.2f}: they gain {gain:,.0f} nats on the answers"
SAYINGS = {
    Verdict.NO_GAIN: "The features were not used: they gain {gain:,.0f} nats on the answers, "
    f"and {GATE:.0f} are needed.",
    Verdict.REFUTED: "The features were not used: they predict the answers, but do not help on "
    "the gold. They may be what misleads the workers.",
    Verdict.LONE_ANSWERS: "The features label only items without answers: with one answer an item "
    "and no gold, nothing shows whether the worker or the features are wrong.",
    Verdict.ECHO: "The features label only items without answers: they repeat the vote even where "
    "it is close, so they were probably made from it.",
    Verdict.UNCHECKED: f"{USED}. Only gold could show whether they just sway the workers.",
    Verdict.CHECKED: f"{USED}, and help on the gold.",
    Verdict.SUSPECT: "The features label only items without answers.",
}
SET_ASIDE = (
    "{names} was set aside: it names a class, and may be a copy of an answer or a pre-label that "
    "the workers took over."
)


@dataclass(frozen=True, eq=False)
class FeaturePrior(Learned):
    """Whether the features were used, and how. Unused ones have no powers, nor what follows."""

    verdict: int
    gain: float  # in nats, on the answers
    suspect: np.ndarray | None = None  # (feature,) those that judge no answered item
    powers: np.ndarray | None = None  # of the answers' evidence and the features'
    prevalence: np.ndarray | None = None
    learners: Arrays = field(default_factory=dict)  # from `learners.learn`
    stack: Arrays = field(default_factory=dict)  # the fields of `Stack`
    hidden: np.ndarray | None = None  # (feature,) those that the learners did not see


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedFeatures(Corrector):
    """The features give each item a prior, if they predict the crowd's answers at all.

    Kernel ridge regressions and a random forest learn the aggregator's probabilities, and score
    each item without its own. Stacked, they must explain the answers better than knowing who
    gave them does, and help on any gold, or else the aggregator's result stands as it is.
    Features that are a classifier's probabilities take the learners' place. A column of labels
    that may be the answers' source or copy is set aside first (see `sources`).

    Where workers err together, a classifier is likely to err with them, so the prior counts for
    less. A fair sample of gold then adjusts the power of both the prior and the answers.
    """

    name = "calibrated-features"
    citation = "crowdppl"

    def correct(self, alone: Posterior, data: Annotations, seed: int) -> Correction:
        beliefs = self.inner.truth(alone, data)
        taught = data.has_features & (data.is_answered | data.has_gold)
        suspect = suspect_features(data)

        def unused(verdict: Verdict, gain: float) -> Correction:
            return Correction(beliefs, FeaturePrior(verdict, gain, suspect))

        if taught.sum() < FEWEST_ITEMS or not np.ptp(beliefs[taught], axis=0).any():
            return unused(Verdict.NO_GAIN, 0.0)
        prevalence = beliefs[taught].mean(axis=0) + 1e-9
        # If only the suspect features say anything, they still serve items without answers.
        for hidden in [suspect, np.zeros_like(suspect)] if suspect.any() else [suspect]:
            members, learners = learn(_without(data, hidden), beliefs, taught, seed)
            stack, gain = _stack(members, data, beliefs, prevalence, taught)
            if gain >= GATE:
                break
        else:
            return unused(Verdict.NO_GAIN, gain)

        evidence = _evidence(stack, members, prevalence, data)
        rho = _shared_errors(data, beliefs)
        verdict, powers = Verdict.UNCHECKED, np.array([1, 1 / (1 + (rho / SHARED_ERRORS) ** 2)])
        if not data.reveals_accuracy:
            verdict, powers[1] = Verdict.LONE_ANSWERS, 0
        elif suspect.sum() > hidden.sum():
            verdict, powers[1] = Verdict.SUSPECT, 0
        elif _echoes_the_vote(evidence + np.log(prevalence), data, beliefs):
            verdict, powers[1] = Verdict.ECHO, 0
        elif (data.has_gold & data.has_features).sum() >= FEWEST_ITEMS:
            blind = self.inner.predict(alone, data, data.hold_out(gold=True))[data.has_gold]
            parts = np.array([np.log(blind / prevalence + 1e-12), evidence[data.has_gold]])
            verdict, powers = Verdict.CHECKED, _by_gold(parts, prevalence, powers, data)
            if not powers[1]:
                return unused(Verdict.REFUTED, gain)
        own = FeaturePrior(
            verdict, gain, suspect, powers, prevalence, learners, stack._asdict(), hidden
        )
        return Correction(_joined(powers, prevalence, data, beliefs, evidence), own)

    def combine(
        self, fitted: Posterior, data: Annotations, new: Annotations, crowd: np.ndarray
    ) -> np.ndarray:
        own = fitted.found(FeaturePrior)
        if own.powers is None or own.prevalence is None:
            return crowd
        members = scores_of(own.learners, _without(data, own.hidden), _without(new, own.hidden))
        evidence = _evidence(Stack(**own.stack), members, own.prevalence, new)
        return _joined(own.powers, own.prevalence, new, crowd, evidence)

    def decisions(self, posterior: Posterior, data: Annotations) -> list[str]:
        own = posterior.found(FeaturePrior)
        weight = 0 if own.powers is None else float(own.powers[1])
        said = SAYINGS[Verdict(own.verdict)].format(gain=max(own.gain, 0), weight=weight)
        if own.suspect is not None and own.suspect.any():
            said = f"{SET_ASIDE.format(names=examples(data.axes.features[own.suspect]))} {said}"
        return [" ".join([said, *super().decisions(posterior, data)]) if weight else said]

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        own, lines = posterior.found(FeaturePrior), super().findings(posterior, data)
        if not own.stack:
            return lines
        return [*lines, describe_stack(names_of(own.learners), own.stack["strengths"])]


def _without(data: Annotations, hidden: np.ndarray | None) -> Annotations:
    """The data with the marked features at 0."""
    if hidden is None or data.basis is None or not hidden.any():
        return data
    design = data.design * ~hidden[data.basis.source]
    return replace(data, features=data.features * ~hidden, design=design)


def _shared_errors(data: Annotations, beliefs: np.ndarray) -> float:
    """The error correlation against the crowd's labels, which calibration does not move."""
    labels = top_classes(beliefs)[:, None] * 1.0
    weight = data.weight * (data.label < data.n_classes) * ~data.has_gold[data.item]
    beliefs = labels / labels.sum(2, keepdims=True)
    return moments_of_being_right(data, weight[:, None], beliefs).correlation


def _stack(
    members: np.ndarray,
    data: Annotations,
    beliefs: np.ndarray,
    prevalence: np.ndarray,
    taught: np.ndarray,
) -> tuple[Stack, float]:
    """The learners' stack, and its gain over knowing only who answered each item.

    Features that merely name a team would otherwise pass that team's lean off as the truth's.
    """
    # Where no answer can be checked, any disagreement would pass for the workers' error.
    judge = by_cross_entropy(beliefs[taught])
    if data.reveals_accuracy:
        judge = by_evidence(np.log(beliefs[taught] / prevalence + 1e-12))
    answered = sparse.csr_array(
        (data.weight, (data.item, data.worker)), (data.n_items, data.n_workers)
    )
    shares = sparse.diags_array(1 / (answered.sum(axis=0) + FEWEST_ITEMS)) @ answered.T
    excess, own = beliefs - prevalence, (answered * shares.T).sum(axis=1)[:, None]
    lean = (answered @ (shares @ excess) - own * excess) / (answered.sum(axis=1)[:, None] + 1e-9)
    stack, gain = stack_over(lean[None, taught], members[:, taught], judge)
    return stack, float(gain)


def _evidence(
    stack: Stack, members: np.ndarray, prevalence: np.ndarray, data: Annotations
) -> np.ndarray:
    return (stack.log_probabilities(members) - np.log(prevalence)) * data.has_features[:, None]


def _echoes_the_vote(log_prior: np.ndarray, data: Annotations, beliefs: np.ndarray) -> bool:
    """Whether the features agree with the crowd on close votes far more than the truth could."""
    doubt = (1 - beliefs.max(axis=1)) * data.has_features * data.is_answered
    for winners in map(top_classes, (beliefs, data.vote_shares())):
        close = (doubt > CLOSE) & (winners.sum(axis=1) == 1)
        disputes = np.sum(winners[close].argmax(axis=1) != log_prior[close].argmax(axis=1))
        if doubt[close].sum() > max(FEWEST_ITEMS, 10 * disputes):
            return True
    return False


def _joined(
    powers: np.ndarray,
    prevalence: np.ndarray,
    data: Annotations,
    crowd: np.ndarray,
    evidence: np.ndarray,
) -> np.ndarray:
    (of_answers, of_features), log_prior = powers, np.log(prevalence)
    answered = of_answers * (np.log(crowd + 1e-12) - log_prior) + of_features * evidence
    joined = softmax(log_prior + np.where(data.is_answered[:, None], answered, evidence), axis=1)
    return np.where(data.has_features[:, None], joined, crowd)


def _by_gold(
    parts: np.ndarray, prevalence: np.ndarray, start: np.ndarray, data: Annotations
) -> np.ndarray:
    """The powers of the answers' and the features' (part, item, class) log evidence.

    Any gold can rule the features out, but only a fair sample may adjust the powers.
    """
    from scipy.optimize import minimize

    truth, (weights, objection) = data.gold[data.has_gold], gold.weigh_gold(data)
    weights = np.ones(len(truth)) if objection else weights

    def loss(logs: np.ndarray, centre: np.ndarray) -> float:
        joint = log_softmax(np.tensordot(centre * np.exp(logs), parts, 1) + np.log(prevalence), 1)
        return logs @ logs / (2 * POWER_PRIOR**2) - weights @ joint[np.arange(len(truth)), truth]

    both, without = (minimize(loss, np.zeros(2), (x,)) for x in (start, start * [1, 0]))
    if without.fun < both.fun:
        return start * [1, 0]
    return start if objection else start * np.exp(both.x)
