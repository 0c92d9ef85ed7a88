"""A softmax regression of the truth on the answers, which only gold items inform.

    logit[i, k] = (1 + slope) log crowd[i, k] + shift[k] + the sum of ballot[j] over votes for k

Its prior is centred on the crowd's probabilities, and gold chooses how wide that prior is. So a
few labels overrule any number of unlabelled items where they contradict them, and only there.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.models.default.weighing import crowd_logits

# The standard deviations among which gold chooses. A ballot's is over the root of an item's votes.
SLOPE, SHIFTS, BALLOTS = 0.3, (0.1, 0.7), (0.2, 1.0, 3.0)
FEWEST_GOLD, MOST_GOLD, MOST_WORKERS = 5, 3000, 300
UNFAIR = 3.5  # standard errors between the gold items and all the items


class Regression(NamedTuple):
    gold_slope: float
    gold_shift: np.ndarray  # (class,)
    gold_ballot: np.ndarray  # (worker,)


def unfairness(data: Annotations) -> str | None:
    """Why gold cannot correct the other items, if it cannot. Hard items can: easy ones flatter."""
    known = data.has_gold & data.is_answered
    if (n_known := data.hosts.total(known.sum())) < FEWEST_GOLD:
        return f"there are fewer than {FEWEST_GOLD}"
    shares = data.hold_out(gold=True).vote_shares()
    traits = np.column_stack([shares, shares.max(axis=1)])
    everyone = traits[data.is_answered]
    # One item's worth of slack keeps a rare class from failing a fair sample.
    error = data.hosts.std(everyone) / np.sqrt(n_known) + 0.3 / n_known
    excess = (data.hosts.mean(traits[known]) - data.hosts.mean(everyone)) / error
    if excess[-1] > UNFAIR:
        return "workers agree far more on them than on the other items"
    if excess.max() > UNFAIR:
        return f"they get far more votes for {data.classes[excess.argmax()]!r} than other items do"
    return None


def regress(data: Annotations, crowd: np.ndarray) -> Regression:
    """`crowd` is each item's probabilities from its answers alone."""
    k, known = data.n_classes, np.flatnonzero(data.has_gold & data.is_answered)
    known = known[data.hosts.every(-(-int(data.hosts.total(len(known))) // MOST_GOLD), len(known))]
    gold = data.without_abstentions().gathered(known)
    logits, n = crowd_logits(data.hosts.joined(crowd[known])), gold.n_items
    busiest = np.argsort(-gold.support()["worker"], kind="stable")[:MOST_WORKERS]
    votes = (gold.weight, (gold.item * k + gold.label, gold.worker))
    design = sparse.hstack(
        [
            sparse.csr_array(logits.reshape(-1, 1)),
            sparse.kron(sparse.csr_array(np.ones((n, 1))), sparse.eye_array(k)),
            sparse.csc_array(votes, (n * k, data.n_workers))[:, busiest],
        ],
        format="csr",
    )
    root_votes, sizes = np.sqrt((gold.weight.sum() + 1) / n), [1, k, len(busiest)]
    spreads = (np.repeat([SLOPE, x, y / root_votes], sizes) for x, y in product(SHIFTS, BALLOTS))
    modes, evidence = zip(*(_laplace(design, logits, gold.gold, x) for x in spreads), strict=True)
    mean = softmax(evidence) @ modes
    return Regression(mean[0], mean[1 : k + 1], np.bincount(busiest, mean[k + 1 :], data.n_workers))


def _laplace(
    design: sparse.csr_array, offset: np.ndarray, truth: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, float]:
    """The mode by Newton's method, and the log evidence. `design` has a row an item and class."""
    n, k = offset.shape
    is_true, weights = (truth[:, None] == np.arange(k)).ravel(), np.zeros(len(spread))
    by_item = sparse.kron(sparse.eye_array(n), sparse.csr_array(np.ones((1, k))), format="csr")
    for _ in range(30):
        logs = log_softmax(offset + (design @ weights).reshape(n, k), axis=1).ravel()
        weighted = sparse.diags_array(np.exp(logs)) @ design
        means = by_item @ weighted
        hessian = (design.T @ weighted - means.T @ means).toarray() + np.diag(spread**-2)
        step = np.linalg.solve(hessian, design.T @ (is_true - np.exp(logs)) - weights / spread**2)
        reach = np.abs(design @ step).max()
        weights += step / max(1, reach / 2)
        if reach < 1e-2:
            break
    penalty = np.sum((weights / spread) ** 2) + np.linalg.slogdet(hessian)[1]
    return weights, logs[is_true].sum() - penalty / 2 - np.log(spread).sum()
