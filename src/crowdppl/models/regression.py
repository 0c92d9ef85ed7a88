"""The softmax regression that the programs with features share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro import plate, sample

from crowdppl.data.basis import KERNEL_AMPLITUDE, Recipe
from crowdppl.data.one_class import OneClass
from crowdppl.inference.gradient import lbfgs
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values
from crowdppl.models.feature_model import FeatureModel
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Regression[Container: OneClass](FeatureModel[Container], Program[Container]):
    """A program whose class probabilities are a softmax of linear or kernel features."""

    POSITIVE = ("width",)
    methods: ClassVar[tuple[str, ...]] = ("svi", "em", "nuts", "lbfgs")
    engines = {**Program.engines, "em": lbfgs.em}

    kernel: str = "linear"  # or "rbf"
    width: float = 1.0  # of that kernel, in typical distances between items
    landmarks: int = 300
    weights: Prior = None
    intercept: Prior = None

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.standardise, self.kernel, self.width, self.landmarks)

    def __call__(self, data: Container) -> None:
        super().__call__(self.prepared(data))


@dataclass(frozen=True, eq=False, repr=False)
class ShrunkRegression[Container: OneClass](Regression[Container]):
    """A regression that learns the `scale` of its weights, so that useless features fade.

    A mode would inflate the scale and memorise the labels, so `em` and `lbfgs` hold it at its
    prior's own scale.
    """

    SPREAD: ClassVar[float]  # the prior scale of an item's scores

    scale: Prior = None

    def prior_scale(self, data: Container) -> float:
        is_linear = self.kernel == "linear"
        return self.SPREAD / (data.design.shape[1] ** 0.5 if is_linear else KERNEL_AMPLITUDE)

    def shrunk_probabilities(self, data: Container) -> Array:
        return class_probabilities(data, sample("scale", dist.HalfNormal(self.prior_scale(data))))

    def starting_values(self, data: Container, run: Run) -> Values:
        if self.scale is not None or "scale" in run.values:
            return super().starting_values(data, run)
        held = np.array(self.prior_scale(data) / 2)
        return {**replace(self, scale=held).starting_values(data, run), "scale": held}

    def fit(self, data: Container, method: str, run: Run, **options: Any) -> Posterior:
        if self.scale is not None or method not in {"em", "lbfgs"}:
            return super().fit(data, method, run, **options)
        held = np.array(self.prior_scale(data))
        posterior = replace(self, scale=held).fit(data, method, run, **options)
        return replace(posterior, estimates={**posterior.estimates, "scale": held})


def class_probabilities(data: OneClass, scale: ArrayLike = 1.0) -> Array:
    """Softmax regression with the sites `weights` and `intercept`, as (item, class)."""
    with plate("class/intercept", data.n_classes):
        intercept = sample("intercept", dist.Normal(0, 2))
    with plate("feature", data.design.shape[1], dim=-2), plate("class", data.n_classes, dim=-1):
        weights = sample("weights", dist.Normal(0, 1))
    return jax.nn.softmax(data.design @ (scale * weights) + intercept)
