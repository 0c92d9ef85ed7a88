"""The default model of label distributions."""

from dataclasses import dataclass, field

import numpy as np

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners import kernel_ridge
from crowdppl.learners.stacking import Stack, by_cross_entropy, describe_stack, fit_stack
from crowdppl.models.distribution.method import DistributionMethod

TRIAL_ITEMS = 1000
FLOOR = 0.02  # of an even share; it keeps the logs of zeros and of negative predictions finite


@dataclass(frozen=True, eq=False, repr=False)
class LDLStack(DistributionMethod):
    """Kernel ridge regressions of the degrees and of their logs, stacked under a softmax.

    A linear, two Gaussian and a Laplace kernel each choose their width and penalty by leave-one-out
    error, and the stack minimises the KL divergence of those left-out predictions. Items with
    more votes weigh more. The fitted items' probabilities are left-out predictions too, so they
    show how well new items will do.
    """

    name = "ldl-stack"
    citation = "crowdppl"
    methods = ("ridge",)

    landmarks: int = 2000
    standardise: bool = field(default=True, kw_only=True)

    def fit_ridge(self, data: LabelDistributions, run: Run) -> Posterior:
        degrees, weight = data.vote_shares(), np.ones(data.n_items)
        if data.is_counts:
            weight = data.votes_cast / (data.votes_cast + 5)
        logs = _logs(degrees)
        members, functions = [], []
        for smoother in kernel_ridge.smoothers(
            data, degrees, weight, landmarks=self.landmarks, trial=TRIAL_ITEMS
        ):
            for targets in (degrees, logs - logs.mean(axis=1, keepdims=True)):
                level = int(smoother.errors(targets).argmin())
                members.append(smoother.left_out(targets, level))
                functions.append(smoother.function(targets, level))
        scores = _as_scores(members)
        stack, _ = fit_stack(scores, by_cross_entropy(weight[:, None] * degrees), offsets=True)
        fitted = kernel_ridge.to_arrays(functions) | stack._asdict()
        return self.result(fitted, data, scores=stack.log_probabilities(scores))

    def scores(self, fitted: Arrays, data: LabelDistributions, design: np.ndarray) -> np.ndarray:
        members = [function(data, design) for function in kernel_ridge.from_arrays(fitted)]
        return Stack(fitted["strengths"], fitted["offsets"]).log_probabilities(_as_scores(members))

    def findings(self, posterior: Posterior, data: LabelDistributions) -> list[str]:
        fitted, degrees = posterior.estimates, data.vote_shares()
        kernels = [str(function.described) for function in kernel_ridge.from_arrays(fitted)[::2]]
        own, constant = (
            -data.log_score(p).mean() for p in (self.truth(posterior, data), degrees.mean(axis=0))
        )
        return [
            describe_stack(kernels, fitted["strengths"].reshape(-1, 2).sum(axis=1)),
            f"The left-out KL divergence is {own:.4f}; the mean distribution's is {constant:.4f}.",
        ]


def _logs(degrees: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(degrees, 0) + FLOOR / degrees.shape[1])


def _as_scores(members: list[np.ndarray]) -> np.ndarray:
    """Members alternate between predicted degrees and predicted logs."""
    return np.array([x if at % 2 else _logs(x) for at, x in enumerate(members)], float)
