"""Telling from the answers whether the classes are grades, and in which order."""

import numpy as np

from crowdppl.data.annotations import Annotations

MOST_GRADES = 30
# Grades two steps apart are confused this much more rarely than neighbours, in log odds.
STEEPNESS = 1.7
STEADINESS = 0.85  # the least correlation between that distance and the number of steps


def grade_levels(data: Annotations) -> list[int] | None:
    """Each class's place on the scale, if there is one. Names count only with `ordered=True`."""
    k = data.n_classes
    if data.ordered and k > 2:
        data.require_order()
        return list(range(k))
    if data.ordered is False or not 2 < k <= MOST_GRADES:
        return None
    counts = data.vote_counts()
    votes = counts @ np.ones(k)
    scaled = counts * np.where(votes > 1.5, 1 / (votes - 1).clip(0.5), 0)[:, None]
    coincidences = data.hosts.total(counts.T @ scaled - np.diag(scaled.sum(axis=0))).clip(0) + 1
    margin = coincidences.sum(axis=1)
    expected = np.outer(margin, margin) / margin.sum()
    # The first axis of correspondence analysis orders a scale whose neighbours are confused.
    axis = np.linalg.eigh(coincidences / np.sqrt(expected))[1][:, -2] / np.sqrt(margin)
    level = np.argsort(np.argsort(axis))
    lift = np.log(coincidences / expected + 0.02)
    pairs = np.triu_indices(k, 1)
    distance = ((lift.diagonal()[:, None] + lift.diagonal()) / 2 - lift)[pairs]
    steps = np.abs(level[:, None] - level)[pairs].clip(max=3)  # far grades are all equally rare
    if distance[steps > 1].mean() <= STEEPNESS * max(distance[steps == 1].mean(), 0.2):
        return None
    if np.corrcoef(distance, steps)[0, 1] <= STEADINESS:
        return None
    return (level if level[0] < level[-1] else k - 1 - level).tolist()
