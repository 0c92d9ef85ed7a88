"""Programs in which each of an item's workers marks each of its groups, or does not.

A group is the boxes that were matched as one object, or the pixels with one pattern of votes.
Its class is summed out. The NumPy engine and the NumPyro program share one log density.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np

from crowdppl.data.regions import Regions
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.program import Program
from crowdppl.truth.values import INTERVAL

DRAWS, DRAWN_ENTRIES = 400, 10**7
TOL = 1e-3  # of a site's move in one sweep

type Values = Mapping[str, np.ndarray]
type Counts = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by site: what adds to `a` and to `b`


class Conjugate(NamedTuple):
    """A Beta or a Gamma for each entry along an axis."""

    family: str
    a: np.ndarray | float
    b: np.ndarray | float
    axis: str = "worker"

    @property
    def mean(self) -> np.ndarray | float:
        return self.a / (self.a + self.b if self.family == "Beta" else self.b)

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        size = 1, count, np.size(self.a)
        if self.family == "Beta":
            return rng.beta(self.a, self.b, size).clip(1e-6, 1 - 1e-6).astype(np.float32)
        return rng.gamma(self.a, 1 / self.b, size).clip(1e-12).astype(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class Marked[Container: Regions](Program[Container]):
    """`prepared` fills in the data's `marks`: `group` and `worker` by mark, `item` by group."""

    methods = ("em", "nuts")
    CANVAS: ClassVar[int]  # the side of a simulated image

    def priors(self) -> dict[str, Conjugate]:
        raise NotImplementedError

    def log_prob(self, data: Container, values: Values, xp: ModuleType) -> np.ndarray:
        """By item, in NumPy or in JAX."""
        raise NotImplementedError

    def population(self, data: Container, values: Values, xp: ModuleType) -> tuple:
        """How many there are to mark as (item, class), and each chance as (worker, class)."""
        raise NotImplementedError

    def counts(self, data: Container, values: Values) -> Counts:
        """The E-step."""
        raise NotImplementedError

    def counter(self, data: Container, tol: float) -> Callable[[Values], Counts]:
        """The E-step for a run of sweeps, which may keep what has settled to within `tol`."""
        return partial(self.counts, data)

    def merged(self, data: Container, values: Values) -> np.ndarray:
        """The beliefs of the kind's truth."""
        raise NotImplementedError

    def drawn(self, data: Container, values: Values, rng: np.random.Generator) -> np.ndarray:
        """One draw of each item's true drawing, given the sites."""
        raise NotImplementedError

    def scene(self, values: Values, workers: np.ndarray, rng: np.random.Generator) -> list:
        """For `cp.simulate`: a new image's true drawing, and then those of these workers."""
        raise NotImplementedError

    def program(self, data: Container) -> None:
        import jax.numpy as jnp
        import numpyro

        from crowdppl.likelihoods.regions import observe_regions

        values, names = {}, self.coordinates(data)
        for name, prior in self.priors().items():
            with numpyro.plate(prior.axis, len(names[prior.axis])):
                family = getattr(numpyro.distributions, prior.family)
                values[name] = numpyro.sample(name, family(prior.a, prior.b))
        observe_regions(data, self.log_prob(data, values, jnp), *self.population(data, values, jnp))

    def start(self, data: Container, run: Run) -> Run:
        return run._replace(values={**self.fit_em(data, run).estimates, **run.values})

    def extended(self, data: Container, values: Values) -> dict[str, np.ndarray]:
        """The values, with the prior's mean for each entry that they lack, such as a new worker."""
        names = self.coordinates(data)
        whole = {name: np.full(len(names[x.axis]), x.mean) for name, x in self.priors().items()}
        return {name: np.append(values.get(name, ()), x[len(values.get(name, ())) :])
                for name, x in whole.items()}  # fmt: skip

    def updated(self, counts: Counts) -> dict[str, Conjugate]:
        return {
            name: x._replace(a=x.a + counts[name][0], b=x.b + counts[name][1])
            for name, x in self.priors().items()
        }

    def fit_em(
        self, data: Container, run: Run, *, max_iter: int = 500, tol: float = TOL
    ) -> Posterior:
        """Each site moves to its mean given the expected counts, which also give its draws."""
        values, n_iter, converged = self.extended(data, {}), 0, False
        counts = self.counter(data, tol)
        while n_iter < max_iter and not converged:
            factors, before = self.updated(counts(values)), values
            values = {name: np.asarray(factor.mean) for name, factor in factors.items()}
            moves = (abs(x - before[name]) / (1 + x) for name, x in values.items())
            n_iter, converged = n_iter + 1, all(move.max() < tol for move in moves)
        rng = np.random.default_rng(run.seed)
        count = min(DRAWS, max(DRAWN_ENTRIES // data.n_workers, 40))
        draws = {name: factor.draws(rng, count) for name, factor in factors.items()}
        return Posterior(estimates=values, draws=draws, n_iter=n_iter, converged=converged)

    def truth(self, posterior: Posterior, data: Container) -> np.ndarray:
        return self.merged(data, self.extended(data, posterior.estimates))

    def draw_truth(
        self, posterior: Posterior, data: Container, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        sites = {name: np.concatenate(posterior.draws[name]) for name in self.priors()}
        picks = rng.integers(len(next(iter(sites.values()))), size=count)
        values = ({name: x[at].astype(float) for name, x in sites.items()} for at in picks)
        return np.stack([self.drawn(data, own, rng) for own in values])

    def predict(self, posterior: Posterior, data: Container, new: Container) -> np.ndarray:
        return self.truth(posterior, self.prepared(new))


def with_intervals(**draws: np.ndarray) -> dict[str, np.ndarray]:
    """Workers' columns from (chain, draw, worker): each median, and its 90% interval."""
    levels = {"": 0.5, "_low": INTERVAL[0], "_high": INTERVAL[1]}
    return {
        name + ending: np.quantile(x.astype(float), level, axis=(0, 1))
        for name, x in draws.items()
        for ending, level in levels.items()
    }


def add(index: np.ndarray, values: np.ndarray, size: int, xp: ModuleType = np) -> np.ndarray:
    """Add each row of `values` into the row that `index` names."""
    if xp is not np:
        return xp.zeros((size, *values.shape[1:])).at[index].add(values)
    if values.ndim == 1:
        return np.bincount(index, values, size).astype(float, copy=False)
    return np.stack([add(index, column, size) for column in values.T]).T


def log_marks(data: Regions, chance: np.ndarray, xp: ModuleType) -> tuple[np.ndarray, np.ndarray]:
    """By class, the log probability of each group's marks, and of no mark on each item."""
    marks, log_miss = data.marks, xp.log1p(-chance)
    logits = xp.log(chance) - log_miss
    if xp is np:
        unmarked = data.seen @ log_miss
        return unmarked.take(marks["item"], axis=0) + data.incidence @ logits, unmarked
    unmarked = add(data.item, data.weight[:, None] * log_miss[data.worker], data.n_items, xp)
    by_group = add(marks["group"], logits[marks["worker"]], len(marks["item"]), xp)
    return unmarked[marks["item"]] + by_group, unmarked


def hits_and_misses(
    data: Regions, groups: np.ndarray, unseen: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """By worker and class, from the expected (group, class), and (item, class) in no group."""
    by_item = add(data.marks["item"], groups, data.n_items) + unseen
    hits = data.incidence.T @ groups
    return hits, (data.seen.T @ by_item - hits).clip(0)


def log_sum(logs: np.ndarray, xp: ModuleType) -> np.ndarray:
    top = logs.max(axis=1)
    return top + xp.log(xp.exp(logs - top[:, None]).sum(axis=1))
