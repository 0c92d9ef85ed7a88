"""A user's NumPyro function as a model, with guards against the usual slips."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from crowdppl.errors import InputError
from crowdppl.inference.loop import chain_keys
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import likelihood_in, sites_of, trace_at
from crowdppl.models.program import Program


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Program):
    function: Callable[[Any], None]

    @property
    def name(self) -> str:  # type: ignore[override]
        return getattr(self.function, "__name__", "custom")

    def program(self, data: Any) -> None:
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

    def prepared(self, data: Any) -> Any:
        data = super().prepared(data)
        return data if data.features is None or data.basis else data.with_design()

    def best_method(self, data: Any) -> str:
        return "svi" if self._has_params(data) else "nuts"

    def _has_params(self, data: Any) -> bool:
        return any(site.kind == "param" for site in sites_of(self, data).values())

    def fit(self, data: Any, method: str, run: Run, **options: Any) -> Posterior:
        if method != "svi" and self._has_params(data):
            raise InputError(
                "Only method='svi' learns a numpyro.param. Use it, or a prior instead."
            )
        posterior = super().fit(data, method, run, **options)
        if not data.n_workers:
            return posterior
        one = {name: x[:1, :1] for name, x in posterior.draws.items()}
        outcomes = self.outcomes(replace(posterior, draws=one), data)
        if outcomes.min() < -1e-4 or abs(outcomes.sum(axis=(1, 2)) - 1).max() > 1e-2:
            raise InputError(
                f"The tables that {self.name} gave to cp.observe are not probabilities: entries "
                "must lie between 0 and 1, and prevalence and each row of confusion must sum to 1."
            )
        return posterior

    def predict(self, posterior: Posterior, data: Any, new: Any) -> np.ndarray:
        if not new.items.equals(data.items) and self._holds_own_items(data):
            raise InputError(
                f"{self.name} holds an array with a row for each fitted item or answer, which "
                "cannot follow new items. Put it in the table, and read it with covariates=."
            )
        return super().predict(posterior, data, new)

    def _holds_own_items(self, data: Any) -> bool:
        """Whether the program closes over an array that is as long as the items or the answers."""

        def density(data: Any) -> Any:
            likelihood, value = likelihood_in(trace_at(self, data, None, chain_keys(0, 1)[0]))
            return likelihood.log_prob(value)

        def lengths(data: Any) -> set[int]:
            return {size for x in jax.make_jaxpr(density)(data).consts for size in np.shape(x)}

        telling = {data.n_items, data.n_answers} - {data.n_workers, len(data.axes.classes), 1, 2}
        held = lengths(data) & telling
        with suppress(
            TypeError, ValueError, IndexError
        ):  # arrays built from the sizes grow with them
            held &= lengths(data.enlarged()[0])
        return bool(held)
