"""Tags go together through a few hidden traits of the item."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Run
from crowdppl.likelihoods.tags import observe_tags
from crowdppl.models.multi_label.tag_mixture import sample_confusion
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program

NODES = {1: 21, 2: 9, 3: 5}  # of the grid along each trait


@dataclass(frozen=True, eq=False, repr=False)
class TagFactor(Program[TagAnnotations]):
    """A latent-trait model of the tags, judged by two-coin workers.

        intercept[l]    ~ Normal(-1, 1.5)
        loading[l, d]   ~ Normal(0, 1.5)
        confusion[j, z] as in `TagMixture`
        trait[i]        ~ Normal(0, 1) for each of `traits`, integrated out on a Gauss-Hermite grid
        truth[i, l]     ~ Bernoulli(sigmoid(intercept[l] + loading[l] . trait[i])), summed out

    Loadings are identified only up to rotation, so read `fit.tag_correlation` instead. A
    reconstruction of the standard model (Bock and Aitkin 1981).
    """

    name = "tag-factor"
    task = "multi-label"
    citation = "after Bock and Aitkin (1981)"
    reconstructed = True
    methods = ("lbfgs", "nuts", "svi")
    exchangeable = ("loading",)
    dims = {"loading": "trait", "confusion": "response"}

    traits: int = 2
    confusion: Prior = None
    intercept: Prior = None
    loading: Prior = None

    def program(self, data: TagAnnotations) -> None:
        with plate("tag", data.n_tags):
            intercept = sample("intercept", dist.Normal(-1.0, 1.5))
            loading = sample("loading", dist.Normal(0.0, 1.5).expand([self.traits]).to_event(1))
        points, weights = np.polynomial.hermite_e.hermegauss(NODES[self.traits])
        grid = np.indices([len(points)] * self.traits).reshape(self.traits, -1).T
        share = (weights / weights.sum())[grid].prod(axis=1)
        observe_tags(
            data,
            jax.nn.sigmoid(intercept + points[grid] @ loading.T),
            sample_confusion(data),
            share,
        )

    def __post_init__(self) -> None:
        if self.traits not in NODES:
            raise InputError(
                f"traits must be 1, 2 or 3, not {self.traits!r}. For more, use tag-mixture."
            )

    def start(self, data: TagAnnotations, run: Run) -> Run:
        """Start at the vote's principal components, since loadings of 0 are a saddle."""
        beliefs = np.asarray(super().start(data, run).beliefs)
        centred = beliefs - beliefs.mean(axis=0)
        vectors = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        loading = np.pad(vectors, ((0, 0), (0, self.traits)))[:, : self.traits] * np.sqrt(
            data.n_tags
        )
        is_random = self.loading is None or isinstance(self.loading, dist.Distribution)
        values = ({"loading": loading} if is_random else {}) | dict(run.values)
        return run._replace(beliefs=beliefs, values=values)
