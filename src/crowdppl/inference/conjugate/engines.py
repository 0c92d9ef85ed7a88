"""EM, mean field, Gibbs and belief propagation, as functions of a model and data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np
from jax.tree_util import Partial

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.errors import InputError
from crowdppl.inference.chains import Schedule, frequencies
from crowdppl.inference.conjugate import belief_propagation, coordinate_ascent, gibbs, updates
from crowdppl.inference.conjugate.coordinate_ascent import Rule
from crowdppl.inference.conjugate.factors import Categorical, Priors, closed_forms
from crowdppl.inference.conjugate.tables import (
    FEWEST_CLASSES_FOR_COINS,
    Tables,
    check_table_size,
    log_predict,
)
from crowdppl.inference.conjugate.updates import Conjugate, Problem, Statistics
from crowdppl.inference.orientation import best_oriented
from crowdppl.inference.posterior import Engine, Posterior, Run

# Of a model, data, a run, a rule, `max_iter` and `tol`. The estimates are the rule's values.
type Ascent = Callable[[Any, Any, Run, Rule, int, float], Posterior]


class ConjugateModel(Protocol):
    """What these engines need of `models.ConjugateProgram`, which documents it."""

    @property
    def has_coins(self) -> bool: ...
    @property
    def is_linear(self) -> bool: ...
    def tables(self, statistics: Statistics, /) -> Tables: ...
    def priors(self, data: Annotations, /) -> Priors: ...
    def readout(self, data: Annotations, /) -> np.ndarray: ...
    def lift(self, beliefs: np.ndarray, data: Annotations, seed: int, /) -> np.ndarray: ...
    def start(self, data: Annotations, run: Run, /) -> Run: ...


def as_conjugate(model: ConjugateModel, data: Annotations, coins: bool = False) -> Conjugate:
    """The model as a pytree for the kernels: with whole tables, unless `coins`."""
    readout, tables = model.readout(data), Partial(model.tables)
    if not coins:
        check_table_size(data, len(readout))
        tables = Partial(updates.written_out, tables)
    return Conjugate(tables, readout, *model.priors(data))


def _prepare(model: ConjugateModel, data: Annotations, run: Run, tight: bool = False) -> Problem:
    coins = model.has_coins and data.n_responses == data.n_classes >= FEWEST_CLASSES_FOR_COINS
    conjugate = as_conjugate(model, data, coins)
    return updates.prepare(conjugate, data, coins=coins, tight=tight)


def _ascend(
    model: ConjugateModel, data: Annotations, run: Run, rule: Rule, max_iter: int, tol: float
) -> Posterior:
    problem, readout = _prepare(model, data, run), model.readout(data)

    def from_start(beliefs: np.ndarray) -> Posterior:
        solution = coordinate_ascent.ascend(
            problem,
            rule,
            model.lift(beliefs, data, run.seed),
            is_linear=model.is_linear,
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        sites = solution.state.sites
        statistics, factors = (
            updates.with_workers(x, problem.model.by_worker, data.n_workers)
            for x in (sites.statistics, sites.factors)
        )
        log_prevalence, log_confusion = jax.device_get(sites.tables)
        return Posterior(
            updates.by_class(problem.crowd.join(solution.state.beliefs), readout),
            estimates={name: factors[name].value(x) for name, x in statistics.items()},
            factors={name: factor.parameter for name, factor in factors.items()},
            tables=Tables(log_prevalence, log_confusion[: data.n_workers])._asdict(),
            objective=solution.objective,
            n_iter=len(solution.objective),
            converged=solution.converged,
        )

    def ignoring_gold(posterior: Posterior) -> np.ndarray:
        tables = Tables(**posterior.tables)
        return np.exp(log_predict(tables, readout, data.hold_out(gold=True)))

    if run.beliefs is not None:
        return from_start(run.beliefs)
    return best_oriented(from_start, ignoring_gold, data)


def _em(
    ascend: Ascent, model: Any, data: Data, run: Run, *, max_iter: int = 1000, tol: float = 1e-3
) -> Posterior:
    for name, prior in model.priors(data).random.items():
        if not isinstance(prior, Categorical) and prior.parameter.min() < 1:
            raise InputError(
                f"The prior for {name} has a concentration below 1, so there is no mode for "
                "EM to find. Raise it, or use method='mean-field'."
            )
    return ascend(model, data, run, coordinate_ascent.em, max_iter, tol).without_factors()


def _mean_field(
    ascend: Ascent,
    model: Any,
    data: Data,
    run: Run,
    *,
    max_iter: int = 1000,
    tol: float = 1e-3,
    first_order: bool = False,
) -> Posterior:
    """`first_order` uses log E p in place of E log p."""
    if first_order and any(isinstance(x, Categorical) for x in model.priors(data).random.values()):
        raise InputError("first_order needs Beta or Dirichlet priors. Leave it out.")
    rule = coordinate_ascent.first_order if first_order else coordinate_ascent.mean_field
    posterior = ascend(model, data, run, rule, max_iter, tol)
    factors = closed_forms(posterior.factors, posterior.estimates)
    return replace(posterior, estimates={name: x.estimate() for name, x in factors.items()})


def ascent_engines(ascend: Ascent) -> dict[str, Engine]:
    """EM and mean field differ only in the rule that they give to a coordinate ascent."""
    return {"em": partial(_em, ascend), "mean-field": partial(_mean_field, ascend)}


def propagate(
    model: ConjugateModel, data: Annotations, run: Run, *, max_iter: int = 300, tol: float = 1e-4
) -> Posterior:
    conjugate = as_conjugate(model, data)
    if not conjugate.by_worker:  # with nothing to integrate out, the two engines agree
        return _mean_field(_ascend, model, data, run, max_iter=max_iter, tol=tol)
    fixed = conjugate.fixed_by_worker.values()
    if "abstention" in conjugate.by_worker or any(len(x) > 1 for x in fixed):
        raise InputError(
            "Belief propagation takes neither abstentions nor values fixed worker by worker "
            "beside a prior. Use method='mean-field'."
        )
    beliefs = np.asarray(model.start(data, run).beliefs)
    return belief_propagation.propagate(
        conjugate, data, beliefs, max_iter=max_iter, tol=tol, progress=run.progress
    )


def sample(model: ConjugateModel, data: Annotations, run: Run, **options: int) -> Posterior:
    schedule, problem = Schedule.of("Gibbs", options), _prepare(model, data, run, tight=True)
    start = model.lift(np.asarray(model.start(data, run).beliefs), data, run.seed)
    values, stats, beliefs = gibbs.sample(problem, start, schedule, run.seed, run.progress)
    values = updates.with_workers(values, problem.model.by_worker, data.n_workers, axis=2)
    means = {name: x.mean((0, 1), float) for name, x in values.items()}
    for name, prior in problem.model.priors.items():
        if isinstance(prior, Categorical):
            means[name] = frequencies(values[name], prior.parameter.shape[-1])
    probabilities = updates.by_class(beliefs, model.readout(data))
    return Posterior(probabilities, means, values, stats, n_iter=schedule.draws)


ENGINES: dict[str, Engine] = {**ascent_engines(_ascend), "bp": propagate, "gibbs": sample}
