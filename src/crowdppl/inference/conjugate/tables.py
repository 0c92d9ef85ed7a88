"""Workers' tables: how large they may be, and the beliefs about items that follow from them."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import blocks, cross_totals
from crowdppl.errors import InputError
from crowdppl.inference.conjugate.passes import answer_matrix, as_rows
from crowdppl.numerics.arrays import Array, across_states, by_column, namespace
from crowdppl.numerics.padding import pad

MAX_TABLE_ENTRIES = 3 * 10**8  # workers x states x responses
# An entry takes about 45 bytes while fitting, so few answers must not call for huge tables.
CHEAP_TABLE_ENTRIES, TABLE_ENTRIES_AN_ANSWER = 4 * 10**7, 2000
FEWEST_CLASSES_FOR_COINS = 9  # with fewer, whole tables are as fast
SCORED_ENTRIES = 2**17  # items x states, at a time


class Tables(NamedTuple):
    """All that the kernels need to know of a model's parameters."""

    log_prevalence: Array  # (state,)
    log_confusion: Array  # (worker, state, response), or coins (see `kernels`)


class Prior(NamedTuple):
    """What an item's beliefs depend on beside its answers."""

    log_prevalence: Array  # (state,)
    readout: Array  # (state, class)
    started: Array  # False on the first pass, which only counts the starting beliefs


def update_beliefs(shard: Any, scores: Array, old: Array, prior: Prior) -> tuple[Array, Array]:
    """Each item's posterior over states, and the log-likelihood of its answers as (item, 1)."""
    xp = namespace(scores)
    joint = _given_gold(scores + prior.log_prevalence, shard.gold, prior.readout)
    peak = across_states(xp.maximum, joint)
    weights = xp.exp(joint - peak)
    total = across_states(xp.add, weights)
    return xp.where(prior.started, weights / total, old), peak + xp.log(total)


def _given_gold(logs: Array, gold: Array, readout: Array) -> Array:
    """Rule out the states of every class but an item's gold label."""
    xp = namespace(logs)
    class_of = (readout * xp.arange(readout.shape[1])).sum(axis=1)
    return xp.where(by_column((gold[:, None] < 0) | (gold[:, None] == class_of)), logs, -np.inf)


def with_typical_workers(log_confusion: np.ndarray, n_workers: int) -> np.ndarray:
    """Lengthen the worker axis with the fitted workers' mean table."""
    return pad(log_confusion, n_workers, np.log(np.exp(log_confusion).mean(axis=0) + 1e-30))


def log_predict(tables: Tables, readout: np.ndarray, data: Annotations) -> np.ndarray:
    """Log class probabilities of new items. Workers past the fitted ones get their mean table.

    This is always NumPy's work: one pass takes less time than laying out shards for it.
    """
    known, (n_states, k) = np.asarray(tables.log_confusion), readout.shape
    if data.n_workers > len(known):
        known = with_typical_workers(known, data.n_workers)
    table, result = as_rows(known), np.empty((data.n_items, k))
    # Row j lists the jth state of each class, of which every class has as many.
    states = np.argsort(readout.argmax(axis=1), kind="stable").reshape(k, -1).T
    for rows in blocks(data.n_items, n_states, SCORED_ENTRIES):
        if known.shape[1:] == (2, 1):
            scores = _coin_scores(data, table, rows)
        else:
            scores = answer_matrix(data, len(known), rows) @ table
        joint = _given_gold(by_column(scores) + tables.log_prevalence, data.gold[rows], readout)
        joint -= joint.max(axis=1, keepdims=True)
        logs = reduce(np.logaddexp, (joint.T[x] for x in states))
        result[rows] = (logs - np.log(np.exp(logs).sum(axis=0))).T
    return result


def _coin_scores(data: Annotations, coins: np.ndarray, rows: slice) -> np.ndarray:
    """As (item, class), less the score of a class that nobody named."""
    first, last, _ = rows.indices(data.n_items)
    own = slice(*np.searchsorted(data.item, np.array([first, last], data.item.dtype)))
    right, wrong = coins[data.worker[own]].T
    shape, gain = (last - first, data.n_classes), data.weight[own] * (right - wrong)
    return cross_totals(data.item[own] - first, data.label[own], shape, gain)


def most_table_entries(data: Annotations) -> int:
    limit = max(
        CHEAP_TABLE_ENTRIES, TABLE_ENTRIES_AN_ANSWER * int(data.hosts.total(data.n_answers))
    )
    return min(limit, MAX_TABLE_ENTRIES)


def check_table_size(data: Annotations, n_states: int) -> None:
    limit = most_table_entries(data)
    if (entries := data.n_workers * n_states * data.n_responses) > limit:
        raise InputError(
            f"{data.size()} make worker tables of {entries:,} entries, past the limit of "
            f"{limit:,}. Check the label and worker columns. The default model gives "
            "labels and accuracies without such tables, as one-coin does if nobody abstains."
        )
