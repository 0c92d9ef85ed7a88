"""The posterior mode of any program by L-BFGS, and the starting point of NUTS and SVI.

The mode is that of the density in unconstrained space, so it is never on a boundary.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from threadpoolctl import ThreadpoolController

from crowdppl.data.base import Data
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.density import (
    Anchor,
    Padding,
    Weighted,
    log_terms,
    unconstrain,
    widths,
)
from crowdppl.inference.programs.tracing import (
    Program,
    Unconstrained,
    Values,
    given_values,
    kept_values,
    require_continuous,
    sites_of,
)
from crowdppl.likelihoods.base import marginals_in
from crowdppl.numerics.loop import Solution, progress_bar
from crowdppl.numerics.padding import pad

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


class Point(NamedTuple):
    """All that one compiled function says of a position, since a second would cost a compile."""

    terms: Array  # of the log density, whose sum in float32 is too coarse
    values: Values
    probabilities: Array | None  # of a summed-out truth


@partial(jax.jit, static_argnums=0)
@partial(jax.grad, argnums=1, has_aux=True)
def _gradient(
    program: Program, position: Values, held: Values, part: Weighted, anchor: Anchor
) -> tuple[Array, Point]:
    by_site, trace = log_terms(program, position, held, part, anchor)
    terms = jnp.concatenate([jnp.ravel(term) for term in by_site.values()])
    return -terms.sum(), Point(terms, kept_values(trace), marginals_in(trace, part.data))


class Potential:
    """A program's negative log density, over one vector whose entries have about equal widths.

    Discrete sites are held where they start, which only suits a search for starting values.
    The vector has no entries for padding.
    """

    def __init__(self, program: Program, data: Data, given: Values) -> None:
        self.program, self.padding = program, Padding(program, data, program.free_axes(data))
        self.part = jax.device_put(self.padding.part)
        sites = self.padding.sites
        self.widths = widths(sites, data)
        self.held = self.padding.lengthened(
            {
                name: given.get(name, np.zeros(x.shape, int))
                for name, x in sites.items()
                if x.discrete
            }
        )

    def flat(self, position: Values) -> np.ndarray:
        return _joined(position[name] / width for name, width in self.widths.items())

    def position(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(vector, np.cumsum([width.size for width in self.widths.values()]))
        return {
            name: part.reshape(width.shape) * width
            for (name, width), part in zip(self.widths.items(), parts, strict=False)
        }

    def unconstrained(self, given: Values) -> dict[str, np.ndarray]:
        """The position of the continuous sites among `given`, with the others at 0."""
        if not (given := {name: x for name, x in given.items() if name in self.widths}):
            return {}
        zeros = {name: Unconstrained(0 * width) for name, width in self.widths.items()}
        given, zeros = map(self.padding.lengthened, (given, zeros))
        position = unconstrain(self.program, given, zeros | self.held, self.part.data)
        return self.padding.trimmed(jax.device_get(position))

    def at(self, vector: np.ndarray, anchor: Anchor) -> tuple[float, np.ndarray, Point]:
        position = self.padding.lengthened(self.position(vector))
        gradient, point = _gradient(self.program, position, self.held, self.part, anchor)
        gradient = self.padding.trimmed(gradient)
        slope = _joined(width * np.asarray(gradient[name]) for name, width in self.widths.items())
        return -np.asarray(point.terms).sum(dtype=float), slope, point

    def descend(self, vector: np.ndarray, anchor: Anchor, **limits: Any) -> Solution:
        return minimise(lambda x: self.at(x, anchor)[:2], vector, **limits)


def _joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0), *map(np.ravel, arrays)])


def fit(
    program: Program, data: Data, run: Run, *, max_iter: int = 2000, tol: float = 1e-8
) -> Posterior:
    return _find_mode(program, data, run, max_iter=max_iter, tol=tol)


def em(
    program: Program, data: Data, run: Run, *, max_iter: int = 300, tol: float = 1e-5
) -> Posterior:
    return _find_mode(program, data, run, max_iter=max_iter, tol=tol, by_em=True)


def starting_values(program: Program, data: Data, run: Run) -> Values:
    """A value of every latent site: as given, or else where a search for the mode would start."""
    sites = sites_of(program, data)
    values: Values = given_values(sites, run.values)
    latent = [name for name, site in sites.items() if site.kind == "sample"]
    if not values.keys() >= {*latent}:
        values = _find_mode(program, data, run).estimates
    return {name: values[name] for name in latent}


def _find_mode(
    program: Program,
    data: Data,
    run: Run,
    *,
    max_iter: int = 0,
    tol: float = 0,
    by_em: bool = False,
) -> Posterior:
    """Fit the sites to `run.beliefs`, so that classes mean what workers say; then find the mode.

    Sites in `run.values` start there. With no `max_iter`, the result is that start.
    """
    sites, run = sites_of(program, data), program.start(data, run)
    if max_iter:
        require_continuous(sites)
    given = given_values(sites, run.values)
    potential = Potential(program, data, given)
    beliefs = run.beliefs
    if beliefs is not None:
        beliefs = jax.device_put(pad(beliefs.astype(float), potential.part.data.n_items))
    first = potential.unconstrained(given)
    vector = potential.flat(dict.fromkeys(potential.widths, 0.0) | first)
    if first.keys() != potential.widths.keys():
        vector = potential.descend(vector, (beliefs, 1.0), max_iter=ANCHORED_STEPS, tol=1e-4).state
        vector = potential.flat(potential.position(vector) | first)
    solution = None
    if max_iter and vector.size:
        search = partial(_alternate, potential) if by_em else potential.descend
        solution = search(vector, (beliefs, 0.0), max_iter=max_iter, tol=tol, progress=run.progress)
        vector = solution.state
    point = jax.device_get(potential.at(vector, (beliefs, 0.0))[2])
    return Posterior(
        None if beliefs is None else point.probabilities[: data.n_items].astype(float),
        estimates=potential.padding.trimmed(point.values),
        objective=solution and solution.objective,
        n_iter=len(solution.objective) if solution else 0,
        converged=solution is None or solution.converged,
    )


def _alternate(
    potential: Potential,
    vector: np.ndarray,
    summed_out: Anchor,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Solution:
    """EM whose M-step is a few steps of L-BFGS. The objective never falls."""
    before, _, point = potential.at(vector, summed_out)
    trace: list[float] = []
    converged = False
    with progress_bar(max_iter, "sweeps", progress) as bar:
        while len(trace) < max_iter and not converged:
            anchor = point.probabilities, 1.0
            vector = potential.descend(vector, anchor, max_iter=M_STEPS, tol=1e-7).state
            loss, _, point = potential.at(vector, summed_out)
            trace.append(-loss)
            converged, before = bool(tol and before - loss < tol * abs(loss)), loss
            bar.update()
    return Solution(vector, np.array(trace), converged)
