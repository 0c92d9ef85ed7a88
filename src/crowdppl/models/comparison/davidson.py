from dataclasses import dataclass

import numpy as np
import numpyro
import numpyro.distributions as dist

from crowdppl.data.comparisons import Comparisons
from crowdppl.inference.newton import Effect
from crowdppl.likelihoods.comparisons import observe_comparisons
from crowdppl.models.comparison.program import TIE_VARIANCE, NewtonProgram, shared_effect
from crowdppl.models.comparison.sites import scores
from crowdppl.truth.base import TRUTH


@dataclass(frozen=True, eq=False, repr=False)
class Davidson(NewtonProgram):
    """Bradley-Terry with ties, which are likelier between items that are close.

        truth[i] ~ Normal(0, score_variance)
        tie      ~ Normal(0, 4)
        left : right : tie = exp(gap / 2) : exp(-gap / 2) : exp(tie)

    `gap` is left's score less right's. The paper has no priors.
    """

    name = "davidson"
    citation = "Davidson (1970), doi:10.1080/01621459.1970.10481082"
    dims = {}

    def program(self, data: Comparisons) -> None:
        score = scores(data)
        tie = numpyro.sample("tie", dist.Normal(0, TIE_VARIANCE**0.5)) if data.has_ties else None
        observe_comparisons(data, score[data.left] - score[data.right], tie)

    def effects(self, data: Comparisons) -> tuple[np.ndarray, dict[str, Effect]]:
        rows, counts = data.tally(data.left, data.right)
        tie = {"tie": shared_effect("tie", len(rows), TIE_VARIANCE)} if data.has_ties else {}
        return counts, {TRUTH: self.score_effect(data, rows), **tie}
