"""Workers who each read the same values through a line of their own."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.ratings import Ratings
from crowdppl.inference.posterior import Run
from crowdppl.likelihoods.ratings import observe_ratings
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.rating.averages import item_means
from crowdppl.truth.typical_worker import DIMS


@dataclass(frozen=True, eq=False, repr=False)
class RatingProgram(Program[Ratings]):
    """A program with a standard normal site `value`, by item."""

    task = "rating"
    methods = ("svi", "nuts")

    def start(self, data: Ratings, run: Run) -> Run:
        """At the items' means. The mirror image, with every worker upside down, fits as well."""
        means = item_means(data, data.scale_of(data.item).standard(data.label)).clip(-3, 3)
        return run._replace(values={"value": means / max(means.std(), 0.2), **run.values})


@dataclass(frozen=True, eq=False, repr=False)
class Congeneric(RatingProgram):
    """Each worker has a bias, a scale and normal noise.

        value[i]  ~ Normal(0, 1)
        bias[j]   ~ Normal(0, 0.5)
        scale[j]  ~ Normal(0.7, 0.3)
        noise[j]  ~ LogNormal(log 0.5, 0.5)
        rating[n] ~ Normal(bias[j] + scale[j] * value[i], noise[j]), on the standard scale

    Jöreskog (1971), who has no priors. With `scale=1` it is a Bayesian `p913`.
    """

    name = "congeneric"
    citation = "Jöreskog (1971)"
    dims = DIMS

    bias: Prior = None
    scale: Prior = None
    noise: Prior = None

    def program(self, data: Ratings) -> None:
        with plate("item", data.n_items):
            value = sample("value", dist.Normal(0.0, 1.0))
        with plate("worker", data.n_workers):
            bias = sample("bias", dist.Normal(0.0, 0.5))
            scale = sample("scale", dist.Normal(0.7, 0.3))
            noise = sample("noise", dist.LogNormal(np.log(0.5), 0.5))
        observe_ratings(data, value, bias=bias, scale=scale, noise=noise)
