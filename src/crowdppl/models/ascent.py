"""Programs with Beta, Dirichlet and categorical priors, which EM and mean field can fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from crowdppl.errors import InputError
from crowdppl.inference.conjugate import coordinate_ascent
from crowdppl.inference.conjugate.coordinate_ascent import Rule
from crowdppl.inference.conjugate.factors import Categorical, Factor
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values, sites_of
from crowdppl.models.priors import as_factor, as_statistic, resolve
from crowdppl.models.program import Program


class NotConjugateError(InputError):
    """A prior that the kernel engines cannot update."""


@dataclass(frozen=True, eq=False, repr=False)
class AscentProgram(Program):
    """What the conjugate programs of single labels and of tags have in common."""

    def priors(self, data: Any) -> Mapping[str, Factor]:
        """Each random site's prior."""
        shared, by_worker, _, _ = read_priors(self, data)
        return shared | by_worker

    def ascend(self, rule: Rule, data: Any, run: Run, max_iter: int, tol: float) -> Posterior:
        """Run the engine. The result's estimates are the values that the rule gave."""
        raise NotImplementedError

    def factors(self, posterior: Posterior, data: Any) -> dict[str, Factor]:
        priors = self.priors(data)
        return {name: replace(priors[name], parameter=x) for name, x in posterior.factors.items()}

    def best_method(self, data: Any) -> str:
        try:
            if self.arguments:
                self.priors(data)
        except NotConjugateError:
            if "nuts" not in self.methods:
                raise
            return "nuts"
        return self.methods[0]

    def fit_em(self, data: Any, run: Run, *, max_iter: int = 1000, tol: float = 1e-3) -> Posterior:
        for name, prior in self.priors(data).items():
            if not isinstance(prior, Categorical) and prior.parameter.min() < 1:
                raise InputError(
                    f"The prior for {name} has a concentration below 1, so there is no mode for "
                    "EM to find. Raise it, or use method='mean-field'."
                )
        return replace(self.ascend(coordinate_ascent.em, data, run, max_iter, tol), factors={})

    def fit_mean_field(
        self,
        data: Any,
        run: Run,
        *,
        max_iter: int = 1000,
        tol: float = 1e-3,
        first_order: bool = False,
    ) -> Posterior:
        """`first_order` uses log E p in place of E log p."""
        if first_order and any(isinstance(x, Categorical) for x in self.priors(data).values()):
            raise InputError("first_order needs Beta or Dirichlet priors. Leave it out.")
        rule = coordinate_ascent.first_order if first_order else coordinate_ascent.mean_field
        posterior = self.ascend(rule, data, run, max_iter, tol)
        factors = self.factors(posterior, data)
        return replace(posterior, estimates={name: x.estimate() for name, x in factors.items()})

    def starts(self, data: Any, run: Run, chains: int) -> list[Values]:
        """Mean field's estimates, which cost less than a gradient-based search."""
        if run.values or self.best_method(data) == "nuts":
            return super().starts(data, run, chains)
        return [
            self.fit_mean_field(data, run._replace(progress=False), max_iter=100).estimates
        ] * chains


@dataclass(frozen=True)
class _WithDefaults:
    """A model's program without its arguments. Unlike a bound method, it is equal by value."""

    model: Program

    def __call__(self, data: Any) -> None:
        self.model.program(data)


def read_priors(model: Program, data: Any) -> tuple[dict, dict, dict, dict]:
    """Read the priors off a program and apply its arguments.

    Returns the random sites that workers share, those by worker, and likewise the fixed ones.
    """
    shared: dict[str, Factor] = {}
    by_worker: dict[str, Factor] = {}
    fixed: dict[str, np.ndarray] = {}
    fixed_by_worker: dict[str, np.ndarray] = {}
    for name, site in sites_of(_WithDefaults(model), data).items():
        if site.prior is None:
            continue
        per_worker = site.axes[:1] == ("worker",)
        workers = data.workers if per_worker else None
        prior = resolve(name, model.arguments.get(name), site.prior, workers, data.axes.classes)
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
