from dataclasses import dataclass

from jax.scipy.special import log_ndtr

from crowdppl.data.comparisons import Comparisons
from crowdppl.likelihoods.comparisons import observe_comparisons
from crowdppl.models.comparison.program import ComparisonProgram
from crowdppl.models.comparison.sites import scores


@dataclass(frozen=True, eq=False, repr=False)
class Thurstone(ComparisonProgram):
    """The item that seems better wins, and the difference is seen with normal noise.

        truth[i]  ~ Normal(0, score_variance)
        winner[n] ~ Bernoulli(Phi(truth[left[n]] - truth[right[n]]))

    This is case V, with a prior. Scores are probits: about 1.7 times them are Bradley-Terry's.
    """

    name = "thurstone"
    citation = "Thurstone (1927), doi:10.1037/h0070288"
    dims = {}
    logits = 1.7

    def program(self, data: Comparisons) -> None:
        score = scores(data)
        gap = score[data.left] - score[data.right]
        observe_comparisons(data, log_ndtr(gap) - log_ndtr(-gap))
