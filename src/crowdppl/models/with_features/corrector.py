"""What the models that correct another model's labels have in common."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError, counted
from crowdppl.inference.posterior import Learned, Posterior, Run
from crowdppl.inference.programs.draws import Draws
from crowdppl.models.base import Model, Wrapper
from crowdppl.models.default.calibrated import Calibrated
from crowdppl.models.default.calibrated_one_coin import CalibratedOneCoin
from crowdppl.models.feature_model import FeatureModel
from crowdppl.models.workers import Accuracy
from crowdppl.truth.classes import Classes

CROWD = "crowd"  # the child that is the aggregator's posterior


class Correction(NamedTuple):
    probabilities: np.ndarray
    learned: Learned  # what `combine` needs


@dataclass(frozen=True, eq=False, repr=False)
class Corrector(FeatureModel[Annotations], Wrapper[Annotations]):
    """Fits `aggregator` to the answers, and then corrects its probabilities from the features.

    The methods, the workers, the draws and the likelihood are all the aggregator's.
    """

    methods = Calibrated.methods

    aggregator: Any = None  # a name, a model or a function; left out, the crowd's default

    def __post_init__(self) -> None:
        from crowdppl.models.catalogue import any_model

        FeatureModel.__post_init__(self)
        if self.aggregator is not None:
            object.__setattr__(self, "aggregator", any_model(self.aggregator))
            if self.aggregator.task not in {self.task, None} or isinstance(
                self.aggregator, Corrector
            ):
                raise InputError(f"{self.aggregator.name} is no aggregator of single labels.")
        Wrapper.__post_init__(self)

    @property
    def inner(self) -> Model:
        return self.aggregator or Calibrated()

    def correct(self, alone: Posterior, data: Annotations, seed: int) -> Correction:
        raise NotImplementedError

    def combine(
        self, fitted: Posterior, data: Annotations, new: Annotations, crowd: np.ndarray
    ) -> np.ndarray:
        """Probabilities of new items, from their features and the aggregator's probabilities."""
        raise NotImplementedError

    def adapted(self, data: Annotations, run: Run) -> Self:
        default = Calibrated() if Calibrated().suits(data) else CalibratedOneCoin()
        return replace(self, aggregator=(self.aggregator or default).adapted(data, run))

    def best_method(self, data: Annotations) -> str:
        return self.inner.best_method(data)

    def fit(self, data: Annotations, method: str, run: Run, **options: Any) -> Posterior:
        alone = self.inner.fit(data, method, run, **options)
        alone = replace(alone, probabilities=data.clamp(self.inner.truth(alone, data)))
        correction = self.correct(alone, data, run.seed)
        return Posterior.of_parts({CROWD: alone}, scores=alone.scores, **correction._asdict())

    def crowd_alone(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        """The aggregator's probabilities."""
        return self.inner.truth(posterior.children[CROWD], data)

    def draws(
        self, posterior: Posterior, data: Annotations, seed: int = 0, most: int | None = None
    ) -> Draws:
        return self.inner.draws(posterior.children[CROWD], data, seed, most)

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        crowd = np.tile(self.crowd_alone(posterior, data).mean(axis=0), (new.n_items, 1))
        if new.n_answers:
            crowd = self.inner.predict(posterior.children[CROWD], data, new)
        return self.combine(posterior, data, new, crowd) if new.has_features.any() else crowd

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        return self.inner.outcomes(posterior.children[CROWD], data)

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy | None:
        return self.inner.accuracy(posterior.children[CROWD], data)

    def worker_columns(self, posterior: Posterior, data: Annotations) -> dict[str, np.ndarray]:
        return self.inner.worker_columns(posterior.children[CROWD], data)

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        crowd = self.inner.findings(posterior.children[CROWD], data)
        return [*crowd, *self.decisions(posterior, data)]

    def decisions(self, posterior: Posterior, data: Annotations) -> list[str]:
        before, after = self.crowd_alone(posterior, data), self.truth(posterior, data)
        differs = Classes(data, before).labels != Classes(data, after).labels
        return [f"The features changed {counted(differs[data.is_answered].sum(), 'label')}."]
