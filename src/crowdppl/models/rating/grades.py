"""Item response models, for a few ordered grades on one criterion or several."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import deterministic, plate, sample

from crowdppl.data.ratings import Ratings
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.likelihoods.ratings import lack_of_grades, observe_grades
from crowdppl.models.priors import Prior
from crowdppl.models.rating.congeneric import RatingProgram
from crowdppl.numerics.kernels import rows_of
from crowdppl.truth.typical_worker import DIMS

LOGISTIC_VARIANCE = np.pi**2 / 3


@dataclass(frozen=True, eq=False, repr=False)
class GradedResponse(RatingProgram):
    """Each worker cuts a hidden scale into grades at places of their own.

        value[i]          ~ Normal(0, 1)
        discrimination[j] ~ LogNormal(log 2, 0.5)
        severity[j]       ~ Normal(0, 1)
        difficulty[c]     ~ Normal(0, 2), for criterion c
        gap[j, k]         = crowd_gap[k] * LogNormal(0, 0.3); cut[j] is their running sum, centred
        P(rating[n] >= k) = sigmoid(discrimination[j] * value[i] - severity[j] - difficulty[c]
                                    - cut[j, k])

    Samejima (1969), with workers as the test's questions, and with priors that pool their cuts.
    """

    name = "graded-response"
    citation = "Samejima (1969)"
    dims = {**DIMS, "crowd_gap": "step", "own_gap": "step"}

    discrimination: Prior = None
    severity: Prior = None
    difficulty: Prior = None

    def refusal(self, data: Ratings) -> str | None:
        return lack_of_grades(data)

    def program(self, data: Ratings) -> None:
        steps = len(data.grades) - 1
        usual = np.full(steps, np.log(8 / (steps + 1)))
        crowd_gap = sample("crowd_gap", dist.LogNormal(usual, 0.7).to_event(1))
        with plate("criterion", data.n_criteria):
            difficulty = rows_of(sample("difficulty", dist.Normal(0.0, 2.0)), data.criterion)
        with plate("item", data.n_items):
            value = sample("value", dist.Normal(0.0, 1.0))
        with plate("worker", data.n_workers):
            slope = sample("discrimination", dist.LogNormal(np.log(2), 0.5))
            severity = sample("severity", dist.Normal(0.0, 1.0))
            own_gap = sample("own_gap", dist.LogNormal(np.zeros(steps), 0.3).to_event(1))
        cut = jnp.cumsum(crowd_gap * own_gap, axis=1)
        cut += severity[:, None] - cut.mean(axis=1, keepdims=True)

        def chances(slope: Array, cut: Array, item: Any) -> Array:
            above = (slope * value[item] - difficulty[item])[:, None] - cut
            # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), even in the tails
            inner = jnp.log(-jnp.expm1(jnp.diff(above)))
            lower = jnp.pad(jax.nn.log_sigmoid(above), ((0, 0), (1, 0)))
            upper = jnp.pad(jax.nn.log_sigmoid(-above), ((0, 0), (0, 1)))
            return lower + upper + jnp.pad(inner, ((0, 0), (1, 1)))

        own = chances(rows_of(slope, data.worker), rows_of(cut, data.worker), data.item)
        typical = chances(_mean(data, slope), _mean(data, cut), slice(None))
        deterministic("consistency", slope / jnp.sqrt(slope**2 + LOGISTIC_VARIANCE))
        observe_grades(data, own, typical)


@dataclass(frozen=True, eq=False, repr=False)
class ManyFacetRasch(RatingProgram):
    """A subject's one ability, less a worker's severity and a criterion's difficulty.

        value[s]      ~ Normal(0, 1), for subject s; spread ~ LogNormal(0, 0.7)
        severity[j]   ~ Normal(0, 1)
        difficulty[c] ~ Normal(0, 2)
        threshold[k]  ~ Normal(0, 2)
        log P(k) / P(k - 1) = spread * value[s] - severity[j] - difficulty[c] - threshold[k]

    Linacre (1989), with priors. A subject's criteria share the `value` of its first item.
    """

    name = "many-facet-rasch"
    citation = "Linacre (1989)"
    dims = DIMS

    severity: Prior = None
    difficulty: Prior = None
    threshold: Prior = None

    def refusal(self, data: Ratings) -> str | None:
        return lack_of_grades(data)

    def fit(self, data: Ratings, method: str, run: Run, **options: Any) -> Posterior:
        if options.get("batch_size") and data.n_criteria > 1:
            raise InputError("batch_size would part a subject's criteria. Leave it out.")
        return super().fit(data, method, run, **options)

    def program(self, data: Ratings) -> None:
        spread = sample("spread", dist.LogNormal(0.0, 0.7))
        with plate("step", len(data.grades) - 1):
            threshold = sample("threshold", dist.Normal(0.0, 2.0))
        with plate("criterion", data.n_criteria):
            difficulty = sample("difficulty", dist.Normal(0.0, 2.0))
        with plate("worker", data.n_workers):
            severity = sample("severity", dist.Normal(0.0, 1.0))
        with plate("item", data.n_items):
            value = sample("value", dist.Normal(0.0, 1.0))
        if data.n_criteria > 1:
            is_first = jnp.diff(data.subject, prepend=-1) != 0
            value = value[jax.lax.cummax(is_first * jnp.arange(data.n_items))]
        measure = spread * value - rows_of(difficulty, data.criterion)

        def chances(logit: Array) -> Array:
            return jnp.pad(jnp.cumsum(logit[:, None] - threshold, axis=1), ((0, 0), (1, 0)))

        own = chances(rows_of(measure, data.item) - rows_of(severity, data.worker))
        observe_grades(data, own, chances(measure - _mean(data, severity)))


def _mean(data: Ratings, by_worker: Array) -> Array:
    """Over the workers who rated anything."""
    is_real = jnp.asarray(data.load)[: data.n_workers] > 0
    return is_real / is_real.sum() @ by_worker
