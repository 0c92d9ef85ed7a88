"""Models that learn from features."""

from dataclasses import dataclass, field
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from crowdppl.data.basis import Recipe
from crowdppl.data.one_class import OneClass
from crowdppl.errors import InputError, require_whole
from crowdppl.inference.posterior import Arrays, Posterior
from crowdppl.learners.linear import linear_scores
from crowdppl.models.base import Model
from crowdppl.numerics.loop import Solution


@dataclass(frozen=True, eq=False, repr=False)
class FeatureModel[Container: OneClass](Model[Container]):
    """A model that reads `data.design`. A subclass's numeric arguments are never negative."""

    most_items: ClassVar[int | None] = None  # where the method is quadratic by nature
    POSITIVE: ClassVar[tuple[str, ...]] = ()  # arguments that cannot be 0 either

    standardise: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            default, smallest = self.__dataclass_fields__[name].default, name in self.POSITIVE
            if type(default) is int:
                require_whole(name, value, 1, int | np.integer)
            elif type(default) is float and not (
                isinstance(value, Real) and (float(value) > 0 if smallest else float(value) >= 0)
            ):
                bound = "above 0" if smallest else "from 0 up"
                raise InputError(f"{name} must be a number {bound}, not {value!r}.")

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.standardise)

    def refusal(self, data: Container) -> str | None:
        if data.features is None:
            return f"{self.name} needs features. Pass features= (--features)."
        if self.most_items is not None and data.n_items > self.most_items:
            return (
                f"{self.name} compares every pair of items, so it takes at most "
                f"{self.most_items:,}, not {data.n_items:,}. The default model has no such limit."
            )
        return None

    def prepared(self, data: Container) -> Container:
        data = super().prepared(data)
        return data if data.features is None else data.with_design(self.recipe)


@dataclass(frozen=True, eq=False, repr=False)
class Predictor[Container: OneClass](FeatureModel[Container]):
    """A method that learns a function from features to scores, and nothing about workers."""

    def scores(self, fitted: Arrays, data: Container, design: np.ndarray) -> np.ndarray:
        """Scores as (item, class), from the arrays that fitting `data` gave; linear by default."""
        return linear_scores(fitted["weights"], design)

    def link(self, scores: np.ndarray) -> np.ndarray:
        """How scores become probabilities."""
        return softmax(scores, axis=1)

    def result(
        self,
        fitted: Arrays,
        data: Container,
        solution: Solution | None = None,
        scores: np.ndarray | None = None,
    ) -> Posterior:
        """`scores` are those of the fitted items, where they are not the function's."""
        scores = self.scores(fitted, data, data.design) if scores is None else scores
        return Posterior(
            self.link(scores),
            estimates=fitted,
            scores=scores,
            objective=solution and solution.objective,
            n_iter=len(solution.objective) if solution else 0,
            converged=solution is None or solution.converged,
        )

    def predict(self, posterior: Posterior, data: Container, new: Container) -> np.ndarray:
        return self.link(self.scores(posterior.estimates, data, new.design))

    def refusal(self, data: Container) -> str | None:
        if data.has_workers:
            return f"{self.name} takes one set an item. For a crowd's sets, use latent-truth."
        return super().refusal(data)


def zero_weights(data: OneClass) -> np.ndarray:
    """For `linear_scores`, as (feature + 1, class)."""
    return np.zeros((data.design.shape[1] + 1, data.n_classes))
