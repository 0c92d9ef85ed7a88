"""Any model of single labels, run once a tag."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, NoReturn, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.draws import Draws, Measure, ProgramDraws
from crowdppl.inference.programs.tracing import Axes
from crowdppl.models.base import Model, Wrapper
from crowdppl.models.custom import Custom
from crowdppl.models.workers import Accuracy

ONE_AT_A_TIME = "This model is a program of one tag at a time. Use tag-mixture for this."


@dataclass(frozen=True, eq=False, repr=False)
class PerTag(Wrapper[TagAnnotations]):
    """Fits `model` to each tag as a choice between absent and present.

    Every tag's data have the same shapes, so they share one compiled engine. In `Fit.parameters`,
    the sites of tag number 3 are named as in "3: confusion".
    """

    task = "multi-label"

    model: Model
    fitted: tuple[Model, ...] = ()  # the model as it adapted itself to each tag

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            object.__setattr__(self, "model", Custom(self.model))
        object.__setattr__(self, "name", self.model.name)
        super().__post_init__()

    @property
    def inner(self) -> Model:
        return self.model

    def as_program(self) -> NoReturn:
        self.model.as_program()  # which says so if it is no program at all
        raise InputError(ONE_AT_A_TIME)

    def best_method(self, data: TagAnnotations) -> str:
        return self.model.best_method(data.one_tag(0))

    def adapted(self, data: TagAnnotations, run: Run) -> Self:
        tags = map(data.one_tag, range(data.n_tags))
        return replace(self, fitted=tuple(self.model.adapted(x, Run(run.seed)) for x in tags))

    def fit(self, data: TagAnnotations, method: str, run: Run, **options: Any) -> Posterior:
        parts, start = {}, run.beliefs
        for tag, model in enumerate(self.fitted):
            one = data.one_tag(tag)
            beliefs = None if start is None else data.single_probabilities(start[:, tag])
            part = model.fit(one, method, run._replace(beliefs=beliefs), **options)
            parts[str(tag)] = replace(part, probabilities=one.clamp(model.truth(part, one)))
        scores = [np.diff(part.scores) for part in parts.values() if part.scores is not None]
        return Posterior.of_parts(
            parts,
            probabilities=_presence([np.asarray(part.probabilities) for part in parts.values()]),
            scores=np.hstack(scores) if scores else None,
        )

    def _parts(
        self, posterior: Posterior, data: TagAnnotations
    ) -> Iterator[tuple[int, Model, Posterior, Annotations]]:
        for tag, model in enumerate(self.fitted):
            yield tag, model, posterior.children[str(tag)], data.one_tag(tag)

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        parts = self._parts(posterior, data)
        return _presence([model.predict(x, one, new.one_tag(tag)) for tag, model, x, one in parts])

    def outcomes(self, posterior: Posterior, data: TagAnnotations) -> np.ndarray:
        parts = self._parts(posterior, data)
        return np.mean([model.outcomes(x, one) for _, model, x, one in parts], axis=0)

    def accuracy(self, posterior: Posterior, data: TagAnnotations) -> Accuracy | None:
        """The mean over the tags, where each holds its workers' accuracy as a Beta."""
        if not all("accuracy" in part.factors for part in posterior.children.values()):
            return None
        means = np.array([part.estimates["accuracy"] for part in posterior.children.values()])
        worth = np.array([x.factors["accuracy"].sum(axis=1) for x in posterior.children.values()])
        variance = np.sum(means * (1 - means) / (worth + 1), axis=0) / len(means) ** 2
        return Accuracy.of(means.mean(axis=0), variance)

    def draws(
        self, posterior: Posterior, data: TagAnnotations, seed: int = 0, most: int | None = None
    ) -> Draws:
        parts = self._parts(posterior, data)
        return DrawsByTag(
            data, [model.draws(x, one, seed + tag, most) for tag, model, x, one in parts]
        )


def _presence(by_tag: Sequence[np.ndarray]) -> np.ndarray:
    return np.column_stack([x[:, 1] / x.sum(axis=1) for x in by_tag])


@dataclass(frozen=True, eq=False)
class DrawsByTag(Draws[TagAnnotations]):
    """Tags are independent here, so log-likelihoods add up. Measures of workers are averaged."""

    data: TagAnnotations
    parts: Sequence[Draws]

    def sites(self) -> dict[str, tuple[Axes, np.ndarray]]:
        """One array a site, with an axis for the tags; unless they differ in it."""
        by_tag, sites = [part.sites() for part in self.parts], {}
        for name, (axes, first) in reduce(or_, by_tag).items():
            values = {tag: one[name][1] for tag, one in enumerate(by_tag) if name in one}
            if [x.shape for x in values.values()] == [first.shape] * len(by_tag):
                sites[name] = ("tag", *axes), np.stack([*values.values()], axis=2)
            else:
                sites |= {f"{tag}: {name}": (axes, x) for tag, x in values.items()}
        return sites

    @property
    def units(self) -> tuple[str, ...]:
        return self.parts[0].units

    def pointwise(self, unit: str, whole: TagAnnotations) -> np.ndarray:
        by_tag = (x.pointwise(unit, whole.one_tag(tag)) for tag, x in enumerate(self.parts))
        return reduce(np.add, by_tag)

    def stacked(self, measure: Measure) -> np.ndarray:
        return np.mean([part.stacked(measure) for part in self.parts], axis=0)

    def gathered(self, measure: Measure, seed: int = 0) -> dict[str, np.ndarray]:
        by_tag = [part.gathered(measure, seed) for seed, part in self._seeded(seed)]
        return {
            name: np.stack([one[name] for one in by_tag], axis=-1)
            for name in by_tag[0]
            if all(name in one for one in by_tag)
        }

    def from_prior(self, count: int, seed: int) -> Self:
        return replace(self, parts=[x.from_prior(count, seed) for seed, x in self._seeded(seed)])

    def with_new_effects(self, count: int, seed: int) -> Self:
        parts = [x.with_new_effects(count, seed) for seed, x in self._seeded(seed)]
        return replace(self, parts=parts)

    @property
    def programs(self) -> list[ProgramDraws]:
        return [program for part in self.parts for program in part.programs]

    def _seeded(self, seed: int) -> Iterator[tuple[int, Draws]]:
        return enumerate(self.parts, seed * len(self.parts))

    def truths(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        by_tag = [part.truths(count, seed) for seed, part in self._seeded(seed)]
        return np.stack([x for x, _ in by_tag], axis=-1), _presence([x for _, x in by_tag])

    def for_new_items(self) -> NoReturn:
        raise InputError(ONE_AT_A_TIME)
