"""Answers that are not independent: a worker's repeats, and workers who err together."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from crowdppl.data.agreement import counts_by_pair, pairs_sharing, shared_items
from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import blocks, totals
from crowdppl.errors import examples

FEWEST_SHARED = 20  # items, for a pair of workers to be tested
# Shares of errors in common. Good judges often share the first, and must not lose weight for it.
NOTABLE, COPYING = 0.2, 0.7
LINK_ROUNDS = 3
PAIR_BUDGET = 2e7  # the sum over items of their answers squared
PAIR_ENTRIES = 2**22  # pairs x table cells held at once


class Links(NamedTuple):
    """Pairs of workers, and the share of their errors that they make together."""

    first: np.ndarray
    second: np.ndarray
    shared: np.ndarray

    def matrix(self, n_workers: int) -> sparse.csr_array:
        upper = sparse.csr_array((self.shared, (self.first, self.second)), (n_workers, n_workers))
        return upper + upper.T

    def discount(self, data: Annotations) -> np.ndarray:
        """What each answer is worth, given the linked workers who answered the same item."""
        if not len(self.shared):
            return np.ones(data.n_answers, np.float32)
        present = sparse.csr_array(
            (data.weight, (data.item, data.worker)), (data.n_items, data.n_workers)
        )
        company = present.minimum(1) @ self.matrix(data.n_workers)
        # SciPy sets flags on its indices, which arrays from a pickle do not allow.
        return 1 / (1 + company[data.item.copy(), data.worker.copy()])

    def worth(self, data: Annotations) -> np.ndarray:
        """Each worker's mean `discount`."""
        lost = totals(data.worker, data.n_workers, data.weight * (1 - self.discount(data)))
        lost, load = data.hosts.totals(lost, data.support()["worker"])
        return 1 - lost / (load + 1e-9)

    def groups(self, n_workers: int) -> np.ndarray:
        """A number for each worker, which those joined by a chain of links share."""
        if not len(self.shared):
            return np.arange(n_workers)
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.matrix(n_workers), directed=False)[1]


NO_LINKS = Links(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def repeat_worth(data: Annotations, correlation: float) -> np.ndarray:
    """A factor on each answer's weight, by which m repeats count as m / (1 + (m - 1) r)."""
    if data.is_soft or data.repeats != "share":
        correlation = 1
    return 1 / (data.weight + (1 - data.weight) * correlation)


def repeat_correlation(data: Annotations) -> float:
    """1 if a worker's repeats never differ; 0 if they differ as often as two workers do."""
    is_repeat = (data.weight > 0) & (data.weight < 1)
    if data.is_soft or data.repeats != "share" or not data.hosts.any(is_repeat):
        return 1.0
    shares, item = counts_by_pair(data)
    repeats, purity = np.bincount(data.votes()[1]), (shares * shares).sum(axis=1)
    n = data.support()["item"]
    agreeing = (data.item_counts() ** 2).sum(axis=1) - np.bincount(item, purity, data.n_items)
    between = 1 - agreeing / np.maximum(n * (n - 1), 1)
    within = (1 - purity) * repeats / np.maximum(repeats - 1, 1)
    usable = (repeats > 1) & (n[item] > 1.5) & (purity > 0)
    within, between = data.hosts.totals(within[usable].sum(), between[item[usable]].sum())
    return max(0.01, 1 - round(within / (between + 5), 4))  # the 5: a few repeats prove nothing


class Pairs(NamedTuple):
    """The workers who share enough items to be tested for links."""

    first: np.ndarray
    second: np.ndarray
    overlap: np.ndarray
    disagreements: np.ndarray
    by_habit: np.ndarray  # how often they would agree if they ignored the items

    @classmethod
    def of(cls, data: Annotations) -> Self:
        busy = busiest(data)
        first, second, overlap = pairs_sharing(busy, FEWEST_SHARED - 1e-3)
        if not len(first):
            return cls(first, second, overlap, overlap, overlap)
        disagreements = overlap - shared_items(busy, agreeing=True)[first, second]
        counts = said_by_worker(data)
        habit = sparse.diags_array(1 / (counts.sum(axis=1) + 1e-9)) @ counts
        parts = blocks(len(first), data.n_responses, PAIR_ENTRIES)
        by_habit = np.concatenate([(habit[first[x]] * habit[second[x]]).sum(axis=1) for x in parts])
        return cls(first, second, overlap, disagreements, by_habit)

    def agreement_by_tables(self, data: Annotations, beliefs: np.ndarray) -> np.ndarray:
        """How often each pair would agree if they erred independently."""
        counts, everyone = (
            x + 1e-9 for x in data.hosts.totals(data.class_counts(beliefs), beliefs.sum(0, float))
        )
        seen = counts.sum(axis=2)
        tables, parts = counts / seen[..., None], []
        for block in blocks(len(self.first), tables[0].size, PAIR_ENTRIES):
            a, b = self.first[block], self.second[block]
            classes = seen[a] * seen[b] / everyone  # of the items that they share
            parts.append(
                np.einsum("pk,pkr,pkr->p", classes, tables[a], tables[b]) / classes.sum(axis=1)
            )
        return np.concatenate(parts)

    def agreement_by_coins(self, data: Annotations, beliefs: np.ndarray) -> np.ndarray:
        """The same from one accuracy a worker, where classes are too many for tables."""
        rights = totals(data.worker, data.n_workers, data.weight * beliefs[data.item, data.label])
        rights, load = data.hosts.totals(rights, data.support()["worker"])
        a, b = (rights[x] / load[x] for x in (self.first, self.second))
        return a * b + (1 - a) * (1 - b) * self.by_habit


def said_by_worker(data: Annotations) -> sparse.csr_array:
    """How often each worker gave each response, as (worker, response)."""
    cells, shape = (data.worker, data.label), (data.n_workers, data.n_responses)
    return data.hosts.sparse_total(sparse.csr_array((data.weight, cells), shape, dtype=float))


def find_links(
    data: Annotations,
    pairs: Pairs,
    probabilities: np.ndarray | None,
    refit: Callable[[Annotations], np.ndarray],
    weakest: float,
    agreement: Callable[[Pairs, Annotations, np.ndarray], np.ndarray] = Pairs.agreement_by_tables,
) -> Links:
    """Find pairs who disagree less than their error rates would make them, by at least `weakest`.

    `refit` gives probabilities after a few sweeps; a long fit would drift back to a clique.
    Without the `probabilities` of a first fit, close pairs are suspected even if it explains them.
    """
    first, second, overlap, disagreements, by_habit = pairs
    kappa = 1 - disagreements / (overlap * (1 - by_habit) + 1e-9)
    if not np.any(kappa >= weakest):  # no pair agrees enough, whatever its error rates
        return NO_LINKS
    most_by_chance = np.sqrt(2 * np.log(len(first) + 10))  # standard errors, among so many pairs

    def links_under(beliefs: np.ndarray, weakest: float) -> Links:
        expected = np.maximum(overlap * (1 - agreement(pairs, data, beliefs)), 1e-9)
        missing = expected - disagreements
        clear = missing > np.maximum(weakest * expected, most_by_chance * np.sqrt(expected))
        return Links(first[clear], second[clear], missing[clear] / expected[clear])

    if probabilities is not None and not len(links_under(probabilities, 0).shared):
        return NO_LINKS  # independence fits, so agreement is skill
    # The fit may have taken a clique for the truth, so start again by suspecting the closest
    # pairs. Cubing their kappa leaves the ordinary agreement of honest workers nearly free.
    links = Links(first, second, kappa.clip(0, 1) ** 3)
    for _ in range(LINK_ROUNDS):
        links = links_under(refit(data.scaled(links.discount(data))), weakest)
    return links


def busiest(data: Annotations) -> Annotations:
    """The answers of as many of the busiest workers as can be paired within the budget."""
    load, least = data.hosts.total(data.support()["worker"])[data.worker], FEWEST_SHARED - 1e-3
    while data.hosts.total(np.sum(np.bincount(data.item[load >= least]) ** 2.0)) > PAIR_BUDGET:
        least *= 1.5
    return data.take(load >= least)


def describe_groups(data: Annotations, groups: np.ndarray, discount: np.ndarray) -> list[str]:
    """Name the workers who err together, and say what the panel is worth."""
    sizes = np.bincount(groups)
    if sizes.max() < 2:
        return ["No pair of workers errs together more than the rest do."]
    worth = np.bincount(groups[data.worker], data.weight * discount, len(sizes))
    items = np.bincount(
        np.unique(groups[data.worker].astype(np.int64) * data.n_items + data.item) // data.n_items,
        minlength=len(sizes),
    )
    lines = [
        f"Workers {examples(data.workers[groups == group], 12)} are correlated: they err together "
        f"and count as {worth[group] / items[group]:.1f} on an item."
        for group in np.argsort(-sizes, kind="stable")[: min(np.sum(sizes > 1), 10)]
    ]
    size, effective = (np.sum(x) / data.n_items for x in (data.weight, worth))
    return [*lines, f"The panel's effective size is {effective:.1f} of {size:.1f} votes an item."]
