"""Answers that were asked for only because the first ones differed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import pdtr

from crowdppl.data.answers import Answers
from crowdppl.data.codes import first_of_pair
from crowdppl.data.hosts import ALONE, Hosts

FALSE_ALARMS = 1e-4  # the most often that a job without such answers is said to have them
EXCEPTIONS = 0.1  # of the number that chance would give: what a rule may let through
LARGEST_ROUND = 100  # votes; larger rounds are counted with these


class Rounds(NamedTuple):
    """Sets of votes on one item each."""

    size: np.ndarray
    is_unanimous: np.ndarray
    weight: np.ndarray


def are_referees(
    worker: np.ndarray, n_workers: int, others: Rounds, items: Rounds, hosts: Hosts = ALONE
) -> np.ndarray:
    """Mark the workers who are asked only where others differ. `others` has a row a `worker`."""
    sizes = [np.minimum(x.size, LARGEST_ROUND).astype(np.intp) for x in (others, items)]

    def by_size(*weights: np.ndarray) -> np.ndarray:
        return sum(map(np.bincount, sizes, weights, [LARGEST_ROUND + 1] * 2), np.zeros(1))

    settled = others.weight * others.is_unanimous
    unanimous, count, found = hosts.totals(
        by_size(settled, items.weight * items.is_unanimous),
        by_size(others.weight, items.weight),
        np.bincount(worker, settled, n_workers),
    )
    usual = unanimous / count.clip(1)  # how often so many votes are unanimous
    expected = hosts.total(np.bincount(worker, others.weight * usual[sizes[0]], n_workers))
    return _is_rule(found, expected)


def first_round(data: Answers) -> np.ndarray:
    """Mark the answers that would have been given whatever the others said.

    A referee is a worker who is asked only where the others differ. Where a tie-break goes to any
    worker, the first round is an item's earliest answers, or without times, a seeded draw of
    answers that differ.
    """
    first = first_of_pair(data.item, data.worker) | data.is_anonymous
    vote, rng = np.cumsum(first) - 1, np.random.default_rng(0)
    item, said = data.item[first], _as_codes(data, vote, rng)
    worker, size, (kinds, is_alone) = data.worker[first], np.bincount(item), _kinds(item, said)
    others = Rounds(size[item] - 1, kinds[item] - is_alone <= 1, size[item] > 1)
    items = Rounds(size, kinds <= 1, size > 1)
    is_kept = ~are_referees(worker, data.n_workers, others, items)[worker]
    times = data.covariates.get("time", np.zeros(data.n_answers))[first]
    is_kept[is_kept] = _earliest(item[is_kept], said[is_kept], times[is_kept], rng)
    return is_kept[vote]


def _as_codes(data: Answers, vote: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One code for each distinct vote, be it a class, a set of tags or a mix of repeats."""
    if data.label.ndim == 2:
        marks = np.einsum("at,t->a", data.label, rng.random(data.label.shape[1]))
    else:
        codes, names = pd.factorize(data.label)
        marks = rng.random(len(names))[codes]
    mean = np.bincount(vote, data.weight * marks) / np.bincount(vote, data.weight)
    return pd.factorize(mean.round(10))[0]


def _kinds(item: np.ndarray, said: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many different things were said of each item, and whether each vote stands alone."""
    cell = pd.factorize(item.astype(np.int64) * (said.max() + 1) + said)[0]
    alike = np.bincount(cell)[cell]
    return np.bincount(item, 1 / alike).round(), alike == 1


def _is_rule(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return (found <= EXCEPTIONS * expected) & (pdtr(found, expected) < FALSE_ALARMS / found.size)


def _earliest(
    item: np.ndarray, said: np.ndarray, times: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """If items got more than the usual first few answers just where those differed, mark those."""
    size, is_kept = np.bincount(item), np.ones(len(item), bool)
    if not (size[size > 1] < size.max()).any():
        return is_kept
    few, is_disputed = size[size > 1].min(), _kinds(item, said)[0] > 1

    def choose(among: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Keep the first few votes of these items, and mark the items where those agree."""
        rows = np.flatnonzero(among[item])
        rows = rows[np.lexsort((rng.random(len(rows)), order[rows], item[rows]))]
        is_kept[rows] = np.arange(len(rows)) - np.searchsorted(item[rows], item[rows]) < few
        chosen = said[rows[is_kept[rows]]].reshape(-1, few)
        agree = np.zeros(len(size), bool)
        agree[among] = (chosen == chosen[:, :1]).all(axis=1)
        return agree

    is_short, is_long = size == few, size > few
    if is_disputed[is_short].mean() > EXCEPTIONS or is_disputed[is_long].mean() < 1 - EXCEPTIONS:
        return is_kept
    agree = choose(is_long, times)
    found = np.array(is_disputed[is_short].sum())
    if not _is_rule(found, is_short.sum() * (1 - agree[is_long].mean())):
        return np.ones(len(item), bool)
    while (agree & is_disputed).any():
        agree = choose(agree & is_disputed, np.zeros(len(item)))
    return is_kept
