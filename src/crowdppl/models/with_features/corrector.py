"""What the models that correct another model's labels have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError, counted
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.models.base import Accuracy, Model
from crowdppl.models.feature_model import FeatureModel
from crowdppl.models.single_label.calibrated import Calibrated

OWN = "features: "  # marks the extras that are not the aggregator's


@dataclass(frozen=True, eq=False, repr=False)
class Corrector(FeatureModel):
    """Fits `aggregator` to the answers, and then corrects its probabilities from the features.

    The methods, the workers, the draws and the likelihood are all the aggregator's.
    """

    methods = Calibrated.methods

    aggregator: Any = None  # a name, a model or a function; by default `Calibrated`

    def __post_init__(self) -> None:
        from crowdppl.models.catalogue import any_model

        super().__post_init__()
        if self.aggregator is not None:
            object.__setattr__(self, "aggregator", any_model(self.aggregator))
            if self.aggregator.task != self.task or isinstance(self.aggregator, Corrector):
                raise InputError(f"{self.aggregator.name} is no aggregator of single labels.")
        for name in ("methods", "is_generative", "exchangeable"):
            object.__setattr__(self, name, getattr(self.crowd_model, name))

    @property
    def crowd_model(self) -> Model:
        return self.aggregator or Calibrated()

    def correct(self, alone: Posterior, data: Annotations, seed: int) -> tuple[np.ndarray, Arrays]:
        """The corrected probabilities, and what `combine` needs."""
        raise NotImplementedError

    def combine(self, fitted: Posterior, data: Annotations, new: Annotations, crowd: Any) -> Any:
        """Probabilities of new items, from their features and the aggregator's probabilities."""
        raise NotImplementedError

    def adapted(self, data: Annotations, run: Run) -> Self:
        return replace(self, aggregator=self.aggregator and self.aggregator.adapted(data, run))

    def best_method(self, data: Annotations) -> str:
        return self.crowd_model.best_method(data)

    def checked_method(self, method: str, options: Mapping[str, Any]) -> str:
        return self.crowd_model.checked_method(method, options)

    def why_no_program(self) -> str:
        return self.crowd_model.why_no_program()

    def fit(self, data: Annotations, method: str, run: Run, **options: Any) -> Posterior:
        alone = self.crowd_model.fit(data, method, run, **options)
        alone = replace(alone, probabilities=data.clamp(alone.probabilities))
        probabilities, own = self.correct(alone, data, run.seed)
        extras = {name: x for name, x in alone.extras.items() if name != "out_of_fold"}
        extras |= {OWN + name: np.asarray(x) for name, x in own.items()}
        if "out_of_fold" in own:
            extras["out_of_fold"] = extras.pop(OWN + "out_of_fold")
        extras["crowd_alone"] = alone.probabilities
        return replace(alone, probabilities=probabilities, extras=extras)

    def split(self, posterior: Posterior) -> tuple[Posterior, Arrays]:
        """The aggregator's posterior, and the corrector's own arrays."""
        extras = dict(posterior.extras)
        own = {x.removeprefix(OWN): extras.pop(x) for x in [*extras] if x.startswith(OWN)}
        extras.pop("out_of_fold", None)
        return replace(posterior, probabilities=extras.pop("crowd_alone"), extras=extras), own

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        alone = self.split(posterior)[0]
        crowd = np.tile(alone.probabilities.mean(axis=0), (new.n_items, 1))
        if new.n_answers:
            crowd = self.crowd_model.predict(alone, data, new)
        return self.combine(posterior, data, new, crowd) if new.has_features.any() else crowd

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        return self.crowd_model.outcomes(self.split(posterior)[0], data)

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy | None:
        return self.crowd_model.accuracy(self.split(posterior)[0], data)

    def worker_columns(self, posterior: Posterior, data: Annotations) -> dict[str, np.ndarray]:
        return self.crowd_model.worker_columns(self.split(posterior)[0], data)

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        crowd = self.crowd_model.findings(self.split(posterior)[0], data)
        return [*crowd, *self.decisions(posterior, data)]

    def decisions(self, posterior: Posterior, data: Annotations) -> list[str]:
        alone = posterior.extras["crowd_alone"]
        differs = data.decide(alone) != data.decide(posterior.probabilities)
        return [f"The features changed {counted(differs[data.is_answered].sum(), 'label')}."]
