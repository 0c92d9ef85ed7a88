"""Draws of a program's truth, moved as little as possible to agree with a fit's probabilities."""

import numpy as np


def coupled(
    classes: np.ndarray, source: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Turn a draw from the (item, class) probabilities `source` into one from `target`.

    This is their maximal coupling: a class that is drawn too often gives way to those that are
    drawn too seldom. Every other item stays, and keeps its dependence on the rest.
    """
    cells = np.arange(len(classes)), classes
    rows = np.flatnonzero(rng.random(len(classes)) * source[cells] >= target[cells])
    lacking = ((target[rows] - source[rows]).clip(0) + 1e-12 * target[rows]).cumsum(axis=1)
    moved = classes.astype(np.min_scalar_type(target.shape[1]))
    moved[rows] = (lacking <= rng.random((len(rows), 1)) * lacking[:, -1:]).sum(axis=1)
    return moved


def tilted(probabilities: np.ndarray, log_factors: np.ndarray) -> np.ndarray:
    """Rows times small factors, to first order. Opposite factors average to no change at all."""

    def centred(x: np.ndarray) -> np.ndarray:
        return x - np.einsum("ik,ik->i", probabilities, x)[:, None]

    change = centred(centred(log_factors).clip(-1, 1))
    return probabilities * (1 + change / abs(change).max(axis=1, keepdims=True).clip(1))
