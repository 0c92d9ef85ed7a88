"""SciPy's L-BFGS, with a progress bar."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from crowdppl.numerics.loop import Solution, progress_bar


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
