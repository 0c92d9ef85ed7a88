"""Any model of single labels, run once a tag."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.models.custom import Custom
from crowdppl.models.program import Program

BY_SITE = ("estimates", "draws", "factors", "extras")


@dataclass(frozen=True, eq=False, repr=False)
class PerTag(Program):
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

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.model.name

    @property
    def methods(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.model.methods

    @property
    def is_generative(self) -> bool:  # type: ignore[override]
        return self.model.is_generative

    def program(self, data: TagAnnotations) -> None:
        raise InputError(
            f"{self.name} is a program of one tag at a time. Use tag-mixture for this."
        )

    def best_method(self, data: TagAnnotations) -> str:
        return self.model.best_method(data.one_tag(0))

    def checked_method(self, method: str, options: Mapping[str, Any]) -> str:
        return self.model.checked_method(method, options)

    def adapted(self, data: TagAnnotations, run: Run) -> Self:
        models = (
            self.model.adapted(data.one_tag(tag), Run(run.seed)) for tag in range(data.n_tags)
        )
        return replace(self, fitted=tuple(models))

    def fit(self, data: TagAnnotations, method: str, run: Run, **options: Any) -> Posterior:
        parts = []
        for tag, model in enumerate(self.fitted):
            beliefs = (
                None if run.beliefs is None else data.single_probabilities(run.beliefs[:, tag])
            )
            parts.append(
                model.fit(data.one_tag(tag), method, run._replace(beliefs=beliefs), **options)
            )
        sites: dict[str, Any] = {
            group: _join([getattr(part, group) for part in parts]) for group in BY_SITE
        }
        stats = {
            name: np.sum([part.sample_stats[name] for part in parts], axis=0)
            for name in {"lp", "diverging"} & parts[0].sample_stats.keys()
        }
        n_iter = max(part.n_iter for part in parts)
        traces = [
            np.pad(x.objective, (0, n_iter - x.n_iter), "edge")
            for x in parts
            if x.objective is not None
        ]
        scores = [np.diff(part.scores) for part in parts if part.scores is not None]
        return Posterior(
            np.column_stack(
                [part.probabilities[:, 1] / part.probabilities.sum(axis=1) for part in parts]
            ),
            **sites,
            sample_stats=stats,
            scores=np.hstack(scores) if scores else None,
            objective=np.sum(traces, axis=0) if traces else None,
            n_iter=n_iter,
            converged=all(part.converged for part in parts),
        )

    def _parts(
        self, posterior: Posterior, data: TagAnnotations
    ) -> Iterator[tuple[Any, Posterior, Annotations]]:
        for tag, model in enumerate(self.fitted):
            sites: dict[str, Any] = {
                group: _of_tag(getattr(posterior, group), tag) for group in BY_SITE
            }
            probabilities = data.single_probabilities(posterior.probabilities[:, tag])
            yield model, Posterior(probabilities, **sites), data.one_tag(tag)

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        columns = [
            model.predict(part, one, new.one_tag(tag))
            for tag, (model, part, one) in enumerate(self._parts(posterior, data))
        ]
        return np.column_stack([x[:, 1] / x.sum(axis=1) for x in columns])

    def outcomes(self, posterior: Posterior, data: TagAnnotations) -> np.ndarray:
        return np.mean(
            [model.outcomes(*rest) for model, *rest in self._parts(posterior, data)], axis=0
        )

    def accuracy_draws(self, posterior: Posterior, data: TagAnnotations, seed: int) -> np.ndarray:
        parts = enumerate(self._parts(posterior, data))
        return np.mean(
            [model.accuracy_draws(*rest, seed + tag) for tag, (model, *rest) in parts], axis=0
        )

    def draws(self, posterior: Posterior, data: TagAnnotations, seed: int) -> dict[str, np.ndarray]:
        parts = enumerate(self._parts(posterior, data))
        return _join([model.draws(*rest, seed + tag) for tag, (model, *rest) in parts])

    def n_draws(self, posterior: Posterior) -> int:
        return super().n_draws(replace(posterior, factors=_of_tag(posterior.factors, 0)))

    def axes(self, data: TagAnnotations) -> dict[str, tuple[str | None, ...]]:
        return _join([self._program(0).axes(data.one_tag(0))] * data.n_tags)

    def labelled(
        self, draws: Mapping[str, np.ndarray], data: TagAnnotations
    ) -> dict[str, tuple[tuple, np.ndarray]]:
        """One array a site, with an axis for the tags; unless its shape differs between them."""
        by_tag, sites = [_of_tag(draws, tag) for tag in range(data.n_tags)], {}
        for name, (axes, first) in self._program(0).labelled(by_tag[0], data.one_tag(0)).items():
            if all(one[name].shape == first.shape for one in by_tag):
                sites[name] = ("tag", *axes), np.stack([one[name] for one in by_tag], axis=2)
            else:
                sites |= _join([{name: (axes, one[name])} for one in by_tag])
        return sites

    def best_unit(self, data: TagAnnotations) -> str:
        return self._program(0).best_unit(data.one_tag(0))

    def tag_correlation(self, posterior: Posterior, data: TagAnnotations) -> np.ndarray:
        return np.eye(data.n_tags)

    def is_exchangeable(self, site: str) -> bool:
        return self.model.is_exchangeable(site.partition(": ")[2])

    def log_likelihood(
        self, draws: Mapping[str, np.ndarray], data: Any, unit: str, whole: Any = None
    ) -> np.ndarray:
        """Tags are independent here, so their log-likelihoods add up."""
        whole = whole or data

        def of_tag(tag: int) -> np.ndarray:
            # Items on which this tag was never asked must keep their place among the units.
            units = whole.one_tag(tag) if unit == "answer" else whole
            return self._program(tag).log_likelihood(
                _of_tag(draws, tag), data.one_tag(tag), unit, units
            )

        return reduce(np.add, map(of_tag, range(data.n_tags)))

    def _program(self, tag: int) -> Any:
        return self.fitted[tag]


def _join[Value](by_tag: list[Mapping[str, Value]]) -> dict[str, Value]:
    return {f"{tag}: {name}": x for tag, sites in enumerate(by_tag) for name, x in sites.items()}


def _of_tag(sites: Mapping[str, np.ndarray], tag: int) -> dict[str, np.ndarray]:
    prefix = f"{tag}: "
    return {name.removeprefix(prefix): x for name, x in sites.items() if name.startswith(prefix)}
