"""Programs with Beta, Dirichlet and categorical priors, which the kernel engines can fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial
from numpyro.distributions import Distribution

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference import belief_propagation, conjugate, coordinate_ascent, gibbs
from crowdppl.inference.conjugate import Conjugate, Statistics, Tables
from crowdppl.inference.factors import Categorical, Factor
from crowdppl.inference.orientation import best_oriented
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import Values, sites_of
from crowdppl.models.priors import as_factor, as_statistic, resolve
from crowdppl.models.program import Program


class NotConjugateError(InputError):
    """A prior that the kernel engines cannot update."""


@dataclass(frozen=True, eq=False, repr=False)
class ConjugateProgram(Program):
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

    def best_method(self, data: Annotations) -> str:
        try:
            if self.arguments:
                self.conjugate(data)
        except NotConjugateError:
            return "nuts"
        return self.methods[0]

    def fit_em(
        self, data: Annotations, run: Run, *, max_iter: int = 1000, tol: float = 1e-3
    ) -> Posterior:
        model = self.conjugate(data)
        require_modes(model.priors)
        posterior = self._ascend(model, coordinate_ascent.em, data, run, max_iter, tol)
        return replace(posterior, factors={})

    def fit_mean_field(
        self,
        data: Annotations,
        run: Run,
        *,
        max_iter: int = 1000,
        tol: float = 1e-3,
        first_order: bool = False,
    ) -> Posterior:
        """`first_order` uses log E p in place of E log p."""
        model, rule = self.conjugate(data), coordinate_ascent.mean_field
        if first_order:
            if any(isinstance(prior, Categorical) for prior in model.priors.values()):
                raise InputError("first_order needs Beta or Dirichlet priors. Leave it out.")
            rule = coordinate_ascent.first_order
        posterior = self._ascend(model, rule, data, run, max_iter, tol)
        factors = conjugate.with_parameters(model, posterior.factors)
        return replace(posterior, estimates={name: x.estimate() for name, x in factors.items()})

    def _ascend(
        self,
        model: Conjugate,
        rule: Callable,
        data: Annotations,
        run: Run,
        max_iter: int,
        tol: float,
    ) -> Posterior:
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

    def starts(self, data: Annotations, run: Run, chains: int) -> list[Values]:
        """Mean field's estimates, which cost less than a gradient-based search."""
        if run.values or self.best_method(data) == "nuts":
            return super().starts(data, run, chains)
        pilot = self.fit_mean_field(data, run._replace(progress=False), max_iter=100)
        return [pilot.estimates] * chains

    def factors(self, posterior: Posterior, data: Annotations) -> dict[str, Factor]:
        return conjugate.with_parameters(self.conjugate(data), posterior.factors)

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


def read_priors(model: Program, data: Any) -> tuple[dict, dict, dict, dict]:
    """Read the priors off a program and apply its arguments.

    Returns the random sites that workers share, those by worker, and likewise the fixed ones.
    """
    shared: dict[str, Factor] = {}
    by_worker: dict[str, Factor] = {}
    fixed: dict[str, np.ndarray] = {}
    fixed_by_worker: dict[str, np.ndarray] = {}
    for name, site in sites_of(model.program, data).items():
        if site.prior is None:
            continue
        per_worker = site.plates[:1] == ("worker",)
        workers = data.workers if per_worker else None
        prior = resolve(name, model.arguments.get(name), site.prior, workers)
        is_random = isinstance(prior, Distribution)
        factor = as_factor(prior if is_random else site.prior)
        if factor is None:
            raise NotConjugateError(
                f"This method needs a Beta, Dirichlet or Categorical prior for {name}. "
                "Use one, or method='nuts' or 'svi'."
            )
        array = factor.parameter if is_random else as_statistic(prior, factor)
        # An axis of 1 stays for all workers, so their prior's constant is computed once.
        batch = (1, *site.prior.batch_shape[1:]) if per_worker else site.prior.batch_shape
        array = np.broadcast_to(array, np.broadcast_shapes(array.shape, (*batch, 1)))
        if is_random:
            (by_worker if per_worker else shared)[name] = replace(factor, parameter=array)
        else:
            (fixed_by_worker if per_worker else fixed)[name] = array
    return shared, by_worker, fixed, fixed_by_worker


def require_modes(priors: Mapping[str, Factor]) -> None:
    for name, prior in priors.items():
        if not isinstance(prior, Categorical) and prior.parameter.min() < 1:
            raise InputError(
                f"The prior for {name} has a concentration below 1, so there is no mode for "
                "EM to find. Raise it, or use method='mean-field'."
            )


@partial(jax.jit, static_argnums=2)
def _mean_outcomes(model: Conjugate, factors: Mapping[str, Factor], n_workers: int) -> Array:
    means = {name: factor.mean() for name, factor in factors.items()}
    prevalence, confusion = map(jax.nn.softmax, model.tables_at(means, n_workers))
    return jax.numpy.einsum("s,sk,wsr->wkr", prevalence, model.readout, confusion)
