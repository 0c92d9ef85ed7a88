"""The likelihood of the distances between open answers, given each one's position."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from crowdppl.data.open_answers import Compared
from crowdppl.likelihoods.base import Likelihood
from crowdppl.numerics.kernels import rows_of, sum_by


def length(vectors: Array) -> Array:
    """Along the last axis, with a gradient at 0."""
    return jnp.sqrt((vectors**2).sum(axis=-1) + 1e-8)


class Distances(Likelihood):
    """Normal around the distances of (answer, dimension) positions. Gold lies at the origin.

    Positions and noise are in the data's `unit`.
    """

    support = dist.constraints.independent(dist.constraints.real, 2)

    def __init__(self, data: Compared, position: Array, noise: Array) -> None:
        self.data, self.width, unit = data, data.label.shape[1], data.unit[0]
        self.place, self.noise = jnp.minimum(data.place, self.width), unit * noise
        self.to_origin = unit * length(position)
        self.mean_distance = unit * length(position[:, None] - self._by_place(position))
        self.is_other = self.place[:, None] != jnp.arange(self.width)
        super().__init__(data.label.shape)

    def _seated(self, values: Array, fill: float = 0) -> Array:
        """As (item, place, ...)."""
        seats = jnp.full((self.data.n_items, self.width + 1, *values.shape[1:]), fill, values.dtype)
        return seats.at[self.data.item, self.place].set(values)[:, :-1]

    def _by_place(self, values: Array) -> Array:
        return rows_of(self._seated(values), self.data.item)

    def _terms(self, value: Array) -> tuple[Array, Array]:
        """By answer: of its distances to the others, and of that to any gold."""
        data = self.data
        pairs = dist.Normal(self.mean_distance, self.noise).log_prob(value)
        gold = dist.Normal(self.to_origin, self.noise).log_prob(data.from_gold)
        weight = self._by_place(data.weight) * self.is_other
        return (weight * pairs).sum(axis=1), gold * (rows_of(data.gold, data.item) >= 0)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        pairs, gold = self._terms(value)
        share = jnp.where(self.place < self.width, 0.5, 1)  # two with places both hold their pair
        return sum_by(self.data.item, self.data.weight * (share * pairs + gold), self.data.n_items)

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        return sum_by(vote, weight * sum(self._terms(value)), len(item))

    def probabilities(self, value: Array) -> None:
        """Nothing is summed out."""

    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        return self.log_prob(value)

    def simulate(self, key: Array) -> tuple[Array, Array]:
        """The place of each item's best answer, and the distances."""
        noise = jnp.triu(jax.random.normal(key, (self.data.n_items, *[self.width + 1] * 2)))
        noise = (noise + noise.mT)[self.data.item, self.place, :-1]
        is_pair = self.is_other & self._by_place(jnp.ones(len(self.place), bool))
        best = self._seated(self.to_origin, jnp.inf).argmin(axis=1)
        return best, is_pair * jnp.maximum(self.mean_distance + self.noise * noise, 0)
