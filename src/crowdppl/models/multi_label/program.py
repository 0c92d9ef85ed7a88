"""Conjugate programs of tag sets."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np
import numpyro
from jax import Array

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference.conjugate import expected_counts
from crowdppl.inference.conjugate.coordinate_ascent import Rule
from crowdppl.inference.conjugate.expected_counts import Factors, Problem, Sweep
from crowdppl.inference.conjugate.updates import MAX_TABLE_ENTRIES, Statistics, with_typical_workers
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.likelihoods.classes import SITE, safe_log
from crowdppl.likelihoods.tags import TagResponses
from crowdppl.models.ascent import AscentProgram, read_priors

# The chance of (no tick, tick) given (absent, present): a worker is right four times in five.
TICK_PRIOR = np.array([[4.0, 1.01], [1.01, 4.0]])


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateTagProgram(AscentProgram):
    """A program of Dirichlet and Beta sites, whose likelihood is built from their logs."""

    task = "multi-label"
    methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "nuts", "svi")
    BY_WORKER: ClassVar[tuple[str, ...]] = ("confusion",)  # sites whose first axis is the worker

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

    def priors(self, data: TagAnnotations) -> Factors:
        shared, by_worker, _, _ = read_priors(self, data)
        return shared | _for_everyone(by_worker, data)

    def constants(self, data: TagAnnotations) -> dict[str, np.ndarray]:
        """The fixed sites' logs, and the structure."""
        if not self.arguments:
            return self.structure(data)
        _, _, fixed, by_worker = read_priors(self, data)
        return fixed | _for_everyone(by_worker, data) | self.structure(data)

    def problem(self, data: TagAnnotations, run: Run) -> Problem:
        priors, beliefs = self.priors(data), self.anchor(data, run)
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
        return Problem(data, priors, self.constants(data), even | first, beliefs)

    def ascend(
        self, rule: Rule, data: TagAnnotations, run: Run, max_iter: int, tol: float
    ) -> Posterior:
        return expected_counts.ascend(
            Sweep(self.likelihood, rule, self.pool),
            self.problem(data, run),
            self.BY_WORKER,
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        """From the tables that the fit ended on. An unseen worker gets their mean."""
        if not posterior.extras:
            return super().predict(posterior, data, new)
        logs = {name: posterior.extras[name] for name in posterior.estimates} | self.constants(data)
        logs |= {name: with_typical_workers(logs[name], new.n_workers) for name in self.BY_WORKER}
        return expected_counts.probabilities(self.likelihood, new, logs, self.BY_WORKER)


def _for_everyone(sites: dict, data: TagAnnotations) -> dict:
    return jax.tree.map(lambda x: np.broadcast_to(x, (data.n_workers, *x.shape[1:])), sites)


def mutual_information(data: TagAnnotations) -> np.ndarray:
    """Between each two tags of the vote, as (tag, tag)."""
    present = data.vote_shares()  # unrounded, so that pairs seldom tie
    states = np.stack([1 - present, present])
    joint = np.einsum("aik,bil->abkl", states, states, optimize=True) / data.n_items + 1e-12
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    return (joint * np.log(joint / independent)).sum(axis=(0, 1)).clip(0)
