"""The truth given the answers, under the default: tempered members, the vote, and gold's say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.error_correlation import lure_chance
from crowdppl.inference.posterior import Learned
from crowdppl.models.default.dependence import repeat_worth
from crowdppl.numerics.arrays import Array, by_column, namespace, normalise, softmax
from crowdppl.numerics.padding import pad

NEGLIGIBLE = 0.003  # the error correlation below which one kind of item is enough
LONE = 0.25  # the vote's weight for a lone answer, so that a common class needs clear odds to win


class Constants(NamedTuple):
    """Fitted by `benchmarks/studies/labels/families.py`."""

    misfit: float = 0.008  # the error correlation at which the contested member has half the weight
    tempering: float = 14.0  # the temperature's rise with it; a fit absorbs most of a correlation
    hedge: float = 0.22  # the weighted vote's largest share
    distrust: float = 0.09  # the conformity at which the plain vote has half the weight
    sharpening: float = 0.6  # of the vote's shares, which are too modest to stand alone


CONSTANTS = Constants()


def beyond_noise(rho: float, data: Annotations) -> float:
    """A measured correlation, shrunk to half where it is 1.4 standard errors."""
    votes = data.support()["item"]
    return rho**3 / (rho**2 + 4 / max(data.hosts.total(votes @ (votes - 1)), 1))


@dataclass(frozen=True, eq=False)
class Weighing(Learned):
    """The sites that the default sets by moments, or from gold, and holds at those values."""

    error_correlation: Array  # between two workers on one item
    conformity: Array  # as high as that may be, were the classes no grades
    repeat_correlation: Array  # between one worker's repeats
    worth: Array  # (worker,) under 1 for copies
    ballot: Array  # (worker,) the weight in the weighted vote
    queue: Array  # (worker, class) see `Assignment`
    gold_slope: Array  # these three are the regression on gold, and all 0 without it
    gold_shift: Array  # (class,)
    gold_ballot: Array  # (worker,)
    # No sites, but findings.
    group: Array | None = None  # (worker,) a number that copies share
    is_referee: Array | None = None  # (worker,) see `Assignment`
    lure_chance: float = 1.0  # by which both correlations were multiplied

    @classmethod
    def of(cls, data: Annotations, rho: float, nominal: float, skill: Array, worth: Array) -> Self:
        """From the error correlation as measured, and as measured without the classes' order."""
        load, n_items = data.hosts.totals(data.support()["worker"], data.n_items)
        skill, rho = skill.clip(0), beyond_noise(rho, data)
        lure = lure_chance(data) if rho > NEGLIGIBLE else 1.0
        return cls(
            error_correlation=lure * rho,
            conformity=lure * nominal * (1 + 3 / np.sqrt(n_items)),
            repeat_correlation=1.0,
            worth=worth,
            ballot=worth * skill * load.sum() / (skill @ load + 1e-9),
            queue=np.zeros((data.n_workers, data.n_classes), np.float32),
            gold_slope=0.0,
            gold_shift=np.zeros(data.n_classes),
            gold_ballot=np.zeros(data.n_workers),
            lure_chance=lure,
        )

    def with_workers(self, n: int) -> Self:
        """With typical workers added, up to `n`."""
        fills = {"worth": 1, "ballot": self.ballot.mean(), "queue": 0, "gold_ballot": 0}
        return replace(self, **{name: pad(getattr(self, name), n, x) for name, x in fills.items()})

    def counted(self, data: Annotations) -> Array:
        """Each answer's weight as evidence."""
        return data.weight * self.worth[data.worker] * repeat_worth(data, self.repeat_correlation)

    def misfit(self, constants: Constants = CONSTANTS) -> Array:
        """How far the workers are from independent, from 0 to 1."""
        return self.error_correlation / (self.error_correlation + constants.misfit)

    def distrust(self, constants: Constants = CONSTANTS) -> Array:
        """The plain vote's weight. Among workers who conform, agreement is no sign of skill."""
        return self.conformity**6 / (self.conformity**6 + constants.distrust**6)

    def member_shares(self, n_members: int, constants: Constants = CONSTANTS) -> list[Array]:
        return [1.0] if n_members == 1 else [1 - self.misfit(constants), self.misfit(constants)]


class Evidence(NamedTuple):
    """What the truth is inferred from, by item. These are NumPy's arrays or JAX's."""

    members: Sequence[Array]  # (item, class) each one's log posterior, up to a constant
    votes: Array  # (item, 1) as evidence
    counts: Array  # (item, class) the plain vote
    ballots: Array  # (item, class) by `Weighing.ballot`
    gold_ballots: Array | None = None  # the same by `Weighing.gold_ballot`

    def of_items(self, rows: slice) -> "Evidence":
        tallies = (None if x is None else by_column(x[rows]) for x in self[1:])
        return Evidence([by_column(x[rows]) for x in self.members], *tallies)


def probabilities(evidence: Evidence, weighing: Weighing, c: Constants = CONSTANTS) -> Array:
    xp = namespace(evidence.counts)

    temperature = 1 + c.tempering * weighing.error_correlation * evidence.votes**0.75
    members = zip(weighing.member_shares(len(evidence.members), c), evidence.members, strict=True)
    mean = sum(share * softmax(logs / temperature) for share, logs in members)

    distrust = weighing.distrust(c)
    ballots = evidence.counts + (1 - distrust) ** 3 * (evidence.ballots - evidence.counts)
    # The members count as a third of a vote, so the vote has no floor but theirs.
    vote = normalise((ballots + mean / 3 + 1e-12) ** (1 + c.sharpening * distrust))
    hedge = xp.maximum(c.hedge * weighing.misfit(c), LONE / xp.maximum(evidence.votes, 1) ** 3)
    mean += (distrust + (1 - distrust) * hedge) * (vote - mean)
    if evidence.gold_ballots is None:
        return mean
    logits = (1 + weighing.gold_slope) * crowd_logits(mean)
    return softmax(logits + weighing.gold_shift + evidence.gold_ballots)


def crowd_logits(probabilities: Array) -> Array:
    """Bounded, so that gold can overrule what the crowd is sure of."""
    return namespace(probabilities).log(probabilities + 1e-3 / probabilities.shape[1])
