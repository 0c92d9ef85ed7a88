"""The likelihood of answers from groups whose members may repeat one shared opinion."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import logsumexp
from jax.typing import ArrayLike

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import Responses, gold_offsets, safe_log
from crowdppl.numerics.kernels import rows_of, sum_by


class GroupedResponses(Responses):
    """Sums out each group's opinion of each item, and then the truth.

    A *cell* is one group on one item. A worker with no loyalty may stand in any group.
    """

    def __init__(
        self,
        data: Annotations,
        prevalence: Array,  # (class,)
        group: ArrayLike,  # (worker,)
        group_tables: Array,  # (group, class, response)
        own_tables: Array,  # (worker, class, response)
        loyalty: Array,  # (worker,)
    ) -> None:
        self.group_tables, self.own_tables = group_tables, own_tables
        self.group, self.loyalty = rows_of(group, data.worker), rows_of(loyalty, data.worker)
        self.cell = data.item * len(group_tables) + self.group
        tables = own_tables + loyalty[:, None, None] * (group_tables[group] - own_tables)

        def marginal_rows(label: Array) -> Array:
            return safe_log(tables[data.worker, :, label])

        super().__init__(
            data, safe_log(prevalence), marginal_rows, jnp.eye(len(prevalence)), tables
        )

    def _given_opinion(self, value: Array) -> Array:
        """Log probability of each answer, as (answer, class, opinion)."""
        loyalty, own = self.loyalty[:, None, None], self.own_tables[self.data.worker, :, value]
        repeated = jax.nn.one_hot(value, self.data.n_responses)[:, None, :]
        return safe_log(loyalty * repeated + (1 - loyalty) * own[:, :, None])

    def _cells(self, value: Array) -> Array:
        """Log joint of a cell's opinion and answers, as (item, group, class, opinion)."""
        weighted = self.data.weight[:, None, None] * self._given_opinion(value)
        sums = sum_by(self.cell, weighted, self.data.n_items * len(self.group_tables))
        return sums.reshape(-1, *self.group_tables.shape) + safe_log(self.group_tables)

    def evidence(self, value: Array) -> Array:
        return logsumexp(self._cells(value), axis=-1).sum(axis=1)

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        rows = self._given_opinion(value)
        cells = self._cells(value).reshape(-1, *rows.shape[1:])
        cell = rows_of(cells, jnp.zeros_like(item).at[vote].set(self.cell))
        elsewhere = rows_of(self.log_joint(value), item) - logsumexp(cell, axis=-1)
        counted, full = (
            sum_by(vote, w[:, None, None] * rows, len(item)) for w in (self.data.weight, weight)
        )
        others = jax.nn.log_softmax(elsewhere[:, :, None] + cell - counted, axis=(1, 2))
        return logsumexp(others + full, axis=(1, 2))

    def simulate(self, key: Array) -> tuple[Array, Array]:
        truth_key, opinion_key, own_key, loyal_key = jax.random.split(key, 4)
        data = self.data
        truth = jax.random.categorical(
            truth_key, self.log_prevalence + gold_offsets(data.gold, self.readout)
        )
        opinions = jax.random.categorical(opinion_key, jnp.log(self.group_tables)[:, truth])
        own = jax.random.categorical(
            own_key, jnp.log(self.own_tables)[data.worker, truth[data.item]]
        )
        return truth, jnp.where(
            jax.random.bernoulli(loyal_key, self.loyalty), opinions[self.group, data.item], own
        )
