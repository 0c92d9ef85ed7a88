"""A scale of ratings, and the way to and from the standard scale on which models work."""

from typing import Any, NamedTuple

import numpy as np

SAMPLE = 2**18  # ratings that are enough to measure a scale
FENCE = 3  # a rating this many central ranges out moves neither the centre nor the spread
PILED = 0.01  # an extreme that holds this share of the ratings is an end of the scale
MOST_GRADES = 25
# Amounts: the 95% quantile is this many times the median, and this many times the 5% quantile.
SKEW, SPAN = 5, 30


class Scale(NamedTuple):
    """On the standard scale, ratings have mean 0 and standard deviation 1.

    Fields are numbers, or arrays that match the values. `xp` is NumPy or `jax.numpy`.
    """

    centre: Any = 0.0
    spread: Any = 1.0
    knee: Any = 0.0  # if positive, ratings are amounts, and count as asinh(rating / knee)
    floor: Any = -np.inf
    ceiling: Any = np.inf
    step: Any = 0.0  # between grades, or 0 on a continuous scale

    @classmethod
    def of(
        cls,
        ratings: np.ndarray,
        gold: np.ndarray,
        ends: tuple[float, float] | None,
        log: bool | None,
    ) -> "Scale":
        """Measure it. `ends` and `log` are as the user declared them."""
        sample = np.sort(ratings)[:: -(-len(ratings) // SAMPLE)]
        values, counts = np.unique(sample, return_counts=True)
        is_piled = (counts >= max(PILED * len(sample), 2)) & (len(values) > 1)
        floor, ceiling = ends or (
            values[0] if is_piled[0] and (gold >= values[0]).all() else -np.inf,
            values[-1] if is_piled[-1] and (gold <= values[-1]).all() else np.inf,
        )
        positive, knee = values[values > 0], 0.0
        if log is None:
            log = ceiling == np.inf and _are_amounts(sample)
        if log and len(positive):  # far below every rating, asinh is the logarithm
            knee = positive[0] / (1000 if values[0] > 0 else 1)
        straight = cls(knee=knee).standard(sample)
        low, high = np.quantile(straight, [0.1, 0.9])
        if high > low:
            straight = straight.clip(low - FENCE * (high - low), high + FENCE * (high - low))
        spread = straight.std() if len(values) > 1 else abs(straight[0]) / 10 or 1.0
        step = 0.0 if knee else _step(values, len(sample))
        return cls(straight.mean(), spread, knee, floor, ceiling, step)

    def standard(self, ratings: Any, xp: Any = np) -> Any:
        logs = xp.arcsinh(ratings / self._knee(xp))
        return (xp.where(self.knee > 0, logs, ratings) - self.centre) / self.spread

    def rating(self, standard: Any, xp: Any = np) -> Any:
        """The inverse of `standard`, held between the floor and the ceiling."""
        straight = self.centre + self.spread * standard
        amounts = self.knee * xp.sinh(xp.where(self.knee > 0, straight, 0).clip(-80, 80))
        return xp.clip(xp.where(self.knee > 0, amounts, straight), self.floor, self.ceiling)

    def log_slope(self, ratings: Any, xp: Any = np) -> Any:
        """The log derivative of `standard`, which turns its densities into the ratings'."""
        return -xp.log(self.spread * xp.where(self.knee > 0, xp.hypot(ratings, self._knee(xp)), 1))

    @property
    def rounding(self) -> Any:
        """The least variance of a standard rating: with less, a grade's chance would pass 1."""
        return (self.step / self.spread) ** 2 / (2 * np.pi)

    def _knee(self, xp: Any) -> Any:
        return xp.where(self.knee > 0, self.knee, 1)


def _are_amounts(ratings: np.ndarray) -> bool:
    """Whether they are sizes over orders of magnitude, such as populations or prices."""
    if np.mean(ratings < 0) > PILED or not (ratings > 0).any():
        return False
    low, median, high = np.quantile(ratings[ratings > 0], [0.05, 0.5, 0.95], method="nearest")
    return bool(high > SKEW * median and high > SPAN * low)


def _step(values: np.ndarray, n_ratings: int) -> float:
    """The distance between grades, if a few evenly spaced values make up the scale."""
    is_round = len(values) < n_ratings or (values % 1 == 0).all()
    if not (is_round and 1 < len(values) <= MOST_GRADES):
        return 0.0
    steps = (values - values[0]) / (step := np.diff(values).min())
    return float(step) if np.allclose(steps, steps.round(), rtol=0, atol=1e-6) else 0.0
