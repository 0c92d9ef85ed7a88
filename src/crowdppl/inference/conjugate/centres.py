"""Log-linear tables of each worker's skill and habits, and Newton's step towards their mode."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.numerics.arrays import Array, namespace, softmax
from crowdppl.numerics.padding import pad

LEAN = 2.0  # the prior's standard deviation, in log odds a grade
MOST_CURVED = 2.0  # at which the tails are the normal's
DIVERSE = 0.6  # a variance of skills, over twice what the prior expects
ECHO = 1.0  # log odds of skill that a spammer shows, as beliefs repeat the answers that made them
SPAM = 0.5, 4.5  # the Beta prior of the share of workers who have no skill at all
CROWD_BIAS = 0.08  # of two classes; any wider, and it trades off against a rare class's share
ABSTAINING = 4.5  # the spread of habits of abstaining, which range from never to nearly always


class Scale(NamedTuple):
    """How like each true class each response is, as (class, response)."""

    likeness: Array
    bend: Array | None = None  # what a curvature of 1 adds: at 0 the tails are Laplace's
    height: Array | None = None  # (response,) along which a worker leans

    @classmethod
    def of(cls, data: Annotations, levels: Sequence[int] | None) -> Self:
        if levels is None:
            return cls(np.eye(data.n_classes, data.n_responses))
        place, abstentions = np.array(levels, float), (0, data.n_responses - data.n_classes)
        steps = np.pad(np.abs(place[:, None] - place), ((0, 0), abstentions))
        return cls(
            -0.6 * steps, -0.3 * steps * (steps - 1), np.pad(place - place.mean(), abstentions)
        )


class Priors(NamedTuple):
    kinds: int = 1  # of item, each with its own tables
    habit: float = 0.4  # standard deviations, in log odds
    pattern: float = 1.0
    cell: float = 50.0  # answers' worth of the centre in each cell of a table
    anchor: float = 0.0  # items' worth, for each item, of the vote's class shares as a prior
    evenness: float = 0.0  # how far those shares are evened out, up to 1
    skill: float = 0.0  # if not 0, every worker's

    def typical(self, scale: Scale) -> tuple[float, float]:
        """The mean and deviation of the crowd's skill: it is expected to be 73% right."""
        usual = 1 + np.log(len(scale.likeness) - 1) if scale.bend is None else 1.5
        return (self.skill, 1e-3) if self.skill else (usual, 1.5)

    @property
    def variance(self) -> tuple[float, float]:
        """The inverse gamma of the skills' variance: five workers who spread by 0.5."""
        return (1e4, 1e-2) if self.skill else (2.5, 2.5 * 0.5**2)

    def habit_spread(self, data: Annotations) -> np.ndarray:
        return pad(np.full(data.n_classes, self.habit), data.n_responses, ABSTAINING)

    def pattern_spread(self, k: int, n_responses: int) -> np.ndarray:
        """The diagonal is skill's. Between two classes, kinds of item are pattern enough."""
        of_classes = 1.0 if k > 2 else CROWD_BIAS * (self.kinds == 1)
        return (
            self.pattern
            * pad(np.full(k, of_classes), n_responses, 1)
            * (1 - np.eye(k, n_responses))
        )


class Workers(NamedTuple):
    """The parameters of the centre."""

    typical: Array
    variance: Array
    spam_share: Array
    pattern: Array  # (class, response)
    curvature: Array
    skill: Array  # (worker,)
    habit: Array  # (worker, response)
    lean: Array  # (worker,)


class Hyperpriors(NamedTuple):
    """`Priors` for these data, as arrays."""

    scale: Scale
    typical: tuple[Array, Array]
    variance: tuple[Array, Array]
    habit: Array  # (response,) standard deviations
    pattern: Array  # (class, response) standard deviations
    cell: Array
    anchor: Array  # (class,) the prevalence's prior counts
    is_referee: Array  # (worker,)


def centre(w: Workers, scale: Scale) -> Array:
    """Each worker's logits, as (worker, class, response)."""
    habit = w.habit if scale.bend is None else w.habit + w.lean[:, None] * scale.height
    return w.skill[:, None, None] * _likeness(w, scale) + _heed(w) * w.pattern + habit[:, None]


def _heed(w: Workers) -> Array:
    """How far each worker shares the crowd's mistakes. A spammer's ignore the item."""
    excess = (w.skill - w.typical) / namespace(w.skill).maximum(w.typical, 1)
    return (1 + excess).clip(0, 1)[:, None, None]


def _likeness(workers: Workers, scale: Scale) -> Array:
    return scale.likeness if scale.bend is None else scale.likeness + workers.curvature * scale.bend


def _step(gradient: Array, information: Array) -> Array:
    return (gradient / information).clip(-1, 1)


def _with_new_skills(
    w: Workers, slope: Array, curve: Array, own: Array, priors: Hyperpriors
) -> Workers:
    """The likelihood of each skill is taken for a normal with this gradient and information."""
    xp, (usual, doubt), (shape, rate) = namespace(own), priors.typical, priors.variance
    prior = xp.where(priors.is_referee, 1e4, 1 / w.variance)
    precision = own * curve + prior
    skill = (own * (slope + curve * w.skill) + prior * w.typical) / precision  # if no spammer
    known = 1 - prior / precision
    log_odds = (precision * skill**2 - prior * w.typical**2 + xp.log(prior / precision)) / 2
    share = xp.where(w.spam_share > 0, w.spam_share, SPAM[0] / sum(SPAM))
    log_honest = -xp.logaddexp(0, ECHO + xp.log(share / (1 - share)) - log_odds)
    # Once suspected, a weak worker loses the say that would clear them. So nobody is suspected
    # until the skills have been seen to spread widely.
    suspects = (w.spam_share > 0) | (w.variance > DIVERSE)
    told = suspects * xp.minimum(3 * known, 1)  # a worker of whom nothing is known is typical
    # Someone is honest: "nobody is" would be a fixed point.
    best = xp.max(log_honest, where=told > told.max() / 2, initial=-1e3)
    spam = 1 - xp.exp(xp.minimum(log_honest - best, 0))
    honest = 1 - told * spam
    # The crowd's skill moves those whose own is little known along with it: a Schur complement.
    shift = _step(
        honest @ (slope - curve * (skill - w.skill)) - (w.typical - usual) / doubt**2,
        honest @ (curve * (1 - known)) + 1 / doubt**2,
    )
    return w._replace(
        typical=w.typical + shift,
        skill=w.skill + (honest * (skill + (1 - known) * shift) - w.skill).clip(-1, 1),
        variance=(honest @ (skill - w.typical) ** 2 + 2 * rate) / (honest @ known + 2 * shape),
        spam_share=suspects * (told @ spam + SPAM[0]) / (told.sum() + sum(SPAM)),
    )


def newton_step(
    counts: Array, own: Array, w: Workers, priors: Hyperpriors, learns: Array
) -> Workers:
    """Move each parameter of the centre in turn. `own` is the share of `counts` that a worker's
    own parameters see: all but one answer's worth, so that no answer vouches for itself."""
    scale, rows = priors.scale, counts.sum(-1, keepdims=True)

    def derivatives(w: Workers, direction: Array) -> tuple[Array, Array]:
        """Each worker's gradient and information along a change of the logits."""
        chance = softmax(centre(w, scale))
        centred = direction - (chance * direction).sum(-1, keepdims=True)
        return (counts * centred).sum((1, 2)), (rows * chance * centred**2).sum((1, 2))

    w = _with_new_skills(w, *derivatives(w, _likeness(w, scale)), own, priors)
    if scale.bend is not None:
        slope, curve = derivatives(w, scale.height)
        w = w._replace(lean=w.lean + _step(own * slope - w.lean / LEAN**2, own * curve + LEAN**-2))
        slope, curve = derivatives(w, w.skill[:, None, None] * scale.bend)
        curvature = w.curvature + _step(slope.sum(), curve.sum() + 1)
        w = w._replace(curvature=curvature.clip(0, MOST_CURVED))

    # Responses compete, so these steps of one entry at a time are halved.
    chance = softmax(centre(w, scale))
    slope, curve = counts - rows * chance, 2 * rows * chance * (1 - chance)
    own, prior, heed, variance = own[:, None], priors.habit**-2, _heed(w), priors.pattern**2
    habit = _step(own * slope.sum(1) - prior * w.habit, own * curve.sum(1) + prior)
    slope, curve = (heed * slope).sum(0), (heed**2 * curve).sum(0)
    pattern = _step(variance * slope - w.pattern, variance * curve + 1)
    return w._replace(habit=w.habit + habit, pattern=w.pattern + learns * pattern)
