"""Programs of tag sets, and those among them that EM and mean field can fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import jax
import numpy as np
import numpyro
from jax import Array

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference import coordinate_ascent, expected_counts
from crowdppl.inference.conjugate import MAX_TABLE_ENTRIES, Statistics
from crowdppl.inference.expected_counts import Factors, Problem, Sweep
from crowdppl.inference.kernels import pad
from crowdppl.inference.likelihood import SITE, safe_log
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import Values, sites_of
from crowdppl.inference.tag_likelihoods import TagResponses
from crowdppl.models.conjugate import NotConjugateError, read_priors, require_modes
from crowdppl.models.program import Program

# The chance of (no tick, tick) given (absent, present): a worker is right four times in five.
TICK_PRIOR = np.array([[4.0, 1.01], [1.01, 4.0]])


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateTagProgram(Program):
    """A program whose sites are Dirichlet or Beta, and whose likelihood is built from their logs."""

    task = "multi-label"
    methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "nuts", "svi")

    @staticmethod
    def likelihood(data: TagAnnotations, logs: Statistics) -> TagResponses:
        """The answers' distribution, from each site's log probabilities and the `structure`."""
        raise NotImplementedError

    @staticmethod
    def pool(priors: Factors, counts: Statistics) -> Factors:
        """The priors for the next sweep."""
        return priors

    def structure(self, data: TagAnnotations) -> dict[str, np.ndarray]:
        """Arrays that say how the tags hang together."""
        return {}

    def first_statistics(self, data: TagAnnotations, beliefs: np.ndarray) -> dict[str, np.ndarray]:
        """Starting logs for any site that must not start even."""
        return {}

    def observe(self, data: TagAnnotations, **sites: Array) -> None:
        logs = {name: safe_log(value) for name, value in sites.items()}
        numpyro.sample(SITE, self.likelihood(data, logs | self.structure(data)), obs=data.label)

    def priors(self, data: TagAnnotations) -> tuple[Factors, dict[str, np.ndarray]]:
        """Each random site's prior and each fixed site's logs, with a row for every worker."""

        def for_everyone(array: np.ndarray) -> np.ndarray:
            return np.broadcast_to(array, (data.n_workers, *array.shape[1:]))

        shared, by_worker, fixed, fixed_by_worker = read_priors(self, data)
        return shared | jax.tree.map(for_everyone, by_worker), fixed | jax.tree.map(
            for_everyone, fixed_by_worker
        )

    def best_method(self, data: TagAnnotations) -> str:
        try:
            if self.arguments:
                self.adapted(data, Run()).priors(data)
        except NotConjugateError:
            return "nuts"
        return self.methods[0]

    def fit_em(
        self, data: TagAnnotations, run: Run, *, max_iter: int = 1000, tol: float = 1e-3
    ) -> Posterior:
        require_modes(self.priors(data)[0])
        return replace(self._ascend(coordinate_ascent.em, data, run, max_iter, tol), factors={})

    def fit_mean_field(
        self,
        data: TagAnnotations,
        run: Run,
        *,
        max_iter: int = 1000,
        tol: float = 1e-3,
        first_order: bool = False,
    ) -> Posterior:
        """`first_order` uses log E p in place of E log p."""
        rule = coordinate_ascent.first_order if first_order else coordinate_ascent.mean_field
        posterior = self._ascend(rule, data, run, max_iter, tol)
        factors = self.factors(posterior, data)
        return replace(posterior, estimates={name: x.estimate() for name, x in factors.items()})

    def _ascend(
        self, rule: Callable, data: TagAnnotations, run: Run, max_iter: int, tol: float
    ) -> Posterior:
        (priors, fixed), beliefs = self.priors(data), self.anchor(data, run)
        if (
            entries := sum(prior.parameter.size for prior in priors.values())
        ) > MAX_TABLE_ENTRIES // 4:
            raise InputError(
                f"{self.name} would have {entries:,} parameters here. Use the default model."
            )
        even = {name: np.zeros(prior.parameter.shape) for name, prior in priors.items()}
        first = {
            name: x for name, x in self.first_statistics(data, beliefs).items() if name in even
        }
        return expected_counts.ascend(
            Sweep(self.likelihood, rule, self.pool),
            Problem(data, priors, fixed | self.structure(data), beliefs),
            even | first,
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )

    def starts(self, data: TagAnnotations, run: Run, chains: int) -> list[Values]:
        if run.values or self.best_method(data) == "nuts":
            return super().starts(data, run, chains)
        pilot = self.fit_mean_field(data, run._replace(progress=False), max_iter=100)
        sites = sites_of(self, data)
        return [
            {name: x.clip(1e-4, 1 - 1e-4) for name, x in pilot.estimates.items() if name in sites}
        ] * chains

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        """From the tables that the fit ended on. An unseen worker gets their mean."""
        if not posterior.factors and not posterior.extras:
            return super().predict(posterior, data, new)
        logs = {name: posterior.extras[name] for name in posterior.estimates} | self.fixed_logs(
            data
        )
        known = logs["confusion"]
        logs["confusion"] = pad(known, new.n_workers, np.log(np.exp(known).mean(axis=0) + 1e-30))
        return np.asarray(_probabilities(self.likelihood, new, logs | self.structure(data)), float)

    def fixed_logs(self, data: TagAnnotations) -> dict[str, np.ndarray]:
        return self.priors(data)[1] if self.arguments else {}


@partial(jax.jit, static_argnums=0)
def _probabilities(likelihood: Callable, data: TagAnnotations, logs: Statistics) -> Array:
    return likelihood(data, logs).probabilities(data.label)


def mutual_information(data: TagAnnotations) -> np.ndarray:
    """Between each two tags of the majority vote, as (tag, tag)."""
    present = (data.vote_shares() > 0.5).astype(float)
    states = np.stack([1 - present, present])
    joint = np.einsum("aik,bil->abkl", states, states, optimize=True) / data.n_items + 1e-12
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    return (joint * np.log(joint / independent)).sum(axis=(0, 1)).clip(0)
