"""Drawings, given how they were matched. A replicate is how much each worker draws."""

from typing import NoReturn

import jax
import jax.numpy as jnp
import numpyro
from jax import Array

from crowdppl.data.regions import Regions
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE, Likelihood


class Drawings(Likelihood):
    def __init__(self, data: Regions, by_item: Array, expected: Array, chance: Array) -> None:
        self.data, self.by_item, self.expected, self.chance = data, by_item, expected, chance
        super().__init__((data.n_answers,))

    def log_prob(self, value: Array) -> Array:
        return self.by_item

    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        return self.by_item

    def vote_log_prob(self, *_: Array) -> NoReturn:
        raise InputError("An image's answers are matched together, so only items can be held out.")

    def probabilities(self, value: Array) -> None:
        """The model derives the truth from the sites."""

    def simulate(self, key: Array) -> tuple[None, Array]:
        words = jax.random.bits(key, (2,), jnp.uint32)  # JAX's Poisson takes only Threefry keys
        first, second = jax.random.split(jax.random.wrap_key_data(words, impl="threefry2x32"))
        present = jax.random.poisson(first, self.expected).astype(float)[self.data.item]
        chance = jnp.asarray(self.chance)[self.data.worker]
        return None, jax.random.binomial(second, present, chance).sum(axis=1)


def observe_regions(data: Regions, log_prob: Array, expected: Array, chance: Array) -> None:
    """`expected` is how many there are as (item, class), and `chance` is (worker, class)."""
    numpyro.sample(SITE, Drawings(data, log_prob, expected, chance), obs=data.label)
