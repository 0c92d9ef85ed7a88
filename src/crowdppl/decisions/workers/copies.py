"""Workers who repeat each other's answers, told from workers who agree because they are right."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, pdtr, xlogy

from crowdppl.data.agreement import agreement_by_worker, pairs_sharing, shared_items
from crowdppl.data.annotations import Annotations
from crowdppl.models.default import dependence
from crowdppl.models.default.dependence import FEWEST_SHARED, Links
from crowdppl.numerics.arrays import normalise

CLOSE = 0.15  # of the disagreements that two workers' habits alone would give
COPIERS = 0.02  # the share of workers, before their answers are seen
GUESSING = np.array([0.001, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.55, 0.75, 1])
# The share of the disagreements of two independent workers that is left between two who are not.
LEFT_BY_COPIES = np.linspace(0.002, 0.3, 12)
LEFT_BY_OTHERS = np.linspace(0.5, 1, 12)


class Pairings:
    """How often the workers who share enough items differ, and how often their habits would."""

    def __init__(self, data: Annotations) -> None:
        busy = dependence.busiest(data)
        self.data = data
        self.first, self.second, overlap = pairs_sharing(busy, FEWEST_SHARED - 1e-3)
        self.habit = normalise(data.worker_counts() + 0.5)
        self.differing = (overlap - self._entries(shared_items(busy, agreeing=True))).clip(0)
        alike = np.einsum("pr,pr->p", self.habit[self.first], self.habit[self.second])
        self.by_chance = overlap * (1 - alike)

    def _entries(self, matrix: sparse.csr_array) -> np.ndarray:
        return matrix[self.first, self.second] if len(self.first) else np.zeros(0)

    def suspects(self, known: Links) -> Links:
        """The known links, and the pairs who differ far less than this crowd's usual pair."""
        habit = normalise(self.data.worker_counts().sum(axis=0) + 0.5)
        disagreement = (1 - agreement_by_worker(self.data).mean) / (1 - habit @ habit)
        usual = self.by_chance * min(disagreement, 1) + 1e-9
        is_close = self.differing < np.minimum(usual / 2, CLOSE * self.by_chance)
        is_close &= pdtr(self.differing, usual) < 0.05 / self.data.n_workers
        shared = np.where(is_close, 1 - self.differing / usual, 0)
        shared = np.maximum(shared, self._entries(known.matrix(self.data.n_workers)))
        return Links(self.first[shared > 0], self.second[shared > 0], shared[shared > 0])

    def chances(self, suspects: Links, judged: Annotations, right: np.ndarray) -> Links:
        """The suspects, with the chance that one copies the other in place of `shared`.

        `right` is each judged answer's chance of being right, by workers outside its group. Two
        workers who must often be guessing, and yet seldom differ, are copies.
        """
        n_workers, (first, second, _) = self.data.n_workers, suspects
        if not len(first):
            return suspects
        guess = self.habit[judged.worker, judged.label]

        def likelihoods(knowing: np.ndarray) -> list[np.ndarray]:
            logs = (np.log((1 - x) * knowing + x * guess) for x in GUESSING)
            return [np.bincount(judged.worker, judged.weight * x, n_workers) for x in logs]

        # Adversaries who know the truth also agree without copying.
        records = np.maximum(likelihoods(right), likelihoods((1 - right) / (judged.n_classes - 1)))
        record = (records[:, first] + records[:, second]) / 2  # nearly the same answers, twice
        is_suspect = self._entries(suspects.matrix(n_workers)) > 0
        expected = np.outer(1 - (1 - GUESSING) ** 2, self.by_chance[is_suspect])

        def evidence(left: np.ndarray) -> np.ndarray:
            rate = left[:, None, None] * expected
            poisson = xlogy(self.differing[is_suspect], rate) - rate
            return logsumexp(record + poisson, axis=(0, 1))

        partners = np.bincount(np.concatenate([self.first, self.second]))[[first, second]].mean(0)
        log_odds = np.log(COPIERS / partners) + evidence(LEFT_BY_COPIES) - evidence(LEFT_BY_OTHERS)
        return Links(first, second, expit(log_odds))
