"""How much workers err together, given beliefs about the truth."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import erfcx

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.one_class import largest

SMALLEST_VARIANCE = 3e-3  # of being right; a crowd that never errs has no errors to correlate
MOST_ANSWERS, MOST_ENTRIES = 150_000, 3 * 10**6  # of a sample; entries are answers x classes
USUAL_LURE = 0.2  # on real crowds, the share of dissenters who agree beyond chance
LEAST_LURE_CHANCE = 0.1


class Moments(NamedTuple):
    """Of being right, less the worker's accuracy on the class."""

    variance: float
    covariance: float  # between two votes on one decision
    pairs: float

    @property
    def correlation(self) -> float:
        return max(0.0, self.covariance / (self.variance + SMALLEST_VARIANCE))


def moments_of_being_right(
    data: Answers, weight: np.ndarray, beliefs: np.ndarray, accuracy: np.ndarray | None = None
) -> Moments:
    """An item is one decision, or one for each tag.

    `weight` is (answer, decision), and `beliefs` is (item, decision, class). `accuracy` is
    (worker, class); left out, it is measured on these answers.
    """
    label, (_, vote, item) = data.label.reshape(weight.shape), data.votes()
    by_worker = _adder(data.worker, data.n_workers)
    by_vote, by_item = _adder(vote, len(item)), _adder(item, data.n_items)

    # m copies that count as 1 / m each are one vote between them.
    counted = (by_vote @ weight).clip(1e-9, 1)

    def within_and_between(values: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """Sums of products of an item's votes: each with itself, and with the others."""
        votes = by_vote @ values
        own = np.sum(belief * (by_item @ (votes**2 / counted)))
        return np.array([own, np.sum(belief * (by_item @ votes) ** 2) - own])

    products = np.zeros(2)
    for k, belief in enumerate(np.moveaxis(beliefs, 2, 0)):
        if accuracy is None:
            seen = weight * belief[data.item]
            right, total = (by_worker @ x.sum(axis=1) for x in (seen * (label == k), seen))
        usual = right / (total + 1e-9) if accuracy is None else accuracy[:, k]
        products += within_and_between(weight * ((label == k) - usual[data.worker, None]), belief)
    n_votes, n_pairs = within_and_between(weight, np.ones(1))
    variance, covariance = products / [n_votes + 1e-9, n_pairs + 100]  # a few pairs prove nothing
    return Moments(float(variance), float(covariance), float(n_pairs))


def error_correlation(data: Annotations, beliefs: np.ndarray, accuracy: np.ndarray) -> float:
    """The correlation of two answers to one item, as one-hot vectors, given its class.

    Beside being right together, that counts falling for the same wrong class.
    `accuracy` is (worker, class).
    """
    data, k = data.without_abstentions(), data.n_classes
    step = 1 + int(data.hosts.total(data.n_answers)) // min(MOST_ANSWERS, MOST_ENTRIES // k)
    rows = data.hosts.every(step, data.n_items)
    data, beliefs = data.gathered(rows), data.hosts.joined(beliefs[rows])
    right = moments_of_being_right(data, data.weight[:, None], beliefs[:, None], accuracy)

    counts = data.vote_counts() / data.axes.worth
    wrong = counts.sum(axis=1, keepdims=True) - counts  # (item, class), were that class true
    mistakes = (beliefs.T @ counts + 1e-9) * (1 - np.eye(k))
    alike = np.sum(mistakes**2, axis=1) / mistakes.sum(axis=1) ** 2  # two wrong answers, by chance
    agreeing = np.sum(counts**2, axis=1, keepdims=True) - counts**2 - wrong
    lure = max(np.sum(beliefs * (agreeing - alike * wrong * (wrong - 1))), 0) / (right.pairs + 100)
    alike, error = beliefs.mean(axis=0) @ alike, np.sum(beliefs * wrong) / (counts.sum() + 1e-9)
    covariance = right.covariance * (1 + alike) + lure
    variance = (right.variance + SMALLEST_VARIANCE) * (1 + alike) + error * (1 - alike)
    return max(0.0, float(covariance / variance))


def lure_chance(data: Annotations) -> float:
    """How far to believe that items mislead workers, and do not merely leave them guessing.

    Those who guess against a majority agree with each other only by chance. This is the Bayes
    factor, up to 1, for an exponential share who agree beyond that. Two classes cannot show it.
    """
    if data.n_classes < 3:
        return 1.0
    counts = np.rint(data.vote_counts() / data.axes.worth)
    most, votes = largest(counts), counts.sum(axis=1)
    dissent, has_majority = votes - most, 2 * most > votes
    agreeing = np.einsum("ik,ik->i", counts, counts) - most**2 - dissent
    pairs, agreeing = data.hosts.totals(
        has_majority @ (dissent * (dissent - 1)) / 2, has_majority @ agreeing / 2
    )
    if not pairs:
        return 1.0
    chance = 1 / (data.n_classes - 1)
    error = np.sqrt(chance / (1 - chance) / pairs)
    z, width = (agreeing / pairs - chance) / (1 - chance) / error, error / USUAL_LURE
    factor = width * np.sqrt(np.pi / 2) * erfcx(max(width - z, -20) / np.sqrt(2))
    return float(np.clip(factor, LEAST_LURE_CHANCE, 1))


def _adder(group: np.ndarray, size: int) -> sparse.csc_array:
    """The matrix that adds rows up by their group."""
    columns = np.ones(len(group)), group, np.arange(len(group) + 1)
    return sparse.csc_array(columns, (size, len(group)))
