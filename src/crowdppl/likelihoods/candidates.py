"""`observe_candidates`: the likelihood of candidate sets, with each item's truth summed out."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE
from crowdppl.likelihoods.classes import Responses, checked_prevalence, safe_log
from crowdppl.numerics.kernels import rows_of


class CandidateSets(Responses):
    """A set holds the truth, and each other class at the rate `distractor[true class, class]`."""

    support = dist.constraints.independent(dist.constraints.boolean, 2)

    def __init__(
        self, data: PartialLabels, prevalence: Array, distractor: Array, hit: Array
    ) -> None:
        self.distractor, self.hit = distractor, hit
        eye = jnp.eye(data.n_classes)
        super().__init__(data, safe_log(prevalence), self._log_rows, eye, None)  # type: ignore[arg-type]
        self._event_shape = data.n_answers, data.n_classes

    def _log_rows(self, sets: Array) -> Array:
        """Log probability of each set given each truth, as (answer, class)."""
        inside, outside = safe_log(self.distractor), safe_log(1 - self.distractor)
        others = 1 - self.readout
        return sets @ (inside * others).T + (1 - sets) @ (outside * others).T + safe_log(sets)

    def _rates(self, true: Array) -> Array:
        """Each class's chance of being in each answer's set, given its true class."""
        return jnp.where(self.readout[true], 1, self.distractor[true])

    def simulate(self, key: Array) -> tuple[Array, Array]:
        data, (truth_key, set_key) = self.data, jax.random.split(key)
        truth = jax.random.categorical(truth_key, self.log_prevalence)
        truth = jnp.where(data.gold < 0, truth, data.gold)
        rates = self._rates(truth[data.item])
        return truth, (jax.random.uniform(set_key, rates.shape) < rates).astype(jnp.int8)


class CrowdSets(CandidateSets):
    """A worker includes the truth at the rate `hit`, and others at `distractor[worker, class]`."""

    def _log_rows(self, sets: Array) -> Array:
        inside, outside = safe_log(self.distractor), safe_log(1 - self.distractor)
        worker, hit = self.data.worker, rows_of(self.hit, self.data.worker)[:, None]
        false = jnp.where(sets, rows_of(inside, worker), rows_of(outside, worker))
        return false.sum(axis=1, keepdims=True) - false + safe_log(jnp.where(sets, hit, 1 - hit))

    def _rates(self, true: Array) -> Array:
        worker = self.data.worker
        return jnp.where(self.readout[true], self.hit[worker, None], self.distractor[worker])

    def outcomes(self) -> Array:
        """Each class's share of a worker's ticks, by true class."""
        rates = jnp.where(self.readout, self.hit[:, None, None], self.distractor[:, None, :])
        prevalence = jnp.exp(self.log_prevalence).mean(0)
        return prevalence[:, None] * rates / rates.sum(axis=-1, keepdims=True)


def observe_candidates(
    data: PartialLabels, prevalence: ArrayLike, distractor: ArrayLike, hit: ArrayLike = 1.0
) -> None:
    """Observe the candidate sets in `data`, with each item's true class summed out.

    Args:
        data: What the program was given.
        prevalence: Class probabilities, as (class,) or (item, class).
        distractor: The chance that a false class is in a set. It broadcasts to (true class,
            class), or for a crowd's sets to (worker, class).
        hit: For a crowd's sets, each worker's chance of including the truth.
    """
    if not isinstance(data, PartialLabels):
        raise InputError("observe_candidates takes cp.PartialLabels.")
    sets, rows = (
        (CrowdSets, data.n_workers) if data.has_workers else (CandidateSets, data.n_classes)
    )
    shape = rows, data.n_classes
    try:
        distractor, hit = jnp.broadcast_to(distractor, shape), jnp.broadcast_to(hit, shape[:1])
    except ValueError as error:
        raise InputError(
            f"distractor must broadcast to {shape} and hit to {shape[:1]}, but they have the "
            f"shapes {jnp.shape(distractor)} and {jnp.shape(hit)}."
        ) from error
    prevalence = checked_prevalence(data, prevalence, data.n_classes)
    numpyro.sample(SITE, sets(data, prevalence, distractor, hit), obs=data.label)
