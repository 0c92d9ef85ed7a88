"""A classifier whose labels are hidden inside candidate sets."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import deterministic, plate, sample

from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError, choices
from crowdppl.inference.posterior import Posterior
from crowdppl.likelihoods.candidates import observe_candidates
from crowdppl.models.priors import Prior
from crowdppl.models.regression import Regression, class_probabilities

RATES = ("shared", "class", "pair")


@dataclass(frozen=True, eq=False, repr=False)
class LatentTruth(Regression[PartialLabels]):
    """The features pick a true class, and other classes join its set by chance.

        weights, intercept ~ Normal(0, 1), Normal(0, 2)
        truth[i]           ~ Categorical(softmax(design[i] @ weights + intercept)), summed out
        distractor_logit   ~ Normal(-1, 1.5)
        candidate[i, l]    ~ Bernoulli(sigmoid(distractor_logit)), and always the truth

    In a crowd, each worker has their own `distractor_rate`, and includes the truth only at their
    `hit_rate`; both are logit-normal around the crowd's. Without features, `prevalence` is
    Dirichlet(1).

    `rates="class"` lets some classes be commoner distractors, and `"pair"` lets that depend on the
    truth. Either can explain a frequent class away as a distractor, so check them on gold.

    The shared rate follows Liu and Dietterich (2012); the rest is this project's design.
    """

    name = "latent-truth"
    task = "partial-label"
    citation = "Liu and Dietterich (2012)"
    reconstructed = True
    dims = {"prevalence": "class", "hit_rate": "worker", "distractor_rate": "worker"}

    rates: str = "shared"
    distractor_logit: Prior = None
    hit_logit: Prior = None
    prevalence: Prior = None

    def refusal(self, data: PartialLabels) -> str | None:
        if self.rates not in RATES:
            raise InputError(f"Unknown rates={self.rates!r}. {choices(self.rates, RATES)}")
        if data.has_workers and self.rates == "pair":
            return "A crowd's sets take rates='shared' or 'class', not 'pair'."
        absent = {"prevalence"} if data.features is not None else {"weights", "intercept"}
        absent |= set() if data.has_workers else {"hit_logit"}
        for name in absent & self.arguments.keys():
            return (
                f"These data give {self.name} no site {name!r}: prevalence is for data without "
                "features, weights and intercept for those with, and hit_logit for a crowd."
            )
        return None

    def program(self, data: PartialLabels) -> None:
        k = data.n_classes
        if data.design is None:
            prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        else:
            prevalence = class_probabilities(data)
        logit, hit = sample("distractor_logit", dist.Normal(-1, 1.5)), 1.0
        if data.has_workers:
            hit = _by_worker("hit", sample("hit_logit", dist.Normal(1.5, 1)), data)
            logit = jax.scipy.special.logit(_by_worker("distractor", logit, data))[:, None]
        if self.rates != "shared":
            with plate("class/effect", k):
                logit = logit + sample("class_effect", dist.Normal(0, 0.5))
        if self.rates == "pair":
            with plate("true_class", k, dim=-2), plate("class/pair", k, dim=-1):
                logit = logit + sample("pair_effect", dist.Normal(0, 1))
        observe_candidates(data, prevalence, jax.nn.sigmoid(logit), hit)

    def worker_columns(self, posterior: Posterior, data: PartialLabels) -> dict[str, np.ndarray]:
        return {name: posterior.estimates[name] for name in ("hit_rate", "distractor_rate")}


def _by_worker(name: str, centre: Array, data: PartialLabels) -> Array:
    spread = sample(f"{name}_spread", dist.HalfNormal(1))
    with plate("worker", data.n_workers):
        offset = sample(f"{name}_offset", dist.Normal(0, 1))
    # A rate of exactly 0 or 1 has no logit.
    return deterministic(
        f"{name}_rate", jax.nn.sigmoid(centre + spread * offset).clip(1e-6, 1 - 1e-6)
    )


@dataclass(frozen=True, eq=False, repr=False)
class PLEM(LatentTruth):
    """The point estimate of `LatentTruth`, in which a shared distractor rate cancels.

    EM alternates confidences within each set with softmax regression on them.
    Jin and Ghahramani (2002); the penalty is added.
    """

    name = "pl-em"
    citation = "Jin and Ghahramani (2002)"
    methods = ("em", "lbfgs")
