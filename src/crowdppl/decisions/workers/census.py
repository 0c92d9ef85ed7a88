"""A crowd model with few parameters, fitted to its mode, by which `audit` judges workers.

    log odds that worker j recognises class k = the usual worker's + crowd[k] + tag[t, k]
                                                + worker[j] + worker_class[j, k]
    log prevalence of class k                 = the start's + shift[t, k]

All have normal priors, and everyone's mistakes follow the usual pattern. Free tables would mistake
noise for a rare class. Without tags, t has one value.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax, logit

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING
from crowdppl.numerics.arrays import normalise

# Standard deviations of the priors, in log odds.
SHIFT, CROWD, TAG, WORKER, WORKER_CLASS = 2.0, 1.0, 0.5, 0.7, 0.3
FEWEST_ANSWERS = 20  # a worker with fewer counts as the usual one, since a mode would overfit them
CURVATURE = 0.1  # roughly, of one answer's log likelihood in its log odds
MAX_STEPS = 100


class Reading(NamedTuple):
    """What one value of the parameters implies. A seat is one worker on one tag."""

    log_likelihood: float
    beliefs: np.ndarray  # (item, class)
    log_prior: np.ndarray  # (tag, class)
    confusion: np.ndarray  # (seat, class, response)


@dataclass(frozen=True)
class Census:
    """Parameters are in units of their priors: the shifts, and then the effects."""

    data: Annotations  # item i is about tag i % n_tags
    seat: np.ndarray  # (answer,)
    said: sparse.csr_array  # (item, seat x response)
    design: sparse.csr_array  # (seat x class, effect), the busiest workers' effects first
    usual: np.ndarray  # (class, response)
    prevalence: np.ndarray  # (tag, class) at the start
    queue: np.ndarray  # (item, class) what being asked of these workers adds to the log prior
    parameters: np.ndarray

    @classmethod
    def of(
        cls, data: Annotations, confusion: np.ndarray, prevalence: np.ndarray, queue: np.ndarray
    ) -> Self:
        """Fit the answers, starting near these workers' tables and each tag's prevalence."""
        (n_tags, k), load = prevalence.shape, data.support()["worker"]
        seats, seat = np.unique(
            data.worker * np.int64(n_tags) + data.item % n_tags, return_inverse=True
        )
        busiest = np.argsort(-load, kind="stable")[: np.sum(load >= FEWEST_ANSWERS)]
        workers = one_hot(seats // n_tags, data.n_workers)[:, busiest]
        design = _design(workers, one_hot(seats % n_tags, n_tags), k)

        usual = np.average(confusion, axis=0, weights=load + 1e-9)
        ability = logit(np.einsum("wkk->w", confusion[busiest]) / k) - logit(usual.trace() / k)
        effects = np.pad(ability[:, None] / WORKER, ((0, 0), (0, k))).ravel()
        start = np.pad(effects, (prevalence.size + design.shape[1] - effects.size, 0))
        return cls(
            data, seat, _said(data, seat), design, usual, prevalence, queue, start
        )._climbed()

    def refit(self, data: Annotations) -> Self:
        """Fit the same answers under other weights, starting from here."""
        return replace(self, data=data, said=_said(data, self.seat))._climbed()

    def read(self, parameters: np.ndarray | None = None) -> Reading:
        (n_tags, k), gold = self.prevalence.shape, self.data.gold
        shift, effects = np.split(
            self.parameters if parameters is None else parameters, [n_tags * k]
        )
        odds = logit(self.usual.diagonal()) + (self.design @ effects).reshape(-1, k)
        right = expit(odds.clip(-20, 20))[..., None]
        confusion = np.where(
            np.eye(k), right, (1 - right) * normalise(self.usual * (1 - np.eye(k)))
        )
        log_prior = log_softmax(np.log(self.prevalence) + SHIFT * shift.reshape(-1, k), axis=1)
        joint = self.said @ np.log(confusion).swapaxes(1, 2).reshape(-1, k)
        joint = (joint.reshape(-1, n_tags, k) + log_prior).reshape(-1, k) + self.queue
        joint[gold != MISSING] += np.where(np.eye(k), 0, -np.inf)[gold[gold != MISSING]]
        joint = np.ascontiguousarray(joint.T)  # NumPy reduces a short last axis slowly
        peak = joint.max(axis=0)
        weights = np.exp(joint - peak)
        total = weights.sum(axis=0)
        beliefs = np.ascontiguousarray((weights / total).T)
        return Reading(np.sum(peak + np.log(total)), beliefs, log_prior, confusion)

    def _climbed(self) -> Self:
        from scipy.optimize import minimize

        n_tags, k = self.prevalence.shape
        # Each parameter moves in units of its rough standard error, which saves most steps.
        answers = np.bincount(self.seat, self.data.weight)[:, None] * np.ones(k) / k
        by_shift = np.full(n_tags * k, SHIFT**2 * self.data.n_items / n_tags / k)
        sizes = np.concatenate([by_shift, self.design.power(2).T @ answers.ravel()])
        unit = (1 + CURVATURE * sizes) ** -0.5

        def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = unit * position
            likelihood, beliefs, log_prior, confusion = self.read(parameters)
            counts = (self.said.T @ beliefs).reshape(-1, k, k)  # (seat, response, class)
            surprise = np.einsum("skk->sk", counts) - np.einsum("srk->sk", counts) * _right(
                confusion
            )
            by_tag = beliefs.reshape(-1, n_tags, k)
            excess = np.einsum("itk->tk", by_tag) - len(by_tag) * np.exp(log_prior)
            slope = np.concatenate([SHIFT * excess.ravel(), self.design.T @ surprise.ravel()])
            return parameters @ parameters / 2 - likelihood, unit * (parameters - slope)

        options = {"maxiter": MAX_STEPS, "gtol": 0.01, "ftol": 0}
        best = minimize(loss, self.parameters / unit, jac=True, method="L-BFGS-B", options=options)
        return replace(self, parameters=unit * best.x)


def _said(data: Annotations, seat: np.ndarray) -> sparse.csr_array:
    k = data.n_classes
    cells, shape = (
        (data.item, seat * k + data.label),
        (data.n_items, (seat.max(initial=-1) + 1) * k),
    )
    return sparse.csr_array((data.weight.astype(float), cells), shape)


def _design(workers: sparse.csr_array, tags: sparse.csr_array, k: int) -> sparse.csr_array:
    """From the effects to each seat's log odds for each class, given whose and which it is."""
    classes = sparse.eye_array(k)
    parts = (
        (np.ones((tags.shape[0], 1)), CROWD * classes),
        (tags, TAG * classes),
        (workers, sparse.hstack([np.full((k, 1), WORKER), WORKER_CLASS * classes])),
    )
    return sparse.hstack([sparse.kron(*part, "csr") for part in parts], "csr")


def _right(confusion: np.ndarray) -> np.ndarray:
    return np.einsum("skk->sk", confusion)


def one_hot(index: np.ndarray, size: int) -> sparse.csr_array:
    """A row for each index, with a 1 in that column. Its transpose adds rows up by index."""
    return sparse.csr_array(
        (np.ones(len(index)), index, np.arange(len(index) + 1)), (len(index), size)
    )
