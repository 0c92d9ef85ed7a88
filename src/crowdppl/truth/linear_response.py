"""The doubt that a variational fit leaves out, about how common and how hard each class is.

A rare class that workers overcall looks much like a common one that they miss. Mean field takes the
workers and the truth for independent, so it sees little of that ridge, and a point estimate sees
none. Laplace's method at the fit's own beliefs restores it, in two directions a class: its log
prevalence, and the log odds that the crowd recognises it. Priors and pooling hold a fit back along
the same ridge, so two steps count as further doubt: Newton's on the answers alone, and one towards
the vote's shares.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations

PRIOR_SCALES = 2.0, 1.0  # of the two directions, in log odds
PULL = 100  # items' worth; about as strong as the default's prior on the prevalence


class LinearResponse(NamedTuple):
    """An item is one decision, or one for each tag."""

    surprise: np.ndarray  # (item, decision, class) votes for the class, less those it would bring
    root: np.ndarray  # (decision, direction, noise) a square root of the directions' covariance

    @classmethod
    def of(
        cls, answers: Annotations, beliefs: np.ndarray, outcomes: np.ndarray, n_items: int
    ) -> Self:
        """`answers` and their `beliefs` have a row for each decision of each of `n_items`.

        `outcomes` is each worker's chance of each true class and response, under the same fit.
        """
        k, cells = answers.n_classes, (answers.item, answers.worker)
        asked = sparse.csr_array((answers.weight, cells), (len(beliefs), answers.n_workers))
        recall = np.einsum("wkk->wk", outcomes[..., :k]) / (outcomes[..., :k].sum(axis=2) + 1e-30)
        surprise = (answers.vote_counts() - asked @ recall).reshape(n_items, -1, k)
        excess = beliefs.mean(axis=0) - outcomes[0].sum(axis=1)

        # The items' scores give the gradient, and the observed information.
        beliefs = beliefs.reshape(surprise.shape)
        scores = np.dstack([beliefs - beliefs.mean(axis=0) + excess, beliefs * surprise])
        scores = scores.swapaxes(0, 1)
        covariance = np.linalg.inv(scores.mT @ scores + np.diag(np.repeat(PRIOR_SCALES, k) ** -2))
        votes = answers.vote_shares().reshape(beliefs.shape)
        pull = np.pad(PULL * (votes - beliefs).mean(axis=0), ((0, 0), (0, k)))
        steps = covariance @ np.dstack([scores.sum(axis=1), pull])
        return cls(surprise, np.dstack([np.linalg.cholesky(covariance), steps]))

    def log_factors(self, rng: np.random.Generator) -> np.ndarray:
        """What one draw of the directions adds to the log beliefs."""
        noise = rng.standard_normal((len(self.root), self.root.shape[2], 1))
        prevalence, recall = np.hsplit((self.root @ noise)[..., 0], 2)
        return (prevalence + recall * self.surprise).reshape(-1, recall.shape[1])
