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
class NoisyBT(ComparisonProgram):
    """A worker looks and votes by Bradley-Terry, or else picks a side out of habit.

        truth[i]       ~ Normal(0, score_variance)
        reliability[j] ~ Beta(3, 1)
        left_habit[j]  ~ Beta(2, 2)
        P(left)        = reliability sigmoid(gap) + (1 - reliability) left_habit

    `gap` is left's score less right's. Where the sides say nothing, every habit is one half. The
    paper has no priors on the workers.
    """

    name = "noisy-bt"
    citation = "Bugakova, Fedorova, Gusev and Drutsa (2019), arXiv:1906.03711"

    reliability: Prior = None
    dims = {}

    def free_axes(self, data: Comparisons) -> set[str]:
        return super().free_axes(data) if data.has_sides else set()  # padding forgets `has_sides`

    def program(self, data: Comparisons) -> None:
        score, habit = scores(data), 0.5
        with numpyro.plate("worker", data.n_workers):
            looks = numpyro.sample("reliability", dist.Beta(3, 1))[data.worker]
            if data.has_sides:
                habit = numpyro.sample("left_habit", dist.Beta(2, 2))[data.worker]
        gap = score[data.left] - score[data.right]
        left = looks * sigmoid(gap) + (1 - looks) * habit
        right = looks * sigmoid(-gap) + (1 - looks) * (1 - habit)
        observe_comparisons(data, jnp.log(left) - jnp.log(right))
