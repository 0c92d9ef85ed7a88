"""The default model of single labels with features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING, lookup
from crowdppl.inference import gold, kernel_ridge
from crowdppl.inference.forest import Forest, fit_forest
from crowdppl.inference.posterior import Arrays, Posterior
from crowdppl.inference.stacking import (
    Stack,
    by_cross_entropy,
    by_evidence,
    describe_stack,
    fit_stack,
)
from crowdppl.models.with_features.corrector import Corrector

TRIAL_ITEMS = 400
LANDMARKS = 600
FEWEST_ITEMS = 10
GATE = 6.0  # nats; choosing among kernels gains a few even on noise
SHARED_ERRORS = 0.03  # the crowd's error correlation at which features count for half
POWER_PRIOR = 0.5  # standard deviation of the log of each power, against the gold


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedFeatures(Corrector):
    """The features give each item a prior, if they predict the crowd's answers at all.

    Kernel ridge regressions and a random forest learn the aggregator's probabilities, and score
    each item without its own. Stacked, they must explain the answers better than the prevalence
    alone, or else the aggregator's result stands as it is. Features that are a classifier's
    probabilities take the learners' place.

    Where workers err together, a classifier is likely to err with them, so the prior counts for
    less. A fair sample of gold then adjusts the power of both the prior and the answers.
    """

    name = "calibrated-features"
    citation = "crowdppl"

    def correct(self, alone: Posterior, data: Annotations, seed: int) -> tuple[np.ndarray, Arrays]:
        beliefs = alone.probabilities
        taught = data.has_features & (data.is_answered | data.has_gold)
        unused = {"gain": np.array(0.0)} | _gold_only(alone.extras)
        if taught.sum() < FEWEST_ITEMS or not np.ptp(beliefs[taught], axis=0).any():
            return beliefs, unused
        members, own = _learn(data, beliefs, taught, seed)
        prevalence = beliefs[taught].mean(axis=0) + 1e-9
        # Where no answer can be checked, any disagreement would pass for the workers' error.
        judge = by_cross_entropy(beliefs[taught])
        if data.reveals_accuracy:
            judge = by_evidence(np.log(beliefs[taught] / prevalence + 1e-12))
        stack, likelihood = fit_stack(members[:, taught], judge, offsets=True)
        gain = likelihood - fit_stack(members[:0, taught], judge, offsets=True)[1]
        if gain < GATE:
            return beliefs, unused | {"gain": np.array(gain)}

        evidence = (stack.log_probabilities(members) - np.log(prevalence)) * data.has_features[
            :, None
        ]
        shared = float(alone.extras.get("error_correlation", 0)) / SHARED_ERRORS
        powers = np.array([1, data.reveals_accuracy / (1 + shared**2)])
        own |= stack._asdict() | {"gain": gain, "prevalence": prevalence, "powers": powers}
        weights, objection = gold.weigh_gold(data)
        if data.reveals_accuracy and not objection:
            blind = alone.extras.get("out_of_fold")
            if blind is None:
                blind = self.crowd_model.predict(alone, data, data.hold_out(gold=True))[
                    data.has_gold
                ]
            parts = np.array([np.log(blind / prevalence + 1e-12), evidence[data.has_gold]])
            own["powers"] = _best_powers(
                parts, prevalence, powers, data.gold[data.has_gold], weights
            )
            if "out_of_fold" in alone.extras:
                own["out_of_fold"] = softmax(
                    np.tensordot(own["powers"], parts, 1) + np.log(prevalence), 1
                )
        return _joined(own, data, beliefs, evidence), own

    def combine(self, own: Arrays, data: Annotations, new: Annotations, crowd: np.ndarray) -> Any:
        if "powers" not in own:
            return crowd
        if "roots" in own:
            forest = Forest(*(own[name] for name in Forest._fields))
            ridges = [function(data, new.design) for function in kernel_ridge.from_arrays(own)]
            members = np.array([*ridges, forest(new.design)])
        else:
            members = _given_logs(new, _classifier_columns(data))
        prior = Stack(own["strengths"], own["offsets"]).log_probabilities(members)
        return _joined(
            own, new, crowd, (prior - np.log(own["prevalence"])) * new.has_features[:, None]
        )

    def decisions(self, posterior: Posterior, data: Annotations) -> list[str]:
        own = self.split(posterior)[1]
        gain = f"they explain the answers {max(float(own['gain']), 0):,.0f} nats better"
        if "powers" not in own:
            return [f"The features were not used: {gain}, and {GATE:.0f} are needed."]
        if not own["powers"][1]:
            return [
                "The features label only the items without answers: with one answer an item and "
                "no gold, nothing shows whether the worker or the features are wrong."
            ]
        used = f"The features were used, at weight {own['powers'][1]:.2f}: {gain}."
        return [" ".join([used, *super().decisions(posterior, data)])]

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        own, lines = self.split(posterior)[1], super().findings(posterior, data)
        if "roots" in own:
            names = [*(str(x.described) for x in kernel_ridge.from_arrays(own)), "random forest"]
            return [*lines, describe_stack(names, own["strengths"])]
        return lines + ["The features were read as a classifier's probabilities."] * (
            "powers" in own
        )


def _gold_only(extras: Arrays) -> dict[str, np.ndarray]:
    return {name: extras[name] for name in extras.keys() & {"out_of_fold"}}


def _learn(
    data: Annotations, beliefs: np.ndarray, taught: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Each learner's scores without the item's own label, and the arrays that predict new items."""
    if (columns := _classifier_columns(data)) is not None:
        return _given_logs(data, columns), {}
    # A weak crowd's beliefs shrink towards the prevalence. Undoing that, and weighing by how
    # much they tell, lets one gold label count for many answers.
    prevalence, crowd = beliefs[taught].mean(axis=0), taught & ~data.has_gold
    spread = np.square(beliefs[crowd] - prevalence).sum() / max(crowd.sum(), 1)
    weight = np.where(data.has_gold, 1, np.clip(spread / (1 - prevalence @ prevalence), 0.01, 1))
    targets, weight = prevalence + (beliefs - prevalence) / weight[:, None], weight * taught
    members, functions = [], []
    for ridge in kernel_ridge.smoothers(
        data, targets, weight, landmarks=LANDMARKS, trial=TRIAL_ITEMS
    ):
        level = int(ridge.errors(targets).argmin())
        members.append(ridge.left_out(targets, level))
        functions.append(ridge.function(targets, level))
    forest, left_out = fit_forest(data.design, targets, weight, seed)
    return np.array([*members, left_out]), kernel_ridge.to_arrays(functions) | forest._asdict()


def _classifier_columns(data: Annotations) -> np.ndarray | None:
    """Each class's column, if the features are probabilities under the classes' names."""
    names = data.axes.features.map(lambda name: str(name).removeprefix("p_"))
    if len(names) != data.n_classes or not names.is_unique:
        return None
    columns, rows = lookup(names, data.classes, any_case=True), data.features[data.has_features]
    are_chances = (rows >= 0).all() and np.allclose(rows.sum(axis=1), 1, atol=0.02)
    return columns if are_chances and (columns != MISSING).all() else None


def _given_logs(data: Annotations, columns: Any) -> np.ndarray:
    return np.log(np.nan_to_num(data.features[:, columns]).clip(1e-3), dtype=float)[None]


def _joined(own: Arrays, data: Annotations, crowd: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    (of_answers, of_features), log_prior = own["powers"], np.log(own["prevalence"])
    answered = of_answers * (np.log(crowd + 1e-12) - log_prior) + of_features * evidence
    joined = softmax(log_prior + np.where(data.is_answered[:, None], answered, evidence), axis=1)
    return np.where(data.has_features[:, None], joined, crowd)


def _best_powers(
    parts: np.ndarray, prevalence: np.ndarray, start: np.ndarray, truth: np.ndarray, weights: Any
) -> np.ndarray:
    """The powers of the (part, item, class) log evidence that best predict the truth."""
    from scipy.optimize import minimize

    def loss(logs: np.ndarray) -> float:
        joint = log_softmax(
            np.tensordot(start * np.exp(logs), parts, 1) + np.log(prevalence), axis=1
        )
        return logs @ logs / (2 * POWER_PRIOR**2) - weights @ joint[np.arange(len(truth)), truth]

    return start * np.exp(minimize(loss, np.zeros(len(start))).x)
