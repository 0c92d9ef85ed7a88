from dataclasses import dataclass, replace

import numpy as np

from crowdppl.data.comparisons import TIE, Comparisons
from crowdppl.inference.newton import Effect
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.comparison.program import NewtonProgram
from crowdppl.truth.base import TRUTH


@dataclass(frozen=True, eq=False, repr=False)
class BradleyTerry(NewtonProgram):
    """The log odds of a win are the difference of two scores.

        truth[i]  ~ Normal(0, score_variance)
        winner[n] ~ Bernoulli(sigmoid(truth[left[n]] - truth[right[n]]))

    The paper has no prior, and so no finite score for an undefeated item. Ties say nothing here.
    """

    name = "bradley-terry"
    citation = "Bradley and Terry (1952), doi:10.2307/2334029"
    dims = {}

    def program(self, data: Comparisons) -> None:
        from crowdppl.likelihoods.comparisons import observe_comparisons
        from crowdppl.models.comparison.sites import scores

        score = scores(data)
        observe_comparisons(data, score[data.left] - score[data.right])

    def effects(self, data: Comparisons) -> tuple[np.ndarray, dict[str, Effect]]:
        rows, counts = data.tally(data.left, data.right)
        counts[:, TIE] = 0
        return counts, {TRUTH: self.score_effect(data, rows)}

    def completed(self, found: Posterior, data: Comparisons, run: Run) -> Posterior:
        if not data.has_ties:
            return found
        tied, decided = 1 + np.bincount(data.label != TIE, data.weight, 2)
        draws = np.random.default_rng(run.seed).beta(tied, decided, found.draws[TRUTH].shape[:2])
        return replace(
            found,
            estimates={**found.estimates, "tie_rate": np.array(tied / (tied + decided))},
            draws={**found.draws, "tie_rate": draws},
        )
