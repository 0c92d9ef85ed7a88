"""Votes on each pixel: the plain one, and the default for masks."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.codes import totals
from crowdppl.data.regions import Masks
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.models.open_answer.rates import for_all
from crowdppl.models.region.patterns import Patterns, merged, patterns_in

SWEEPS = 6
TYPICAL_ANSWERS = 3  # that every worker is taken to have given beside their own
FLOOR = 0.01  # of a distance, so that a perfect answer has a finite log
SOFTNESS = 0.1  # the shares around 1/2 over which the others' consensus fades in
MOST_POWER, EVEN_POWER = 7, 2.5


@dataclass(frozen=True, eq=False, repr=False)
class MaskVote(Model[Masks]):
    """A pixel is in the mask if at least half of the image's workers marked it.

    It is crowd-kit's `SegmentationMajorityVote`.
    """

    name = "mask-vote"
    task = "mask"
    citation = "Lee, Das Sarma and Parameswaran (2018)"
    methods = ("count",)

    def fit_count(self, data: Masks, run: Run) -> Posterior:
        return Posterior()

    def predict(self, posterior: Posterior, data: Masks, new: Masks) -> np.ndarray:
        return merged(new, lambda block: _vote(block, np.ones(block.workers.shape)))

    def decisions(self, posterior: Posterior, data: Masks) -> list[str]:
        return ["confidence is a score that ranks the items, and no probability"]


@dataclass(frozen=True, eq=False, repr=False)
class WeightedMasks(MaskVote):
    """A vote on each pixel, weighted by how near each worker's masks are to others' and to gold.

        distance[i, j] = 1 - IoU with gold, or else with the weighted vote of the other workers
        error[j]       = the geometric mean of j's distances, each relative to its image's
        weight[i, j]   = error[j] ** -sqrt(the number of workers on image i) * overlap[i, j] ** 2

    The more workers an image has, the better it can afford to follow only the best. But which
    thing is meant is for the many to say: `overlap` is the IoU with a more even vote.
    """

    name = "weighted-masks"
    citation = "crowdppl"

    def fit_count(self, data: Masks, run: Run) -> Posterior:
        blocks, error = [*patterns_in(data)], np.ones(data.n_workers)
        for _ in range(SWEEPS):
            total, count = np.zeros(data.n_workers), np.full(data.n_workers, TYPICAL_ANSWERS, float)
            for block in blocks:
                is_known, n = data.has_gold[block.items, None], block.votes.shape[1]
                logs = np.log(1 + FLOOR - block.ious(_references(block, error, is_known)))
                # On gold, one ordinary answer joins the others, so a lone one tells something.
                usual = (logs.sum(axis=1, keepdims=True) + is_known * np.log(0.2)) / (n + is_known)
                tells = np.broadcast_to(is_known | (n > 2), logs.shape).ravel()
                total += totals(block.workers.ravel(), data.n_workers, (logs - usual).ravel())
                count += totals(block.workers.ravel(), data.n_workers, tells)
            error = np.exp(total / count)
        return Posterior(estimates={"error": error})

    def predict(self, posterior: Posterior, data: Masks, new: Masks) -> np.ndarray:
        error = for_all(posterior.estimates["error"], new)

        def choose(block: Patterns) -> tuple[np.ndarray, np.ndarray]:
            meant, even = _vote(block, _weights(block, error, EVEN_POWER))
            overlap = block.ious(meant[:, None]) + FLOOR
            # Those who meant something else still lower the confidence.
            return _vote(block, _weights(block, error) * overlap**2)[0], even

        return merged(new, choose)

    def worker_columns(self, posterior: Posterior, data: Masks) -> dict[str, np.ndarray]:
        return dict(posterior.estimates)


def _vote(block: Patterns, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    share = weight / weight.sum(axis=1, keepdims=True)
    return np.einsum("pa,pa->p", share[block.owner], block.votes) > 0.5 - 1e-9, weight


def _weights(block: Patterns, error: np.ndarray, most: float = MOST_POWER) -> np.ndarray:
    weight = error[block.workers] ** -min(np.sqrt(block.votes.shape[1]), most)
    return weight / weight.sum(axis=1, keepdims=True)


def _references(block: Patterns, error: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """What each answer is measured against, as (pattern, answer)."""
    weight = _weights(block, error).astype(np.float32)[block.owner]
    own = weight * block.votes
    others = (own.sum(axis=1, keepdims=True) - own) / (1 - weight).clip(1e-6)
    consensus = ((others - 0.5) / SOFTNESS + 0.5).clip(0, 1)
    return np.where(is_known[block.owner], block.is_gold[:, None], consensus)
