"""The default for boxes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.regions import Boxes
from crowdppl.errors import require_share
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.region.marked import (
    TOL,
    Conjugate,
    Counts,
    Marked,
    Values,
    add,
    hits_and_misses,
    log_marks,
    log_sum,
    with_intervals,
)
from crowdppl.models.region.matching import chosen, matched

VISIBILITY = np.array([1, 0.65, 0.3])
SPOTS = 100  # in an image, on which a false box can fall; fewer would make more of them coincide
FREEDOM = 4  # of the corners' Student t
CHANCE_VARIANCE = 0.35**2  # of the corners of false boxes that coincide
TOLERANCE = 0.19  # the squared error of the four sides, in box sizes, at which IoU is about 1/2
GENUINE = 0.99
USUAL = (0.8, 0.3, 0.1, GENUINE)  # `typical`, before any answer
MERGING_STEPS, ADAPTING_SWEEPS = 3, 30


class Merger(NamedTuple):
    """What follows from the workers' precisions alone."""

    precision: np.ndarray  # (worker,)
    corners: np.ndarray  # (group, 4)
    variance: np.ndarray  # (group,) of a merged corner, in squared box sizes
    squares: np.ndarray  # (box,) its squared errors, weighted as in the Student t's EM
    log_scatter: np.ndarray  # (class, group)


class Groups(NamedTuple):
    """What follows from the sites. The classes are a false spot, and then each visibility."""

    log_joint: np.ndarray  # (group, class)
    unseen: np.ndarray  # (item, class) how many are expected to be in no group
    genuine: np.ndarray  # (class,)
    merger: Merger

    @property
    def beliefs(self) -> np.ndarray:
        return scipy.special.softmax(np.asfortranarray(self.log_joint), axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class BoxDetection(Marked[Boxes]):
    """Workers miss objects, draw false boxes, and place corners loosely, each at their own rates.

        objects[v]     ~ Gamma(1, 1/2), in an image, at each visibility v of 1, 0.65 and 0.3
        genuine[v]     ~ Beta(5 g, 5 (1 - g)), the share of those that gold would accept
        recall[j]      ~ Beta(5 r, 5 (1 - r))
        false_boxes[j] ~ Gamma(1, 1 / f), in an image
        precision[j]   ~ Gamma(5, 5 s²)
        worker j draws an object with chance v * recall[j]
        its corners    ~ StudentT(4, the object's, its size / sqrt(precision[j]))

    `typical` is (r, f, s, g at the faintest), and is estimated from the crowd if left out. g is
    0.99, but faint objects that outnumber the middling ones are taken for decoys. Boxes are kept if
    their probability of having an IoU of 1/2 with a real object is above `threshold`.

    After Branson, Van Horn and Perona (2017), without their detector and with the visibilities.
    The likelihood is conditional on one matching, and has the corners summed out approximately.
    """

    name = "box-detection"
    task = "box"
    citation = "crowdppl"
    CANVAS = 1000

    threshold: float = 0.5
    typical: tuple[float, float, float, float] | None = None

    def __post_init__(self) -> None:
        require_share("threshold", self.threshold, closed=True)

    def priors(self) -> dict[str, Conjugate]:
        recall, false_boxes, noise, faint = USUAL if self.typical is None else self.typical
        genuine = np.array([GENUINE, GENUINE, faint])
        return {
            "objects": Conjugate("Gamma", 1.0, 0.5, "visibility"),
            "genuine": Conjugate("Beta", 5 * genuine, 5 * (1 - genuine), "visibility"),
            "recall": Conjugate("Beta", 5 * recall, 5 * (1 - recall)),
            "false_boxes": Conjugate("Gamma", 1.0, 1 / false_boxes),
            "precision": Conjugate("Gamma", 5.0, 5 * noise**2),
        }

    def coordinates(self, data: Boxes) -> dict[str, pd.Index]:
        return data.coordinates() | {"visibility": pd.Index(VISIBILITY)}

    def prepared(self, data: Boxes) -> Boxes:
        return replace(data, marks=matched(data))

    def adapted(self, data: Boxes, run: Run) -> Self:
        """One usual worker joins the means. Two are geometric, which spammers hardly move."""
        model, values = self, self.extended(data, {})
        counts = self.counter(data, TOL)
        for _ in range(ADAPTING_SWEEPS if self.typical is None else 0):
            values = {name: np.asarray(x.mean) for name, x in model.updated(counts(values)).items()}
            own = values["recall"], values["false_boxes"], values["precision"] ** -0.5
            recall, *others = np.column_stack([own, USUAL[:3]])
            false_boxes, noise = np.exp(np.log(others).mean(axis=1)).tolist()
            typical = min(float(recall.mean()), 0.98), max(false_boxes, 0.02), max(noise, 0.005)
            faint = min(float(values["objects"][1] / values["objects"][2]), GENUINE)
            model = replace(self, typical=(*typical, faint))
        return model

    def population(self, data: Boxes, values: Values, xp: ModuleType) -> tuple:
        expected = xp.tile(xp.append(SPOTS, values["objects"]), (data.n_items, 1))
        false = -xp.expm1(-values["false_boxes"] / SPOTS)
        chance = xp.column_stack([false, values["recall"][:, None] * VISIBILITY])
        return expected, chance.clip(1e-12, 1 - 1e-6)

    def merger(self, data: Boxes, values: Values, xp: ModuleType = np) -> Merger:
        marks = data.marks
        group, count, is_gold = marks["group"], marks["count"], marks["known"] == 1
        precision = xp.asarray(values["precision"])[marks["worker"]]
        # Sides and classes come first in here, as NumPy is slow along short rows.
        boxes, corners, variance = marks["box"].T[:4], marks["median"].T, xp.zeros(len(count))
        spread = FREEDOM / precision
        for _ in range(MERGING_STEPS):
            error = 4 * variance[group]
            for low, high in ((0, 2), (1, 3)):
                start, end = corners[low][group], corners[high][group]
                error += ((boxes[low] - start) ** 2 + (boxes[high] - end) ** 2) / (end - start) ** 2
            weight = (FREEDOM + 4) / (spread + error)
            variance = ~is_gold / add(group, weight, len(count), xp).clip(1e-30)
            corners = [
                xp.where(is_gold, known, add(group, weight * side, len(count), xp) * variance)
                for known, side in zip(corners, boxes, strict=True)
            ]

        def log_scatter(precision: np.ndarray | float, variance: np.ndarray) -> np.ndarray:
            each = 2 * xp.log(precision) - (FREEDOM / 2 + 2) * xp.log1p(error * precision / FREEDOM)
            summed_out = 2 * xp.log(variance + is_gold)
            return (add(group, each, len(count), xp) + summed_out) * is_compared(marks)

        by_chance = log_scatter(1 / CHANCE_VARIANCE, CHANCE_VARIANCE / count.clip(1))
        scatter = xp.stack([by_chance, *[log_scatter(precision, variance)] * 3])
        squares = weight / precision * error
        return Merger(values["precision"], xp.stack(corners).T, variance, squares, scatter)

    def groups(
        self, data: Boxes, values: Values, xp: ModuleType = np, merger: Merger | None = None
    ) -> Groups:
        marks, (expected, chance) = data.marks, self.population(data, values, xp)
        merger = merger or self.merger(data, values, xp)
        genuine = xp.append(1e-30, xp.minimum(values["genuine"], 1 - 1e-6))
        by_known = xp.column_stack([xp.log1p(-genuine), xp.zeros(4), xp.log(genuine)])
        log_prior = xp.take(xp.log(expected[0])[:, None] + by_known, marks["known"] + 1, axis=1)
        log_marked, unmarked = log_marks(data, chance, xp)
        log_joint = (log_prior + merger.log_scatter + log_marked.T).T
        unseen = expected * xp.exp(unmarked) * (1 - data.has_gold[:, None] * genuine)
        return Groups(log_joint, unseen, genuine, merger)

    def log_prob(self, data: Boxes, values: Values, xp: ModuleType) -> np.ndarray:
        """That of a Poisson process, of which the groups are the points that anyone marked."""
        groups = self.groups(data, values, xp)
        n_seen = (self.population(data, values, xp)[0] - groups.unseen).sum(axis=1)
        return add(data.marks["item"], log_sum(groups.log_joint, xp), data.n_items, xp) - n_seen

    def counter(self, data: Boxes, tol: float) -> Callable[[Values], Counts]:
        """Merging is most of a sweep's work, and precisions settle long before the other sites."""
        merger: Merger | None = None

        def counts(values: Values) -> Counts:
            nonlocal merger
            if merger is None or abs(values["precision"] / merger.precision - 1).max() > tol:
                merger = self.merger(data, values)
            return self.counts(data, values, merger)

        return counts

    def counts(self, data: Boxes, values: Values, merger: Merger | None = None) -> Counts:
        groups, marks, is_seen = self.groups(data, values, np, merger), data.marks, data.is_answered
        beliefs, recall = groups.beliefs, values["recall"][:, None]
        hits, misses = hits_and_misses(data, beliefs, groups.unseen)
        overlooked = VISIBILITY * (1 - recall) / (1 - VISIBILITY * recall)  # though in sight
        present = beliefs.sum(axis=0) + groups.unseen[is_seen].sum(axis=0)
        refuted = (marks["known"] == -1) @ beliefs + groups.unseen[data.has_gold].sum(axis=0)
        is_real = (1 - beliefs[:, 0]) * is_compared(marks)
        squares = add(
            marks["worker"], is_real[marks["group"]] * groups.merger.squares, data.n_workers
        )
        return {
            "objects": (present[1:], np.sum(is_seen | data.has_gold)),
            "genuine": (((marks["known"] == 1) @ beliefs)[1:], refuted[1:]),
            "recall": (hits[:, 1:].sum(axis=1), (misses[:, 1:] * overlooked).sum(axis=1)),
            "false_boxes": (hits[:, 0], add(data.worker, data.weight, data.n_workers)),
            "precision": (2 * (data.incidence.T @ is_real), squares / 2),
        }

    def merged(self, data: Boxes, values: Values) -> np.ndarray:
        groups, marks = self.groups(data, values), data.marks
        freedom = FREEDOM + 4 * (marks["count"] - 1).clip(0)
        is_near = scipy.special.fdtr(4, freedom, TOLERANCE / (4 * groups.merger.variance + 1e-12))
        probability = groups.beliefs @ groups.genuine * is_near
        trust = (values["recall"] / (1 + values["false_boxes"]))[marks["worker"]]
        is_kept, unseen = probability > self.threshold, groups.unseen @ groups.genuine
        return chosen(data, dict(marks), groups.merger.corners, probability, is_kept, trust, unseen)

    def drawn(self, data: Boxes, values: Values, rng: np.random.Generator) -> np.ndarray:
        """The real groups, around their merged corners. An object that nobody drew has no place."""
        groups, marks = self.groups(data, values), dict(data.marks)
        corners, variance = groups.merger.corners, groups.merger.variance
        is_real = rng.random(len(corners)) < groups.beliefs @ groups.genuine
        size = np.tile(corners[:, 2:] - corners[:, :2], 2)
        corners = rng.normal(corners, size * np.sqrt(variance)[:, None])
        corners = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        trust = np.ones(len(marks["group"]))
        return chosen(data, marks, corners, is_real * 1.0, is_real, trust)["answer"]

    def worker_columns(self, posterior: Posterior, data: Boxes) -> dict[str, np.ndarray]:
        draws = posterior.draws
        return with_intervals(
            recall=draws["recall"],
            false_boxes=draws["false_boxes"],
            noise=draws["precision"] ** -0.5,
        )

    def scene(self, values: Values, workers: np.ndarray, rng: np.random.Generator) -> list:
        def scattered(count: int) -> np.ndarray:
            corner = rng.uniform(0, self.CANVAS - 100, (count, 2))
            return np.hstack([corner, corner + rng.uniform(40, 100, (count, 2))])

        level = np.arange(len(VISIBILITY)).repeat(rng.poisson(values["objects"]))
        objects = scattered(len(level))
        drawings = [objects[rng.random(len(level)) < values["genuine"][level]]]
        for worker in workers:
            seen = objects[rng.random(len(level)) < VISIBILITY[level] * values["recall"][worker]]
            scale = np.tile(seen[:, 2:] - seen[:, :2], 2) / np.sqrt(values["precision"][worker])
            tails = np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (len(seen), 1)))
            seen = np.sort(rng.normal(seen, scale * tails).reshape(-1, 2, 2), axis=1)
            false = scattered(rng.poisson(values["false_boxes"][worker]))
            drawings.append(np.vstack([seen.reshape(-1, 4), false]))
        return [np.pad(x, ((0, 0), (0, 1)), constant_values=-1) for x in drawings]


def is_compared(marks: Values) -> np.ndarray:
    """Mark the groups whose scatter tells something: those with a second box, or a gold one."""
    return (marks["count"] > 1) | (marks["known"] == 1)
