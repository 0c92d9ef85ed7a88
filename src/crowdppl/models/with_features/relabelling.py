"""What AVNC and the FA-method share: hard labels, and any scikit-learn classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.basis import row_groups
from crowdppl.data.one_class import top_classes
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Learned, Posterior
from crowdppl.models.with_features.corrector import Correction, Corrector

type Trained = Callable[[np.ndarray], np.ndarray]  # rows of a design -> class probabilities

# A file cannot hold a classifier, so a fit trains its own when it first predicts.
_FINAL_CLASSIFIERS: WeakKeyDictionary[Posterior, Trained] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Relabelled(Learned):
    """What the final classifier is trained from."""

    corrected: np.ndarray  # (item, class)
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Relabeller(Corrector):
    """Flags suspect labels and replaces them, even where that does harm.

    An item without answers, fitted or new, is labelled by the classifier trained on the result.
    A new item with answers keeps the aggregator's probabilities.
    """

    classifier: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_classifier("classifier", self.classifier)

    def default_classifier(self, n_items: int) -> Any:
        raise NotImplementedError

    def relabel(self, task: "Task", alone: Posterior, data: Annotations) -> np.ndarray:
        """New probabilities for the task's items."""
        raise NotImplementedError

    def _task(self, data: Annotations, probabilities: np.ndarray, seed: int) -> "Task":
        rows = np.flatnonzero(data.has_features & (data.is_answered | data.has_gold))
        classifier = (
            self.default_classifier(len(rows)) if self.classifier is None else self.classifier
        )
        return Task(classifier, data, rows, probabilities[rows], seed)

    def correct(self, alone: Posterior, data: Annotations, seed: int) -> Correction:
        probabilities = self.inner.truth(alone, data).copy()
        task = self._task(data, probabilities, seed)
        if len(task.rows) > 1:
            probabilities[task.rows] = self.relabel(task, alone, data)[:, task.columns]
        own = Relabelled(data.clamp(probabilities), seed)
        if (rows := _only_features(data)).any():
            probabilities[rows] = self._final_classifier(own, data)(data.design[rows])
        return Correction(probabilities, own)

    def combine(
        self, fitted: Posterior, data: Annotations, new: Annotations, crowd: np.ndarray
    ) -> np.ndarray:
        crowd = np.array(crowd)
        if (rows := _only_features(new)).any():
            if fitted not in _FINAL_CLASSIFIERS:
                _FINAL_CLASSIFIERS[fitted] = self._final_classifier(fitted.found(Relabelled), data)
            crowd[rows] = _FINAL_CLASSIFIERS[fitted](new.design[rows])
        return crowd

    def _final_classifier(self, own: Relabelled, data: Annotations) -> Trained:
        task = self._task(data, own.corrected, own.seed)
        trained, columns = task.train(np.ones(len(task.rows), bool)), task.columns
        return lambda points: trained(points)[:, columns]


def _only_features(data: Annotations) -> np.ndarray:
    return data.has_features & ~data.is_answered & ~data.has_gold


def require_classifier(name: str, given: Any) -> None:
    if not (given is None or (hasattr(given, "fit") and not isinstance(given, type))):
        raise InputError(f"{name} takes a scikit-learn classifier, such as SVC(), not {given!r}.")


class Task:
    """The items that have both features and a label, ready for a classifier."""

    def __init__(
        self, classifier: Any, data: Annotations, rows: np.ndarray, beliefs: np.ndarray, seed: int
    ) -> None:
        # Classifiers break ties by position, so classes are ordered by their beliefs, not names.
        order = np.lexsort(beliefs[:1000].round(2)) if len(rows) else np.arange(data.n_classes)
        beliefs, self.columns = beliefs[:, order], order.argsort()
        self.classifier, self.rows, self.beliefs = classifier, rows, beliefs
        self.design, self.is_gold = data.design[rows], data.has_gold[rows]
        self.rng, self.group = np.random.default_rng(seed), row_groups(data.design)[rows]
        self.labels = (top_classes(beliefs) * (1 + self.rng.random(beliefs.shape))).argmax(axis=1)

    def folds(self, count: int) -> list[np.ndarray]:
        """Masks of a new random split, in which duplicates stay together."""
        fold = (self.rng.permutation(self.group.max() + 1) % count)[self.group]
        return [fold == held for held in np.unique(fold)]

    def unlike(self, chosen: np.ndarray) -> np.ndarray:
        """Mark the items that are neither chosen nor duplicates of any that are."""
        return ~np.isin(self.group, self.group[chosen])

    def train(self, rows: np.ndarray, classifier: Any = None, design: Any = None) -> Trained:
        """A fresh classifier, trained on the masked items."""
        from sklearn.base import clone
        from sklearn.utils import get_tags

        k, labels = self.beliefs.shape[1], self.labels[rows]
        if len(present := np.unique(labels)) < 2:
            only = np.eye(k)[present].sum(axis=0) + (len(present) == 0) / k
            return lambda points: np.tile(only, (len(points), 1))
        learner = clone(self.classifier if classifier is None else classifier, safe=False)
        for name, value in getattr(learner, "get_params", dict)().items():
            if name.endswith("random_state") and value is None:
                learner.set_params(**{name: int(self.rng.integers(2**31))})
        design, least = self.design[rows] if design is None else design, None
        if hasattr(learner, "__sklearn_tags__") and get_tags(learner).input_tags.positive_only:
            least = design.min(axis=0)

        def accepted(points: np.ndarray) -> np.ndarray:
            return points if least is None else np.maximum(points - least, 0)

        learner.fit(accepted(design), labels)
        if not hasattr(learner, "predict_proba"):
            return lambda points: np.eye(k)[np.asarray(learner.predict(accepted(points)), int)]
        return lambda points: learner.predict_proba(accepted(points)) @ np.eye(k)[present]
