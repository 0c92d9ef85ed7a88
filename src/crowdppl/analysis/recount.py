"""Class shares, and their variance, where workers err independently."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from crowdppl.analysis.panel import Panel
from crowdppl.data.names import MISSING

SHIFT_SCALE, TILT_SCALE = 2.0, 1.0  # of the normal priors, in log odds


class Estimate(NamedTuple):
    share: np.ndarray
    variance: np.ndarray


def recount(panel: Panel, probabilities: np.ndarray) -> Estimate:
    """From a fit's (item, decision, class) probabilities to shares as (decision, class)."""
    data, step = panel.discounted, probabilities.shape[1]
    cells = data.item, data.worker * np.int64(data.n_classes) + data.label
    said = sparse.csr_array((data.weight, cells), (data.n_items, data.n_workers * data.n_classes))
    censuses = (
        Census.of(said[at::step], data.gold[at::step], panel.confusion, probabilities[:, at])
        for at in range(step)
    )
    return Estimate(*np.swapaxes([census.estimate() for census in censuses], 0, 1))


class Reading(NamedTuple):
    log_likelihood: float
    beliefs: np.ndarray  # (item, class)
    surprise: np.ndarray  # (item, class) the slope of that class's log likelihood in its tilt
    scores: np.ndarray  # (item, parameter)


@dataclass(frozen=True)
class Census:
    """The panel with two numbers a class set free: a shift of its prevalence, and a tilt of every
    worker's odds of recognising it. They trade against each other, which is most of the doubt.
    """

    said: sparse.csr_array  # (item, worker x response)
    log_confusion: np.ndarray  # (worker, class, response)
    log_prior: np.ndarray  # (item, class)
    log_allowed: np.ndarray  # (item, class) 0 unless gold rules the class out

    @classmethod
    def of(
        cls, said: sparse.csr_array, gold: np.ndarray, confusion: np.ndarray, fitted: np.ndarray
    ) -> Self:
        unknown = gold[:, None] == MISSING
        # An item without answers keeps what the fit made of it, such as from its features.
        prior = np.where(unknown & (said.sum(axis=1)[:, None] == 0), fitted, fitted.mean(axis=0))
        allowed = unknown | (gold[:, None] == np.arange(fitted.shape[1]))
        return cls(said, np.log(confusion), np.log(prior + 1e-6), np.where(allowed, 0, -np.inf))

    def read(self, parameters: np.ndarray) -> Reading:
        shift, tilt = np.split(parameters, 2)
        k = len(shift)
        log_confusion = log_softmax(self.log_confusion + np.diag(tilt), axis=2)
        log_prior = log_softmax(self.log_prior + shift, axis=1)
        evidence = self.said @ log_confusion.swapaxes(1, 2).reshape(-1, k)
        joint = log_prior + self.log_allowed + evidence
        total = logsumexp(joint, axis=1, keepdims=True)
        beliefs = np.exp(joint - total)
        recognised = np.exp(np.einsum("wkk->wk", log_confusion))
        surprise = self.said @ (np.eye(k) - recognised[:, None]).reshape(-1, k)
        scores = np.hstack([beliefs - np.exp(log_prior), beliefs * surprise])
        return Reading(total.sum(), beliefs, surprise, scores)

    def estimate(self) -> Estimate:
        """Laplace's approximation, with the items' scores standing in for the curvature."""
        from scipy.optimize import minimize

        n_items, k = self.log_prior.shape
        precision, start = np.repeat([SHIFT_SCALE**-2, TILT_SCALE**-2], k), np.zeros(2 * k)

        def covariance(scores: np.ndarray) -> np.ndarray:
            return np.linalg.inv(scores.T @ scores + np.diag(precision))

        # In units of standard errors, the optimiser needs only a few steps.
        unit = np.linalg.cholesky(covariance(self.read(start).scores))

        def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = unit @ position
            reading = self.read(parameters)
            slope = precision * parameters - reading.scores.sum(axis=0)
            return precision @ parameters**2 / 2 - reading.log_likelihood, slope @ unit

        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"gtol": 0.03})
        _, beliefs, surprise, scores = self.read(unit @ best.x)
        slopes = np.hstack(  # of each class's expected count, in each parameter
            [np.diag(x.sum(axis=0)) - beliefs.T @ x for x in (beliefs, beliefs * surprise)]
        )
        from_items = (beliefs * (1 - beliefs)).sum(axis=0)
        from_workers = np.einsum("kp,pq,kq->k", slopes, covariance(scores), slopes)
        return Estimate(beliefs.mean(axis=0), (from_items + from_workers) / n_items**2)
