"""The softmax regression that the programs with features share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.basis import KERNEL_AMPLITUDE, Recipe
from crowdppl.inference.gradient import lbfgs
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values
from crowdppl.models.feature_model import FeatureModel
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Regression(FeatureModel, Program):
    """A program whose class probabilities are a softmax of linear or kernel features."""

    POSITIVE = ("width",)
    methods: ClassVar[tuple[str, ...]] = ("svi", "em", "nuts", "lbfgs")

    kernel: str = "linear"  # or "rbf"
    width: float = 1.0  # of that kernel, in typical distances between items
    landmarks: int = 300
    weights: Prior = None
    intercept: Prior = None

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.standardise, self.kernel, self.width, self.landmarks)

    def __call__(self, data: Any) -> None:
        super().__call__(self.prepared(data))

    def fit_em(self, data: Any, run: Run, *, max_iter: int = 300, tol: float = 1e-5) -> Posterior:
        run = run._replace(beliefs=self.anchor(data, run))
        return lbfgs.find_mode(self, data, run, max_iter=max_iter, tol=tol, by_em=True)


@dataclass(frozen=True, eq=False, repr=False)
class ShrunkRegression(Regression):
    """A regression that learns the `scale` of its weights, so that useless features fade.

    A mode would inflate the scale and memorise the labels, so `em` and `lbfgs` hold it at its
    prior's own scale.
    """

    SPREAD: ClassVar[float]  # the prior scale of an item's scores

    scale: Prior = None

    def prior_scale(self, data: Any) -> float:
        is_linear = self.kernel == "linear"
        return self.SPREAD / (data.design.shape[1] ** 0.5 if is_linear else KERNEL_AMPLITUDE)

    def shrunk_probabilities(self, data: Any) -> Array:
        return class_probabilities(data, sample("scale", dist.HalfNormal(self.prior_scale(data))))

    def starts(self, data: Any, run: Run, chains: int) -> list[Values]:
        if self.scale is not None or "scale" in run.values:
            return super().starts(data, run, chains)
        held = np.array(self.prior_scale(data) / 2)
        return [{**x, "scale": held} for x in replace(self, scale=held).starts(data, run, chains)]

    def fit(self, data: Any, method: str, run: Run, **options: Any) -> Posterior:
        if self.scale is not None or method not in {"em", "lbfgs"}:
            return super().fit(data, method, run, **options)
        held = np.array(self.prior_scale(data))
        posterior = replace(self, scale=held).fit(data, method, run, **options)
        return replace(posterior, estimates={**posterior.estimates, "scale": held})


def class_probabilities(data: Any, scale: Any = 1.0) -> Array:
    """Softmax regression with the sites `weights` and `intercept`, as (item, class)."""
    with plate("class/intercept", data.n_classes):
        intercept = sample("intercept", dist.Normal(0, 2))
    with plate("feature", data.design.shape[1], dim=-2), plate("class", data.n_classes, dim=-1):
        weights = sample("weights", dist.Normal(0, 1))
    return jax.nn.softmax(data.design @ (scale * weights) + intercept)
