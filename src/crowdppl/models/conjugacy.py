"""Reading Beta, Dirichlet and categorical priors off a program, for the conjugate engines."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpyro.distributions import Distribution

from crowdppl.data.base import Data
from crowdppl.errors import InputError
from crowdppl.inference.conjugate.factors import Factor, Priors
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values, sites_of
from crowdppl.models.priors import as_factor, as_statistic, resolve
from crowdppl.models.program import Program


class NotConjugateError(InputError):
    """A prior that the kernel engines cannot update."""


def conjugate_or_nuts(model: Program, data: Data) -> str:
    """The model's first method, unless the user gave it a prior that only NUTS can serve."""
    try:
        if model.arguments:
            read_priors(model, data)
    except NotConjugateError:
        if "nuts" not in model.methods:
            raise
        return "nuts"
    return model.methods[0]


def mean_field_values(model: Program, data: Data, run: Run) -> Values:
    """Starting values by mean field, which costs less than a gradient-based search."""
    if run.values or model.best_method(data) == "nuts":
        return Program.starting_values(model, data, run)
    return quick_mean_field(model, data, run).estimates


def quick_mean_field(model: Program, data: Data, run: Run) -> Posterior:
    own = getattr(model, "fit_mean_field", None) or partial(model.engines["mean-field"], model)
    return own(data, run._replace(progress=False), max_iter=100)


@dataclass(frozen=True)
class _WithDefaults:
    """A model's program without its arguments. Unlike a bound method, it is equal by value."""

    dims: ClassVar[dict[str, str]] = {}  # only a plate can make a site the workers'

    model: Program

    def __call__(self, data: Data) -> None:
        self.model.program(data)


def read_priors(model: Program, data: Data) -> Priors:
    """Read the priors off a program and apply its arguments."""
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
    return Priors(shared, by_worker, fixed, fixed_by_worker)
