"""Coefficients of agreement, each (observed - chance) / (1 - chance), as in Gwet (2014).

`credit` is (class, class): how far two answers count as agreeing. Intervals are by the delta
method, with the items as the sample and the workers fixed.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.codes import cross_totals, first_of_pair
from crowdppl.errors import InputError

MOST_PAIRS = 20_000_000  # of answers on one item, in the table by pair of workers


class Terms(NamedTuple):
    """The two terms of a coefficient, each times `size`, so that those of several tags add up.

    An influence is how far each item moves its term.
    """

    size: np.ndarray
    observed: np.ndarray
    chance: np.ndarray
    observed_influence: np.ndarray
    chance_influence: np.ndarray


def added(one: Terms, other: Terms) -> Terms:
    """Those of two tags as one. A tag that no two workers were asked adds nothing."""
    return Terms(
        *map(np.add, *(x._replace(chance=np.where(x.size, x.chance, 0)) for x in (one, other)))
    )


def linearised(terms: Terms, group: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The coefficient, and each item's influence on it."""
    room = np.atleast_1d(terms.size - terms.chance)
    room = np.where(room > 1e-9, room, np.nan)
    value = (terms.observed - terms.chance) / room
    influence = terms.observed_influence - (1 - value[group]) * terms.chance_influence
    return value, influence / room[group]


@np.errstate(invalid="ignore", divide="ignore")  # a coefficient of one class alone is undefined
def estimate(
    terms: Terms, n_items: np.ndarray, coverage: float, group: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """`value`, `low` and `high`. With `group`, terms are by group, and it places the influences."""
    group = np.zeros(len(terms.observed_influence), int) if group is None else group
    value, influence = linearised(terms, group)
    error = np.sqrt(np.bincount(group, influence**2) * n_items / (n_items - 1))
    margin = stdtrit(n_items - 1, (1 + coverage) / 2) * error
    # Where no item shows any disagreement, the bound is Clopper and Pearson's.
    unseen = (1 - ((1 - coverage) / 2) ** (1 / n_items)) * terms.size / (terms.size - terms.chance)
    low = np.where(value > 1 - 1e-9, 1 - unseen, value - margin)
    lowest = np.minimum(np.where(terms.chance == 0, 0, -1), value)
    return {"value": value, "low": np.maximum(low, lowest), "high": np.minimum(value + margin, 1)}


def one_vote_each(data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's vote, and its share of it. A worker is never compared with themself."""
    vote = np.cumsum(first_of_pair(data.item, data.worker) | data.is_anonymous) - 1
    return vote, data.weight / np.bincount(vote, data.weight)[vote].clip(1e-300)


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A weighted mean over the items, and each one's influence on it."""
    weights = weights / max(weights.sum(), 1e-300)
    return weights @ values, weights * (values - weights @ values)


def _quadratic(rows: sparse.csr_array, credit: sparse.csr_array) -> np.ndarray:
    return (rows @ credit).multiply(rows) @ np.ones(rows.shape[1])


def terms_of(data: Annotations, credit: sparse.csr_array) -> dict[str, Terms]:
    """For any number of workers an item. Cohen's kappa is then Conger's (1980)."""
    (vote, share), n_classes = one_vote_each(data), data.n_classes
    counts = sparse.csr_array((share, (data.item, data.label)), (data.n_items, n_classes))
    votes = sparse.csr_array((share, (vote, data.label)), (vote[-1] + 1, n_classes))
    size = np.bincount(data.item, share, data.n_items).round()
    with_self = np.bincount(data.item, share * _quadratic(votes, credit)[vote], data.n_items)
    agreeing = (_quadratic(counts, credit) - with_self) / (size * (size - 1)).clip(1)
    shares = sparse.diags_array(1 / size.clip(1)) @ counts
    is_answered, is_paired = size > 0, size > 1

    def pooled(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance agreement of two answers drawn from all of them."""
        overall = weights @ shares / max(weights.sum(), 1)
        chance, influence = _mean(shares @ (credit @ overall), weights)
        return chance, 2 * influence

    def terms(observed: tuple, chance: tuple) -> Terms:
        n = np.array(is_paired.sum())
        return Terms(n, n * observed[0], n * chance[0], n * observed[1], n * chance[1])

    observed, answers = _mean(agreeing, is_paired), size * is_paired
    # Alpha weighs an item by its answers, and draws the two without replacement.
    by_answer, influence = _mean(agreeing, answers)
    chance, chance_influence = pooled(answers)
    others = 1 - 1 / max(answers.sum(), 2)
    overall = is_answered @ shares / max(is_answered.sum(), 1)
    scale = credit.sum() / max(n_classes * (n_classes - 1), 1)
    spread, spread_influence = _mean(scale * (shares @ (1 - overall)), is_answered)
    return {
        "percent": terms(observed, (0.0, np.zeros(data.n_items))),
        "cohen": terms(observed, _chance_by_worker(data, share, credit)),
        "fleiss": terms(observed, pooled(is_answered)),
        "krippendorff": terms(
            (1 - others * (1 - by_answer), influence), (chance, chance_influence / others)
        ),
        "gwet": terms(observed, (spread, 2 * spread_influence)),
    }


def _chance_by_worker(
    data: Annotations, share: np.ndarray, credit: sparse.csr_array
) -> tuple[float, np.ndarray]:
    """The chance agreement of two different workers, each answering at their own rates."""
    counts = cross_totals(data.worker, data.label, (data.n_workers, data.n_classes), share)
    load = counts.sum(axis=1)
    if (n := np.count_nonzero(load)) < 2:
        return np.nan, np.zeros(data.n_items)
    rates = counts / load.clip(1e-300)[:, None]
    with_others = (rates.sum(axis=0) - rates) @ credit / (n * (n - 1))
    usual = (rates * with_others).sum(axis=1)
    moves = (with_others[data.worker, data.label] - usual[data.worker]) * share
    return usual.sum(), 2 * np.bincount(data.item, moves / load.clip(1)[data.worker], data.n_items)


def terms_between(one: Annotations, other: Annotations, credit: sparse.csr_array) -> Terms:
    """Cohen's kappa between a vote from each of two sets of answers to the same items."""

    def shares_of(data: Annotations) -> sparse.csr_array:
        share = one_vote_each(data)[1]
        share /= np.bincount(data.item, share)[data.item]
        return sparse.csr_array((share, (data.item, data.label)), (data.n_items, data.n_classes))

    first, second, is_answered = shares_of(one) @ credit, shares_of(other), one.is_answered
    n = np.array(is_answered.sum())
    observed, influence = _mean(first.multiply(second).sum(axis=1), is_answered)
    expected = (first @ second.sum(axis=0) + second @ first.sum(axis=0)) / (2 * n)
    chance, chance_influence = _mean(expected, is_answered)
    return Terms(n, n * observed, n * chance, n * influence, 2 * n * chance_influence)


def specific(data: Annotations) -> Terms:
    """Of two classes: how often a second worker names the latter where one has."""
    vote, share = one_vote_each(data)
    named = share * data.label
    size, count, with_self = (
        np.bincount(data.item, x, data.n_items)
        for x in (share, named, named * np.bincount(vote, named)[vote])
    )
    seconded = (count**2 - with_self) / (count * (size - 1)).clip(1e-9)
    weights = count / size.clip(1) * (size > 1.5)
    (value, influence), n = _mean(seconded, weights), np.array(weights.sum())
    return Terms(n, n * value, np.zeros(()), n * influence, np.zeros(data.n_items))


class Meetings(NamedTuple):
    """Every two answers that different workers gave to one item. A meeting is a pair's item."""

    first: np.ndarray  # (two answers,) positions of answers
    second: np.ndarray
    meeting: np.ndarray  # (two answers,)
    pair: np.ndarray  # (meeting,)
    workers: tuple[np.ndarray, np.ndarray]  # (pair,)


def meetings_in(data: Answers) -> Meetings:
    vote = np.cumsum(first_of_pair(data.item, data.worker))
    start = np.searchsorted(vote, vote, "right")
    later = np.searchsorted(data.item, data.item, "right") - start
    if later.sum() > MOST_PAIRS:
        raise InputError(
            f"The table by pair compares at most {MOST_PAIRS:,} pairs of answers, and these data "
            f"have {later.sum():,}. Take a sample of the items with data.subset."
        )
    first = np.repeat(np.arange(data.n_answers), later)
    second = np.arange(len(first)) + np.repeat(start - later.cumsum() + later, later)
    workers = data.worker[first].astype(np.int64) * data.n_workers + data.worker[second]
    pair, codes = pd.factorize(workers, sort=True)
    meeting, met = pd.factorize(pair * data.n_items + data.item[first])
    return Meetings(first, second, meeting, met // data.n_items, np.divmod(codes, data.n_workers))


def terms_by_pair(data: Annotations, credit: sparse.csr_array, met: Meetings) -> Terms:
    """Cohen's kappa for each pair of workers, on the items that they share."""
    share, pair = one_vote_each(data)[1], met.pair[met.meeting]
    weight, shape = share[met.first] * share[met.second], (len(met.workers[0]), data.n_classes)
    size = np.bincount(pair, weight)
    one, other = data.label[met.first], data.label[met.second]
    # What an answer can expect of the partner, by chance.
    of_one, of_other = (
        (sparse.csr_array((weight, (pair, partner)), shape) @ credit)[pair, own]
        / size.clip(1e-300)[pair]
        for own, partner in ((one, other), (other, one))
    )

    def total(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.bincount(pair, weight * values)
        return sums, np.bincount(met.meeting, weight * (values - (sums / size.clip(1e-300))[pair]))

    observed, chance = total(credit[one, other]), total((of_one + of_other) / 2)
    return Terms(size, observed[0], chance[0], observed[1], 2 * chance[1])
