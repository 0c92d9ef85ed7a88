"""Label distribution learning with kurtosis-quantified ambiguity."""

import warnings
from dataclasses import dataclass
from typing import Any

from jax import Array

from crowdppl.data.distributions import LabelDistributions
from crowdppl.errors import DataWarning
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.learners.ambiguity import FEWEST_LABELS, kqa_loss, kurtosis
from crowdppl.learners.linear import LinearProblem, jitted
from crowdppl.models.distribution.method import DistributionMethod
from crowdppl.models.distribution.sa_bfgs import mean_weights


@dataclass(frozen=True, eq=False, repr=False)
class LDLKQA(DistributionMethod):
    """A softmax of linear scores that favours clear items, and matches each item's kurtosis.

    It minimises the summed `kqa_loss` plus `ridge / 2 * |W|²`, first without the alignment and
    then with it. `weighting=False` and `alignment=0` switch the two ideas off.

    Xu and Qin (about 2021), reconstructed from their prose and checked against their MATLAB
    package's formulas. An intercept is added, and the gradient is exact.
    """

    name = "ldl-kqa"
    citation = "Xu and Qin (2021)"
    reconstructed = True
    methods = ("lbfgs",)

    weighting: bool = True
    alignment: float = 1e-3
    ridge: float = 1e-5

    def __post_init__(self) -> None:
        if isinstance(self.alignment, bool):
            object.__setattr__(self, "alignment", self.alignment * LDLKQA.alignment)
        super().__post_init__()

    def fit_lbfgs(
        self, data: LabelDistributions, run: Run, *, max_iter: int = 400, tol: float = 1e-7
    ) -> Posterior:
        """`max_iter` and `tol` apply to each stage. `objective` is that of the last."""
        degrees, k = data.vote_shares(), data.n_classes
        if k < FEWEST_LABELS:
            warnings.warn(
                f"With {k} labels every distribution has the same kurtosis, so ldl-kqa is sa-bfgs.",
                DataWarning,
                stacklevel=2,
            )
        typical = kurtosis(degrees).mean() if self.weighting else 1
        problem = LinearProblem(data.design, self.ridge, curvature=typical / k)
        limits: dict[str, Any] = {"max_iter": max_iter, "tol": tol, "progress": run.progress}
        weighted = jitted(_loss, data.design, degrees, self.weighting)
        solution = problem.minimise(weighted, mean_weights(data), **limits)
        if self.alignment and k >= FEWEST_LABELS:
            aligned = jitted(_loss, data.design, degrees, self.weighting, self.alignment)
            solution = problem.minimise(aligned, solution.state, **limits)
        return self.result({"weights": solution.state}, data, solution)


def _loss(scores: Array, degrees: Array, weighting: Array, alignment: Array | None = None) -> Array:
    return kqa_loss(scores, degrees, weighting=weighting, alignment=alignment)
