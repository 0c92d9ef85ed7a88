"""Who agrees with whom, read off the answers without any model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import blocks_of_groups, first_of_pair, order_by, totals


class Spread(NamedTuple):
    """An analysis of variance, by worker, of each answer's agreement with its item's others."""

    mean: float
    between: float  # the sum of squares between workers
    within: float  # the variance of one answer
    freedom: int
    weight: float


def agreement_by_worker(data: Annotations) -> Spread:
    data = data.without_abstentions()
    weight, share = np.empty_like(data.weight), np.empty(data.n_answers)
    parts = list(blocks_of_groups(data.item))
    for part in parts:
        weight[part], share[part] = _agreement(
            data.item[part], data.worker[part], data.label[part], data.weight[part]
        )
    total = weight.sum(dtype=float) + 1e-12
    mean = sum(weight[part] @ share[part] for part in parts) / total
    share -= mean
    within = sum(weight[part] @ share[part] ** 2 for part in parts) / total
    share *= weight
    load, excess = (totals(data.worker, data.n_workers, x) for x in (weight, share))
    between = np.sum(excess**2 / (load + 1e-12))
    return Spread(mean, between, within, max(int(np.count_nonzero(load)) - 1, 0), total)


def _agreement(
    item: np.ndarray, worker: np.ndarray, label: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's weight, if other workers saw its item, and the share of those who agree."""

    def sum_by(group: np.ndarray) -> np.ndarray:
        return np.bincount(group, weight)[group]

    item = np.cumsum(first_of_pair(item, item)) - 1
    pair = np.cumsum(first_of_pair(item, worker)) - 1
    same = np.cumsum(first_of_pair(pair, label)) - 1
    agreeing = sum_by(item * (label.max() + 1) + label) - sum_by(same)
    others = sum_by(item) - sum_by(pair)
    return weight * (others > 1e-3), agreeing / np.maximum(others, 1e-3)


def counts_by_pair(data: Annotations) -> tuple[sparse.csr_array, np.ndarray]:
    """What one worker said of one item, as (pair, response), and each pair's item."""
    first = first_of_pair(data.item, data.worker)
    cells, shape = (np.cumsum(first) - 1, data.label), (first.sum(), data.n_responses)
    return sparse.csr_array((data.weight.astype(float), cells), shape), data.item[first]


def shared_items(data: Annotations, *, agreeing: bool = False) -> sparse.csr_array:
    """How many items each two workers share, or with `agreeing`, share and answer alike."""
    return data.hosts.sparse_total(_in_common(data, agreeing).tocsr())


def pairs_sharing(data: Annotations, fewest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first and second of each two workers who share so many items, and how many they do."""
    # Most pairs share few, so they go before anything is sorted.
    counts = data.hosts.sparse_total(_in_common(data, False).T)
    at = np.flatnonzero(counts.data >= fewest)
    first, second = np.searchsorted(counts.indptr, at, side="right") - 1, counts.indices[at]
    once = np.flatnonzero(first < second)
    once = once[order_by(first[once], second[once])]
    return first[once], second[once], counts.data[at[once]]


def _in_common(data: Annotations, agreeing: bool) -> sparse.csc_array:
    width = data.n_responses if agreeing else 1
    rows = data.item.astype(np.int64) * width + data.label * agreeing
    marks = sparse.csr_array(
        (data.weight, (rows, data.worker)), (data.n_items * width, data.n_workers)
    )
    return (marks.T @ marks).tocsc()
