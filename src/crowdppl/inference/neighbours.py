"""Nearest neighbours, and rebuilding a point from them."""

import numpy as np
from scipy import sparse

MAX_ITEMS = 200_000  # the search compares every pair


def nearest(
    items: np.ndarray, k: int, points: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and distances of each point's `k` nearest items; without points, each item's others."""
    from sklearn.neighbors import NearestNeighbors

    if points is None and len(items) == 1:
        points = items
    k = min(k, len(items) - (points is None))
    distance, index = NearestNeighbors(n_neighbors=k).fit(items).kneighbors(points)
    return index, distance.astype(float)


def reconstruction(
    items: np.ndarray, index: np.ndarray, points: np.ndarray, *, convex: bool
) -> np.ndarray:
    """Non-negative weights that best rebuild each point from its neighbours; `convex` sum to 1."""
    from scipy.optimize import nnls

    weights, last = np.empty(index.shape), np.eye(1, items.shape[1] + 1, items.shape[1])[0]
    for at, (rows, point) in enumerate(zip(index, points, strict=True)):
        if convex:
            # Asking for a sum near 1 only rescales the constrained solution.
            weights[at] = nnls(np.vstack([(items[rows] - point).T, np.ones(len(rows))]), last)[0]
        else:
            weights[at] = nnls(items[rows].T, point)[0]
    return as_shares(weights) if convex else weights


def as_graph(index: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Each item's weights on its neighbours, as items by items."""
    size, k = index.shape
    return sparse.csr_array((weights.ravel(), index.ravel(), k * np.arange(size + 1)), (size, size))


def as_shares(weights: np.ndarray) -> np.ndarray:
    """Normalise rows. One without any weight becomes even."""
    weights = np.where(weights.any(axis=1, keepdims=True), weights, 1.0)
    return weights / weights.sum(axis=1, keepdims=True)
