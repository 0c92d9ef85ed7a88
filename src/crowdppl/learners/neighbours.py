"""Nearest neighbours, and rebuilding a point from them."""

import math

import numpy as np
from scipy import sparse

from crowdppl.data.basis import blocks

MAX_ITEMS = 200_000  # the search compares every pair
TREE_FEATURES = 15  # with so few, scikit-learn searches a tree instead
CACHED_ENTRIES, FEWEST_ROWS = 2**17, 64  # BLAS is slow on fewer rows
MEASURING_COST = 25  # of one distance, in units of one group's share of the shortlisting
SPARE = 3  # further groups, in case rounding has swapped some
ROUNDING = 4 * np.finfo(np.float32).eps  # of a sum of products, times the root of their number


def nearest(
    items: np.ndarray, k: int, points: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and distances of each point's `k` nearest items; without points, each item's others."""
    if points is not None or len(items) == 1:
        return _search(items, min(k, len(items)), items if points is None else points)
    index, distance = _search(items, min(k + 1, len(items)), items)
    is_other = index != np.arange(len(items))[:, None]
    is_other[is_other.all(axis=1), -1] = False  # the item was crowded out by its duplicates
    return index[is_other].reshape(len(items), -1), distance[is_other].reshape(len(items), -1)


def _search(items: np.ndarray, k: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float32 products draw up a shortlist. Where it could lack a neighbour, float64 decides."""
    index, distance = np.empty((len(points), k), int), np.empty((len(points), k))
    unsure = np.ones(len(points), bool)
    if items.shape[1] > TREE_FEATURES and len(items) > k + SPARE:
        with np.errstate(over="ignore", invalid="ignore"):  # such points stay unsure
            table = _product_table(items, k + SPARE)
            n_groups = table.shape[1]
            for rows in blocks(len(points), n_groups, max(CACHED_ENTRIES, FEWEST_ROWS * n_groups)):
                found = _shortlisted(items, table, k, points[rows])
                index[rows], distance[rows], unsure[rows] = found
                if unsure[rows].mean() > 0.5:  # coarse features tie everywhere
                    break
    if unsure.any():
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=k).fit(items.astype(float))
        distance[unsure], index[unsure] = search.kneighbors(points[unsure].astype(float))
    return index, distance


def _product_table(items: np.ndarray, wanted: int) -> np.ndarray:
    """As (member, group, feature + 1). Times [-2 point, 1], it is distance² less |point|²."""
    members = math.isqrt(len(items) // (wanted * MEASURING_COST)) or 1
    table = np.zeros((len(items) + -len(items) % members, items.shape[1] + 1), np.float32)
    table[: len(items), :-1], table[len(items) :, -1] = items, np.finfo(np.float32).max
    table[: len(items), -1] = np.vecdot(items, items)
    return table.reshape(members, -1, table.shape[1])


def _shortlisted(items: np.ndarray, table: np.ndarray, k: int, points: np.ndarray) -> tuple:
    """Rows and distances, and whether rounding or a tie leaves them open."""
    (members, n_groups, width), wanted = table.shape, k + SPARE
    extended = np.hstack([-2 * points, np.ones((len(points), 1), np.float32)])
    minima = extended @ table[0].T
    for member in table[1:]:
        np.minimum(minima, extended @ member.T, out=minima)
    # The nearest items lie in the groups with the least minima, and only those are measured.
    groups, rows = minima.argpartition(wanted - 1)[:, :wanted], np.arange(len(points))[:, None]
    index = (groups[:, :, None] + n_groups * np.arange(members)).reshape(len(points), -1)
    squares = np.where(index < len(items), 0, np.inf)
    for part in blocks(len(points), index.shape[1] * width, CACHED_ENTRIES):
        gaps = items.take(index[part], axis=0, mode="clip") - points[part, None]
        squares[part] += np.vecdot(gaps, gaps)
    order = np.lexsort((index, squares))[:, :k]
    index, squares, length = index[rows, order], squares[rows, order], np.vecdot(points, points)
    beyond = minima[rows, groups].max(axis=1) + length  # no other item is nearer
    is_sure = beyond - squares[:, -1] > ROUNDING * width**0.5 * (length + abs(beyond))
    return index, np.sqrt(squares), ~is_sure


def reconstruction(
    items: np.ndarray, index: np.ndarray, points: np.ndarray, *, convex: bool
) -> np.ndarray:
    """Non-negative weights that best rebuild each point from its neighbours; `convex` sum to 1."""
    from scipy.optimize import nnls

    weights, last = np.empty(index.shape), np.eye(1, items.shape[1] + 1, items.shape[1])[0]
    for at, (rows, point) in enumerate(zip(index, points, strict=True)):
        if convex:
            # A penalty on (sum - 1)^2 gives the solution with sum = 1, up to a factor.
            weights[at] = nnls(np.vstack([(items[rows] - point).T, np.ones(len(rows))]), last)[0]
        else:
            weights[at] = nnls(items[rows].T, point)[0]
    return weights / weights.sum(axis=1, keepdims=True) if convex else weights


def as_graph(index: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Each item's weights on its neighbours, as items by items."""
    size, k = index.shape
    return sparse.csr_array((weights.ravel(), index.ravel(), k * np.arange(size + 1)), (size, size))
