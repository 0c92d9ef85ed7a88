"""Who agrees with whom, read off the answers without any model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import first_of_pair


class Spread(NamedTuple):
    """An analysis of variance, by worker, of each answer's agreement with its item's others."""

    mean: float
    between: float  # the sum of squares between workers
    within: float  # the variance of one answer
    freedom: int
    weight: float


def agreement_by_worker(data: Annotations) -> Spread:
    data = data.without_abstentions()
    counts = data.vote_counts()
    pair = np.cumsum(first_of_pair(data.item, data.worker)) - 1
    same = np.cumsum(first_of_pair(pair, data.label)) - 1
    agreeing = counts[data.item, data.label] - np.bincount(same, data.weight)[same]
    others = counts.sum(axis=1)[data.item] - np.bincount(pair, data.weight)[pair]
    weight, share = data.weight * (others > 1e-3), agreeing / np.maximum(others, 1e-3)
    total = weight.sum(dtype=float) + 1e-12
    mean = weight @ share / total
    load, excess = (np.bincount(data.worker, x) for x in (weight, weight * (share - mean)))
    between, within = np.sum(excess**2 / (load + 1e-12)), weight @ (share - mean) ** 2 / total
    return Spread(mean, between, within, max(int(np.count_nonzero(load)) - 1, 0), total)


def counts_by_pair(data: Annotations) -> tuple[sparse.csr_array, np.ndarray]:
    """What one worker said of one item, as (pair, response), and each pair's item."""
    first = first_of_pair(data.item, data.worker)
    cells, shape = (np.cumsum(first) - 1, data.label), (first.sum(), data.n_responses)
    return sparse.csr_array((data.weight.astype(float), cells), shape), data.item[first]


def shared_items(data: Annotations, *, agreeing: bool = False) -> sparse.csr_array:
    """How many items each two workers share, or with `agreeing`, share and answer alike."""
    width = data.n_responses if agreeing else 1
    rows = data.item.astype(np.int64) * width + data.label * agreeing
    marks = sparse.csr_array(
        (data.weight, (rows, data.worker)), (data.n_items * width, data.n_workers)
    )
    return (marks.T @ marks).tocsr()
