"""Finding columns of labels that are no independent evidence of the truth.

A pre-label that workers take over, or a copy of one of their answers, predicts the answers better
than the truth does. So a column that names each item's class x is tried in a small model:

    truth[i]    ~ Categorical(reliability[x[i]])
    response[n] = x[item[n]] at the chance `sway`, or else the truth at the chance
                  knowledge[worker[n]], or else a draw from guess[truth]
"""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import credit

SWAYS = 0.2, 0.4, 0.6
# Nats over the best swayed model. With few answers an item, a good column and a swaying one look
# much alike, and trusting the second is the worse mistake.
CLEARED = 4.0
FEWEST_STRAYS = 3.0  # items on which no answer is x: that many expected and none seen is a copy
LABELLED_SHARE = 0.9  # of the items, for which the columns must name exactly one class
MOST_SOURCES = 3
FEWEST_GOLD = 20
SAMPLE_ENTRIES, FEWEST_SAMPLED = 10**5, 500  # answers x classes, and items
WORKER_PRIOR = 10  # answers' worth of pull towards the crowd's knowledge
SWEEPS = 50


def log_likelihood(
    data: Annotations, named: np.ndarray, sway: float = 0, *, flawless: bool = False
) -> float:
    """That of the model above, fitted by EM. `named` is x, and `flawless` makes it the truth."""
    eye, weight = np.eye(data.n_classes), data.weight[:, None]
    said, column = eye[data.label], sparse.csr_array(eye)[named]
    taken = sway * (data.label == named[data.item])[:, None]
    allowed = np.where(data.has_gold[:, None], eye[data.gold], 1)
    allowed = np.log(allowed * (eye[named] if flawless else 1) + 1e-6)
    beliefs = data.vote_shares()
    knowledge, guess = np.full(data.n_workers, 0.5), np.full(eye.shape, 1 / len(eye))
    for _ in range(SWEEPS):
        own = knowledge[data.worker, None]
        known, guessed = (1 - sway) * own * said, (1 - sway) * (1 - own) * guess.T[data.label]
        chance = known + guessed + taken  # (answer, truth)
        joint = np.log(_shares(column.T @ beliefs + 0.5))[named] + data.by_item(np.log(chance))
        total = logsumexp(joint + allowed, axis=1, keepdims=True)
        beliefs = np.exp(joint + allowed - total)

        known, guessed = (x * weight * beliefs[data.item] / chance for x in (known, guessed))
        knew, tried = (
            np.bincount(data.worker, x.sum(axis=1), data.n_workers)
            for x in (known, known + guessed)
        )
        knowledge = (knew + WORKER_PRIOR * knew.sum() / (tried.sum() + 1)) / (tried + WORKER_PRIOR)
        guess = _shares(guessed.T @ said + 1)
    return float(total.sum())


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True)


def _sample(data: Annotations) -> Annotations:
    """Evenly spaced items that have both answers and features, few enough for EM to be quick."""
    data = data.without_abstentions()
    usable = data.has_features & data.is_answered
    rows, entries = np.flatnonzero(usable), np.sum(usable[data.item]) * data.n_classes
    rows = rows[:: max(min(entries // SAMPLE_ENTRIES, len(rows) // FEWEST_SAMPLED), 1)]
    return data.of_items(rows)[0]


def suspect_features(data: Annotations) -> np.ndarray:
    """Mark the features that name a class, and may be the answers' source or their copy."""
    suspect, sample = np.zeros(data.features.shape[1], bool), _sample(data)
    if not (sample.n_items and sample.reveals_accuracy):
        return suspect
    source, marks = _indicators(sample)
    shares = sample.vote_shares()
    centred = shares - shares.mean(axis=0)
    match = marks.T @ centred / (marks.std(axis=0)[:, None] + 1e-9)  # (indicator, class)
    for _ in range(MOST_SOURCES if len(source) else 0):
        best = np.where(suspect[source, None], -np.inf, match).argmax(axis=0)
        is_labelled, named = marks[:, best].sum(axis=1) == 1, marks[:, best].argmax(axis=1)
        by_chance = shares.mean(axis=0)[named].mean()
        agreement = shares[np.arange(len(named)), named].mean()
        is_alike = agreement > by_chance + min(SWAYS) * (1 - by_chance)
        if is_labelled.mean() < LABELLED_SHARE or not is_alike or _is_cleared(sample, named):
            break
        suspect[source[best]] = True
    return suspect


def _indicators(data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Each value of each feature that has few: its feature, and its items as (item, value)."""
    values = [np.unique(column[~np.isnan(column)]) for column in data.features.T]
    pairs = [(at, x) for at, xs in enumerate(values) if len(xs) <= 2 * data.n_classes for x in xs]
    source, value = np.array(pairs).reshape(-1, 2).T
    return source.astype(int), data.features[:, source.astype(int)] == value


def _is_cleared(data: Annotations, named: np.ndarray) -> bool:
    if _is_a_copy(data, named):
        return False
    # The worst that trusting x can do is to put it in the vote's place.
    gold, vote = data.gold[data.has_gold], data.hold_out(gold=True).vote_shares()[data.has_gold]
    if len(gold) >= FEWEST_GOLD and np.sum(named[data.has_gold] == gold) > credit(vote, gold).sum():
        return True
    swayed = max(log_likelihood(data, named, sway) for sway in SWAYS)
    # Sway does no harm if x is the truth. That model has fewer parameters, and so gets a start.
    flawless = log_likelihood(data, named, flawless=True) + data.n_classes
    return max(flawless, log_likelihood(data, named) - CLEARED) > swayed


def _is_a_copy(data: Annotations, named: np.ndarray) -> bool:
    """Whether x is among each item's answers, or is one worker's, more often than the truth is."""
    misses = data.label != named[data.item]
    missed, count = np.bincount(data.worker, misses), np.bincount(data.worker)
    rate = (missed + WORKER_PRIOR * misses.mean()) / (count + WORKER_PRIOR)
    expected = np.exp(data.by_item(np.log(rate[data.worker] + 1e-9))).sum()
    strays = np.sum(data.by_item(1.0 - misses) == 0)
    is_source = (count > data.n_items / 2) & (misses.mean() * count > FEWEST_STRAYS + 20 * missed)
    return bool(expected > FEWEST_STRAYS + 3 * strays or is_source.any())
