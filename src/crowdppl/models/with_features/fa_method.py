"""Noise correction by feature augmentation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import credit
from crowdppl.errors import examples
from crowdppl.inference.posterior import Posterior
from crowdppl.models.with_features.relabelling import Relabeller, Task, require_classifier

FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class FAMethod(Relabeller):
    """A `classifier` learns the crowd's labels, and its log probabilities become further features.

    A `combiner` learns the gold labels from them all, and flags the labels that it doubts most, up
    to the crowd's error rate on gold. Both are trained again without those, and relabel them.

    Li and Wang (2020), reconstructed from the abstract: every formula and default is a guess.
    Both learners are logistic regressions unless given.
    """

    name = "fa-method"
    citation = "Li and Wang (2020)"
    reconstructed = True

    combiner: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_classifier("combiner", self.combiner)

    def default_classifier(self, n_items: int, ridge: float = 10.0) -> Any:
        from sklearn.linear_model import LogisticRegression

        has_alpha = "alpha" in LogisticRegression().get_params()  # replaces C in scikit-learn 1.10
        penalty = {"alpha": ridge} if has_alpha else {"C": 1 / ridge}
        return LogisticRegression(max_iter=1000, **penalty)

    def refusal(self, data: Annotations) -> str | None:
        lacking = data.classes.delete(data.gold[data.has_gold & data.has_features])
        if data.features is not None and len(lacking):
            return (
                f"fa-method needs gold labels of every class, on items with features, and there "
                f"is none of {examples(lacking)}. Pass gold= (--gold), or use the default model."
            )
        return super().refusal(data)

    def relabel(self, task: Task, alone: Posterior, data: Annotations) -> np.ndarray:
        crowd, corrected = ~task.is_gold, task.beliefs.copy()
        chances = task.beliefs.copy()
        for fold in task.folds(FOLDS):
            chances[fold & crowd] = self._stack(task, crowd & ~fold, crowd & fold)

        judged = data.has_gold & data.is_answered
        blind = self.inner.predict(alone, data, data.hold_out(gold=True))[judged]
        error_rate = (np.sum(1 - credit(blind, data.gold[judged])) + 1) / (judged.sum() + 2)
        disputed = np.flatnonzero(crowd & (chances.argmax(axis=1) != task.labels))
        doubt_first = disputed[np.argsort(chances[disputed, task.labels[disputed]], kind="stable")]
        flagged = doubt_first[: int(error_rate * crowd.sum())]
        verdict = self._stack(task, crowd & task.unlike(flagged), flagged)
        changed = verdict.argmax(axis=1) != task.beliefs[flagged].argmax(axis=1)
        corrected[flagged[changed]] = verdict[changed]
        return corrected

    def _stack(self, task: Task, train: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Neither learner sees a label of the `wanted` items."""
        n_gold, points = task.is_gold.sum(), task.design[wanted]
        if not len(points):
            return task.beliefs[:0]
        rows = np.vstack([task.design[task.is_gold], points])
        logs = np.log(task.train(train)(rows).clip(1e-3))
        widened = np.hstack([rows, 2 * (logs - logs.mean(axis=1, keepdims=True))])
        combiner = self.default_classifier(n_gold, 1) if self.combiner is None else self.combiner
        return task.train(task.is_gold, combiner, widened[:n_gold])(widened[n_gold:])
