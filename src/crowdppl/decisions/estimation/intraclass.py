"""Intraclass correlations of ratings (Shrout and Fleiss, 1979; McGraw and Wong, 1996).

Sums of squares are Henderson's third kind: items' after workers, and workers' after items. So not
everyone need rate everything, and where they do, these are the published formulas.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsmr
from scipy.special import fdtri

from crowdppl.data.ratings import Ratings


def intraclass(data: Ratings, coverage: float) -> pd.DataFrame:
    """By coefficient, and by criterion if there are several: their differences are no agreement."""
    standard = data.scale_of(data.item).standard(data.label)
    rows = pd.DataFrame({"item": data.item, "worker": data.worker, "rating": standard})
    if data.is_anonymous:
        rows["worker"] = np.arange(len(rows))
    rows = rows.groupby(["item", "worker"], as_index=False).mean()  # of a worker's repeats
    rows = rows[rows.duplicated("item", keep=False)]
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = rows.groupby(data.criterion[rows["item"]])
        tables = {data.criteria[at]: _coefficients(part, coverage) for at, part in parts}
    return pd.concat(tables, names=["criterion"]) if data.n_criteria > 1 else tables.popitem()[1]


def _coefficients(rows: pd.DataFrame, coverage: float) -> pd.DataFrame:
    (item, items), (worker, workers) = rows["item"].factorize(), rows["worker"].factorize()
    rating = rows["rating"].to_numpy() - rows["rating"].mean()
    size, n_items, n_workers, counts = len(rows), len(items), len(workers), np.bincount(item)

    def within(group: np.ndarray) -> np.ndarray:
        return (rating - (np.bincount(group, rating) / np.bincount(group))[group]) ** 2

    def ratios(between: float, error: float, first: float, second: float) -> np.ndarray:
        """An F ratio, and the ends of the interval for its expectation."""
        points = fdtri(first, second, [(1 + coverage) / 2, (1 - coverage) / 2])
        return between / max(error, 1e-12 * between) / np.append(1, points)

    total, in_items, in_workers = rating @ rating, within(item).sum(), within(worker).sum()
    freedom = np.float64([n_items - 1, size - n_items])
    f = ratios(*[total - in_items, in_items] / freedom, *freedom)
    one_way = (f - 1) / (f + (size - counts @ counts / size) / freedom[0] - 1)

    residual, parts = _additive_fit(item, n_items + worker, rating)
    freedom = np.float64([n_items - parts, n_workers - parts, size - n_items - n_workers + parts])
    squares = np.array([in_workers - residual, in_items - residual, residual])
    of_items, of_workers, error = squares / np.where(freedom > 0, freedom, np.nan)
    k, n = [size - n_workers, size - n_items] / freedom[:2]  # ratings an item, and a worker
    f = ratios(of_items, error, freedom[0], freedom[2])
    consistency = (f - 1) / (f + k - 1)

    def absolute(between: np.ndarray) -> np.ndarray:
        return (between - error) / (between + (k - 1) * error + k * (of_workers - error) / n)

    odds = 1 / (1 / np.minimum(absolute(of_items), 1 - 1e-12) - 1)
    terms = np.array([k * odds / n * of_workers, (1 + k * odds * (n - 1) / n) * error]) + 1e-300
    terms /= terms.sum()
    agreement = absolute(ratios(of_items, 1, freedom[0], 1 / (terms**2 / freedom[1:]).sum()))

    single = {"icc1": one_way, "icc2": agreement, "icc3": consistency}
    panel = 1 / np.mean(1 / counts)
    table = single | {f"{x}k": panel * y / (1 + (panel - 1) * y) for x, y in single.items()}
    alpha = 1 - (size - 1) / size * within(item) @ (counts / (counts - 1))[item] / total
    table["krippendorff"] = np.minimum(alpha + one_way - one_way[0], 1)
    index = pd.Index(list(table), name="coefficient")
    return pd.DataFrame(list(table.values()), index, ["value", "low", "high"])


def _additive_fit(first: np.ndarray, second: np.ndarray, rating: np.ndarray) -> tuple[float, int]:
    """The residual sum of squares after both effects, and the design's number of separate parts."""
    columns = np.column_stack([first, second]).ravel()
    scaled = np.bincount(columns)[columns] ** -0.5
    design = sparse.csr_array((scaled, columns, np.arange(0, len(columns) + 1, 2)))
    residual = rating - design @ lsmr(design, rating, atol=1e-9, btol=1e-9, maxiter=2000)[0]
    return residual @ residual, connected_components(design.T @ design, directed=False)[0]
