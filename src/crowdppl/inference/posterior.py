"""What every engine is given beside the model and the data, and what it returns."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

type Arrays = Mapping[str, np.ndarray]
type Engine = Callable[..., "Posterior"]  # of a model, data and a `Run`, with options by keyword

SUMMARY_DRAWS = 1000
DRAWN_ENTRIES = 2 * 10**7  # how many numbers draws may hold where their count is ours to choose
FEWEST_DRAWS = 20


class Run(NamedTuple):
    """The settings that all engines share."""

    seed: int = 0
    progress: bool | None = None  # None shows a bar once the work proves long
    beliefs: np.ndarray | None = None  # starting probabilities of a discrete truth
    values: Mapping[str, ArrayLike] = {}  # starting values by site


@dataclass(frozen=True, eq=False)
class Learned:
    """What one model finds out beside its sites. Its subclass says what, in documented fields.

    A field holds a number, an array, a mapping of arrays or None. Files know the class by name.
    """

    BY_NAME: ClassVar[dict[str, type["Learned"]]] = {}

    def __init_subclass__(cls) -> None:
        Learned.BY_NAME[cls.__name__] = cls


@dataclass(frozen=True, eq=False)
class Posterior:
    """Values of a model's sites, as plain arrays. `Model.truth` derives the truth from them."""

    # (item, class or tag) of a summed-out truth, where the engine has them as a by-product
    probabilities: np.ndarray | None = None
    estimates: Arrays = field(default_factory=dict)  # by site: the posterior mean, or the mode
    draws: Arrays = field(default_factory=dict)  # by site: (chain, draw, ...)
    sample_stats: Arrays = field(default_factory=dict)  # of Markov chains: (chain, draw)
    factors: Arrays = field(default_factory=dict)  # by site: parameters of a closed-form posterior
    # (chain, draw) the draws' log density under a guide, unconstrained and up to a constant
    log_guide: np.ndarray | None = None
    tables: Arrays = field(default_factory=dict)  # the logs behind a conjugate engine's last E-step
    scores: np.ndarray | None = None  # (item, class), where the method yields no probabilities
    objective: np.ndarray | None = None  # (iteration,) what the engine climbs
    n_iter: int = 0
    converged: bool = True  # whether an optimiser settled; chains are judged from their draws
    learned: Learned | None = None
    children: Mapping[str, "Posterior"] = field(default_factory=dict)  # of a wrapper's parts

    @classmethod
    def of_parts(cls, children: Mapping[str, "Posterior"], **own: Any) -> Self:
        """A wrapper's posterior. Its parts' objectives and log densities add up."""
        parts = list(children.values())
        n_iter = max(part.n_iter for part in parts)
        traces = [
            np.pad(x.objective, (0, n_iter - len(x.objective)), "edge")
            for x in parts
            if x.objective is not None
        ]
        shared: dict[str, Any] = {
            "sample_stats": {
                name: np.sum([part.sample_stats[name] for part in parts], axis=0)
                for name in parts[0].sample_stats
                if len(parts) == 1 or name in {"lp", "diverging"}
            },
            "objective": np.sum(traces, axis=0) if traces else None,
            "n_iter": n_iter,
            "converged": all(part.converged for part in parts),
        }
        return cls(children=children, **shared | own)

    @property
    def has_draws(self) -> bool:
        """Whether it is more than a point estimate."""
        return bool(self.draws or self.factors) or any(x.has_draws for x in self.children.values())

    def found[Record: Learned](self, record: type[Record]) -> Record:
        """`learned`, for the model that knows its class."""
        assert isinstance(self.learned, record)
        return self.learned

    def by_site(self, group: str, leave_out: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Its `"estimates"` or `"draws"`; failing those its parts', named as in "3: confusion".

        The estimate of a categorical site is the probability of each value, along a last axis.
        """
        own = {name: x for name, x in getattr(self, group).items() if name not in leave_out}
        for name in own.keys() & self.factors.keys() if group == "estimates" else ():
            if own[name].dtype.kind in "iu":  # the mode of a categorical site, beside its logits
                weights = np.exp(self.factors[name] - self.factors[name].max(-1, keepdims=True))
                own[name] = weights / weights.sum(-1, keepdims=True)
        return own or {
            f"{part}: {name}" if len(self.children) > 1 else name: x
            for part, child in self.children.items()
            for name, x in child.by_site(group, leave_out).items()
        }

    def with_draws(self, chains: slice = slice(None), draws: slice = slice(None)) -> Self:
        """Only these of its draws."""
        return replace(
            self,
            draws={name: x[chains, draws] for name, x in self.draws.items()},
            sample_stats={name: x[chains, draws] for name, x in self.sample_stats.items()},
            log_guide=None if self.log_guide is None else self.log_guide[chains, draws],
            children={name: x.with_draws(chains, draws) for name, x in self.children.items()},
        )

    def thinned(self, most: int) -> Self:
        """About `most` evenly spaced draws at most, over all the chains."""
        sizes = (x.shape[0] * x.shape[1] for x in self.by_site("draws").values())
        return self.with_draws(draws=slice(None, None, -(-next(sizes, 1) // most)))

    def without_factors(self) -> Self:
        """With each closed-form posterior reduced to its mean."""
        children = {name: x.without_factors() for name, x in self.children.items()}
        return replace(self, factors={}, children=children)


def affordable_draws(size: int) -> int:
    """How many draws to make of so many parameters."""
    return int(np.clip(DRAWN_ENTRIES // max(size, 1), FEWEST_DRAWS, SUMMARY_DRAWS))


def flatten_chains(draws: Arrays) -> dict[str, np.ndarray]:
    """(chain, draw, ...) -> (draw, ...)."""
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in draws.items()}
