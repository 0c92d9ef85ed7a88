"""Many binary support vector machines on one Gaussian kernel."""

from typing import NamedTuple

import numpy as np

from crowdppl.data.basis import CACHED_ENTRIES, blocks, gram, typical_distance

MAX_ITEMS = 15_000


class Machines(NamedTuple):
    width: np.ndarray
    coefficients: np.ndarray  # (item + 1, machine), with the intercepts last

    def __call__(self, items: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Each machine's decision value, as (point, machine). `items` are the fitted ones."""
        parts = [
            gram(points[rows], items, self.width) @ self.coefficients[:-1]
            for rows in blocks(len(points), len(items))
        ]
        return np.concatenate(parts) + self.coefficients[-1]


def fit_machines(
    items: np.ndarray, sides: np.ndarray, cost: float, width: float, balanced: bool = True
) -> Machines:
    """One SVM for each column of `sides`: 1 or -1 for an item, or 0 to leave it out.

    `balanced` gives both sides the same total cost. A machine that lacks a side abstains,
    with the value 0 everywhere.
    """
    from sklearn.svm import SVC

    width = width * typical_distance(items)
    similarity = gram(items, items, width)
    coefficients = np.zeros((len(items) + 1, sides.shape[1]), np.float32)
    for at in np.flatnonzero((sides > 0).any(axis=0) & (sides < 0).any(axis=0)):
        rows = np.flatnonzero(sides[:, at])
        svm = SVC(C=cost, kernel="precomputed", class_weight="balanced" if balanced else None)
        svm.fit(_among(similarity, rows), sides[rows, at])
        coefficients[rows[svm.support_], at] = svm.dual_coef_[0]
        coefficients[-1, at] = svm.intercept_[0]
    return Machines(np.array(width), coefficients)


def _among(similarity: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The kernel among these rows, copied once and into the float64 that LIBSVM reads."""
    part = np.empty((len(rows), len(rows)))
    for some in blocks(len(rows), len(similarity), CACHED_ENTRIES):
        part[some] = similarity[rows[some]].take(rows, axis=1)
    return part
