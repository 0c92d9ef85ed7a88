"""`cp.observe_ratings` and `cp.observe_grades`: numbers from workers who each have their ways."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro import deterministic, factor, plate, sample

from crowdppl.data.rating_scales import Scale
from crowdppl.data.ratings import Ratings
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE
from crowdppl.numerics.kernels import rows_of, sum_by
from crowdppl.truth.typical_worker import KNOWN_FREEDOM, KNOWN_RATE, KNOWN_SHAPE, KNOWN_WIDTH, Crowd


def observe_ratings(
    data: Ratings,
    value: ArrayLike,
    *,
    bias: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    noise: ArrayLike = 1.0,
    tails: tuple[ArrayLike, ArrayLike] | None = None,
) -> None:
    """Observe `rating ~ Normal(bias[worker] + scale[worker] * value[item], noise[worker])`.

    All are on the standard scale, where ratings have mean 0 and spread 1, so that one set of priors
    serves any data. It records `truth`, the typical worker's rating in the ratings' own units or
    else its line through the known values, and each worker's `harshness` and `consistency`.

    Args:
        value: By item. `consistency` takes its spread to be 1.
        bias, scale, noise: One number, or one a worker.
        tails: The noise as a mixture: multiples of `noise`, and their odds, as (multiple,) or
            (worker, multiple).
    """
    _require_ratings(data)
    value = _along("value", value, data.n_items, "an item")
    bias, scale, noise = (
        _along(name, x, data.n_workers, "a worker")
        for name, x in {"bias": bias, "scale": scale, "noise": noise}.items()
    )
    widths, odds = map(jnp.asarray, ([1.0], [1.0]) if tails is None else tails)
    shares = jnp.broadcast_to(odds / odds.sum(-1, keepdims=True), (data.n_workers, len(widths)))
    own = data.scale_of(data.item, jnp)
    mean = rows_of(bias, data.worker) + rows_of(scale, data.worker) * rows_of(value, data.item)
    variance = rows_of(noise, data.worker) ** 2 * widths[:, None] ** 2 + own.rounding
    ratings = Rated(own, mean, jnp.sqrt(variance), rows_of(jnp.log(shares), data.worker).T)
    sample(SITE, ratings, obs=data.label)

    rounding = Scale(*jnp.asarray(data.scales).T).rounding.mean()
    crowd = Crowd.of(data, bias, scale, jnp.sqrt(noise**2 + rounding), jnp)
    deterministic("harshness", crowd.harshness)
    deterministic("consistency", crowd.consistency)
    _record_truth(data, crowd.bias + crowd.scale * value)


def observe_grades(data: Ratings, log_probabilities: ArrayLike, typical: ArrayLike) -> None:
    """Observe ratings on a short scale, whose steps are `data.grades`.

    It records `truth` and `harshness`, as `observe_ratings` does.

    Args:
        log_probabilities: (answer, grade), up to a constant for each answer.
        typical: (item, grade), the same for a typical worker, whose mean rating is the `truth`.
    """
    _require_ratings(data)
    if reason := lack_of_grades(data):
        raise InputError(reason)
    sample(SITE, Graded(data.grades, jax.nn.log_softmax(log_probabilities)), obs=data.label)
    own, usual = (jax.nn.softmax(x) @ data.grades for x in (log_probabilities, typical))
    below, load = (
        sum_by(data.worker, data.weight * x, data.n_workers)
        for x in (rows_of(usual, data.item) - own, 1.0)
    )
    deterministic("harshness", below / jnp.maximum(load, 1e-6))
    _record_truth(data, data.scale_of(xp=jnp).standard(usual, jnp))


def lack_of_grades(data: Ratings) -> str | None:
    if len(data.grades) > 1:
        return None
    return (
        "This model needs a few evenly spaced grades, such as 1 to 5, on every criterion. "
        "For other ratings, use congeneric or the default."
    )


def _record_truth(data: Ratings, view: Array) -> None:
    """The crowd's `view`; or where some values are known, what they would be for the rest."""
    offset = sample("known_offset", dist.StudentT(KNOWN_FREEDOM, 0.0, KNOWN_WIDTH))
    stretch = sample("known_stretch", dist.StudentT(KNOWN_FREEDOM, 1.0, KNOWN_WIDTH))
    gap = sample("known_precision", dist.Gamma(KNOWN_SHAPE, KNOWN_RATE)) ** -0.5
    scale, is_known = data.scale_of(xp=jnp), ~jnp.isnan(data.gold)
    line, gold = offset + stretch * view, jnp.where(is_known, data.gold, 0)
    with plate("item", data.n_items):
        factor("known", is_known * dist.Normal(line, gap).log_prob(scale.standard(gold, jnp)))
        departure = sample("departure", dist.Normal(0.0, 1.0))
    standard = jnp.where(rows_of(data.is_anchored, data.criterion), line + gap * departure, view)
    deterministic("truth", jnp.where(is_known, gold, scale.rating(standard, jnp)))


def _require_ratings(data: object) -> None:
    if not isinstance(data, Ratings):
        raise InputError("This model observes ratings. Read the data with cp.read_ratings.")


def _along(name: str, values: ArrayLike, size: int, each: str) -> Array:
    if jnp.shape(values) not in {(), (size,)}:
        raise InputError(f"{name} needs one number {each}, not the shape {jnp.shape(values)}.")
    return jnp.broadcast_to(jnp.asarray(values, float), (size,))


class Rated(dist.Distribution):
    """A mixture of normals on the standard scale, whose draws are rounded as the ratings are."""

    support = dist.constraints.real

    def __init__(self, scale: Scale, mean: Array, widths: Array, log_shares: Array) -> None:
        self.units, self.centre = scale, mean
        self.widths, self.log_shares = widths, log_shares  # (component, answer)
        super().__init__(batch_shape=mean.shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        standard = self.units.standard(value, jnp)
        parts = self.log_shares + dist.Normal(self.centre, self.widths).log_prob(standard)
        total = parts[0] if len(parts) == 1 else jax.nn.logsumexp(parts, axis=0)
        return total + self.units.log_slope(value, jnp)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        choice_key, noise_key = jax.random.split(key)
        shape, units = self.shape(sample_shape), self.units
        part = jax.random.categorical(choice_key, self.log_shares.T, shape=shape)
        # The rounding below puts back the variance that `widths` allowed for it.
        variance = self.widths[part, jnp.arange(shape[-1])] ** 2
        width = jnp.sqrt(variance - (units.step / units.spread) ** 2 / 12)
        rating = units.rating(self.centre + width * jax.random.normal(noise_key, shape), jnp)
        ends = jnp.where(jnp.isfinite(units.floor), units.floor, units.ceiling)
        origin, step = jnp.nan_to_num(ends, posinf=0), jnp.where(units.step > 0, units.step, 1)
        return jnp.where(
            units.step > 0, origin + jnp.round((rating - origin) / step) * step, rating
        )


class Graded(dist.Distribution):
    """Chances of grades. They are spread over a step, to compare with other models' densities."""

    support = dist.constraints.real

    def __init__(self, grades: np.ndarray, log_probabilities: Array) -> None:
        self.grades, self.log_probabilities = grades, log_probabilities
        super().__init__(batch_shape=log_probabilities.shape[:-1], validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        step = self.grades[1] - self.grades[0]
        grade = jnp.round((value - self.grades[0]) / step).clip(0, len(self.grades) - 1)
        chosen = jnp.take_along_axis(self.log_probabilities, grade.astype(int)[:, None], axis=1)
        return chosen[:, 0] - np.log(step)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        grade = jax.random.categorical(key, self.log_probabilities, shape=self.shape(sample_shape))
        return jnp.asarray(self.grades)[grade]
