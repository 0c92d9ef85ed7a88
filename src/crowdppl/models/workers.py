"""Workers who choose among classes or tags: their outcomes and their accuracy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.codes import totals
from crowdppl.inference.conjugate.tables import check_table_size
from crowdppl.inference.posterior import Arrays
from crowdppl.numerics.arrays import Array

if TYPE_CHECKING:
    from crowdppl.inference.programs.draws import AtDraw


PRIOR_ANSWERS = 5  # how many answers of a typical worker each worker's record is padded with


class Accuracy(NamedTuple):
    """Each worker's share of right answers, and what its interval comes from."""

    mean: np.ndarray
    beta: np.ndarray | None = None  # (worker, 2) the parameters of a Beta distribution
    draws: np.ndarray | None = None  # (chain, draw, worker)

    @classmethod
    def of(cls, mean: np.ndarray, variance: np.ndarray) -> "Accuracy":
        """With the Beta of these moments. A flawless record is no surer than half an error."""
        worth = np.maximum(mean * (1 - mean) / variance - 1, 2)
        return cls(mean, np.column_stack([mean * worth, (1 - mean) * worth]).clip(0.5))


def accuracy_of(outcomes: Array) -> Array:
    """The share of a worker's answers, abstentions aside, that are right."""
    answered = outcomes[..., : outcomes.shape[-2]]
    return answered.trace(axis1=-2, axis2=-1) / answered.sum(axis=(-2, -1))


def outcomes_at(draw: "AtDraw", key: Array) -> Array:
    return draw.likelihood()[0].outcomes()


def accuracy_at(draw: "AtDraw", key: Array) -> Array:
    return accuracy_of(outcomes_at(draw, key))


def observed_outcomes(data: Discrete, probabilities: np.ndarray) -> np.ndarray:
    """Each worker's record against the fitted probabilities, as (worker, class, response)."""
    single, probabilities = data.single_labels(), data.single_probabilities(probabilities)
    check_table_size(single, single.n_classes)
    # A lone answer only agrees with itself.
    is_checked = (single.support()["item"] > 1) | single.has_gold
    counts = single.hold_out(~is_checked[single.item]).class_counts(probabilities).astype(float)
    counts = data.hosts.total(counts)
    pooled = counts.sum(axis=0) + 1e-9
    counts += PRIOR_ANSWERS * pooled / pooled.sum()
    return counts / counts.sum(axis=(1, 2), keepdims=True)


def observed_accuracy(
    data: Annotations, probabilities: np.ndarray, rival: np.ndarray, gold_only: bool
) -> Accuracy:
    """Each worker's record against the probabilities, as sure as the answers make it.

    An answer informs only as far as its item's class is known (Louis, 1982), and what it says
    of this worker it may say of the others on that item instead. The distance from the record
    against `rival` probabilities is doubt too. With `gold_only`, no other answer informs.
    """
    data = data.without_abstentions()
    data = data.take(((data.support()["item"] > 1) | data.has_gold)[data.item])
    weight = data.weight / data.axes.worth

    def by_worker(values: np.ndarray | float) -> np.ndarray:
        return data.hosts.total(totals(data.worker, data.n_workers, weight * values))

    def record(right: np.ndarray) -> np.ndarray:
        rights = by_worker(right)
        return (rights + PRIOR_ANSWERS * (rights.sum() + 1.5) / (answers.sum() + 2)) / (
            answers + PRIOR_ANSWERS
        )

    answers, right = by_worker(1), probabilities[data.item, data.label]
    mean = record(right)
    # Scores for each worker's log odds, and for one shift of all the others' on the same items.
    own = right - mean[data.worker]
    by_item = totals(data.item, data.n_items, weight * own)
    others = np.where(data.has_gold[data.item], 0, by_item[data.item] - weight * own)
    products, coin = by_worker(own * others), mean * (1 - mean)
    elsewhere = data.hosts.total(np.sum(by_item**2)) - by_worker(by_item[data.item] ** 2)
    shared = products**2 / (by_worker(others**2) + elsewhere.clip(0) + PRIOR_ANSWERS * coin)
    information = answers * coin - by_worker(right * (1 - right)) - shared
    if gold_only:
        information = coin * by_worker(data.has_gold[data.item])
    variance = coin / (information.clip(0) / coin + PRIOR_ANSWERS + 1)
    variance += (record(rival[data.item, data.label]) - mean) ** 2
    return Accuracy.of(mean, variance)


def observed_records(
    data: Annotations,
    probabilities: np.ndarray,
    rival: np.ndarray,
    gold_only: bool,
    with_tables: bool,
) -> tuple[Arrays, Arrays]:
    """`prevalence`, `accuracy` and `confusion` given the probabilities: means, and Dirichlets."""
    accuracy = observed_accuracy(data, probabilities, rival, gold_only)
    answered = data.is_answered | data.has_gold
    beliefs = probabilities if answered.all() else probabilities[answered]
    n, counts, squares, rivals = data.hosts.totals(
        len(beliefs), np.ones(len(beliefs)) @ beliefs, np.vdot(beliefs, beliefs), answered @ rival
    )
    shares = (counts + 0.5) / (n + data.n_classes / 2)
    coin = 1 - shares @ shares
    known = 1 - (1 - squares / max(n, 1)) / coin  # of an item's information
    variance = coin / (n * max(known, 0) + data.n_classes)
    variance += np.sum((rivals / max(n, 1) - shares) ** 2)
    estimates = {"prevalence": shares, "accuracy": accuracy.mean}
    factors = {
        "prevalence": shares * max(coin / variance, 2),
        "accuracy": np.asarray(accuracy.beta),
    }
    if with_tables:
        outcomes = np.ascontiguousarray(observed_outcomes(data, probabilities)) + 1e-9
        estimates["confusion"] = outcomes / outcomes.sum(axis=2, keepdims=True)
        named = outcomes[..., : data.n_classes].sum(axis=(1, 2))
        factors["confusion"] = outcomes * (factors["accuracy"].sum(axis=1) / named)[:, None, None]
    return estimates, factors
