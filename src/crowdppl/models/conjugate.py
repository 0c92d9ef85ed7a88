"""Conjugate programs of single labels, which the kernel engines can fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate import updates as conjugate
from crowdppl.inference.conjugate.engines import ENGINES, as_conjugate
from crowdppl.inference.conjugate.factors import Dirichlet, Factor, Priors, closed_forms
from crowdppl.inference.conjugate.tables import Tables, check_table_size, log_predict
from crowdppl.inference.conjugate.updates import Conjugate, Statistics
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values
from crowdppl.models.conjugacy import (
    conjugate_or_nuts,
    mean_field_values,
    quick_mean_field,
    read_priors,
)
from crowdppl.models.program import Program
from crowdppl.models.workers import Accuracy, accuracy_of
from crowdppl.numerics.compiling import compiled


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateProgram(Program[Annotations]):
    """A program that also gives its log tables, and so gains EM, mean field and Gibbs.

    Build default priors from NumPy arrays, and put sites that differ by worker in an outermost
    plate named "worker". Gibbs is valid only if `tables` is linear in the statistics.
    """

    methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "gibbs", "nuts", "svi")
    shared_methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "gibbs")
    engines = {**Program.engines, **ENGINES}
    has_coins: ClassVar[bool] = False  # whether `tables` gives coins (see `numerics.kernels`)

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        """The log tables, from each site's statistic (see `inference.conjugate.factors`)."""
        raise NotImplementedError

    @property
    def is_linear(self) -> bool:
        """Whether `tables` is linear in the statistics, as it must be to offer Gibbs."""
        return "gibbs" in self.methods

    def priors(self, data: Annotations) -> Priors:
        """Those of `program`. `tables` finds whatever is `fixed` among its statistics."""
        return read_priors(self, data)

    def readout(self, data: Annotations) -> np.ndarray:
        """Each hidden state's class, one-hot. Every class has as many states."""
        return np.eye(data.n_classes)

    def lift(self, beliefs: np.ndarray, data: Annotations, seed: int) -> np.ndarray:
        """Starting beliefs over the states, from beliefs over the classes."""
        readout = self.readout(data)
        return conjugate.by_class(beliefs, (readout / readout.sum(axis=0)).T)

    def best_method(self, data: Annotations) -> str:
        return conjugate_or_nuts(self, data)

    def start(self, data: Annotations, run: Run) -> Run:
        """From the vote; but two classes, or gold, may show that it points the wrong way."""
        if run.beliefs is not None or self.best_method(data) == "nuts":
            return super().start(data, run)
        if data.n_classes > 2 and not data.hosts.any(data.has_gold):
            return run._replace(beliefs=data.vote_shares())
        pilot = quick_mean_field(self, data, Run())
        return run._replace(beliefs=pilot.probabilities)

    def starting_values(self, data: Annotations, run: Run) -> Values:
        return mean_field_values(self, data, run)

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        check_table_size(data, len(self.readout(data)))
        if not (factors := closed_forms(posterior.factors, posterior.estimates)):
            return super().outcomes(posterior, data)
        return np.asarray(_mean_outcomes(as_conjugate(self, data), factors, data.n_workers), float)

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy | None:
        if not (factors := closed_forms(posterior.factors, posterior.estimates)):
            return None
        model = as_conjugate(self, data)
        if not model.by_worker or not all(isinstance(x, Dirichlet) for x in factors.values()):
            return None
        mean, variance = np.array(_accuracy_moments(model, factors, data.n_workers), float)
        worth = mean * (1 - mean) / (variance + 1e-12) - 1
        return Accuracy(mean, np.stack([mean * worth, (1 - mean) * worth], axis=1).clip(1e-3))

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        if not posterior.tables:
            return super().predict(posterior, data, new)
        return np.exp(log_predict(Tables(**posterior.tables), self.readout(new), new))


def _outcomes(model: Conjugate, statistics: Statistics, n_workers: int) -> Array:
    prevalence, confusion = map(jax.nn.softmax, model.tables_at(statistics, n_workers))
    return jnp.einsum("s,sk,wsr->wkr", prevalence, model.readout, confusion)


@compiled(static=2)
def _mean_outcomes(model: Conjugate, factors: Mapping[str, Factor], n_workers: int) -> Array:
    return _outcomes(model, {name: x.mean() for name, x in factors.items()}, n_workers)


@compiled(static=2)
def _accuracy_moments(
    model: Conjugate, factors: Mapping[str, Dirichlet], n_workers: int
) -> tuple[Array, Array]:
    """Each worker's mean accuracy, and its variance under their own sites, by the delta method."""
    means = {name: x.mean() for name, x in factors.items()}
    mean, pull_back = jax.vjp(lambda x: accuracy_of(_outcomes(model, x, n_workers)), means)
    (slopes,) = pull_back(jnp.ones(n_workers))  # in the logs
    variance = jnp.zeros(n_workers)
    for name in model.by_worker:
        spread = (slopes[name] ** 2 / jnp.exp(means[name])).sum(-1) - slopes[name].sum(-1) ** 2
        variance += (spread / (factors[name].parameter.sum(-1) + 1)).reshape(n_workers, -1).sum(1)
    return mean, variance
