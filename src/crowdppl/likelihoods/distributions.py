"""`observe_distributions`: the Dirichlet likelihood of degrees, or of the votes drawn from them."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

from crowdppl.data.distributions import LabelDistributions
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE, Likelihood, divisible
from crowdppl.likelihoods.classes import TINY, checked_prevalence
from crowdppl.numerics.kernels import rows_of, sum_by

MOST_PRECISION = 1e4  # past it, float32 cannot subtract the log gamma functions
LEAST_CONCENTRATION = 1e-6


class Distributions(Likelihood):
    """Each item's own distribution is Dirichlet(precision * mean). Votes are drawn from it."""

    support = dist.constraints.independent(dist.constraints.nonnegative, 2)

    def __init__(self, data: LabelDistributions, mean: Array, precision: Array) -> None:
        self.data, self.expected = data, jnp.broadcast_to(mean, (data.n_items, data.n_classes))
        self.precision = 1 / (1 / precision + 1 / MOST_PRECISION)
        self.concentration = self.precision[:, None] * self.expected + LEAST_CONCENTRATION
        super().__init__((data.n_answers, data.n_classes))

    def _answer_log_prob(self, value: Array) -> Array:
        alpha = rows_of(self.concentration, self.data.item)
        log_normaliser = gammaln(alpha.sum(-1)) - gammaln(alpha).sum(-1)
        if self.data.is_counts:
            arrangements = gammaln(value.sum(-1) + 1) - gammaln(value + 1).sum(-1)
            updated = gammaln((alpha + value).sum(-1)) - gammaln(alpha + value).sum(-1)
            return arrangements + log_normaliser - updated
        degrees = jnp.where(value < TINY, zero_stand_in(value), value)
        degrees /= degrees.sum(-1, keepdims=True)
        return log_normaliser + ((alpha - 1) * jnp.log(degrees)).sum(-1)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        data = self.data
        return sum_by(data.item, data.weight * self._answer_log_prob(value), data.n_items)

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        return weight * self._answer_log_prob(value)

    def probabilities(self, value: Array) -> Array:
        return self.expected

    def draw_truth(self, key: Array, value: Array) -> tuple[Array, Array]:
        return self.expected, self.expected

    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        return self.log_prob(value)

    def moments(self) -> Array:
        """The mean and the mean square of each item's own degrees, as (2, item, label)."""
        variance = self.expected * (1 - self.expected) / (1 + self.precision[:, None])
        return jnp.stack([self.expected, variance + self.expected**2])

    def simulate(self, key: Array) -> tuple[Array, Array]:
        own_key, vote_key = jax.random.split(key)
        own, data = jax.random.dirichlet(own_key, self.concentration), self.data
        if not data.is_counts:
            return self.expected, own[data.item]
        return self.expected, jax.random.multinomial(
            vote_key, data.votes_cast.round(), own[data.item]
        )


def zero_stand_in(degrees: Array) -> Array:
    """A zero has no density, so it is read as half the smallest degree that was recorded."""
    return jnp.minimum(
        jnp.where(degrees < TINY, 1, degrees).min(initial=1) / 2, 0.2 / degrees.shape[-1]
    )


@divisible.register
def _without_zeros(data: LabelDistributions) -> LabelDistributions:
    """Put the stand-in in place, so that a part of the data reads a zero as the whole does."""
    if data.is_counts or not (is_zero := data.label < TINY).any():
        return data
    return replace(data, label=np.where(is_zero, float(zero_stand_in(data.label)), data.label))


def observe_distributions(data: LabelDistributions, mean: ArrayLike, precision: ArrayLike) -> None:
    """Observe degrees as Dirichlet draws, or counts as Dirichlet-multinomial ones.

    Args:
        data: What the program was given.
        mean: The expected distribution, as (label,) or (item, label).
        precision: The sum of the concentrations, a number or (item,). It levels off at 10,000.
    """
    if not isinstance(data, LabelDistributions):
        raise InputError("observe_distributions takes cp.LabelDistributions.")
    if jnp.shape(precision) not in {(), (data.n_items,)}:
        raise InputError(f"precision has shape {jnp.shape(precision)}; it needs one or an item's.")
    mean = checked_prevalence(data, mean, data.n_classes, "mean")
    likelihood = Distributions(data, mean, jnp.broadcast_to(precision, (data.n_items,)))
    numpyro.sample(SITE, likelihood, obs=data.label)
