"""Solving with, and drawing from, a Gaussian whose precision is `root.T @ root + diag(ridge)`."""

from typing import NamedTuple

import numpy as np
import scipy

from crowdppl.data.codes import blocks

LARGEST_DENSE = 1500
MOST_STEPS = 300
DRAW_RESIDUAL = 0.01  # squared, in conditional standard deviations, summed over all entries
BLOCK_ENTRIES = 2**24


class Precision(NamedTuple):
    root: "scipy.sparse.csr_array"  # (row, entry)
    ridge: np.ndarray  # (entry,)

    def diagonal(self) -> np.ndarray:
        return np.bincount(self.root.indices, self.root.data**2, len(self.ridge)) + self.ridge

    def solve(self, right: np.ndarray, absolute: float = 0, relative: float = 0) -> np.ndarray:
        """Conjugate gradients on each column, until its squared, scaled residual is that small."""
        scale, ridge = (x[:, None].astype(right.dtype) for x in (1 / self.diagonal(), self.ridge))
        solution, residual = np.zeros_like(right), right.copy()
        direction = scale * residual
        size = _dot(residual, direction)
        enough = absolute + relative * size
        for _ in range(MOST_STEPS):
            if (size <= enough).all():
                break
            image = self.root.T @ (self.root @ direction)
            image += ridge * direction
            step = size / np.maximum(_dot(direction, image), 1e-30)
            solution += step * direction
            residual -= step * image
            scaled = scale * residual
            size, before = _dot(residual, scaled), size
            direction *= size / np.maximum(before, 1e-30)
            direction += scaled
        return solution

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """With mean zero, as (draw, entry)."""
        n_rows, size = self.root.shape
        if size <= LARGEST_DENSE:
            dense = (self.root.T @ self.root).toarray() + np.diag(self.ridge)
            noise = rng.standard_normal((size, count))
            return scipy.linalg.solve_triangular(scipy.linalg.cholesky(dense), noise).T
        # Solving against noise whose covariance is the precision gives the inverse as covariance.
        single = Precision(self.root.astype(np.float32), self.ridge.astype(np.float32))
        draws = np.empty((count, size), np.float32)
        for block in blocks(count, max(n_rows, size), BLOCK_ENTRIES):
            width = len(draws[block])
            noise = single.root.T @ rng.standard_normal((n_rows, width), np.float32)
            noise += np.sqrt(single.ridge)[:, None] * rng.standard_normal((size, width), np.float32)
            draws[block] = single.solve(noise, absolute=DRAW_RESIDUAL).T
        return draws


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", one, other)
