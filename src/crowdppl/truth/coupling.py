"""Draws of a program's truth, moved as little as possible to agree with a fit's probabilities."""

import numpy as np


def coupled(
    draws: np.ndarray, source: np.ndarray, target: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Turn (draw, item) classes with the probabilities `source` into ones with those of `target`.

    The two differ where a fit was calibrated, or corrected by features. This is their maximal
    coupling: a class that is drawn too often gives way to those that are drawn too seldom, and all
    else stays, with its dependence. What a calibration allows for, such as errors that workers
    share, does not average out over the items. So its strength varies from draw to draw, between
    none and double.
    """
    leaving = 1 - np.minimum(target / (source + 1e-300), 1)
    lacking = ((target - source).clip(0) + 1e-12 * target).cumsum(axis=1)
    moved, items = draws.astype(np.min_scalar_type(target.shape[1])), np.arange(len(target))
    for draw in moved:
        chance = leaving[items, draw]
        chance += rng.uniform(-1, 1) * np.minimum(chance, 1 - chance)
        rows = np.flatnonzero(rng.random(len(draw)) < chance)
        draw[rows] = (lacking[rows] <= rng.random((len(rows), 1)) * lacking[rows, -1:]).sum(axis=1)
    return moved
