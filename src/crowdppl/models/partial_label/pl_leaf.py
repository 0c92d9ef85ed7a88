"""Confidences that respect the features' local structure, then kernel regression on them."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from crowdppl.data.basis import gram, nystrom, spread_rows, typical_distance
from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners.linear import LinearProblem, jitted
from crowdppl.learners.neighbours import as_graph, nearest, reconstruction
from crowdppl.models.partial_label.method import PartialMethod, as_shares, even_shares

LANDMARKS = 2000
SMOOTHING_STEPS = 200


@dataclass(frozen=True, eq=False, repr=False)
class PLLEAF(PartialMethod):
    """Rebuilds each item from its neighbours, and asks the same weights to rebuild its confidences.

    A Gaussian-kernel regression then pays `cost` for missing them by more than `tube`, and earns
    `contrast` for scoring candidates above the other classes. Zhang, Zhou and Liu (2016); `tube`
    and `width` are guesses, and past 2,000 items the kernel is Nyström's approximation.
    """

    name = "pl-leaf"
    citation = "Zhang, Zhou and Liu (2016)"
    reconstructed = True
    methods = ("lbfgs",)
    most_items = 50_000
    POSITIVE = ("cost", "width")

    neighbours: int = 10
    cost: float = 10.0
    contrast: float = 1.0
    tube: float = 0.1
    width: float = 1.0

    def fit_lbfgs(
        self, data: PartialLabels, run: Run, *, max_iter: int = 500, tol: float = 1e-7
    ) -> Posterior:
        design, shares = data.design, even_shares(data)
        index = nearest(design, self.neighbours)[0]
        confidence = smooth(shares, index, reconstruction(design, index, design, convex=True))
        outside = shares == 0
        contrast = (shares - as_shares(outside)) * self.contrast / self.cost

        rows, width = spread_rows(design, LANDMARKS), self.width * typical_distance(design)
        projection = nystrom(gram(design[rows], design[rows], width))
        features = gram(design, design[rows], width) @ projection
        mean = features.mean(axis=0)
        features -= mean
        solution = LinearProblem(features, ridge=1 / self.cost, curvature=1.5).minimise(
            jitted(_loss, features, confidence, contrast, self.tube),
            np.zeros((len(rows) + 1, data.n_classes)),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        slopes, intercept = solution.state[:-1], solution.state[-1]
        fitted = {
            "rows": rows,
            "width": np.array(width),
            "coefficients": projection @ slopes,
            "intercept": intercept - mean @ slopes,
            "confidence": confidence,
        }
        return self.result(fitted, data, solution)

    def scores(self, fitted: Arrays, data: PartialLabels, design: np.ndarray) -> np.ndarray:
        similarity = gram(design, data.design[fitted["rows"]], fitted["width"])
        return similarity @ fitted["coefficients"] + fitted["intercept"]


def smooth(shares: np.ndarray, index: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Minimise |F - AF|² over confidences F within the sets, by projected gradient."""
    residual = sparse.eye_array(len(index)) - as_graph(index, weights)
    curvature = residual.T @ residual
    # A step size for each row, from a diagonal majoriser of the Hessian.
    step = 1 / (abs(curvature).sum(axis=1)[:, None] + 1e-12)
    confidence = shares
    for _ in range(SMOOTHING_STEPS):
        moved = confidence - step * (curvature @ confidence)
        confidence = _onto_simplex(np.where(shares > 0, moved, -1e9))
    return confidence


def _onto_simplex(rows: np.ndarray) -> np.ndarray:
    cuts = (np.sort(rows, axis=1)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - cuts.max(axis=1, keepdims=True), 0)


def _loss(scores: Array, confidence: Array, contrast: Array, tube: Array) -> Array:
    miss = jnp.sqrt(jnp.square(confidence - scores).sum(axis=1) + 1e-12)
    return jnp.maximum(miss - tube, 0) ** 2 - (contrast * scores).sum(axis=1)
