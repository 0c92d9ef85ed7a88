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
from crowdppl.inference.conjugate.engines import ascent_engines
from crowdppl.inference.conjugate.expected_counts import Factors, Inputs, Sweep
from crowdppl.inference.conjugate.factors import Priors
from crowdppl.inference.conjugate.tables import MAX_TABLE_ENTRIES, with_typical_workers
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values
from crowdppl.likelihoods.base import SITE
from crowdppl.likelihoods.classes import safe_log
from crowdppl.likelihoods.tags import TagResponses
from crowdppl.models.conjugacy import conjugate_or_nuts, mean_field_values, read_priors
from crowdppl.models.program import Program

# The chance of (no tick, tick) given (absent, present): a worker is right four times in five.
TICK_PRIOR = np.array([[4.0, 1.01], [1.01, 4.0]])


def _constants(model: "ConjugateTagProgram", data: TagAnnotations) -> dict[str, np.ndarray]:
    """The fixed sites' logs, and the structure."""
    priors = model.priors(data)
    return {**priors.fixed, **priors.fixed_by_worker, **model.structure(data)}


def _ascend(
    model: "ConjugateTagProgram",
    data: TagAnnotations,
    run: Run,
    rule: Rule,
    max_iter: int,
    tol: float,
) -> Posterior:
    priors, beliefs = model.priors(data).random, np.asarray(model.start(data, run).beliefs)
    if (entries := sum(x.parameter.size for x in priors.values())) > MAX_TABLE_ENTRIES // 4:
        raise InputError(
            f"{model.name} would have {entries:,} parameters here. Use the default model."
        )
    first = model.first_statistics(data, beliefs)
    first = {name: first.get(name, np.zeros(x.parameter.shape)) for name, x in priors.items()}
    return expected_counts.ascend(
        Sweep(model.likelihood, rule, model.pool),
        Inputs(data, priors, _constants(model, data), first, beliefs),
        model.BY_WORKER,
        max_iter=max_iter,
        tol=tol,
        progress=run.progress,
    )


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateTagProgram(Program[TagAnnotations]):
    """A program of Dirichlet and Beta sites, whose likelihood is built from their logs."""

    task = "multi-label"
    methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "nuts", "svi")
    engines = {**Program.engines, **ascent_engines(_ascend)}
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

    def priors(self, data: TagAnnotations) -> Priors:
        """Those of `program`, with an entry for every worker."""
        priors = read_priors(self, data)
        by_worker, fixed = jax.tree.map(
            lambda x: np.broadcast_to(x, (data.n_workers, *x.shape[1:])),
            (priors.by_worker, priors.fixed_by_worker),
        )
        return priors._replace(by_worker=by_worker, fixed_by_worker=fixed)

    def best_method(self, data: TagAnnotations) -> str:
        return conjugate_or_nuts(self, data)

    def starting_values(self, data: TagAnnotations, run: Run) -> Values:
        return mean_field_values(self, data, run)

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        """From the tables that the fit ended on. An unseen worker gets their mean."""
        if not posterior.tables:
            return super().predict(posterior, data, new)
        logs = {**posterior.tables, **_constants(self, data)}
        logs |= {name: with_typical_workers(logs[name], new.n_workers) for name in self.BY_WORKER}
        return self.probabilities(new, logs)

    def probabilities(self, data: TagAnnotations, logs: Statistics) -> np.ndarray:
        """Each tag's posterior under fixed tables."""
        return expected_counts.probabilities(self.likelihood, data, logs, self.BY_WORKER)


def mutual_information(data: TagAnnotations) -> np.ndarray:
    """Between each two tags of the vote, as (tag, tag)."""
    present = data.vote_shares()  # unrounded, so that pairs seldom tie
    states = np.stack([1 - present, present])
    joint = np.einsum("aik,bil->abkl", states, states, optimize=True) / data.n_items + 1e-12
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    return (joint * np.log(joint / independent)).sum(axis=(0, 1)).clip(0)
