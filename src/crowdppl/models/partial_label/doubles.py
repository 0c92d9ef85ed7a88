"""Classes that come together wherever the features point to either, so that nothing parts them."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from crowdppl.data.partial import PartialLabels
from crowdppl.models.partial_label.distractors import UBIQUITOUS

FEWEST_ITEMS = 10  # for which the features expect a pair before all other classes
FAVOURED = 0.15  # by how much more often those items list both than the class expected next
EXCEPTIONS = 0.02  # of a class's sets


def find_doubles(data: PartialLabels, listings: np.ndarray) -> np.ndarray:
    """Mark such pairs, as (class, class). `listings` is each set as the other items predict it."""
    sets, k = data.known_candidates, data.n_classes
    paired = np.zeros((k, k), bool)
    if k < 3:
        return paired
    ranked = np.argsort(-listings, axis=1)[:, :3]
    first, second, third = np.take_along_axis(sets, ranked, axis=1).T
    pairs, pair, size = np.unique(np.sort(ranked[:, :2]), False, True, True, axis=0)
    lead = np.bincount(pair, 1.0 * (first & second) - third) / size
    a, b = pairs[(size >= FEWEST_ITEMS) & (lead > FAVOURED)].T
    paired[a, b] = paired[b, a] = True
    # A class is placed by sets that nothing else explains. One in every set has its own rate.
    listed = sets.sum(axis=0)
    is_lone = sets[sets.sum(axis=1) == 1].sum(axis=0) > EXCEPTIONS * listed
    is_explained = (sets[:, a] & sets[:, b]).any(axis=1) | sets[:, is_lone].any(axis=1)
    is_placed = is_lone | (sets[~is_explained].sum(axis=0) > EXCEPTIONS * listed)
    is_placed |= listed > UBIQUITOUS * len(sets)
    # Every class lies somewhere, so one that is placed gives away its partners, and theirs.
    group = connected_components(paired, directed=False)[1]
    return paired & ~np.isin(group, group[is_placed])


def shared_with_doubles(beliefs: np.ndarray, sets: np.ndarray, doubles: np.ndarray) -> np.ndarray:
    """Each class gives half of its probability to those of its doubles that are candidates."""
    if not doubles.any():
        return beliefs
    partners = sets @ doubles.astype(float)
    given = np.where(partners > 0, beliefs / 2, 0)
    return beliefs - given + sets * (given / partners.clip(1) @ doubles)
