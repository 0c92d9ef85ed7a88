"""The default model of candidate sets."""

from dataclasses import dataclass, replace

import numpy as np

from crowdppl.data.partial import PartialLabels
from crowdppl.errors import examples
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners import kernel_ridge
from crowdppl.learners.stacking import (
    GATE,
    Judge,
    Stack,
    by_evidence,
    describe_stack,
    fit_stack,
    stack_over,
)
from crowdppl.models.partial_label.distractors import (
    distractor_rates,
    predicted_sets,
)
from crowdppl.models.partial_label.doubles import find_doubles, shared_with_doubles
from crowdppl.models.partial_label.method import PartialMethod, as_shares, even_shares
from crowdppl.numerics.loop import progress_bar

ROUNDS_A_CHOICE = 3  # of the penalties and the stack
LEAST_SUPPORT = 0.01
TEMPERING = 2.0
TRIAL_ITEMS = 800


@dataclass(frozen=True, eq=False, repr=False)
class PLStack(PartialMethod):
    """Kernel ridge regressions teach each item its confidences, from all the other items' alone.

    A linear, two Gaussian and a Laplace kernel each choose their width and penalty by leave-one-out
    error, and are stacked to make the candidate sets likeliest. Each round, an item's confidences
    become the squares of its left-out predictions, within its set. Left alone, frequent classes
    would swallow their usual companions, so class masses are pulled the share `balance` of the
    way (in logs) back to the first split of the sets. Throughout, a candidate counts for less the
    more often its class is a false one. Scores are log probabilities.
    """

    name = "pl-stack"
    citation = "crowdppl"
    methods = ("ridge",)

    balance: float = 0.5
    landmarks: int = 2000

    def fit_ridge(self, data: PartialLabels, run: Run, *, max_iter: int = 9) -> Posterior:
        """`max_iter` rounds always run."""
        sets = data.known_candidates
        weight = np.where(sets.all(axis=1), 1e-3, 1)  # a full set says nothing
        with progress_bar(max_iter + 1, "rounds", run.progress) as bar:
            smoothers = list(
                kernel_ridge.smoothers(
                    data, even_shares(data), weight, landmarks=self.landmarks, trial=TRIAL_ITEMS
                )
            )
            # P(set | class) is 1 / rate if false candidates come independently. Real ones come in
            # company, so that is followed in full only as some rate nears 1.
            rates = distractor_rates(data, listings := predicted_sets(data, smoothers))
            worth = rates ** -(min(rates.max(), 1) ** 2)
            shares = confidence = as_shares(sets * worth)
            judge = by_evidence(np.log(sets * worth + 1e-30))
            for done in range(max_iter + 1):
                choosing = done % ROUNDS_A_CHOICE == 0 or done == max_iter
                if choosing:
                    chosen = [(x, int(x.errors(confidence).argmin())) for x in smoothers]
                members = np.array([x.left_out(confidence, level) for x, level in chosen])
                if choosing:
                    stack, _ = fit_stack(members, judge, offsets=False)
                if done == 0 and _evidence_of_signal(members, judge) < GATE:
                    break  # further rounds would only find patterns in noise
                if done < max_iter:
                    mean = np.average(members, axis=0, weights=stack.strengths + 1e-9)
                    confidence = as_shares(sets * worth * np.maximum(mean, LEAST_SUPPORT) ** 2)
                    confidence = as_shares(confidence * self._pull(confidence, shares))
                bar.update()
        # Self-teaching breeds false confidence, the more so the less the features know.
        hits = data.match(np.exp(stack.log_probabilities(members)))
        stack = stack._replace(strengths=stack.strengths * hits / (hits + TEMPERING * (1 - hits)))
        scores = stack.log_probabilities(members)
        worth = worth * self._pull(data.clamp(np.exp(scores) * worth), shares)
        functions = [smoother.function(confidence, level) for smoother, level in chosen]
        fitted = kernel_ridge.to_arrays(functions) | stack._asdict() | {"candidate_worth": worth}
        beliefs = as_shares(np.exp(scores) * worth)
        fitted["doubles"] = find_doubles(data, listings)
        beliefs = shared_with_doubles(beliefs, sets, fitted["doubles"])
        return replace(self.result(fitted, data, scores=scores), probabilities=beliefs)

    def _pull(self, confidence: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return ((shares.sum(axis=0) + 1) / (confidence.sum(axis=0) + 1)) ** self.balance

    def predict(self, posterior: Posterior, data: PartialLabels, new: PartialLabels) -> np.ndarray:
        worth = np.where(new.is_answered[:, None], posterior.estimates.get("candidate_worth", 1), 1)
        beliefs = as_shares(super().predict(posterior, data, new) * worth)
        doubles = posterior.estimates.get("doubles", np.zeros(0))
        return shared_with_doubles(beliefs, new.known_candidates, doubles)

    def scores(self, fitted: Arrays, data: PartialLabels, design: np.ndarray) -> np.ndarray:
        members = np.array([f(data, design) for f in kernel_ridge.from_arrays(fitted)])
        return Stack(fitted["strengths"], fitted["offsets"]).log_probabilities(members)

    def findings(self, posterior: Posterior, data: PartialLabels) -> list[str]:
        fitted, hits = posterior.estimates, data.match(np.exp(np.asarray(posterior.scores)))
        kernels = [str(f.described) for f in kernel_ridge.from_arrays(fitted)]
        lines = [
            describe_stack(kernels, fitted["strengths"]),
            f"Left out, {hits:.0%} of the items are predicted to be one of their candidates; "
            f"always naming the commonest would give {data.candidates.mean(axis=0).max():.0%}.",
        ]
        if len(doubles := data.classes[np.any(fitted.get("doubles", [[]]), axis=1).nonzero()[0]]):
            lines.append(
                f"Among the classes {examples(doubles)}, one always brings another, so they share "
                "their probability. Gold labels would tell them apart."
            )
        return lines


def _evidence_of_signal(members: np.ndarray, judge: Judge) -> float:
    """In nats. Large sets flatten the first predictions, so those are judged at one scale."""
    centred = members - members.mean(axis=1, keepdims=True)
    scaled = centred / (centred.std(axis=(1, 2), keepdims=True) + 1e-9)
    return stack_over(members[:0], scaled, judge)[1]
