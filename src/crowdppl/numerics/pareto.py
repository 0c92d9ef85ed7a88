"""Pareto-smoothed leave-one-out, for many units at once. ArviZ's loops over them in Python.

Vehtari and colleagues (2024), with the tail fitted after Zhang and Stephens (2009).
"""

import numpy as np
from scipy.special import logsumexp, softmax

HIGH_K = 0.7  # past it, importance sampling fails
PRIOR_SHAPE, PRIOR_DRAWS = 0.5, 10


def leave_one_out(
    log_likelihood: np.ndarray, smoothed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From (unit, draw) values, each unit's elpd, and Pareto's k where its tail was smoothed."""
    log_ratios = np.sort(-log_likelihood).astype(float)
    largest, n_draws = log_ratios[:, -1:], log_ratios.shape[1]
    ratios, length = np.exp(log_ratios - largest), _tail_length(n_draws)
    cutoff = ratios[:, -length - 1, None]
    excess = ratios[:, -length:] - cutoff
    # A discrete posterior's flat tail has no shape, and needs no smoothing.
    rows = smoothed & (_quartile(excess) > excess[:, :1])[:, 0]
    pareto_k, log_gains = np.full(len(ratios), np.nan), np.zeros(excess.shape)
    shape, scale = _fit_tails(excess[rows])
    left = 1 - (np.arange(length) + 0.5) / length
    tail = np.minimum(cutoff[rows] + scale / shape * np.expm1(-shape * np.log(left)), 1)
    log_gains[rows] = np.log(tail) - (log_ratios[rows, -length:] - largest[rows])
    ratios[rows, -length:], pareto_k[rows] = tail, shape[:, 0]
    # The raw ratio is 1 / p(y | draw), so weight * p(y | draw) is smoothed ratio / raw ratio.
    total = np.logaddexp(np.log(n_draws - length), logsumexp(log_gains, axis=1))
    return total - np.log(ratios.sum(axis=1)) - largest[:, 0], pareto_k


def tail_shape(log_ratios: np.ndarray) -> float:
    """Pareto's k of one sample of importance ratios. Equal ratios have no tail at all."""
    largest = np.sort(log_ratios).astype(float)[None, -_tail_length(len(log_ratios)) - 1 :]
    if np.ptp(log_ratios) < 1e-2:
        return -np.inf
    ratios = np.exp((largest - largest[:, -1:]).clip(-600))
    excess = ratios[:, 1:] - ratios[:, :1]
    return float(_fit_tails(excess)[0][0, 0]) if _quartile(excess) > 0 else np.inf


def _tail_length(n_draws: int) -> int:
    return int(min(n_draws / 5, 3 * n_draws**0.5))


def _quartile(excess: np.ndarray) -> np.ndarray:
    return excess[:, int(excess.shape[1] / 4 - 0.5), None]


def _fit_tails(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The generalised Pareto shape and scale of each sorted row, as columns."""
    length = excess.shape[1]
    size = 30 + int(length**0.5)
    steps = np.sqrt(size / (np.arange(size) + 0.5)) - 1
    rates = steps / (3 * _quartile(excess)) - 1 / excess[:, -1:]  # a grid of shape over scale
    shapes = np.log1p(rates[:, :, None] * excess[:, None]).mean(axis=2)
    rate = np.vecdot(softmax(length * (np.log(rates / shapes) - shapes), axis=1), rates)[:, None]
    shape = np.log1p(rate * excess).mean(axis=1, keepdims=True)
    return (length * shape + PRIOR_DRAWS * PRIOR_SHAPE) / (length + PRIOR_DRAWS), shape / rate
