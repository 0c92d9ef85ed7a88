from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.nn import sigmoid

from crowdppl.data.comparisons import Comparisons
from crowdppl.likelihoods.comparisons import observe_comparisons
from crowdppl.models.comparison.program import ComparisonProgram
from crowdppl.models.comparison.sites import scores
from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class CrowdBT(ComparisonProgram):
    """Each worker reports a Bradley-Terry outcome faithfully, or else inverts it.

        truth[i]       ~ Normal(0, score_variance)
        reliability[j] ~ Beta(4, 1)
        P(left)        = reliability sigmoid(gap) + (1 - reliability) sigmoid(-gap)

    `gap` is left's score less right's. The paper regularises with a virtual item, not a prior.
    """

    name = "crowd-bt"
    citation = "Chen, Bennett, Collins-Thompson and Horvitz (2013), doi:10.1145/2433396.2433420"
    dims = {}

    reliability: Prior = None

    def program(self, data: Comparisons) -> None:
        score = scores(data)
        with numpyro.plate("worker", data.n_workers):
            faithful = numpyro.sample("reliability", dist.Beta(4, 1))[data.worker]
        gap = score[data.left] - score[data.right]
        left, right = (faithful * sigmoid(x) + (1 - faithful) * sigmoid(-x) for x in (gap, -gap))
        observe_comparisons(data, jnp.log(left) - jnp.log(right))
