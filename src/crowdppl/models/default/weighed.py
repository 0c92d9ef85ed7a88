"""The default's likelihood, for the tools that run its program."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import logsumexp

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import Responses, by_cell, safe_log
from crowdppl.models.default.weighing import Evidence, Weighing, probabilities
from crowdppl.numerics.kernels import rows_of, sum_by


class Weighed(Responses):
    """An item's answers come from one of the members, and its truth from `probabilities`."""

    def __init__(
        self, data: Annotations, members: Sequence[Responses], weighing: Weighing, by_gold: bool
    ) -> None:
        self.members, self.weighing, self.by_gold = members, weighing, by_gold
        shares = zip(weighing.member_shares(len(members)), members, strict=True)
        tables = jnp.hstack([x.worker_tables for x in members])
        cells = by_cell(safe_log(tables))
        super().__init__(
            data,
            jnp.hstack([safe_log(share) + x.log_prevalence for share, x in shares]),
            lambda value: rows_of(cells, data.worker * data.n_responses + value),
            jnp.vstack([x.readout for x in members]),
            tables,
        )

    def probabilities(self, value: Array) -> Array:
        data, weighing = self.data, self.weighing
        weight = weighing.counted(data)[:, None]

        def log_posterior(member: Responses) -> Array:
            scores = sum_by(data.item, weight * member.log_rows(value), data.n_items)
            joint = (member.log_prevalence + scores).reshape(data.n_items, -1, data.n_classes)
            return logsumexp(joint, axis=1)

        def tally(ballot: Array) -> Array:
            said = (
                jax.nn.one_hot(value, data.n_classes) * (data.weight * ballot[data.worker])[:, None]
            )
            return sum_by(data.item, said, data.n_items)

        evidence = Evidence(
            [log_posterior(member) for member in self.members],
            sum_by(data.item, weight * (value < data.n_classes)[:, None], data.n_items),
            tally(jnp.ones(data.n_workers)),
            tally(weighing.ballot),
            tally(weighing.gold_ballot) if self.by_gold else None,
        )
        return probabilities(evidence, weighing)

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        of_answers = logsumexp(self.log_prevalence + self.evidence(value), axis=-1)
        of_gold = safe_log(self.probabilities(value))[jnp.arange(len(of_answers)), self.data.gold]
        return of_answers + jnp.where(self.data.gold < 0, 0, of_gold)

    def draw_truth(self, key: Array, value: Array) -> tuple[Array, Array]:
        """The members' own, so that the doubt about how far to temper them reaches the draws."""
        untempered = super().probabilities(value)
        return jax.random.categorical(key, jnp.log(untempered)), untempered

    def simulate(self, key: Array) -> tuple[Array, Array]:
        answers_key, truth_key = jax.random.split(key)
        value = super().simulate(answers_key)[1]
        truth = jax.random.categorical(truth_key, safe_log(self.probabilities(value)))
        return jnp.where(self.data.gold < 0, truth, self.data.gold), value
