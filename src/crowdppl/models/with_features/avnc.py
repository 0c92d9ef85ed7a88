"""Adaptive voting noise correction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, entr

from crowdppl.data.annotations import Annotations
from crowdppl.inference.posterior import Posterior
from crowdppl.models.with_features.relabelling import Relabeller, Task
from crowdppl.models.workers import accuracy_of


@dataclass(frozen=True, eq=False, repr=False)
class AVNC(Relabeller):
    """Cross-validation flags the labels that a classifier most often and most surely disputes.

    Their number lies between the errors expected of the crowd and of a single worker. One
    classifier a round, trained on the labels that the round upheld, then votes on them.

    Zhang, Sheng, Li and Wu (2018). The workers' accuracy comes from the aggregator, not from the
    truth, and a tree with large leaves stands in for C4.5.
    """

    name = "avnc"
    citation = "Zhang, Sheng, Li and Wu (2018)"

    rounds: int = 5
    folds: int = 10

    def default_classifier(self, n_items: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(max_depth=8, min_samples_leaf=int(n_items**0.5 / 2) + 1)

    def bounds(self, rows: np.ndarray, alone: Posterior, data: Annotations) -> tuple[int, int]:
        """The fewest and the most labels to flag among these items."""
        if not data.reveals_accuracy:
            return 0, 0
        support, outcomes = data.support(), self.inner.outcomes(alone, data)
        accuracy = np.average(np.nan_to_num(accuracy_of(outcomes)), weights=support["worker"])
        votes = np.round(support["item"][rows]).astype(int) // 2 * 2 + 1
        by_vote = bdtr(votes // 2, votes, min(accuracy, 1)).sum()
        most = int(len(rows) * (1 - accuracy))
        return min(
            int(by_vote), int(np.sum(1 - self.inner.truth(alone, data)[rows].max(axis=1))), most
        ), most

    def relabel(self, task: Task, alone: Posterior, data: Annotations) -> np.ndarray:
        held_out = np.empty((self.rounds, *task.beliefs.shape))
        for chances in held_out:
            for fold in task.folds(max(self.folds, 2)):
                chances[fold] = task.train(~fold)(task.design[fold])
        upheld = (held_out.argmax(axis=2) == task.labels) | task.is_gold
        disputes, doubt = np.sum(~upheld, axis=0), entr(held_out).sum(axis=(0, 2))
        fewest, most = self.bounds(task.rows[~task.is_gold], alone, data)
        count = np.clip(np.sum(disputes >= self.rounds / 2), fewest, most)
        flagged = np.lexsort((task.rng.random(len(doubt)), doubt, -disputes, task.is_gold))[:count]
        corrected = task.beliefs.copy()
        if count:
            others = task.unlike(flagged)
            chances = np.array([task.train(x & others)(task.design[flagged]) for x in upheld])
            votes = np.eye(chances.shape[2])[chances.argmax(axis=2)].sum(axis=0)
            verdict = (votes + chances.mean(axis=0)) / (self.rounds + 1)
            agreed = votes.max(axis=1) >= self.rounds // 2
            changed = agreed & (verdict.argmax(axis=1) != task.beliefs[flagged].argmax(axis=1))
            corrected[flagged[changed]] = verdict[changed]
        return corrected
