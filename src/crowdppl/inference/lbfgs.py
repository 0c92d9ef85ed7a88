"""The posterior mode of any program by L-BFGS, and the starting point of NUTS and SVI.

The mode is that of the density in unconstrained space, so it is never on a boundary.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import constrain_fn, unconstrain_fn
from threadpoolctl import ThreadpoolController

from crowdppl.errors import InputError, choices
from crowdppl.inference.likelihood import Likelihood
from crowdppl.inference.loop import Solution, chain_keys, progress_bar
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import Program, Values, axes_of, complete, shaped_for, sites_of

ANCHORED_STEPS = 30
M_STEPS = 15


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes longer than a small fit."""
    return ThreadpoolController()


def minimise(
    loss_and_gradient: Callable[[np.ndarray], tuple[Any, Any]],
    start: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None = False,
    bounds: Any = None,
) -> Solution:
    """Run SciPy's L-BFGS until a step gains less than the fraction `tol` of the loss."""
    from scipy import optimize

    trace = []

    def note(intermediate_result: optimize.OptimizeResult) -> None:
        trace.append(-intermediate_result.fun)
        bar.update()

    options = {"maxiter": max_iter, "maxfun": 20 * max_iter, "ftol": tol, "gtol": 1e-9 * (tol > 0)}
    # SciPy's BLAS threads would spin against XLA's.
    with (
        _thread_pools().limit(limits=1, user_api="blas"),
        progress_bar(max_iter, "steps", progress) as bar,
    ):
        result = optimize.minimize(
            loss_and_gradient,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=note,
            options=options,
        )
    converged = result.status != 1 and bool(np.isfinite(result.fun))
    return Solution(result.x, np.array(trace or [-result.fun]), converged)


@partial(jax.jit, static_argnums=0)
@partial(jax.grad, argnums=1, has_aux=True)
def _loss_terms(
    program: Program, position: Values, held: Values, data: Any, beliefs: Array, anchor: Array
) -> tuple[Array, tuple[Array, Array]]:
    """The loss's gradient, its terms (a float32 sum is too coarse) and the truth's posterior.

    At `anchor` 1 the truth is held to `beliefs` instead of summed out, as in EM's M-step.
    """
    terms = []

    def constrained(site: dict) -> Array | None:
        if site["type"] != "sample" or site["name"] not in position:
            return None
        transform, free = biject_to(site["fn"].support), position[site["name"]]
        terms.append(transform.log_abs_det_jacobian(free, transform(free)))
        return transform(free)

    run = handlers.substitute(handlers.condition(program, held), substitute_fn=constrained)
    for site in handlers.trace(run).get_trace(data).values():
        if site["type"] == "sample":
            term = site["fn"].log_prob(site["value"])
            if isinstance(site["fn"], Likelihood):
                posterior = site["fn"].probabilities(site["value"])
                term += anchor * (site["fn"].anchored_log_prob(site["value"], beliefs) - term)
            terms.append(term if site["scale"] is None else site["scale"] * term)
    losses = -jnp.concatenate([jnp.ravel(term) for term in terms])
    return losses.sum(), (losses, posterior)


@partial(jax.jit, static_argnums=0)
def _constrain(program: Program, position: Values, held: Values, data: Any) -> Values:
    return constrain_fn(handlers.condition(program, held), (data,), {}, position)


@partial(jax.jit, static_argnums=0)
def unconstrain(program: Program, values: Values, held: Values, data: Any) -> Values:
    """Map sites to unconstrained space. Sites in neither mapping are drawn from their priors."""
    run = handlers.condition(handlers.seed(program, chain_keys(0, 1)[0]), held)
    return unconstrain_fn(run, (data,), {}, values)


def climb(
    program: Program, data: Any, run: Run, *, max_iter: int = 0, tol: float = 0, by_em: bool = False
) -> tuple[dict[str, np.ndarray], Solution | None]:
    """Fit the sites to `run.beliefs`, so that classes mean what workers say; then find the mode.

    Sites in `run.values` start there. Discrete sites are held where they start.
    """
    sites = {
        name: site for name, site in sites_of(program, data).items() if site.kind != "deterministic"
    }
    for name in run.values.keys() - sites.keys():
        raise InputError(f"init sets {name!r}, which is not a site. {choices(name, sites)}")
    given = {name: shaped_for(name, x, sites[name].shape) for name, x in run.values.items()}
    held = {
        name: given.get(name, np.zeros(site.shape, int))
        for name, site in sites.items()
        if site.discrete
    }
    free = {
        name: site for name, site in sites.items() if site.kind == "sample" and not site.discrete
    }
    given = {name: x.astype(float) for name, x in given.items() if name in free}
    if not free or (given.keys() == free.keys() and not max_iter):
        return {**given, **held}, None

    blank = {name: np.zeros(site.shape) for name, site in free.items()}
    shapes = unconstrain.eval_shape(program, blank, held, data)
    first = {name: np.zeros(shape.shape) for name, shape in shapes.items()}
    if given:
        first |= jax.device_get(unconstrain(program, given, held, data))
    scales = _scales(program, data, shapes)
    data, beliefs = jax.device_put((data, run.beliefs))
    ends = np.cumsum([shape.size for shape in shapes.values()])[:-1]

    def flat(position: Values) -> np.ndarray:
        return np.concatenate([np.ravel(position[name]) for name in shapes])

    def unflat(vector: np.ndarray) -> dict[str, np.ndarray]:
        parts = zip(shapes.items(), np.split(vector * scale, ends), strict=True)
        return {name: part.reshape(shape.shape) for (name, shape), part in parts}

    def evaluate(vector: np.ndarray, anchor: float, beliefs: Array) -> tuple[float, Any, Array]:
        gradient, (terms, posterior) = _loss_terms(
            program, unflat(vector), held, data, beliefs, anchor
        )
        return np.asarray(terms).sum(dtype=float), flat(gradient) * scale, posterior

    scale = flat(scales)
    vector, solution = flat(first) / scale, None
    if given.keys() != free.keys():
        vector = minimise(
            lambda x: evaluate(x, 1.0, beliefs)[:2], vector, max_iter=ANCHORED_STEPS, tol=1e-4
        ).state
        vector = flat(unflat(vector) | {name: first[name] for name in given}) / scale
    if max_iter:
        limits: dict[str, Any] = {"max_iter": max_iter, "tol": tol, "progress": run.progress}
        if by_em:
            solution = _alternate(evaluate, vector, beliefs, **limits)
        else:
            solution = minimise(lambda x: evaluate(x, 0.0, beliefs)[:2], vector, **limits)
        vector = solution.state
    values = jax.device_get(_constrain(program, unflat(vector), held, data))
    return {**values, **held}, solution


def _alternate(
    evaluate: Callable,
    vector: np.ndarray,
    beliefs: Array,
    *,
    max_iter: int,
    tol: float,
    progress: Any,
) -> Solution:
    """EM whose M-step is a few steps of L-BFGS. The objective never falls."""
    before, _, beliefs = evaluate(vector, 0.0, beliefs)
    trace: list[float] = []
    converged = False

    def expected_loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        return evaluate(vector, 1.0, beliefs)[:2]

    with progress_bar(max_iter, "sweeps", progress) as bar:
        while len(trace) < max_iter and not converged:
            vector = minimise(expected_loss, vector, max_iter=M_STEPS, tol=1e-7).state
            loss, _, beliefs = evaluate(vector, 0.0, beliefs)
            trace.append(-loss)
            converged, before = bool(tol and before - loss < tol * abs(loss)), loss
            bar.update()
    return Solution(vector, np.array(trace), converged)


def _scales(program: Program, data: Any, shapes: Values) -> dict[str, np.ndarray]:
    """Guess each parameter's posterior width from the answers behind it, as a preconditioner."""
    support, axes = data.support(), axes_of(program, data)
    scales = {}
    for name, shape in shapes.items():
        answers = np.full(shape.shape, support["all"], float)
        for position, axis in enumerate(axes[name]):
            if axis in support and shape.shape[position : position + 1] == support[axis].shape:
                answers = np.minimum(
                    answers, support[axis].reshape(-1, *[1] * (shape.ndim - position - 1))
                )
        scales[name] = (1 + answers / 25) ** -0.5
    return scales


def find_mode(
    program: Program, data: Any, run: Run, *, max_iter: int, tol: float, by_em: bool = False
) -> Posterior:
    """The posterior mode, with the truth summed out."""
    values, solution = climb(program, data, run, max_iter=max_iter, tol=tol, by_em=by_em)
    sites, probabilities = complete(program, data, {name: x[None] for name, x in values.items()})
    return Posterior(
        probabilities,
        estimates={name: x[0] for name, x in sites.items()},
        objective=solution and solution.objective,
        n_iter=len(solution.objective) if solution else 0,
        converged=solution is None or solution.converged,
    )
