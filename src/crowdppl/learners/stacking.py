"""Combining several predictors' held-out scores into class probabilities."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from crowdppl.numerics.minimising import minimise

# log probabilities (item, class) -> their log likelihood, and its gradient in them
type Judge = Callable[[np.ndarray], tuple[float, np.ndarray]]

GATE = 6.0  # nats that features must gain; choosing among kernels gains a few even on noise
STRENGTH_PRIOR = 10.0  # standard deviation; it only keeps a perfect predictor's strength finite


class Stack(NamedTuple):
    strengths: np.ndarray  # (member,) never negative
    offsets: np.ndarray  # (class,)

    def log_probabilities(self, members: np.ndarray) -> np.ndarray:
        """From scores as (member, item, class)."""
        return log_softmax(np.tensordot(self.strengths, members, 1) + self.offsets, axis=1)


def by_evidence(log_evidence: np.ndarray) -> Judge:
    """Judge by the chance of what was said of each item, given as (item, class) logs."""

    def judge(log_probabilities: np.ndarray) -> tuple[float, np.ndarray]:
        joint = log_probabilities + log_evidence
        total = logsumexp(joint, axis=1, keepdims=True)
        return total.sum(), np.exp(joint - total)

    return judge


def by_cross_entropy(targets: np.ndarray) -> Judge:
    return lambda log_probabilities: (np.sum(targets * log_probabilities), targets)


def fit_stack(members: np.ndarray, judge: Judge, *, offsets: bool) -> tuple[Stack, float]:
    """The likeliest stack, and its log likelihood."""
    n_members, size, k = members.shape
    scale = np.concatenate([1 / (members.std(axis=2).mean(axis=1) + 0.01), np.full(k, offsets)])

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        values = vector * scale
        log_probabilities = Stack(*np.split(values, [n_members])).log_probabilities(members)
        likelihood, wanted = judge(log_probabilities)
        excess = np.exp(log_probabilities) * wanted.sum(axis=1, keepdims=True) - wanted
        gradient = np.concatenate([np.tensordot(members, excess, 2), excess.sum(axis=0)])
        prior = values / STRENGTH_PRIOR**2
        return (values @ prior / 2 - likelihood) / size, (gradient + prior) * scale / size

    bounds = [(0, None)] * n_members + [(None, None)] * k
    solution = minimise(loss, np.zeros(len(scale)), max_iter=200, tol=1e-9, bounds=bounds)
    return Stack(*np.split(solution.state * scale, [n_members])), solution.objective[-1] * size


def stack_over(baseline: np.ndarray, members: np.ndarray, judge: Judge) -> tuple[Stack, float]:
    """The members' part of a stack with the `baseline` members, and the nats that they gain.

    An empty baseline knows only the prevalence.
    """
    stack, likelihood = fit_stack(np.concatenate([members, baseline]), judge, offsets=True)
    gain = likelihood - fit_stack(baseline, judge, offsets=True)[1]
    return stack._replace(strengths=stack.strengths[: len(members)]), gain


def describe_stack(names: Sequence[str], strengths: np.ndarray) -> str:
    """Say which members carry the weight."""
    if not strengths.any():
        return "No predictor does better on left-out items than one that ignores the features."
    shares = sorted(zip(strengths / strengths.sum(), names, strict=True), reverse=True)
    parts = (f"{share:.0%} {name}" for share, name in shares if share >= 0.005)
    return f"The predictors chosen: {'; '.join(parts)}."
