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
UBIQUITOUS = 0.9  # a share of the sets


def predicted_sets(data: PartialLabels, smoothers: Sequence[Smoother]) -> np.ndarray:
    """How likely each class is to be listed for each item, by the other items alone."""
    sets = data.candidates.astype(np.float32)
    errors = np.array([smoother.errors(sets) for smoother in smoothers])
    best, level = np.unravel_index(errors.argmin(), errors.shape)
    return smoothers[int(best)].left_out(sets, int(level))


def hidden_classes(data: PartialLabels) -> np.ndarray:
    """Mark those that are in nearly every set, if the sets' sizes cannot say when they are true."""
    sets = data.candidates[data.candidates.any(axis=1)]
    is_one_size = np.bincount(sets.sum(axis=1), minlength=1).max() > UBIQUITOUS * len(sets)
    is_hidden = sets.sum(axis=0) > UBIQUITOUS * len(sets)
    return is_hidden & is_one_size & (np.median(sets[:, ~is_hidden].sum(axis=1)) > 0)


def distractor_rates(data: PartialLabels, listings: np.ndarray) -> np.ndarray:
    """The lower of two estimates, since each can mistake a common class for a common distractor."""
    rates, sizes = _by_features(data, listings), data.candidates.sum(axis=1)
    if (is_hidden := hidden_classes(data)).any():
        # Where such a class is true, the rest of its set must be filled from the others.
        return np.where(is_hidden, 1, data.candidates[:, ~is_hidden].mean())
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


def _by_features(data: PartialLabels, listings: np.ndarray) -> np.ndarray:
    """How often a class is listed where the features expect it least. Weak ones overstate that."""
    is_unlikely = listings <= np.quantile(listings, UNLIKELY_SHARE, axis=0)
    return data.candidates.mean(axis=0, where=is_unlikely)


def _by_sets(data: PartialLabels) -> np.ndarray:
    """By EM, if false candidates come independently. Only the sets' sizes identify that."""
    sets, allowed, truth = data.candidates, data.known_candidates, even_shares(data)
    for _ in range(SWEEPS):
        listed, chances = (sets - truth).sum(axis=0), (1 - truth).sum(axis=0)
        mean = (listed.sum() + 1) / (chances.sum() + 2)
        rates = (listed + PRIOR_LISTINGS) / (chances + PRIOR_LISTINGS / mean)
        truth = as_shares(allowed * (truth.sum(axis=0) + 1) / rates)
    return rates
