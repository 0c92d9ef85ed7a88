"""Means in which each worker counts by how closely they follow the result."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from crowdppl.data.ratings import Ratings
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.rating.averages import Average, item_means, worker_means
from crowdppl.numerics.loop import Progress, repeat

LEAST_VARIANCE = 1e-8  # as a share of the ratings'


@dataclass(frozen=True, eq=False, repr=False)
class WeightedMean(Average):
    """Alternates between values and workers' `bias` and `weight`, on the standard scale."""

    def workers_given(self, data: Ratings, miss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each worker's bias and weight, from how far each rating is above its item's value."""
        raise NotImplementedError

    def fit_alternate(
        self, data: Ratings, run: Run, *, max_iter: int = 10_000, tol: float = 1e-5
    ) -> Posterior:
        rating = data.scale_of(data.item).standard(data.label)

        def sweep(value: np.ndarray) -> tuple[np.ndarray, Progress]:
            bias, weight = self.workers_given(data, miss := rating - value[data.item])
            step = item_means(data, miss - bias[data.worker], weight)
            return value + step, Progress(abs(step).max(), -data.weight @ miss**2)

        start = item_means(data, rating)
        solution = repeat(sweep, start, max_iter=max_iter, tol=tol, progress=run.progress)
        bias, weight = self.workers_given(data, rating - solution.state[data.item])
        shift = bias[data.support()["worker"] > 0].mean()
        truth = _as_ratings(data, solution.state + shift)
        return Posterior(
            estimates={"truth": truth, "bias": bias - shift, "weight": weight},
            n_iter=len(solution.objective),
            converged=solution.converged,
        )

    def predict(self, posterior: Posterior, data: Ratings, new: Ratings) -> np.ndarray:
        """An unseen worker has no bias, and the median weight."""
        unseen, found = (0, new.n_workers - data.n_workers), posterior.estimates
        weight = np.pad(found["weight"], unseen, constant_values=np.median(found["weight"]))
        rating = new.scale_of(new.item).standard(new.label)
        value = item_means(new, rating - np.pad(found["bias"], unseen)[new.worker], weight)
        return self.truth(Posterior(estimates={"truth": _as_ratings(new, value)}), new)

    def worker_columns(self, posterior: Posterior, data: Ratings) -> dict[str, np.ndarray]:
        return super().worker_columns(posterior, data) | {"weight": posterior.estimates["weight"]}


@dataclass(frozen=True, eq=False, repr=False)
class P913(WeightedMean):
    """Each worker has a bias and an inconsistency, by maximum likelihood.

        rating[n] ~ Normal(truth[i] + bias[j], weight[j] ** -0.5), and the biases sum to 0

    ITU-T P.913, as in Li et al. (2020). It suits designs in which everyone rates everything. With
    few ratings an item, the values collapse onto one worker's; `congeneric` pools to prevent that.
    """

    name = "p913"
    citation = "ITU-T P.913; Li et al. (2020)"
    methods = ("alternate",)

    def workers_given(self, data: Ratings, miss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bias = worker_means(data, miss)
        return bias, 1 / (worker_means(data, (miss - bias[data.worker]) ** 2) + LEAST_VARIANCE)


@dataclass(frozen=True, eq=False, repr=False)
class CATD(WeightedMean):
    """A worker's weight is the lower end of a 95% interval for their precision.

        weight[j] = chi-squared quantile(0.025; count[j]) / sum of (rating[n] - truth[i]) ** 2

    Li et al. (2014). So a worker with few ratings counts for little, however well they agree.
    """

    name = "catd"
    citation = "Li et al. (2014)"
    methods = ("alternate",)

    def workers_given(self, data: Ratings, miss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = np.maximum(data.support()["worker"], 1)
        squares = count * worker_means(data, miss**2) + LEAST_VARIANCE
        return np.zeros(data.n_workers), 2 * gammaincinv(count / 2, 0.025) / squares


def _as_ratings(data: Ratings, values: np.ndarray) -> np.ndarray:
    """As published, a value may lie past the end of the scale."""
    return data.scale_of()._replace(floor=-np.inf, ceiling=np.inf).rating(values)
