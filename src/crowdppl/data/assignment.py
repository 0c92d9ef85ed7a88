"""Who was asked about what, which is rarely left to chance."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import cross_totals, first_of_pair, totals
from crowdppl.data.escalation import Rounds, are_referees

NOTABLE = 0.05  # the spread of the items' log priors
FEWEST_ANSWERS = 5  # of a worker, to show that they are a rule


class Assignment(NamedTuple):
    """What the other workers said of each worker's items."""

    queue: np.ndarray  # (worker, class) log(share among this worker's items / share among all)
    is_referee: np.ndarray  # (worker,) whether they were asked only where others had disagreed


def assignment_of(data: Annotations) -> Assignment:
    counts, item, worker = data.item_counts(), data.item, data.worker
    votes, squares = counts @ np.ones(data.n_responses), np.einsum("ik,ik->i", counts, counts)
    pair = np.cumsum(first_of_pair(item, worker)) - 1
    own = np.bincount(pair, data.weight)[pair]
    others = votes[item] - own
    seen = np.where(others > 1e-3, data.weight / (own + 1e-9), 0)  # 1 for each worker and item
    others = others.clip(1e-3)
    agreeing = counts[item, data.label] - own
    # The others' answers as shares are (counts - own) / others, and this is their squared length.
    purity = (squares[item] - own * (2 * agreeing + own)) / others**2

    asked = Rounds(np.rint(others), purity > 0.99, seen)
    whole = Rounds(np.rint(votes), squares > 0.99 * votes**2, votes > 1.5)
    is_referee = are_referees(worker, data.n_workers, asked, whole, data.hosts)

    shape = data.n_workers, data.n_responses
    load, shares, said, purity, agreement = data.hosts.totals(
        totals(worker, data.n_workers, seen),
        by_item_and_worker(data, seen / others).T @ counts
        - cross_totals(worker, data.label, shape, seen / others * own),
        cross_totals(worker, data.label, shape, seen),
        seen @ purity,
        seen @ (agreeing / others),
    )
    total = load.sum() + 1e-9
    overall = (shares.sum(axis=0) + 1) / (total + data.n_responses)
    excess = (shares - load[:, None] * overall) * ~is_referee[:, None]
    # One-way analysis of variance. Two standard errors come off, so a random deal shows nothing.
    within = max(purity / total - overall @ overall, 1e-3)
    freedom = max(int(np.count_nonzero(load)) - 1, 1)
    signal = np.sum(excess**2 / (load[:, None] + 1e-9)) / within - freedom
    signal -= np.sqrt(8 * freedom / max(data.n_classes - 1, 1))
    if signal <= 0:
        return Assignment(np.zeros((data.n_workers, data.n_classes), np.float32), is_referee)
    excess /= load[:, None] + max(total / signal, 2)

    # A real queue shows in the worker's own answers too. Their colleagues' habits do not.
    slope = np.sum((said - load[:, None] * overall) * excess) / np.sum(load @ excess**2)
    # Answers blur the classes' shares by the root of their agreement beyond chance.
    kappa = (agreement / total - overall @ overall) / (1 - overall @ overall)
    excess *= np.clip(slope, 0, 1) ** 2 / np.sqrt(max(kappa, 0.25))
    queue = np.log1p((excess / overall).clip(-0.95))[:, : data.n_classes]
    # In a full panel each worker's others differ too, but every item has the same workers.
    spread = data.hosts.std(queue_by_item(data, queue)).max()
    return Assignment(queue * (spread > NOTABLE), is_referee)


def queue_by_item(data: Annotations, queue: np.ndarray) -> np.ndarray:
    """The mean of `queue` over each item's workers, to be added to its log prior."""
    if not queue.any():
        return np.broadcast_to(np.float32(0), (data.n_items, data.n_classes))
    asked = by_item_and_worker(data, data.weight * telling(queue)[data.worker])
    return asked @ queue / (asked.sum(axis=1)[:, None] + 1e-9)


def telling(queue: np.ndarray) -> np.ndarray:
    """Each worker's weight in that mean, so that one who sees everything hides no specialist."""
    return (queue**2).mean(axis=1) + 1e-3


def by_item_and_worker(data: Annotations, values: np.ndarray) -> sparse.csr_array:
    """One value an answer, as (item, worker)."""
    starts = np.searchsorted(data.item, np.arange(data.n_items + 1, dtype=data.item.dtype))
    return sparse.csr_array((values, data.worker, starts), (data.n_items, data.n_workers))


def are_rules(data: Annotations) -> bool:
    """Whether most votes for most classes come from workers who never name another class."""
    counts = data.hosts.total(data.worker_counts())[:, : data.n_classes]
    named = counts.sum(axis=1)
    is_rule = (counts.max(axis=1) > named - 1e-3) & (named >= FEWEST_ANSWERS)
    by_class = counts.sum(axis=0)
    used = by_class > 0
    return bool(used.sum() > 1 and np.mean((is_rule @ counts)[used] / by_class[used]) > 2 / 3)
