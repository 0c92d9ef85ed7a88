"""The posterior mode of any program by L-BFGS, and the starting point of NUTS and SVI.

The mode is that of the density in unconstrained space, so it is never on a boundary.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from crowdppl.data.base import Data
from crowdppl.inference.gradient.potential import Potential
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.density import Anchor
from crowdppl.inference.programs.tracing import (
    Program,
    Values,
    given_values,
    require_continuous,
    sites_of,
)
from crowdppl.numerics.loop import Solution, progress_bar
from crowdppl.numerics.minimising import minimise

ANCHORED_STEPS = 30
M_STEPS = 15


def _descend(potential: Potential, start: np.ndarray, anchor: Anchor, **limits: Any) -> Solution:
    """Search over a vector whose entries have about equal widths."""

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient, _ = potential.at(vector * potential.widths, anchor)
        return loss, gradient * potential.widths

    solution = minimise(loss_and_gradient, start / potential.widths, **limits)
    return solution._replace(state=solution.state * potential.widths)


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
    potential = Potential(program, data, given, run.beliefs)
    position = potential.unconstrained(given)
    if not given.keys() >= {*potential.layout.names}:
        found = _descend(potential, position, potential.anchored, max_iter=ANCHORED_STEPS, tol=1e-4)
        first = {name: x for name, x in potential.layout.split(position).items() if name in given}
        position = potential.layout.joined(potential.layout.split(found.state) | first)
    solution, limits = None, {"max_iter": max_iter, "tol": tol, "progress": run.progress}
    if max_iter and position.size:
        search: Callable[..., Solution] = _alternate if by_em else _descend
        solution = search(potential, position, potential.summed_out, **limits)
        position = solution.state
    point = jax.device_get(potential.at(position, potential.summed_out)[2])
    return Posterior(
        None if run.beliefs is None else point.probabilities[: data.n_items].astype(float),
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
            anchor = point.probabilities, potential.anchored[1]
            vector = _descend(potential, vector, anchor, max_iter=M_STEPS, tol=1e-7).state
            loss, _, point = potential.at(vector, summed_out)
            trace.append(-loss)
            converged, before = bool(tol and before - loss < tol * abs(loss)), loss
            bar.update()
    return Solution(vector, np.array(trace), converged)
