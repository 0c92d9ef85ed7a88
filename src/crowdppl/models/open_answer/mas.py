"""Answers as points around the truth, of which only the distances are seen."""

from dataclasses import dataclass, replace

import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, plate, sample

from crowdppl.data.codes import recode
from crowdppl.data.open_answers import Compared
from crowdppl.errors import InputError, require_whole
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.likelihoods.base import SITE
from crowdppl.likelihoods.distances import Distances
from crowdppl.models.open_answer.medoid import Choice, Selector, confidence_in
from crowdppl.models.open_answer.rates import for_all
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.truth.values import INTERVAL

LEAST_NOISE = 0.05  # a few answers can be placed without any


@dataclass(frozen=True, eq=False, repr=False)
class MAS(Selector, Program[Compared]):
    """Each answer is a point near the truth, the nearer for a good worker and an easy item.

        error[j]       ~ LogNormal(0, 0.5)
        difficulty[i]  ~ LogNormal(0, 0.5)
        direction[n]   ~ Normal(0, 1), in each of the `dimensions`
        position[n]    = error[j] * difficulty[i] * direction[n] / sqrt(2 * dimensions)
        noise          ~ LogNormal(log 0.1, 1)
        distance[n, m] ~ Normal(‖position[n] - position[m]‖, noise + 0.05), over the mean distance

    The truth is the origin, and the answer of least `remoteness` from it is chosen. Braylan and
    Lease (2020), who have positive normal priors and take the mode, as `lbfgs` does.
    """

    name = "mas"
    citation = "Braylan and Lease (2020)"
    methods = ("svi", "nuts", "lbfgs")
    dims = {"direction": "dimension", "remoteness": "answer"}
    exchangeable = ("direction",)  # an item's points can be rotated together

    dimensions: int = 4
    error: Prior = None
    difficulty: Prior = None
    noise: Prior = None

    def __post_init__(self) -> None:
        require_whole("dimensions", self.dimensions, 1)

    def program(self, data: Compared) -> None:
        with plate("worker", data.n_workers):
            error = sample("error", dist.LogNormal(0.0, 0.5))
        with plate("item", data.n_items):
            difficulty = sample("difficulty", dist.LogNormal(0.0, 0.5))
        spread = error[data.worker] * difficulty[data.item] / np.sqrt(2 * self.dimensions)
        with plate("answer", data.n_answers):
            direction = sample("direction", dist.Normal().expand([self.dimensions]).to_event(1))
        noise = sample("noise", dist.LogNormal(np.log(0.1), 1.0))
        distances = Distances(data, spread[:, None] * direction, noise + LEAST_NOISE)
        deterministic("remoteness", distances.to_origin)
        sample(SITE, distances, obs=data.label)

    def start(self, data: Compared, run: Run) -> Run:
        """In random directions, since points that coincide have no gradient to part them."""
        direction = np.random.default_rng(0).normal(size=(data.n_answers, self.dimensions))
        return run._replace(values={"direction": direction / 2, **run.values})

    def _estimate(self, posterior: Posterior, site: str, *shape: int) -> np.ndarray:
        """Or the value at which the site is fixed."""
        return np.broadcast_to(posterior.estimates.get(site, getattr(self, site)), shape)

    def choice(self, posterior: Posterior, data: Compared) -> Choice:
        chosen = data.least(posterior.estimates["remoteness"])
        return chosen, confidence_in(
            data, chosen, self._estimate(posterior, "error", data.n_workers) ** -2.0
        )

    def truth(self, posterior: Posterior, data: Compared) -> np.ndarray:
        return super().predict(posterior, data, data)

    def predict(self, posterior: Posterior, data: Compared, new: Compared) -> np.ndarray:
        """The mode of the new items' points, with the workers and the noise held."""
        error = for_all(self._estimate(posterior, "error", data.n_workers), new)
        held = replace(self, error=error, noise=float(self._estimate(posterior, "noise")))
        return held.truth(held.fit(new, "lbfgs", Run()), new)

    def draw_truth(
        self, posterior: Posterior, data: Compared, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The answer nearest to the truth, in each draw of the positions."""
        if "remoteness" not in posterior.draws:
            raise InputError("This fit of mas has no draws. Fit it by svi or nuts.")
        draws = np.concatenate(posterior.draws["remoteness"])
        nearest = map(data.least, draws[rng.integers(len(draws), size=count)])
        return np.stack([data.named(recode(at, data.said)) for at in nearest])

    def worker_columns(self, posterior: Posterior, data: Compared) -> dict[str, np.ndarray]:
        if "error" not in posterior.draws:
            return {}
        low, high = np.quantile(posterior.draws["error"], INTERVAL, axis=(0, 1)).astype(float)
        return {"error_low": low, "error_high": high}
