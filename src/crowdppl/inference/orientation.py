"""Keeping classes the right way round.

Permuting the true classes leaves a crowd's likelihood unchanged, so a fit that starts from the
vote stays wherever the vote points, even where gold labels or most workers point elsewhere.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from crowdppl.data.annotations import Annotations

DECISIVE = 3.0  # standard errors from chance
GOLD_MARGIN = 2.5  # gold labels; so one or two wrong ones cannot turn every item


class Fitted(Protocol):
    @property
    def probabilities(self) -> np.ndarray: ...


def best_oriented[Result: Fitted](
    fit_from: Callable[[np.ndarray], Result],
    ignoring_gold: Callable[[Result], np.ndarray],
    data: Annotations,
) -> Result:
    """Fit from the vote, and again where gold or the workers suggest another orientation.

    `ignoring_gold` gives a fit's probabilities from the answers alone.
    """
    shares, has_gold = data.vote_shares(), data.gold >= 0

    def gold_explained(result: Result) -> float:
        return ignoring_gold(result)[has_gold, data.gold[has_gold]].sum() if has_gold.any() else 0

    result = fit_from(shares)
    explained = gold_explained(result)
    if has_gold.sum() - explained > max(GOLD_MARGIN, has_gold.sum() / 3):
        # Rows of zeros teach nothing, so this start learns about workers from gold alone.
        rival = fit_from(shares * has_gold[:, None])
        if gold_explained(rival) > explained + max(GOLD_MARGIN, has_gold.sum() / 10):
            return rival
    # Gold that the fit explains settles the matter; otherwise, most workers should beat chance.
    if data.n_classes == 2 and 2 * explained - has_gold.sum() < GOLD_MARGIN:
        above, below = workers_against_chance(data, result.probabilities)
        if below > above:
            return fit_from(data.clamp(result.probabilities[:, ::-1]))
    return result


def workers_against_chance(data: Annotations, probabilities: np.ndarray) -> tuple[int, int]:
    """Count the workers whose answers clearly follow the probabilities, and clearly oppose them.

    Chance is what a worker would score by giving the same answers to other items.
    """
    data = data.without_abstentions()
    centred = probabilities - probabilities.mean(axis=0)
    gains = data.weight * centred[data.item, data.label]
    gain = np.bincount(data.worker, gains, data.n_workers)
    error = np.sqrt(np.bincount(data.worker, gains**2, data.n_workers))
    return int(np.sum(gain > DECISIVE * error)), int(np.sum(gain < -DECISIVE * error))
