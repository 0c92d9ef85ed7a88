"""The doubt that a variational fit leaves out, about how common and how hard each class is.

A rare class that workers overcall looks much like a common one that they miss. Mean field takes the
workers and the truth for independent, so it sees little of that ridge, and a point estimate sees
none. Laplace's method at the fit's own beliefs restores it, in two directions a class: its log
prevalence, and the log odds that the crowd recognises it. Starts and priors tend to hold a fit back
towards the vote along the same ridge, so a pull from the vote's shares counts as further doubt.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations

PRIOR_SCALES = 2.0, 1.0  # of the two directions, in log odds
PULL = 100  # items' worth; about as strong as the default's priors
POOLING = 10  # answers' worth of pull on a worker's recall, towards the crowd's


class LinearResponse(NamedTuple):
    """An item is one decision, or one for each tag."""

    surprise: np.ndarray  # (item, decision, class) votes for the class, less those it would bring
    root: np.ndarray  # (decision, direction, noise) a square root of the directions' covariance

    @classmethod
    def of(cls, answers: Annotations, beliefs: np.ndarray, n_items: int) -> Self:
        """`answers` and their `beliefs` have a row for each decision of each of `n_items`."""
        k, (item, worker, label) = answers.n_classes, (answers.item, answers.worker, answers.label)
        asked = sparse.csr_array(
            (answers.weight, (item, worker)), (len(beliefs), answers.n_workers)
        )
        met = asked.T @ beliefs
        hits = np.bincount(
            worker * np.int64(k) + label, answers.weight * beliefs[item, label], met.size
        )
        crowd = (hits.reshape(-1, k).sum(axis=0) + 1) / (met.sum(axis=0) + 2)
        recall = (hits.reshape(-1, k) + POOLING * crowd) / (met + POOLING)
        surprise = (answers.vote_counts() - asked @ recall).reshape(n_items, -1, k)

        # The items' scores give the observed information.
        beliefs = beliefs.reshape(surprise.shape)
        scores = np.dstack([beliefs - beliefs.mean(axis=0), beliefs * surprise]).swapaxes(0, 1)
        precision = scores.mT @ scores + np.diag(np.repeat(PRIOR_SCALES, k) ** -2)
        covariance = np.linalg.inv(precision)
        votes = answers.vote_shares().reshape(beliefs.shape)
        pull = np.pad(PULL * (votes - beliefs).mean(axis=0), ((0, 0), (0, k)))[..., None]
        return cls(surprise, np.dstack([np.linalg.cholesky(covariance), covariance @ pull]))

    def log_factors(self, rng: np.random.Generator) -> np.ndarray:
        """What one draw of the directions adds to the log beliefs."""
        noise = rng.standard_normal((len(self.root), self.root.shape[2], 1))
        prevalence, recall = np.hsplit((self.root @ noise)[..., 0], 2)
        return (prevalence + recall * self.surprise).reshape(-1, recall.shape[1])
