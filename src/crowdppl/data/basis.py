"""From raw features to the columns that a model weighs: one preprocessing and one kernel map."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from crowdppl.data.codes import CACHED_ENTRIES, blocks
from crowdppl.errors import InputError, choices

KERNELS = ("linear", "rbf")
NUMBER, ABSENCE = -1, -2  # what a column reads off its feature, if not one category
MAX_LEVELS = 100  # of a categorical feature; rarer ones share the all-zero code
DISTANCE_SAMPLE = 500
COARSE = 1000  # distinct rows
# With unit normal weights, a function of the kernel features has this standard deviation.
KERNEL_AMPLITUDE = 6.0


class Recipe(NamedTuple):
    """How a model wants its features."""

    standardise: bool = True  # or else only centre
    kernel: str = "linear"
    width: float = 1.0  # in typical distances between two items
    landmarks: int = 300


class Basis(NamedTuple):
    """A map from raw features to a design matrix, fitted on the training items alone."""

    source: np.ndarray  # (column,) which feature it comes from
    level: np.ndarray  # (column,) a category's code, `NUMBER` or `ABSENCE`
    centre: np.ndarray  # (column,) also stands in for a missing number
    spread: np.ndarray  # (column,)
    landmarks: np.ndarray | None = None  # (landmark, column)
    width: np.ndarray | None = None
    projection: np.ndarray | None = None  # (landmark + 1, component); the last row centres

    @classmethod
    def fit(cls, features: np.ndarray, categorical: Iterable[int], recipe: Recipe) -> Self:
        if recipe.kernel not in KERNELS:
            raise InputError(f"Unknown kernel {recipe.kernel!r}. {choices(recipe.kernel, KERNELS)}")
        missing = np.isnan(features)
        source, level = _columns(features, missing, set(categorical))
        columns = _expand(features, source, level)
        present = ~np.isnan(columns) if missing.any() else np.True_
        count = np.maximum(np.sum(present, axis=0), 1) if present.ndim else len(columns)
        centre = columns.sum(axis=0, dtype=float, where=present) / count
        spread = np.zeros_like(centre)
        for rows in blocks(len(columns), len(source), CACHED_ENTRIES) if recipe.standardise else ():
            spread += np.nansum(np.square(columns[rows] - centre), axis=0)
        spread = np.sqrt(spread / count)
        # A rare 0/1 column would be blown up by its own spread, and a constant by rounding.
        binary = np.isclose(spread**2, centre * (1 - centre), rtol=1e-6, atol=0)
        scaled = ~binary & (spread > 1e-9 * abs(centre))
        basis = cls(source, level, centre, np.where(scaled, spread, 1))
        return basis if recipe.kernel == "linear" else basis._with_kernel(features, recipe)

    def _with_kernel(self, features: np.ndarray, recipe: Recipe) -> Self:
        """Nyström features, rotated to the principal axes of the landmarks."""
        landmarks = self.apply(features[spread_rows(features, recipe.landmarks)])
        width = np.array(recipe.width * typical_distance(landmarks))
        similarity = gram(landmarks, landmarks, width)
        mean, projection = similarity.mean(axis=0), nystrom(similarity)
        _, sizes, axes = np.linalg.svd((similarity - mean) @ projection)
        kept = sizes >= 3e-3 * sizes[0]
        scale = KERNEL_AMPLITUDE * np.sqrt(len(landmarks) / max(np.square(sizes).sum(), 1e-6))
        projection = scale * projection @ axes[kept].T
        projection = np.vstack([projection, -mean @ projection]).astype(np.float32)
        return self._replace(landmarks=landmarks, width=width, projection=projection)

    def apply(self, features: np.ndarray) -> np.ndarray:
        """The design matrix, as float32 (item, column)."""
        size = len(self.source) if self.projection is None else self.projection.shape[1]
        design = np.empty((len(features), size), np.float32)
        for rows in blocks(len(features), max(size, len(self.source)), CACHED_ENTRIES):
            block = _expand(features[rows], self.source, self.level) - self.centre
            block *= 1 / self.spread
            block[np.isnan(block)] = 0
            if self.projection is not None:
                block = gram(block.astype(np.float32), self.landmarks, self.width)
                block = block @ self.projection[:-1] + self.projection[-1]
            design[rows] = block
        return design


def _columns(
    features: np.ndarray, missing: np.ndarray, categorical: set[int]
) -> tuple[np.ndarray, np.ndarray]:
    if not (categorical or missing.any()):
        return np.arange(features.shape[1]), np.full(features.shape[1], NUMBER)
    gaps = missing[~missing.all(axis=1)].sum(axis=0)
    pairs = [(at, NUMBER) for at in range(features.shape[1]) if at not in categorical]
    for at in sorted(categorical):
        uses = np.bincount(features[~missing[:, at], at].astype(int))
        common = np.argsort(-uses, kind="stable")[:MAX_LEVELS]
        pairs += [(at, int(code)) for code in np.sort(common) if uses[code] > 1]
    pairs += [(int(at), ABSENCE) for at in np.flatnonzero(gaps > 1)]
    source, level = np.array(pairs or [(0, ABSENCE)], np.int32).T
    return source, level


def _expand(features: np.ndarray, source: np.ndarray, level: np.ndarray) -> np.ndarray:
    if len(source) == features.shape[1] and (level == NUMBER).all():
        return features
    values = features[:, source]
    return np.where(
        level == NUMBER, values, np.where(level == ABSENCE, np.isnan(values), values == level)
    )


def row_keys(features: np.ndarray, seed: int = 0) -> np.ndarray:
    """A random number for each row, the same for equal rows and in any order of the rows."""
    bits = (features + 0.0).astype(np.float32).view(np.uint32)  # adding 0 merges -0 with 0
    odd = np.random.default_rng(seed).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    sums = [bits[rows].astype(np.uint64) @ odd for rows in blocks(*bits.shape)]
    return pd.util.hash_array(np.concatenate(sums))


def row_groups(features: np.ndarray, seed: int = 0) -> np.ndarray:
    """Number the rows at random, with one number for duplicates, which must be held out together.

    Where a few distinct rows recur often, the features are merely coarse, and each stands alone.
    """
    keys = row_keys(features, seed)
    distinct, group = np.unique(keys, return_inverse=True)
    return (
        group
        if len(distinct) > min(len(keys) / 5, COARSE)
        else keys.argsort(kind="stable").argsort()
    )


def spread_rows(features: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """Positions of up to `most` distinct rows, picked at random."""
    return np.unique(row_keys(features, seed), return_index=True)[1][:most]


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = a @ (-2 * b).T
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.maximum(squares, 0, out=squares)


def typical_distance(design: np.ndarray) -> float:
    """The mean distance between two different rows."""
    rows = design[spread_rows(design, DISTANCE_SAMPLE)].astype(float)
    rows -= rows[0]  # so that a single row has no distance at all
    pairs = len(rows) * (len(rows) - 1)
    return float(np.sqrt(squared_distances(rows, rows)).sum() / max(pairs, 1)) or 1.0


def gram(a: np.ndarray, b: Any, width: Any) -> np.ndarray:
    """The Gaussian kernel between rows, exp(-distance² / (2 width²))."""
    exponent = squared_distances(a, b)
    exponent *= -0.5 / float(width) ** 2
    # Smaller values would be subnormal once multiplied, which is many times slower.
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)


def nystrom(similarity: np.ndarray) -> np.ndarray:
    """From a kernel among landmarks, the map from a point's kernel values to its features."""
    from scipy import linalg

    jitter = 1e-4 * similarity.diagonal().mean() + 1e-12  # above float32's rounding
    root = linalg.cholesky(similarity + jitter * np.eye(len(similarity)), check_finite=False)
    return linalg.lapack.dtrtri(root, overwrite_c=True)[0].astype(np.float32)
