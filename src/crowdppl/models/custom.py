"""A user's NumPyro function as a model, with guards against the usual slips."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from crowdppl.data.base import Data
from crowdppl.data.featured import Featured
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import holds_own_items, sites_of
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Program[Data]):
    task = None

    function: Callable[[Any], None]

    @property
    def name(self) -> str:  # type: ignore[override]
        return getattr(self.function, "__name__", "custom")

    def program(self, data: Data) -> None:
        try:
            self.function(data)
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
        if not new.items.equals(data.items) and holds_own_items(self, data):
            raise InputError(
                f"{self.name} holds an array with a row for each fitted item or answer, which "
                "cannot follow new items. Put it in the table, and read it with covariates=."
            )
        return super().predict(posterior, data, new)
