"""What every entry of the zoo offers."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.data.soft import as_votes
from crowdppl.errors import InputError, choices
from crowdppl.inference.posterior import Engine, Posterior, Run
from crowdppl.models.workers import Accuracy, observed_outcomes

if TYPE_CHECKING:
    from crowdppl.inference.programs.draws import Draws
    from crowdppl.inference.programs.tracing import Program

# By task, to suggest where the models of classes will not do.
GENERATIVE: Mapping[str | None, str] = {
    "span": "bsc, hmm-crowd",
    "text": "mas",
    "open": "mas",
    "box": "box-detection",
    "mask": "staple",
}


@dataclass(frozen=True, eq=False, repr=False)
class Model[Container: Data]:
    """A way to turn data into a posterior, and a posterior into the truth.

    Each of its `methods` is one of its family's `engines`, or else an algorithm of its own, written
    as `fit_<method>(data, run, *, options)`.
    """

    name: ClassVar[str] = "Model"
    task: ClassVar[str | None] = "single-label"  # None for any
    citation: ClassVar[str] = ""
    reconstructed: ClassVar[bool] = False  # from a description, and not from the source's equations
    is_generative: ClassVar[bool] = False
    methods: ClassVar[tuple[str, ...]]  # the best first
    shared_methods: ClassVar[tuple[str, ...]] = ()  # those that can run over several hosts
    engines: ClassVar[Mapping[str, Engine]] = {}
    # Sites whose parts can trade places between chains without changing any result.
    exchangeable: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):  # a subclass must never be saved under its parent's name
            cls.name = cls.__name__

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        given = {f.name: (getattr(self, f.name), f.default) for f in fields(self)}
        return {name: value for name, (value, default) in given.items() if value is not default}

    @cached_property
    def _settings(self) -> str | None:
        """The arguments as JSON, or None where only code could rebuild them."""
        if not self.arguments:
            return "{}"
        from crowdppl.models.priors import to_plain

        try:
            return json.dumps({name: to_plain(x) for name, x in self.arguments.items()})
        except TypeError:
            return None

    # Equal models share compiled code.
    def __hash__(self) -> int:
        return hash((type(self), self._settings or id(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or type(other) is not type(self):
            return False
        return self is other or (self._settings is not None and self._settings == other._settings)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{type(self).__name__}({arguments})"

    # Before a fit.

    def refusal(self, data: Container) -> str | None:
        """Why the model cannot fit these data, if it cannot."""
        return None

    def suits(self, data: Container) -> bool:
        """Whether it should be the default for these data."""
        return not self.refusal(data)

    def prepared(self, data: Container) -> Container:
        """The data as the model reads them, such as with a design matrix."""
        return as_votes(data)

    def adapted(self, data: Container, run: Run) -> "Model":
        """The model with any arguments that it estimates from the data filled in."""
        return self

    def best_method(self, data: Container) -> str:
        """The method to use when the user names none."""
        return self.methods[0]

    def engine(self, method: str) -> Callable[..., Posterior]:
        """One of `methods`, as a function of the data, a `Run` and its options."""
        if method not in self.methods:
            known = choices(method, self.methods)
            raise InputError(f"{self.name} has no method {method!r}. {known}")
        own = getattr(self, f"fit_{method.replace('-', '_')}", None)
        return own or partial(self.engines[method], self)

    def fit(self, data: Container, method: str, run: Run, **options: Any) -> Posterior:
        return self.engine(method)(data, run, **options)

    # After it.

    def truth(self, posterior: Posterior, data: Container) -> np.ndarray:
        """By item: probabilities of a discrete truth, or draws of a continuous one."""
        if posterior.probabilities is None:
            return self.predict(posterior, data, data)
        return posterior.probabilities

    def predict(self, posterior: Posterior, data: Container, new: Container) -> np.ndarray:
        """The `truth` of `new`, which is aligned to the fitted `data`."""
        raise NotImplementedError

    def as_program(self) -> "Program":
        """The NumPyro program behind a generative model."""
        others = GENERATIVE.get(
            self.task, "dawid-skene, tag-mixture, latent-truth, dirichlet-regression"
        )
        raise InputError(
            f"{self.name} is not a generative model, so it has neither draws nor a likelihood. "
            f"For both, fit one such as: {others}."
        )

    def draws(
        self, posterior: Posterior, data: Container, seed: int = 0, most: int | None = None
    ) -> "Draws":
        """Draws from a generative model's posterior, thinned to about `most` at most."""
        from crowdppl.inference.programs.draws import ProgramDraws

        return ProgramDraws.of(self.as_program(), data, posterior, seed, most)

    def draw_truth(
        self, posterior: Posterior, data: Container, count: int, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Joint draws of a truth that has no fixed shape, and so no place in the program."""
        return None

    def coordinates(self, data: Container) -> dict[str, pd.Index]:
        """The names along each axis that a site can have."""
        return data.coordinates()

    def findings(self, posterior: Posterior, data: Container) -> list[str]:
        """What the model decided for itself, for `Fit.diagnose`."""
        return []

    def decisions(self, posterior: Posterior, data: Container) -> list[str]:
        """The findings that matter enough to stand in a fit's summary."""
        return []

    # Its workers, where they choose among classes or tags.

    def outcomes(self, posterior: Posterior, data: Any) -> np.ndarray:
        """Each worker's chance of each true class and response, as (worker, class, response)."""
        return observed_outcomes(data, self.truth(posterior, data))

    def accuracy(self, posterior: Posterior, data: Container) -> Accuracy | None:
        """Workers' accuracy, where there is a shorter way to it than through `outcomes`."""
        return None

    def worker_columns(self, posterior: Posterior, data: Container) -> dict[str, np.ndarray]:
        """The model's own columns of `Fit.workers`."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper[Container: Data](Model[Container]):
    """A model that builds on another, and holds its posteriors as `Posterior.children`."""

    @property
    def inner(self) -> Model:
        raise NotImplementedError

    def __post_init__(self) -> None:
        for name in ("methods", "is_generative", "exchangeable"):
            object.__setattr__(self, name, getattr(self.inner, name))

    def engine(self, method: str) -> Callable[..., Posterior]:
        """The inner model's, whose options `fit` hands on."""
        return self.inner.engine(method)

    def as_program(self) -> "Program":
        return self.inner.as_program()


def check_options(model: Model, method: str, options: Mapping[str, object]) -> None:
    """Refuse a method that the model lacks, or an option that the method does not take."""
    signature = inspect.getfullargspec(model.engine(method))
    for name in () if signature.varkw else options.keys() - signature.kwonlyargs:
        takes = choices(name, signature.kwonlyargs) if signature.kwonlyargs else "It has none."
        raise InputError(f"{model.name} by {method} has no option {name!r}. {takes}")


def require_two_classes(model: Model, data: Annotations, instead: str) -> None:
    if data.n_classes != 2:
        raise InputError(
            f"{model.name} is for two classes, and these data have {data.n_classes}. Use {instead}."
        )
