"""How close a variational fit is to the posterior, by the tail of its importance ratios.

Yao, Vehtari, Simpson and Gelman (2018), "Yes, but did it work?".
"""

from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.errors import InputError
from crowdppl.inference.conjugate.factors import Categorical, Factor, closed_forms
from crowdppl.inference.posterior import affordable_draws
from crowdppl.inference.programs.density import (
    clipped,
    log_jacobian,
    log_priors,
    scale_of,
)
from crowdppl.inference.programs.draws import AtDraw, ProgramDraws
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.likelihoods.base import Trace
from crowdppl.numerics.pareto import HIGH_K, tail_shape
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted

FEWEST_DRAWS = 100


def pareto_k(fit: Fitted) -> float:
    """The worst over a fit's programs, or NaN where it has no approximate density."""
    if fit.posterior.sample_stats or not (fit.model.is_generative and fit.posterior.has_draws):
        return np.nan
    draws = fit.draws(max(affordable_draws(fit.data.n_answers), FEWEST_DRAWS))
    ratios = [log_ratios(x) for x in draws.programs]
    return float(np.max([np.nan if x is None else tail_shape(x) for x in ratios]))


def closeness(fit: Fitted) -> Iterator[Finding]:
    """Only where it is cheap. Past some dozens of parameters a high k is the rule, and no fault."""
    try:
        k = pareto_k(fit) if affordable_draws(fit.data.n_answers) >= FEWEST_DRAWS else np.nan
    except InputError:  # a saved fit without its model's code
        return
    if k <= HIGH_K:
        text = "so the approximation is close to the exact posterior."
    elif k > HIGH_K:
        text = (
            f"above {HIGH_K}, so its draws are not the exact posterior's. Labels seldom suffer, "
            "but intervals are often too narrow; gibbs or nuts would show by how much."
        )
    else:
        return
    yield Finding("approximation", f"Pareto k of the importance ratios is {k:.2f}, {text}")


def log_ratios(draws: ProgramDraws) -> np.ndarray | None:
    """log p(sites, answers) - log q(sites) at each draw, if q is known for every site."""
    source, sites = draws.source, sites_of(draws.program, draws.data)
    latent = {name: x for name, x in sites.items() if x.kind == "sample"}
    if len(draws) < FEWEST_DRAWS:
        return None
    if source.log_guide is not None and not any(x.discrete for x in latent.values()):
        return draws.stacked(_unconstrained_density) - source.log_guide.ravel()
    if source.factors and source.factors.keys() == latent.keys():
        return draws.stacked(_over_factors, closed_forms(source.factors, source.estimates))
    return None


def _log_joint(trace: Trace) -> Array:
    priors = log_priors(trace)
    observed = (x for name, x in trace.items() if x["type"] == "sample" and name not in priors)
    return sum(priors.values()) + sum(
        jnp.sum(x["fn"].log_prob(x["value"]) * scale_of(x)) for x in observed
    )


def _unconstrained_density(draw: AtDraw, key: Array) -> Array:
    trace = draw.trace()
    return _log_joint(trace) + log_jacobian(trace)


def _over_factors(draw: AtDraw, key: Array, factors: Mapping[str, Factor]) -> Array:
    def log_q(factor: Factor, value: Array) -> Array:
        if isinstance(factor, Categorical):
            return factor.log_density(jax.nn.one_hot(value, factor.parameter.shape[-1]))
        value = clipped(value)
        return factor.log_density(
            jnp.log(jnp.stack([value, 1 - value], axis=-1) if factor.scalar else value)
        )

    trace = draw.trace()
    return _log_joint(trace) - sum(log_q(x, draw.values[name]).sum() for name, x in factors.items())
