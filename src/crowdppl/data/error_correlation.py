"""How much workers err together, given beliefs about the truth."""

import numpy as np
from scipy import sparse

from crowdppl.data.answers import Answers

SMALLEST_VARIANCE = 3e-3  # of being right; a crowd that never errs has no errors to correlate


def error_correlation(
    data: Answers, weight: np.ndarray, beliefs: np.ndarray
) -> tuple[float, float]:
    """The correlation of being right between votes on one decision, and the pairs behind it.

    An item is one decision, or one for each tag. `weight` is (answer, decision), and `beliefs` is
    (item, decision, class).
    """
    label, (_, vote, item) = data.label.reshape(weight.shape), data.votes()
    by_worker = _adder(data.worker, data.n_workers)
    by_vote, by_item = _adder(vote, len(item)), _adder(item, data.n_items)

    def within_and_between(values: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """Sums of products of an item's votes: each with itself, and with the others."""
        votes = by_vote @ values
        own = np.sum(belief * (by_item @ votes**2))
        return np.array([own, np.sum(belief * (by_item @ votes) ** 2) - own])

    products = np.zeros(2)
    for k, belief in enumerate(np.moveaxis(beliefs, 2, 0)):
        counted, is_right = weight * belief[data.item], label == k
        right, total = (by_worker @ x.sum(axis=1) for x in (counted * is_right, counted))
        residual = is_right - (right / (total + 1e-9))[data.worker, None]
        products += within_and_between(weight * residual, belief)
    n_votes, n_pairs = within_and_between(weight, np.ones(1))
    variance, covariance = products / [n_votes + 1e-9, n_pairs + 100]  # a few pairs prove nothing
    return max(0.0, float(covariance / (variance + SMALLEST_VARIANCE))), float(n_pairs)


def _adder(group: np.ndarray, size: int) -> sparse.csc_array:
    """The matrix that adds rows up by their group."""
    columns = np.ones(len(group)), group, np.arange(len(group) + 1)
    return sparse.csc_array(columns, (size, len(group)))
