"""Conjugate programs of single labels, which the kernel engines can fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference.conjugate import belief_propagation, coordinate_ascent, gibbs
from crowdppl.inference.conjugate import updates as conjugate
from crowdppl.inference.conjugate.coordinate_ascent import Rule
from crowdppl.inference.conjugate.factors import Dirichlet, Factor
from crowdppl.inference.conjugate.updates import Conjugate, Problem, Statistics, Tables
from crowdppl.inference.hosts import ALONE, Hosts
from crowdppl.inference.orientation import best_oriented
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.ascent import AscentProgram, read_priors
from crowdppl.models.base import Accuracy, accuracy_of

FEWEST_CLASSES_FOR_COINS = 9  # with fewer, whole tables are as fast


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateProgram(AscentProgram):
    """A program that also gives its log tables, and so gains EM, mean field and Gibbs.

    Build default priors from NumPy arrays, and put sites that differ by worker in an outermost
    plate named "worker". Gibbs is valid only if `tables` is linear in the statistics.
    """

    methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "gibbs", "nuts", "svi")
    shared_methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "gibbs")
    has_coins: ClassVar[bool] = False  # whether `tables` gives coins (see `inference.kernels`)

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        """The log tables, from each site's statistic (see `inference.conjugate.factors`)."""
        raise NotImplementedError

    @property
    def is_linear(self) -> bool:
        """Whether `tables` is linear in the statistics, as it must be to offer Gibbs."""
        return "gibbs" in self.methods

    def constants(self, data: Annotations) -> dict[str, np.ndarray]:
        """Further arrays for `tables`, which finds them among the statistics."""
        return {}

    def readout(self, data: Annotations) -> np.ndarray:
        """Each hidden state's class, one-hot. Every class has as many states."""
        return np.eye(data.n_classes)

    def lift(self, beliefs: np.ndarray, data: Annotations, seed: int) -> np.ndarray:
        """Starting beliefs over the states, from beliefs over the classes."""
        readout = self.readout(data)
        return conjugate.by_class(beliefs, (readout / readout.sum(axis=0)).T)

    def keeps_coins(self, data: Annotations) -> bool:
        return self.has_coins and data.n_responses == data.n_classes >= FEWEST_CLASSES_FOR_COINS

    def conjugate(self, data: Annotations, coins: bool = False) -> Conjugate:
        """The model as the kernel engines see it: with whole tables, unless `coins`."""
        readout, tables = self.readout(data), Partial(self.tables)
        if not coins:
            conjugate.check_table_size(data, len(readout))
            tables = Partial(conjugate.written_out, tables)
        shared, by_worker, fixed, fixed_by_worker = read_priors(self, data)
        fixed = fixed | self.constants(data)
        return Conjugate(tables, readout, shared, by_worker, fixed, fixed_by_worker)

    def pose(self, data: Annotations, run: Run, tight: bool = False) -> Problem:
        coins = self.keeps_coins(data)
        model = self.conjugate(data, coins)
        return conjugate.pose(model, data, coins=coins, tight=tight, hosts=run.hosts)

    def ascend(
        self, rule: Rule, data: Annotations, run: Run, max_iter: int, tol: float
    ) -> Posterior:
        model, crowd = problem = self.pose(data, run)

        def from_start(beliefs: np.ndarray) -> Posterior:
            solution = coordinate_ascent.ascend(
                problem,
                rule,
                self.lift(beliefs, data, run.seed),
                is_linear=self.is_linear,
                max_iter=max_iter,
                tol=tol,
                progress=run.progress,
            )
            sites = solution.state.sites
            statistics = model.unpad(sites.statistics, data.n_workers)
            factors = model.unpad(sites.factors, data.n_workers)
            log_prevalence, log_confusion = jax.device_get(sites.tables)
            tables = Tables(log_prevalence, log_confusion[: data.n_workers])
            return Posterior(
                conjugate.by_class(crowd.join(solution.state.beliefs), self.readout(data)),
                estimates={name: factors[name].value(x) for name, x in statistics.items()},
                factors={name: factor.parameter for name, factor in factors.items()},
                extras=tables._asdict(),
                objective=solution.objective,
                n_iter=len(solution.objective),
                converged=solution.converged,
            )

        if run.beliefs is not None:
            return from_start(run.beliefs)

        def ignoring_gold(posterior: Posterior) -> np.ndarray:
            return np.exp(self.log_predict(posterior, data.hold_out(gold=True)))

        return best_oriented(from_start, ignoring_gold, data, run.hosts)

    def starting_beliefs(self, data: Annotations, hosts: Hosts = ALONE) -> np.ndarray:
        if self.best_method(data) == "nuts":
            return super().starting_beliefs(data)
        if data.n_classes > 2 and not hosts.total(data.has_gold.sum()):
            return data.vote_shares()
        run = Run(progress=False, hosts=hosts)
        return self.fit_mean_field(data, run, max_iter=100).probabilities

    def anchor(self, data: Annotations, run: Run) -> np.ndarray:
        return self.starting_beliefs(data, run.hosts) if run.beliefs is None else run.beliefs

    def fit_bp(
        self, data: Annotations, run: Run, *, max_iter: int = 300, tol: float = 1e-4
    ) -> Posterior:
        model = self.conjugate(data)
        if not model.by_worker:  # with nothing to integrate out, the two engines agree
            return self.fit_mean_field(data, run, max_iter=max_iter, tol=tol)
        if "abstention" in model.by_worker or any(
            len(x) > 1 for x in model.fixed_by_worker.values()
        ):
            raise InputError(
                "Belief propagation takes neither abstentions nor values fixed worker by worker "
                "beside a prior. Use method='mean-field'."
            )
        beliefs = self.anchor(data, run)
        return belief_propagation.propagate(
            model, data, beliefs, max_iter=max_iter, tol=tol, progress=run.progress
        )

    def fit_gibbs(
        self,
        data: Annotations,
        run: Run,
        *,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        thin: int = 1,
    ) -> Posterior:
        problem = self.pose(data, run, tight=True)
        values, stats, beliefs = gibbs.sample(
            problem,
            self.lift(self.anchor(data, run), data, run.seed),
            seed=run.seed,
            chains=chains,
            warmup=warmup,
            draws=draws,
            thin=thin,
            progress=run.progress,
        )
        values = problem.model.unpad(values, data.n_workers, axis=2)
        means = {name: x.mean((0, 1), float) for name, x in values.items()}
        probabilities = conjugate.by_class(beliefs, self.readout(data))
        return Posterior(probabilities, means, values, stats, n_iter=draws)

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        model = self.conjugate(data)
        if not posterior.factors:
            return super().outcomes(posterior, data)
        factors = model.with_parameters(posterior.factors)
        return np.asarray(_mean_outcomes(model, factors, data.n_workers), float)

    def accuracy(self, posterior: Posterior, data: Annotations) -> Accuracy | None:
        if not posterior.factors:
            return None
        model = self.conjugate(data)
        factors = model.with_parameters(posterior.factors)
        if not model.by_worker or not all(isinstance(x, Dirichlet) for x in factors.values()):
            return None
        mean, variance = np.array(_accuracy_moments(model, factors, data.n_workers), float)
        worth = mean * (1 - mean) / (variance + 1e-12) - 1
        return Accuracy(mean, np.stack([mean * worth, (1 - mean) * worth], axis=1).clip(1e-3))

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        if "log_confusion" not in posterior.extras:
            return super().predict(posterior, data, new)
        return np.exp(self.log_predict(posterior, new))

    def log_predict(self, posterior: Posterior, new: Annotations) -> np.ndarray:
        tables = Tables(*(posterior.extras[name] for name in Tables._fields))
        return conjugate.log_predict(tables, self.readout(new), new)


def _outcomes(model: Conjugate, statistics: Statistics, n_workers: int) -> Array:
    prevalence, confusion = map(jax.nn.softmax, model.tables_at(statistics, n_workers))
    return jnp.einsum("s,sk,wsr->wkr", prevalence, model.readout, confusion)


@partial(jax.jit, static_argnums=2)
def _mean_outcomes(model: Conjugate, factors: Mapping[str, Factor], n_workers: int) -> Array:
    return _outcomes(model, {name: x.mean() for name, x in factors.items()}, n_workers)


@partial(jax.jit, static_argnums=2)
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
