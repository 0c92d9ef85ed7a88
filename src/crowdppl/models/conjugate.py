"""Conjugate programs of single labels, which the kernel engines can fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference import belief_propagation, conjugate, coordinate_ascent, gibbs
from crowdppl.inference.conjugate import Conjugate, Statistics, Tables
from crowdppl.inference.coordinate_ascent import Rule
from crowdppl.inference.factors import Factor
from crowdppl.inference.orientation import best_oriented
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.ascent import AscentProgram, read_priors


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateProgram(AscentProgram):
    """A program that also gives its log tables, and so gains EM, mean field and Gibbs.

    Build default priors from NumPy arrays, and put sites that differ by worker in an outermost
    plate named "worker". Gibbs is valid only if `tables` is linear in the statistics.
    """

    methods: ClassVar[tuple[str, ...]] = ("mean-field", "em", "gibbs", "nuts", "svi")

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        """The log tables, from each site's statistic (see `crowdppl.inference.factors`)."""
        raise NotImplementedError

    def constants(self, data: Annotations) -> dict[str, np.ndarray]:
        """Further arrays for `tables`, which finds them among the statistics."""
        return {}

    def readout(self, data: Annotations) -> np.ndarray:
        """Each hidden state's class, one-hot. Every class has as many states."""
        return np.eye(data.n_classes)

    def lift(self, beliefs: np.ndarray, data: Annotations, seed: int) -> np.ndarray:
        """Starting beliefs over the states, from beliefs over the classes."""
        readout = self.readout(data)
        return beliefs @ (readout / readout.sum(axis=0)).T

    def conjugate(self, data: Annotations) -> Conjugate:
        """The model as the kernel engines see it."""
        readout = self.readout(data)
        conjugate.check_table_size(data, len(readout))
        shared, by_worker, fixed, fixed_by_worker = read_priors(self, data)
        fixed |= self.constants(data)
        return Conjugate(Partial(self.tables), readout, shared, by_worker, fixed, fixed_by_worker)

    def ascend(
        self, rule: Rule, data: Annotations, run: Run, max_iter: int, tol: float
    ) -> Posterior:
        model = self.conjugate(data)
        problem = conjugate.pose(model, data)

        def from_start(beliefs: np.ndarray) -> Posterior:
            solution = coordinate_ascent.ascend(
                problem,
                rule,
                self.lift(beliefs, data, run.seed),
                max_iter=max_iter,
                tol=tol,
                progress=run.progress,
            )
            state = jax.device_get(solution.state)
            statistics = conjugate.unpad(model, state.statistics, data.n_workers)
            factors = conjugate.unpad(model, state.factors, data.n_workers)
            tables = state.tables._replace(
                log_confusion=state.tables.log_confusion[: data.n_workers]
            )
            return Posterior(
                state.beliefs[: data.n_items] @ model.readout,
                estimates={name: factors[name].value(x) for name, x in statistics.items()},
                factors={name: factor.parameter for name, factor in factors.items()},
                extras=tables._asdict(),
                objective=solution.objective,
                n_iter=len(solution.objective),
                converged=solution.converged,
            )

        if run.beliefs is not None:
            return from_start(run.beliefs)
        return best_oriented(
            from_start, partial(self.predict, data=data, new=data.hold_out(gold=True)), data
        )

    def starting_beliefs(self, data: Annotations) -> np.ndarray:
        if self.best_method(data) == "nuts":
            return super().starting_beliefs(data)
        if data.n_classes > 2 and (data.gold < 0).all():
            return data.vote_shares()
        return self.fit_mean_field(data, Run(progress=False), max_iter=100).probabilities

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
        model = self.conjugate(data)
        values, stats, beliefs = gibbs.sample(
            conjugate.pose(model, data, share_shape=False),
            self.lift(self.anchor(data, run), data, run.seed),
            seed=run.seed,
            chains=chains,
            warmup=warmup,
            draws=draws,
            thin=thin,
            progress=run.progress,
        )
        values = conjugate.unpad(model, values, data.n_workers, axis=2)
        means = {name: x.mean((0, 1), float) for name, x in values.items()}
        return Posterior(
            beliefs[: data.n_items] @ model.readout, means, values, stats, n_iter=draws
        )

    def outcomes(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        if not posterior.factors:
            return super().outcomes(posterior, data)
        model = self.conjugate(data)
        factors = conjugate.with_parameters(model, posterior.factors)
        return np.asarray(_mean_outcomes(model, factors, data.n_workers), float)

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        if not posterior.extras:
            return super().predict(posterior, data, new)
        tables = Tables(*(posterior.extras[name] for name in Tables._fields))
        return np.exp(conjugate.log_predict(tables, self.readout(data), new))


@partial(jax.jit, static_argnums=2)
def _mean_outcomes(model: Conjugate, factors: Mapping[str, Factor], n_workers: int) -> Array:
    means = {name: factor.mean() for name, factor in factors.items()}
    prevalence, confusion = map(jax.nn.softmax, model.tables_at(means, n_workers))
    return jax.numpy.einsum("s,sk,wsr->wkr", prevalence, model.readout, confusion)
