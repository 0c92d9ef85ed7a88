"""SciPy's L-BFGS, with a progress bar."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crowdppl.numerics.loop import Solution, progress_bar
from crowdppl.numerics.threads import one_blas_thread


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
    with (
        one_blas_thread(),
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
