"""Linear scores under any loss, by preconditioned L-BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from crowdppl.numerics.arrays import Array
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import Solution, as_arrays
from crowdppl.numerics.minimising import minimise
from crowdppl.numerics.padding import pad, round_up

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # weights -> loss, gradient

MAX_WHITENED = 5000  # features; past it, each is only scaled


def linear_scores(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """`weights` is (feature + 1, class), with the intercepts last."""
    return (design @ weights[:-1].astype(design.dtype)).astype(float) + weights[-1]


class LinearProblem:
    """Minimises `loss + ridge / 2 * |weights|²`, with free intercepts, on a centred design.

    L-BFGS works on weights whitened by `curvature * X'X + ridge`, where `curvature` is about the
    loss's second derivative in a score. That takes tens of steps where raw weights take hundreds.
    """

    def __init__(self, design: np.ndarray, ridge: float, curvature: float) -> None:
        size, width = design.shape
        self.ridge, self.intercept_scale = ridge, (curvature * size) ** -0.5
        squares = np.einsum("ij,ij->j", design, design, dtype=float)
        diagonal = curvature * squares + ridge
        self.scale = np.where(diagonal > 0, diagonal, 1)[:, None] ** -0.5
        self.root = None
        if width <= MAX_WHITENED:
            correlation = curvature * (design.T @ design) * self.scale * self.scale.T
            np.fill_diagonal(correlation, 1 + 1e-4)  # float32 products are not quite definite
            self.root = np.linalg.cholesky(correlation).T

    def _solve(self, values: np.ndarray, transposed: bool) -> np.ndarray:
        if self.root is None:
            return values
        return linalg.lapack.dtrtrs(self.root, values, trans=transposed)[0]

    def minimise(
        self, objective: Objective, start: np.ndarray, *, max_iter: int, tol: float, progress: Any
    ) -> Solution:
        """The result's state is the weights."""

        def weights_at(vector: np.ndarray) -> np.ndarray:
            step = vector.reshape(start.shape)
            slopes = self.scale * self._solve(step[:-1], False)
            return start + np.vstack([slopes, self.intercept_scale * step[-1]])

        def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights_at(vector)
            loss, gradient = objective(weights)
            slopes = self._solve(self.scale * (gradient[:-1] + self.ridge * weights[:-1]), True)
            gradient = np.vstack([slopes, self.intercept_scale * gradient[-1]])
            return loss + self.ridge / 2 * np.square(weights[:-1]).sum(), gradient.ravel()

        solution = minimise(
            loss_and_gradient, np.zeros(start.size), max_iter=max_iter, tol=tol, progress=progress
        )
        return solution._replace(state=weights_at(solution.state))


def jitted(loss: Callable[..., Array], design: np.ndarray, *arguments: Any) -> Objective:
    """From a JAX function `loss(scores, *arguments)` with a value for each item.

    Array `arguments` have a row an item. Rows are padded, so that folds share compiled code.
    """
    length = round_up(len(design))
    padded = [np.asarray(pad(x, length, x[0]) if np.ndim(x) else x, np.float32) for x in arguments]
    present = pad(np.ones(len(design), np.float32), length)
    context = as_arrays((pad(design, length), present, padded))

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gradient, terms = _terms(loss, weights.astype(np.float32), *context)
        return np.asarray(terms).sum(dtype=float), np.asarray(gradient, float)

    return objective


@compiled(static=0)
def _terms(loss: Callable, weights: Array, design: Array, present: Array, arguments: list) -> tuple:
    """The gradient, and the terms for the host to add: a float32 sum is too coarse."""
    import jax

    def total(weights: Array) -> tuple[Array, Array]:
        terms = present * loss(design @ weights[:-1] + weights[-1], *arguments)
        return terms.sum(), terms

    return jax.grad(total, has_aux=True)(weights)
