"""How often each class is a false candidate. One that always is says nothing by being there."""

from collections.abc import Sequence

import numpy as np

from crowdppl.data.partial import PartialLabels
from crowdppl.learners.kernel_ridge import Smoother
from crowdppl.models.partial_label.method import as_shares, even_shares

UNLIKELY_SHARE = 0.25  # of the items, on which a class is taken to be false
PRIOR_LISTINGS = 2  # with which each rate is pulled towards the mean
SWEEPS = 30
LEAST_RATE = 0.05
CLEAR = 3  # standard errors


def distractor_rates(data: PartialLabels, smoothers: Sequence[Smoother]) -> np.ndarray:
    """The lower of two estimates, since each can mistake a common class for a common distractor."""
    rates, sizes = _by_features(data, smoothers), data.candidates.sum(axis=1)
    if np.ptp(sizes):
        rates = np.minimum(rates, _by_sets(data))
    # Weak features give noisy rates. One counts only if the class is also listed unusually often.
    listed = data.candidates.mean(axis=0)
    differs = (
        _direction(rates, UNLIKELY_SHARE * data.n_items) * _direction(listed, data.n_items) > 0
    )
    return LEAST_RATE + np.where(differs, rates, np.median(rates))


def _direction(shares: np.ndarray, size: float) -> np.ndarray:
    """1 or -1 where a share of so many items is clearly above or below the median, and else 0."""
    usual = np.median(shares)
    return np.sign(shares - usual) * ((shares - usual) ** 2 > CLEAR**2 * usual * (1 - usual) / size)


def _by_features(data: PartialLabels, smoothers: Sequence[Smoother]) -> np.ndarray:
    """How often a class is listed where the features expect it least. Weak ones overstate that."""
    sets = data.candidates.astype(np.float32)
    errors = np.array([smoother.errors(sets) for smoother in smoothers])
    best, level = np.unravel_index(errors.argmin(), errors.shape)
    expected = smoothers[int(best)].left_out(sets, int(level))
    return sets.mean(axis=0, where=expected <= np.quantile(expected, UNLIKELY_SHARE, axis=0))


def _by_sets(data: PartialLabels) -> np.ndarray:
    """By EM, if false candidates come independently. Only the sets' sizes identify that."""
    sets, allowed, truth = data.candidates, data.known_candidates, even_shares(data)
    for _ in range(SWEEPS):
        listed, chances = (sets - truth).sum(axis=0), (1 - truth).sum(axis=0)
        mean = (listed.sum() + 1) / (chances.sum() + 2)
        rates = (listed + PRIOR_LISTINGS) / (chances + PRIOR_LISTINGS / mean)
        truth = as_shares(allowed * (truth.sum(axis=0) + 1) / rates)
    return rates
