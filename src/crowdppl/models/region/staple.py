"""Dawid-Skene on pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
import scipy

from crowdppl.data import runs
from crowdppl.data.regions import Masks
from crowdppl.inference.posterior import Posterior
from crowdppl.models.region.marked import (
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
from crowdppl.models.region.patterns import Patterns, merged, patterns_in


@dataclass(frozen=True, eq=False, repr=False)
class Staple(Marked[Masks]):
    """Each worker marks an object's pixels at one rate, and the background's at another.

        sensitivity[j], specificity[j] ~ Beta(4, 1)
        truth[pixel]   ~ Bernoulli(the share of its image that an average answer covers), summed out
        mark[pixel, j] ~ Bernoulli(sensitivity[j] if truth[pixel] else 1 - specificity[j])

    Warfield, Zou and Wells (2004), who fit one image at a time. Here a worker's rates serve all
    their images. An image is cropped to the box around its masks, so that the empty space beyond
    changes nothing, and counts as `pixels` independent ones, since neighbours err together.
    """

    name = "staple"
    task = "mask"
    citation = "Warfield, Zou and Wells (2004)"
    CANVAS = 32

    pixels: float = 50

    def priors(self) -> dict[str, Conjugate]:
        return dict.fromkeys(("sensitivity", "specificity"), Conjugate("Beta", 4.0, 1.0))

    def prepared(self, data: Masks) -> Masks:
        """A group for each pattern, and then one for each item's unmarked pixels."""
        parts, first = [], 0
        area, (marked, mean) = np.ones(data.n_items), np.zeros((2, data.n_items))
        for block in patterns_in(data):
            frames = np.array([*map(runs.bounds, block.masks(np.ones(len(block.owner), bool)))])
            area[block.items] = (frames[:, 2:] - frames[:, :2]).prod(axis=1).clip(1)
            marked[block.items] = block.pixels.sum(axis=1, dtype=float)
            mean[block.items] = block.pixels @ block.votes.mean(axis=1)
            pattern, answer = np.nonzero(block.votes)
            worker, item = block.workers[block.owner[pattern], answer], block.items[block.owner]
            parts.append((first + pattern, worker, item, block.pixels.data, block.is_gold))
            first += len(item)
        none, each = np.zeros(0, np.int32), np.arange(data.n_items)
        parts.append((none, none, each, (area - marked).clip(0) * (marked > 0), each < 0))
        group, worker, item, size, is_gold = map(np.concatenate, zip(*parts, strict=True))
        marks = {"group": group.astype(np.int32), "worker": worker, "item": item}
        marks |= {"share": size / area[item], "known": data.has_gold[item] * (2 * is_gold - 1)}
        marks |= {"area": area, "prevalence": (mean / area).clip(1e-3, 1 - 1e-3)}
        return replace(data, marks=marks)

    def population(self, data: Masks, values: Values, xp: ModuleType) -> tuple:
        area, prevalence = data.marks["area"], data.marks["prevalence"]
        expected = area[:, None] * xp.column_stack([1 - prevalence, prevalence])
        chance = xp.column_stack([1 - values["specificity"], values["sensitivity"]])
        return expected, chance.clip(1e-6, 1 - 1e-6)

    def log_joint(self, data: Masks, values: Values, xp: ModuleType = np) -> np.ndarray:
        """By group, with the background and with the object."""
        marks, (expected, chance) = data.marks, self.population(data, values, xp)
        log_prior = xp.log(expected / marks["area"][:, None])[marks["item"]]
        is_refuted = marks["known"][:, None] == np.array([1, -1])
        return log_prior + log_marks(data, chance, xp)[0] - 1e4 * is_refuted

    def log_prob(self, data: Masks, values: Values, xp: ModuleType) -> np.ndarray:
        by_group = data.marks["share"] * log_sum(self.log_joint(data, values, xp), xp)
        return self.pixels * add(data.marks["item"], by_group, data.n_items, xp)

    def counts(self, data: Masks, values: Values) -> Counts:
        beliefs = scipy.special.softmax(self.log_joint(data, values), axis=1)
        hits, misses = hits_and_misses(data, self.pixels * data.marks["share"][:, None] * beliefs)
        return {
            "sensitivity": (hits[:, 1], misses[:, 1]),
            "specificity": (misses[:, 0], hits[:, 0]),
        }

    def merged(self, data: Masks, values: Values) -> np.ndarray:
        return self._above(data, values, np.zeros)

    def drawn(self, data: Masks, values: Values, rng: np.random.Generator) -> np.ndarray:
        """An image's pixels with the same votes go together, and unmarked ones stay out."""
        return self._above(data, values, lambda count: rng.logistic(size=count))["answer"]

    def _above(self, data: Masks, values: Values, bar: Callable[[int], np.ndarray]) -> np.ndarray:
        """The patterns whose log odds pass a bar, of which each has its own."""
        chance = self.population(data, values, np)[1]
        if_marked, if_not = (np.log(x[:, 1] / x[:, 0]) for x in (chance, 1 - chance))
        prior = scipy.special.logit(data.marks["prevalence"])

        def choose(block: Patterns) -> tuple[np.ndarray, np.ndarray]:
            weight = (if_marked - if_not)[block.workers]
            unmarked = prior[block.items] + if_not[block.workers].sum(axis=1)
            log_odds = np.einsum("pa,pa->p", weight[block.owner], block.votes)
            return log_odds + unmarked[block.owner] > bar(len(log_odds)), weight.clip(1e-9)

        return merged(data, choose)

    def worker_columns(self, posterior: Posterior, data: Masks) -> dict[str, np.ndarray]:
        return with_intervals(**posterior.draws)

    def decisions(self, posterior: Posterior, data: Masks) -> list[str]:
        return ["confidence is a score that ranks the items, and no probability"]

    def scene(self, values: Values, workers: np.ndarray, rng: np.random.Generator) -> list:
        (y, x), centre = np.mgrid[: self.CANVAS, : self.CANVAS], rng.uniform(12, 20, 2)
        truth = np.hypot(y - centre[0], x - centre[1]) < rng.uniform(6, 12)
        rates = (values[name][workers, None, None] for name in ("sensitivity", "specificity"))
        is_right = rng.random((len(workers), *truth.shape)) < np.where(truth, *rates)
        return [*map(runs.from_array, [truth, *(is_right == truth)])]
