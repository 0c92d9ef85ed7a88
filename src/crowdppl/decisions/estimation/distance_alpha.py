"""Krippendorff's alpha over any distance: 1 - the mean within items / the mean between any two."""

import numpy as np

from crowdppl.data.open_answers import Compared
from crowdppl.decisions.estimation.coefficients import Terms

CHANCE_PAIRS, FEWEST_PARTNERS = 20_000, 2  # in all, which is every pair of 142; and of an answer


def alpha_terms(data: Compared) -> Terms:
    """The distance is taken as it is, not squared. The chance term's pairs are a sample."""
    apart, others = data.apart()
    rows = np.random.default_rng(0).permutation(np.flatnonzero(others > 0))
    weight, size = data.weight[rows].astype(float), len(rows)
    shifts = np.arange(1, min(size, max(CHANCE_PAIRS // size, FEWEST_PARTNERS) + 1))
    partner = (np.arange(size)[:, None] + shifts) % size
    distance = data.distances(rows.repeat(len(shifts)), rows[partner].ravel())
    weighted = weight[partner] * distance.reshape(partner.shape)
    # `Terms` are of agreement, which lies between 0 and 1.
    farthest = max(distance.max(), apart.max(), 1e-300)

    def mean(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the agreement, times the weight of the answers; and each item's influence on it."""
        agreement = 1 - distances / farthest
        moves = weight * (agreement - np.average(agreement, weights=weight))
        return weight @ agreement, np.bincount(data.item[rows], moves, data.n_items)

    observed, chance = mean(apart[rows]), mean(weighted.sum(axis=1) / weight[partner].sum(axis=1))
    return Terms(weight.sum(), observed[0], chance[0], observed[1], 2 * chance[1])
