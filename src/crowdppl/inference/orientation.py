"""Keeping classes the right way round.

Permuting the true classes leaves a crowd's likelihood unchanged, so a fit that starts from the
vote stays wherever the vote points, even where gold labels or most workers point elsewhere.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, Protocol

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.base import Data

DECISIVE = 3.0  # standard errors from chance
GOLD_MARGIN = 2.5  # gold labels; so one or two wrong ones cannot turn every item


@singledispatch
def starting_beliefs(data: Data) -> np.ndarray | None:
    """Probabilities under which a discrete truth means what the answers, or gold, say."""
    return None


@starting_beliefs.register
def _by_vote(data: Discrete) -> np.ndarray:
    return data.vote_shares()


class Fitted(Protocol):
    @property
    def probabilities(self) -> Any: ...


def best_oriented[Result: Fitted](
    fit_from: Callable[[np.ndarray], Result],
    ignoring_gold: Callable[[Result], np.ndarray],
    data: Annotations,
) -> Result:
    """Fit from the vote, and again where gold or the workers suggest another orientation.

    `ignoring_gold` gives a fit's probabilities from the answers alone.
    """
    hosts, has_gold = data.hosts, data.gold >= 0
    n_gold = hosts.total(has_gold.sum())

    def gold_explained(result: Result) -> float:
        if not n_gold:
            return 0
        return hosts.total(ignoring_gold(result)[has_gold, data.gold[has_gold]].sum())

    result = fit_from(data.vote_shares())
    explained = gold_explained(result)
    if n_gold - explained > max(GOLD_MARGIN, n_gold / 3):
        # Beliefs of 0 add no counts, so the first M-step sees only the gold items.
        rival = fit_from(data.vote_shares() * has_gold[:, None])
        if gold_explained(rival) > explained + max(GOLD_MARGIN, n_gold / 10):
            return rival
    # Gold that the fit explains settles the matter; otherwise, most workers should beat chance.
    if data.n_classes == 2 and 2 * explained - n_gold < GOLD_MARGIN:
        above, below = workers_against_chance(data, result.probabilities)
        if below > above:
            return fit_from(data.clamp(result.probabilities[:, ::-1]))
    return result


def workers_against_chance(data: Annotations, probabilities: np.ndarray) -> tuple[int, int]:
    """Count the workers whose answers clearly follow the probabilities, and clearly oppose them.

    Chance is what a worker would score by giving the same answers to other items.
    """
    data = data.without_abstentions()
    by_class = data.hosts.total(probabilities.sum(axis=0, dtype=float))
    centred = probabilities - (by_class / by_class.sum()).astype(probabilities.dtype)
    gains = data.weight * centred[data.item, data.label]
    gain, square = data.hosts.totals(
        *(np.bincount(data.worker, x, data.n_workers) for x in (gains, gains**2))
    )
    error = DECISIVE * np.sqrt(square)
    return int(np.sum(gain > error)), int(np.sum(gain < -error))
