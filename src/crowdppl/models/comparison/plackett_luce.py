from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
from jax.nn import log_sigmoid
from jax.ops import segment_sum

from crowdppl.data.comparisons import LEFT, TIE, Comparisons
from crowdppl.likelihoods.comparisons import observe_comparisons
from crowdppl.models.comparison.program import ComparisonProgram
from crowdppl.models.comparison.sites import scores


@dataclass(frozen=True, eq=False, repr=False)
class PlackettLuce(ComparisonProgram):
    """A ranking is a run of choices, each of the best among the items that are left.

        truth[i]           ~ Normal(0, score_variance)
        P(i is the best)   = exp(truth[i]) / sum(exp(truth[those left]))
        P(i is the worst)  = exp(-truth[i]) / sum(exp(-truth[those left]))

    A top-k list stops after k choices. A best-worst answer is the best, and then the worst of the
    rest. Items that tie are each chosen from those below them.

    Any one pair follows Bradley-Terry, and that is what it predicts and is compared on.
    """

    name = "plackett-luce"
    citation = "Plackett (1975), doi:10.2307/2346567"
    dims = {}

    def free_axes(self, data: Comparisons) -> set[str]:
        return set()  # a ballot's items set a shape of their own

    def prepared(self, data: Comparisons) -> Comparisons:
        return data.coupled({"ballot": data.ballots()})

    def program(self, data: Comparisons) -> None:
        score = scores(data)
        gap = score[data.left] - score[data.right]
        observe_comparisons(data, gap)
        if data.label is None:
            return
        # A choice is the pairs that its item won, or for the worst lost, within one ballot:
        # its chance is 1 / (1 + sum(exp(-margin))). That takes the place of the pairs' own.
        margin, is_decided = jnp.where(data.label == LEFT, gap, -gap), data.label != TIE
        is_left = (data.label == LEFT) != data.of_worst
        choice = 2 * jnp.where(is_left, *data.couple["ballot"].T) + data.of_worst
        odds = is_decided * (data.weight > 0) * jnp.exp(-margin)
        choices = -jnp.log1p(segment_sum(odds, choice, 2 * len(data.couples["ballot"])))
        pairs = data.weight * is_decided * log_sigmoid(margin)
        numpyro.factor("rankings", choices.sum() - pairs.sum())
