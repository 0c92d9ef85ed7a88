"""Boosting, with confidences in the candidates that sharpen each round."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array
from scipy.special import softmax

from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners.linear import LinearProblem, jitted, linear_scores
from crowdppl.models.feature_model import zero_weights
from crowdppl.models.partial_label.method import PartialMethod, as_shares, even_shares


@dataclass(frozen=True, eq=False, repr=False)
class CORD(PartialMethod):
    """Boosting, with confidences in the candidates that sharpen each round.

    Each round fits a softmax regression to the confidences, as PL-EM does to the sets.

    Items on which it prefers a class outside the set then gain weight, and its best candidate
    gains confidence by the factor `exp(sharpening)`. Probabilities are the rounds' weighted mean.
    Tang and Zhang (2017), reconstructed: the formulas and defaults are recalled.
    """

    name = "cord"
    citation = "Tang and Zhang (2017)"
    reconstructed = True
    methods = ("lbfgs",)

    rounds: int = 10
    sharpening: float = 0.5
    ridge: float = 1.0

    def fit_lbfgs(
        self, data: PartialLabels, run: Run, *, max_iter: int = 1000, tol: float = 1e-6
    ) -> Posterior:
        """`max_iter` and `tol` apply to each round."""
        problem = LinearProblem(data.design, self.ridge, curvature=0.2 / data.n_classes)
        sets, confidence = data.known_candidates, even_shares(data)
        importance, weights = np.ones(data.n_items), zero_weights(data)
        members: list[np.ndarray] = []
        says = []
        for _ in range(self.rounds):
            log_confidence = np.log(confidence, out=np.full(sets.shape, -1e4), where=confidence > 0)
            solution = problem.minimise(
                jitted(_loss, data.design, log_confidence, importance),
                weights,
                max_iter=max_iter,
                tol=tol,
                progress=run.progress,
            )
            weights = solution.state
            chances = softmax(linear_scores(weights, data.design), axis=1)
            margin = (chances * sets).max(axis=1) - (chances * ~sets).max(axis=1)
            edge = np.average(margin, weights=importance)
            if edge <= 0 and members:
                break
            members.append(weights)
            says.append(np.arctanh(np.clip(edge, 1e-6, 1 - 1e-6)))
            importance *= np.exp(-says[-1] * margin)
            importance /= importance.mean()
            best = np.where(sets, chances, -1).argmax(axis=1)
            confidence[np.arange(data.n_items), best] *= np.exp(self.sharpening)
            confidence = as_shares(confidence)
        return self.result({"weights": np.array(members), "says": np.array(says)}, data, solution)

    def scores(self, fitted: Arrays, data: PartialLabels, design: np.ndarray) -> np.ndarray:
        rounds = zip(fitted["says"], fitted["weights"], strict=True)
        return np.sum([say * softmax(linear_scores(x, design), axis=1) for say, x in rounds], 0)

    def link(self, scores: np.ndarray) -> np.ndarray:
        return as_shares(scores)


def _loss(scores: Array, log_confidence: Array, importance: Array) -> Array:
    return -importance * jax.nn.logsumexp(jax.nn.log_softmax(scores) + log_confidence, axis=1)
