"""Classes have subtypes, on which workers err together."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.errors import require_whole
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior
from crowdppl.models.single_label.dawid_skene import diagonal_concentration

STARTS, AGREEING_STARTS = 10, 3
SAME_OPTIMUM = 0.5  # between two starts' lower bounds on the log evidence


@dataclass(frozen=True, eq=False, repr=False)
class EBCC(ConjugateProgram):
    """Each class has hidden subtypes, on which workers err together.

    Enhanced Bayesian classifier combination.

        prevalence         ~ Dirichlet(the summed vote shares)
        subtype_share[k]   ~ Dirichlet(0.1 / subtypes)
        subtype_confusion[j, k, g] ~ Dirichlet, as in `DawidSkene`
        truth[i], subtype  ~ prevalence[k] * subtype_share[k, g], summed out
        response[n]        ~ Categorical(subtype_confusion[worker[n], truth, subtype])

    Li, Rubinstein and Cohn (2019). Mean field keeps the best of 10 random starts, not 40, or
    of the first 3 if those reach one optimum; `starts=` runs exactly so many.
    Gradient-based engines struggle with so sparse a prior; Gibbs is the sampler to use.
    """

    name = "ebcc"
    citation = "Li, Rubinstein and Cohn (2019)"
    methods = ("mean-field", "gibbs", "nuts", "svi")
    exchangeable = ("subtype_share", "subtype_confusion")
    dims = {"prevalence": "class", "subtype_share": "subtype", "subtype_confusion": "response"}

    subtypes: int = 10
    prevalence: Prior = None
    subtype_share: Prior = None
    subtype_confusion: Prior = None

    def __post_init__(self) -> None:
        require_whole("subtypes", self.subtypes, 1)

    def program(self, data: Annotations) -> None:
        k, g = data.n_classes, self.subtypes
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("true_class/share", k):
            share = sample("subtype_share", dist.Dirichlet(np.full(g, 0.1 / g)))
        workers, classes = plate("worker", data.n_workers, dim=-3), plate("true_class", k, dim=-2)
        with workers, classes, plate("subtype", g, dim=-1):
            confusion = sample(
                "subtype_confusion", dist.Dirichlet(diagonal_concentration(k)[:, None])
            )
        states = (prevalence[:, None] * share).ravel()
        observe(data, states, confusion.reshape(-1, k * g, k), readout=self.readout(data))

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        states = (statistics["prevalence"][:, None] + statistics["subtype_share"]).ravel()
        confusion = statistics["subtype_confusion"]
        return Tables(states, confusion.reshape(len(confusion), len(states), -1))

    def readout(self, data: Annotations) -> np.ndarray:
        return np.eye(data.n_classes).repeat(self.subtypes, axis=0)

    def lift(self, beliefs: np.ndarray, data: Annotations, seed: int) -> np.ndarray:
        """Subtypes that start equal never separate."""
        split = np.random.default_rng(seed).dirichlet(np.ones(self.subtypes), len(beliefs))
        return (beliefs[:, :, None] * split[:, None, :]).reshape(len(beliefs), -1)

    def adapted(self, data: Annotations, run: Run) -> Self:
        if self.prevalence is not None:
            return self
        votes = data.hosts.total(data.vote_shares().sum(axis=0))
        return replace(self, prevalence=dist.Dirichlet(1 + votes))

    def fit_mean_field(
        self,
        data: Annotations,
        run: Run,
        *,
        max_iter: int = 1000,
        tol: float = 1e-3,
        starts: int | None = None,
    ) -> Posterior:
        fit, most, bounds = self.engines["mean-field"], starts or STARTS, list[float]()
        for seed in range(run.seed * most, (run.seed + 1) * most):
            posterior = fit(self, data, run._replace(seed=seed), max_iter=max_iter, tol=tol)
            bounds.append(np.asarray(posterior.objective)[-1])
            if np.argmax(bounds) == len(bounds) - 1:
                best = posterior
            if not starts and len(bounds) == AGREEING_STARTS and np.ptp(bounds) < SAME_OPTIMUM:
                break
        return best
