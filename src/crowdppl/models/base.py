"""What every entry of the zoo offers."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from crowdppl.data.soft import as_votes
from crowdppl.errors import InputError, choices
from crowdppl.inference.conjugate.updates import check_table_size
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.priors import to_plain

PRIOR_ANSWERS = 5  # how many answers of a typical worker each worker's record is padded with


class Accuracy(NamedTuple):
    """Each worker's share of right answers."""

    mean: np.ndarray
    beta: np.ndarray | None = None  # (worker, 2) the Beta distribution behind its interval


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A way to turn data into a posterior.

    For each name in `methods`, a subclass has `fit_<name>(data, run, *, options)`.
    """

    name: ClassVar[str] = "Model"
    task: ClassVar[str] = "single-label"
    citation: ClassVar[str] = ""
    reconstructed: ClassVar[bool] = False  # from a description, and not from the source's equations
    is_generative: ClassVar[bool] = False
    methods: ClassVar[tuple[str, ...]]  # the best first
    shared_methods: ClassVar[tuple[str, ...]] = ()  # those that can run over several hosts
    # Sites whose parts can trade places between chains without changing any result.
    exchangeable: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):  # a subclass must never be saved under its parent's name
            cls.name = cls.__name__

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        given = {f.name: (getattr(self, f.name), f.default) for f in fields(self)}
        return {name: value for name, (value, default) in given.items() if value is not default}

    @cached_property
    def settings(self) -> str | None:
        """The arguments as JSON, or None where only code could rebuild them."""
        try:
            return json.dumps({name: to_plain(x) for name, x in self.arguments.items()})
        except TypeError:
            return None

    # Equal models share compiled code.
    def __hash__(self) -> int:
        return hash((type(self), self.settings or id(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or type(other) is not type(self):
            return False
        return self is other or (self.settings is not None and self.settings == other.settings)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{type(self).__name__}({arguments})"

    @property
    def crowd_model(self) -> "Model":
        """The model of the answers, which is another only where this one builds on it."""
        return self

    def objection(self, data: Any) -> str | None:
        """Why the model cannot fit these data, if it cannot."""
        return None

    def suits(self, data: Any) -> bool:
        """Whether it should be the default for these data."""
        return not self.objection(data)

    def prepared(self, data: Any) -> Any:
        """The data as the model reads them, such as with a design matrix."""
        return as_votes(data)

    def adapted(self, data: Any, run: Run) -> "Model":
        """The model with any arguments that it estimates from the data filled in."""
        return self

    def is_exchangeable(self, site: str) -> bool:
        return site in self.exchangeable

    def best_method(self, data: Any) -> str:
        """The method to use when the user names none."""
        return self.methods[0]

    def checked_method(self, method: str, options: Mapping[str, Any]) -> str:
        """Refuse a method that the model lacks, or an option that the method does not take."""
        if method not in self.methods:
            raise InputError(
                f"{self.name} has no method {method!r}. {choices(method, self.methods)}"
            )
        signature = inspect.getfullargspec(self._engine(method))
        for name in () if signature.varkw else options.keys() - signature.kwonlyargs:
            takes = choices(name, signature.kwonlyargs) if signature.kwonlyargs else "It has none."
            raise InputError(f"{self.name} by {method} has no option {name!r}. {takes}")
        return method

    def _engine(self, method: str) -> Callable[..., Posterior]:
        return getattr(self, f"fit_{method.replace('-', '_')}")

    def fit(self, data: Any, method: str, run: Run, **options: Any) -> Posterior:
        """Run one of `methods`."""
        return self._engine(method)(data, run, **options)

    def predict(self, posterior: Posterior, data: Any, new: Any) -> np.ndarray:
        """Probabilities for `new`, which is aligned to the fitted `data`."""
        raise NotImplementedError

    def findings(self, posterior: Posterior, data: Any) -> list[str]:
        """What the model decided for itself, for `Fit.diagnose`."""
        return []

    def decisions(self, posterior: Posterior, data: Any) -> list[str]:
        """The findings that matter enough to stand in a fit's summary."""
        return []

    def outcomes(self, posterior: Posterior, data: Any) -> np.ndarray:
        """Each worker's chance of each true class and response, as (worker, class, response).

        Without a model of workers this is their record against the fitted probabilities.
        """
        data, probabilities = (
            data.single_labels(),
            data.single_probabilities(posterior.probabilities),
        )
        # A lone answer only agrees with itself.
        shared = (data.support()["item"] > 1) | data.has_gold
        check_table_size(data, data.n_classes)
        cells = data.worker * data.n_responses + data.label, data.item
        shape = data.n_workers * data.n_responses, data.n_items
        answers = sparse.coo_array((data.weight * shared[data.item], cells), shape)
        counts = (answers @ probabilities).reshape(data.n_workers, data.n_responses, -1)
        pooled = counts.sum(axis=0) + 1e-9
        counts += PRIOR_ANSWERS * pooled / pooled.sum()
        return (counts / counts.sum(axis=(1, 2), keepdims=True)).swapaxes(1, 2)

    def accuracy(self, posterior: Posterior, data: Any) -> Accuracy | None:
        """Workers' accuracy in closed form. Without one, it comes from outcomes and draws."""
        return None

    def worker_columns(self, posterior: Posterior, data: Any) -> dict[str, np.ndarray]:
        """The model's own columns of `Fit.workers`."""
        return {}

    def why_no_program(self) -> str:
        return (
            f"{self.name} is not a generative model, so it has neither draws nor a likelihood. "
            "These have both: dawid-skene, tag-mixture, latent-truth, dirichlet-regression."
        )


def require_two_classes(model: Model, data: Any, instead: str) -> None:
    if data.n_classes != 2:
        raise InputError(
            f"{model.name} is for two classes, and these data have {data.n_classes}. Use {instead}."
        )


def accuracy_of(outcomes: Any) -> Any:
    """The share of a worker's answers, abstentions aside, that are right."""
    answered = outcomes[..., : outcomes.shape[-2]]
    return answered.trace(axis1=-2, axis2=-1) / answered.sum(axis=(-2, -1))
