"""Linear scores under any jitted loss, by preconditioned L-BFGS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import linalg

from crowdppl.inference.kernels import pad, round_up
from crowdppl.inference.lbfgs import minimise
from crowdppl.inference.loop import Solution

# (scores, weights, *arguments) -> a loss for each item, and one that the weights bear alone
type Loss = Callable[..., tuple[Array, Any]]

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
        self.ridge, self.size, self.intercept_scale = ridge, size, (curvature * size) ** -0.5
        squares = np.einsum("ij,ij->j", design, design, dtype=float)
        diagonal = curvature * squares + ridge
        self.scale = np.where(diagonal > 0, diagonal, 1)[:, None] ** -0.5
        self.root = None
        if width <= MAX_WHITENED:
            correlation = curvature * (design.T @ design) * self.scale * self.scale.T
            np.fill_diagonal(correlation, 1 + 1e-4)  # float32 products are not quite definite
            self.root = linalg.cholesky(correlation, overwrite_a=True, check_finite=False)
        # Folds of one data set then share compiled code.
        self.design = jax.device_put(pad(design, round_up(size)))
        self.present = jax.device_put(pad(np.ones(size, np.float32), round_up(size)))

    def _solve(self, values: np.ndarray, transposed: bool) -> np.ndarray:
        if self.root is None:
            return values
        return linalg.lapack.dtrtrs(self.root, values, trans=transposed)[0]

    def minimise(
        self,
        loss: Loss,
        start: np.ndarray,
        *arguments: Any,
        max_iter: int,
        tol: float,
        progress: bool | None,
    ) -> Solution:
        """Array `arguments` have a row an item. The result's state is the weights."""
        length = len(self.present)
        padded = [pad(x, length, x[0]) if np.ndim(x) else x for x in arguments]
        arguments = jax.device_put([np.asarray(x, np.float32) for x in padded])

        def weights_at(vector: np.ndarray) -> np.ndarray:
            step = vector.reshape(start.shape)
            slopes = self.scale * self._solve(step[:-1], False)
            return start + np.vstack([slopes, self.intercept_scale * step[-1]])

        def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights_at(vector)
            output = _terms(loss, weights.astype(np.float32), self.design, self.present, arguments)
            gradient, terms = (np.asarray(x, float) for x in output)
            slopes = self._solve(self.scale * (gradient[:-1] + self.ridge * weights[:-1]), True)
            gradient = np.vstack([slopes, self.intercept_scale * gradient[-1]])
            return terms.sum() + self.ridge / 2 * np.square(weights[:-1]).sum(), gradient.ravel()

        solution = minimise(
            loss_and_gradient, np.zeros(start.size), max_iter=max_iter, tol=tol, progress=progress
        )
        return solution._replace(state=weights_at(solution.state))


@partial(jax.jit, static_argnums=0)
@partial(jax.grad, argnums=1, has_aux=True)
def _terms(
    loss: Loss, weights: Array, design: Array, present: Array, arguments: list
) -> tuple[Array, Array]:
    """The gradient, and the terms for the host to add: a float32 sum is too coarse."""
    by_item, penalty = loss(design @ weights[:-1] + weights[-1], weights[:-1], *arguments)
    terms = jax.numpy.append(by_item * present, penalty)
    return terms.sum(), terms
