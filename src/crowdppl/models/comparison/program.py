"""What the programs of comparisons share."""

from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from crowdppl.data.comparisons import Comparisons
from crowdppl.errors import InputError
from crowdppl.inference import newton
from crowdppl.inference.newton import Effect, Votes
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.program import Program

if TYPE_CHECKING:
    from crowdppl.inference.programs.tracing import Values
    from crowdppl.models.priors import Prior

SCORE_VARIANCE = 1.0
TIE_VARIANCE = 4.0
SIGNS = np.array([1.0, -1.0])


def known_order(gold: Any, xp: Any = np) -> tuple[Any, Any, Any]:
    """Each item beside one of the next higher known value, and a mask of the pairs that exist."""
    order = xp.argsort(gold, stable=True)  # with NaN last
    value = gold[order]
    first, beyond = (xp.searchsorted(value, value, side=side) for side in ("left", "right"))
    last_above = xp.searchsorted(value, value[xp.minimum(beyond, len(gold) - 1)], side="right") - 1
    above = xp.minimum(beyond + xp.arange(len(gold)) - first, last_above)
    return order[above], order, value[above] > value


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonProgram(Program[Comparisons]):
    """`score_variance` takes a number or a prior. Left out, it is learned."""

    task = "comparison"
    logits: ClassVar[float] = 1.0  # the log odds that one unit of score is worth

    score_variance: "Prior" = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.score_variance, Real) and not 0 < float(self.score_variance) < np.inf:
            raise InputError(f"score_variance must be above 0, not {self.score_variance!r}.")

    def prepared(self, data: Comparisons) -> Comparisons:
        return data

    def refusal(self, data: Comparisons) -> str | None:
        return None if data.weight.any() else "There are no votes to fit."


@dataclass(frozen=True, eq=False, repr=False)
class NewtonProgram(ComparisonProgram):
    """A program of normal effects, which `votes` also sets out for the engine `newton`."""

    methods: ClassVar[tuple[str, ...]] = ("newton", "nuts", "svi", "lbfgs")

    def effects(self, data: Comparisons) -> tuple[np.ndarray, dict[str, Effect]]:
        """The weight of each outcome in each row, and the effects by site, the scores first."""
        raise NotImplementedError

    def score_effect(self, data: Comparisons, rows: np.ndarray) -> Effect:
        if not isinstance(self.score_variance, Real | None):
            raise InputError("newton takes a number as score_variance. For a prior, use nuts.")
        sides = np.column_stack([data.left[rows], data.right[rows]])
        prior = float(self.score_variance or SCORE_VARIANCE)
        learned = None if self.score_variance else "score_variance"
        return Effect("merit", (data.n_items,), sides, SIGNS, prior, learned)

    def votes(self, data: Comparisons) -> Votes:
        better, worse, is_known = known_order(data.gold)
        return Votes(*self.effects(data), np.column_stack([better, worse])[is_known])

    def completed(self, found: Posterior, data: Comparisons, run: Run) -> Posterior:
        """With the sites that are no normal effects."""
        return found

    def best_method(self, data: Comparisons) -> str:
        return "newton" if isinstance(self.score_variance, Real | None) else "nuts"

    def fit_newton(
        self,
        data: Comparisons,
        run: Run,
        *,
        max_iter: int = 500,
        tol: float = 0.02,
        draws: int | None = None,
    ) -> Posterior:
        return self.completed(newton.fit(self.votes(data), run, max_iter, tol, draws), data, run)

    def starting_values(self, data: Comparisons, run: Run) -> "Values":
        from crowdppl.inference.programs.tracing import sites_of

        if run.values or self.best_method(data) != "newton":
            return super().starting_values(data, run)
        found = self.fit_newton(data, run._replace(progress=False), draws=2).estimates
        return {x: found[x] for x, site in sites_of(self, data).items() if site.kind == "sample"}


def shared_effect(role: str, n_rows: int, variance: float) -> Effect:
    """One number for all the votes, under a fixed prior."""
    return Effect(role, (), np.zeros((n_rows, 1), np.int32), 1.0, variance)
