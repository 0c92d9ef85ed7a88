"""A user's NumPyro function as a model, with guards against the usual slips."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.data.featured import Featured
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Program[Data]):
    task = None

    function: Callable[..., None]
    keywords: Mapping[str, Any] | None = None  # for the function, after the data

    def __post_init__(self) -> None:
        if isinstance(bound := self.function, partial) and not bound.args:
            object.__setattr__(self, "function", bound.func)
            object.__setattr__(self, "keywords", bound.keywords | dict(self.keywords or {}))

    @property
    def name(self) -> str:  # type: ignore[override]
        """With its keywords, which tell the fits of a sweep apart."""
        name = getattr(self.function, "__name__", "custom")
        given = [
            f"{key}={str(x) if np.isscalar(x) else '...'}"
            for key, x in (self.keywords or {}).items()
        ]
        return f"{name}({', '.join(given)})" if given else name

    def program(self, data: Data) -> None:
        import jax

        from crowdppl.likelihoods.enumeration import run_enumerated

        if not data.OBSERVABLE:
            raise InputError(
                f"Your own NumPyro function cannot be fitted to {data.task} data, since cp.observe "
                "has no sibling for them. Choose one of their models in cp.zoo()."
            )
        run = partial(self.function, **self.keywords or {})
        try:
            inspect.signature(run).bind(data)
        except TypeError as error:
            raise InputError(f"{self.name} cannot be called with the data: {error}.") from error
        try:
            run_enumerated(run, data) if isinstance(data, Annotations) else run(data)
        except jax.errors.TracerArrayConversionError as error:
            raise InputError(
                f"{self.name} uses NumPy on a traced array. Use jax.numpy, and index your own "
                "arrays as in jnp.asarray(array)[data.worker]."
            ) from error
        except KeyError as error:
            raise InputError(
                f"{self.name} looks up {error}, and the data have the covariates "
                f"{list(data.covariates)}. Read them with cp.read(..., covariates=[...])."
            ) from error
        except AssertionError as error:
            if "unique names" not in str(error):
                raise
            raise InputError(
                f"{self.name} samples a site twice, or calls cp.observe twice."
            ) from error

    def prepared(self, data: Data) -> Data:
        data = super().prepared(data)
        if isinstance(data, Featured) and data.features is not None and not data.basis:
            return data.with_design()
        return data

    def best_method(self, data: Data) -> str:
        return "svi" if self._has_params(self.prepared(data)) else "nuts"

    def _has_params(self, data: Data) -> bool:
        from crowdppl.inference.programs.tracing import sites_of

        return any(site.kind == "param" for site in sites_of(self, data).values())

    def fit(self, data: Data, method: str, run: Run, **options: Any) -> Posterior:
        if method != "svi" and self._has_params(data):
            raise InputError(
                "Only method='svi' learns a numpyro.param. Use it, or a prior instead."
            )
        posterior = super().fit(data, method, run, **options)
        if posterior.probabilities is None or not data.has_workers:
            return posterior
        outcomes = self.outcomes(posterior.with_draws(slice(1), slice(1)), data)
        if outcomes.min() < -1e-4 or abs(outcomes.sum(axis=(1, 2)) - 1).max() > 1e-2:
            raise InputError(
                f"The tables that {self.name} gave to cp.observe are not probabilities: entries "
                "must lie between 0 and 1, and prevalence and each row of confusion must sum to 1."
            )
        return posterior

    def predict(self, posterior: Posterior, data: Data, new: Data) -> np.ndarray:
        from crowdppl.inference.programs.tracing import holds_own_items

        if not new.items.equals(data.items) and holds_own_items(self, data):
            raise InputError(
                f"{self.name} holds an array with a row for each fitted item or answer, which "
                "cannot follow new items. Put it in the table, and read it with covariates=."
            )
        return super().predict(posterior, data, new)


def with_keywords(model: Model, options: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """Give a user's function the options that it names, and return the rest."""
    if not isinstance(model, Custom):
        return model, dict(options)
    _, *names = inspect.signature(model.function).parameters or [None]
    own = {name: x for name, x in options.items() if name in names}
    engines = (inspect.getfullargspec(x).kwonlyargs for x in model.engines.values())
    for name in sorted(own.keys() & set().union(*engines)):
        raise InputError(
            f"{name} is an option of an engine too. Rename that argument of {model.name}, or bind "
            "it with functools.partial."
        )
    bound = replace(model, keywords={**(model.keywords or {}), **own}) if own else model
    return bound, {name: x for name, x in options.items() if name not in own}
