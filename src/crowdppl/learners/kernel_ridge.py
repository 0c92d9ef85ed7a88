"""Kernel ridge regression, whose leave-one-out predictions cost no more than the fit.

They let a model choose its kernel and penalty, and judge each item without its own label.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from crowdppl.data.basis import (
    blocks,
    gram,
    row_groups,
    row_keys,
    spread_rows,
    typical_distance,
)
from crowdppl.data.featured import Featured
from crowdppl.numerics.threads import one_blas_thread

LINEAR, GAUSSIAN, LAPLACE = range(3)
STANDARD, RAW, RANKS, WHITENED = range(4)  # views of the features
PENALTIES = np.geomspace(1e-3, 1e3, 13)
MAX_ENTRIES = 10**8  # items x landmarks
FEWEST_LANDMARKS = 200
WHITENING_SAMPLE = 400
RESIDUAL = 1e-4  # share of a landmark's variance that features may miss; above float32's rounding
BRIEF_SIDE = 2000  # of a matrix that is decomposed in under a second
MAX_LAPLACE_FEATURES = 300  # its distances are no matrix product, and so are slow


class Kernel(NamedTuple):
    shape: int
    view: int
    width: float = 1.0  # in typical distances

    def __str__(self) -> str:
        view = ("standardised", "raw", "ranked", "whitened")[self.view]
        shape = ("linear", f"Gaussian (width {self.width:g})", f"Laplace (width {self.width:g})")
        return f"{shape[self.shape]} on {view} features"


FAMILIES = (
    [Kernel(LINEAR, view) for view in (STANDARD, RAW)],
    [Kernel(GAUSSIAN, view, width) for view in (STANDARD, RAW) for width in (0.25, 0.5, 1, 2)],
    [Kernel(GAUSSIAN, WHITENED, width) for width in (0.35, 0.7, 1.4)],
    [Kernel(LAPLACE, RANKS, width) for width in (0.3, 1)],
)


class Similarity:
    """A kernel between any points and fixed landmarks, which also set its scale and its ranks."""

    def __init__(self, kernel: Kernel, landmarks: np.ndarray, spread: np.ndarray) -> None:
        self.kernel, self.spread = kernel, (spread / spread.max()).astype(np.float32)
        self.sorted = np.sort(landmarks.T) if kernel.view == RANKS else landmarks.T
        if kernel.view == WHITENED:
            # Partial whitening: only the leading principal components, often nuisances, shrink.
            sample = landmarks[:WHITENING_SAMPLE] * self.spread
            _, sizes, self.axes = np.linalg.svd(sample, full_matrices=False)
            self.cuts = 1 - (1 + sizes**2 / (4 * np.mean(sizes**2) + 1e-30)) ** -0.5
        self.landmarks = self.view(landmarks)
        # With few features, they are their own best coordinates.
        self.is_primal = kernel.shape == LINEAR and landmarks.shape[1] <= len(landmarks)
        if kernel.shape == LAPLACE:
            self.width = kernel.width * max(1.15 * self.landmarks.std(axis=0).sum(), 1e-6)
        else:
            self.width = kernel.width * typical_distance(self.landmarks)

    def view(self, design: np.ndarray) -> np.ndarray:
        if self.kernel.view == STANDARD:
            return design
        if self.kernel.view != RANKS:
            raw = design * self.spread
            return (
                raw if self.kernel.view == RAW else raw - raw @ self.axes.T * self.cuts @ self.axes
            )
        ranks = [
            np.searchsorted(known, column, "left") + np.searchsorted(known, column, "right")
            for known, column in zip(self.sorted, design.T, strict=True)
        ]
        return np.stack(ranks, axis=1) / (2 * len(self.sorted.T))

    def __call__(self, design: np.ndarray) -> np.ndarray:
        points = self.view(design)
        if self.kernel.shape == GAUSSIAN:
            return gram(points, self.landmarks, self.width)
        if self.kernel.shape == LAPLACE:
            from scipy.spatial.distance import cdist

            return np.exp(
                cdist(points, self.landmarks, "cityblock").astype("f4") / -float(self.width)
            )
        return points / self.width if self.is_primal else points @ self.landmarks.T / self.width**2

    def times(self, design: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """`self(design) @ matrix`, without holding the first whole."""
        product = np.empty((len(design), matrix.shape[1]), np.float32)
        for rows in blocks(len(design), max(len(matrix), design.shape[1])):
            product[rows] = self(design[rows]) @ matrix
        return product


class Function(NamedTuple):
    """A fitted regression, as arrays that can be saved."""

    kernel: np.ndarray  # the fields of a `Kernel`
    rows: np.ndarray  # (landmark,) among the fitted items
    coefficients: np.ndarray  # (landmark or feature, output)
    intercept: np.ndarray  # (output,)

    @property
    def described(self) -> Kernel:
        return Kernel(int(self.kernel[0]), int(self.kernel[1]), float(self.kernel[2]))

    def __call__(self, data: Featured, design: np.ndarray) -> np.ndarray:
        """Predictions for a new `design`; `data` is what was fitted."""
        similarity = Similarity(self.described, data.design[self.rows], data.spreads)
        return similarity.times(design, self.coefficients) + self.intercept


def to_arrays(functions: Sequence[Function]) -> dict[str, np.ndarray]:
    return {f"{name}{at}": x for at, f in enumerate(functions) for name, x in f._asdict().items()}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[Function]:
    count = sum(name.startswith("coefficients") for name in arrays)
    return [Function(*(arrays[f"{name}{at}"] for name in Function._fields)) for at in range(count)]


def _eigh(matrix: Any) -> Any:
    """SciPy's is the quicker in float32, but Ctrl-C has to wait for it."""
    is_brief = len(matrix) <= BRIEF_SIDE
    return (
        linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        if is_brief
        else np.linalg.eigh(matrix)
    )


class FeatureMap:
    """Nyström features, from a pivoted Cholesky factor of the kernel among the landmarks.

    It stops at the kernel's numerical rank, and its columns are the landmarks' own features.
    """

    def __init__(self, similarity: Similarity, landmarks: np.ndarray) -> None:
        self.similarity = similarity
        if not similarity.is_primal:
            among = similarity(landmarks).astype(np.float32, copy=False)
            among[np.diag_indices_from(among)] += 1e-12  # so that a kernel of zeros has a pivot
            least = RESIDUAL * among.diagonal().mean()
            root, order, rank, _ = linalg.lapack.spstrf(among.T, least, overwrite_a=True)
            self.root, self.order = np.triu(root[:rank]), order - 1

    def of(self, design: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """As (item, feature). `landmarks` are rows of the design."""
        if self.similarity.is_primal:
            return self.similarity(design).astype(np.float32)
        rank = len(self.root)
        features = np.empty((len(design), rank), np.float32)
        features[landmarks[self.order]] = self.root.T
        others = np.delete(np.arange(len(design)), landmarks)
        for part in blocks(len(others), max(len(landmarks), design.shape[1])):
            values = self.similarity(design[others[part]]).take(self.order[:rank], axis=1)
            features[others[part]] = self._solve(values.T, "T").T
        return features

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """From weights on the features, those on the similarities."""
        if self.similarity.is_primal:
            return weights
        coefficients = np.zeros((len(self.order), weights.shape[1]), np.float32)
        coefficients[self.order[: len(self.root)]] = self._solve(weights, "N")
        return coefficients

    def _solve(self, values: np.ndarray, trans: str) -> np.ndarray:
        square = self.root[:, : len(self.root)]
        return linalg.solve_triangular(square, values, trans, check_finite=False)


class Smoother:
    """Weighted ridge regression on a kernel's Nyström features, diagonalised for all penalties."""

    def __init__(
        self, kernel: Kernel, design: np.ndarray, spread: np.ndarray, weight: np.ndarray, most: int
    ) -> None:
        most = min(most, max(MAX_ENTRIES // len(design), FEWEST_LANDMARKS))
        self.kernel, self.rows = kernel, spread_rows(design, most)
        self.weight = weight.astype(np.float32)[:, None]
        self.group = row_groups(design)
        self.members = sparse.csr_array((self.weight[:, 0], (self.group, np.arange(len(design)))))
        self.map = FeatureMap(Similarity(kernel, design[self.rows], spread), design[self.rows])
        features = self.map.of(design, self.rows)
        mean = self._mean(features)
        features -= mean
        parts = blocks(*features.shape)
        roots = (features[rows] * np.sqrt(self.weight[rows]) for rows in parts)
        values, vectors = _eigh(sum(x.T @ x for x in roots))
        self.penalties = PENALTIES + 1e-6 * values[-1]  # above float32's rounding
        self.gains = (1 / (values.clip(0)[:, None] + self.penalties)).astype(np.float32)
        self.leverage = np.empty((len(design), len(PENALTIES)), np.float32)
        for rows in parts:
            features[rows] = features[rows] @ vectors
            self.leverage[rows] = np.square(features[rows]) @ self.gains + 1 / weight.sum()
        self.features, self.vectors, self.mean = features, vectors, mean @ vectors

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return self.weight[:, 0] @ values / self.weight.sum()

    def _solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets = targets.astype(np.float32)
        mean = self._mean(targets)
        return self.features.T @ (self.weight * (targets - mean)), mean

    def _left_out(self, targets: np.ndarray, levels: list[int]) -> Any:
        moments, mean = self._solve(targets)
        own, own_weight = (self.members @ targets)[self.group], self.members.sum(1)[self.group]
        # Several levels share a product, since reading the features is what takes the time.
        for part in blocks(len(levels), targets.size):
            weights = self.gains[:, levels[part], None] * moments[:, None]
            fits = np.tensordot(self.features, weights, 1).swapaxes(0, 1)
            for level, fitted in zip(levels[part], fits, strict=True):
                leverage = self.leverage[:, [level]]
                rest = 1 - leverage * own_weight[:, None]
                yield np.where(rest > 1e-4, (fitted + mean - leverage * own) / rest.clip(1e-4), 0)

    def left_out(self, targets: np.ndarray, level: int) -> np.ndarray:
        """Each item's prediction from all the others, at one level of `penalties`."""
        return next(self._left_out(targets, [level]))

    def errors(self, targets: np.ndarray) -> np.ndarray:
        """The leave-one-out squared error at each level."""
        predictions = self._left_out(targets, list(range(len(PENALTIES))))
        return np.array([np.sum(self.weight * np.square(x - targets)) for x in predictions])

    def function(self, targets: np.ndarray, level: int) -> Function:
        moments, mean = self._solve(targets)
        weights = self.gains[:, [level]] * moments
        kernel = np.array(self.kernel, float)
        coefficients = self.map.coefficients(self.vectors @ weights)
        return Function(kernel, self.rows, coefficients, mean - self.mean @ weights)


def smoothers(
    data: Featured, targets: np.ndarray, weight: np.ndarray, *, landmarks: int, trial: int
) -> Iterable[Smoother]:
    """The best kernel of each family, as judged on `trial` of the items, fitted to them all."""
    design, spread = data.design, data.spreads
    rows = np.flatnonzero(weight)
    rows = rows[np.argsort(row_keys(design[rows], seed=1), kind="stable")[:trial]]

    def error(kernel: Kernel) -> float:
        return (
            Smoother(kernel, design[rows], spread, weight[rows], trial).errors(targets[rows]).min()
        )

    # Raw features differ from standardised ones only if their spreads do.
    same = RAW if spread.max() < 1.5 * spread.min() else None
    families = FAMILIES if design.shape[1] <= MAX_LAPLACE_FEATURES else FAMILIES[:-1]
    kernels = [[x for x in family if x.view != same] for family in families]
    errors = dict(zip(chain(*kernels), _side_by_side(error, chain(*kernels)), strict=True))
    best = [min(family, key=errors.__getitem__) for family in kernels]
    fitted = partial(Smoother, design=design, spread=spread, weight=weight, most=landmarks)
    fit_in_memory = len(best) * len(design) * landmarks <= MAX_ENTRIES
    return _side_by_side(fitted, best) if fit_in_memory else map(fitted, best)


def _side_by_side[Result](
    work: Callable[[Kernel], Result], kernels: Iterable[Kernel]
) -> list[Result]:
    """A kernel to a core is quicker than sharing each decomposition among the cores."""
    with one_blas_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, len(FAMILIES))) as pool:
        return list(pool.map(work, kernels))
