"""Workers fall into communities that err alike."""

from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.errors import require_whole
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values, given_values, sites_of
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.workers import accuracy_of, observed_outcomes

WORKER_SCALE = 5**-0.5  # of a worker's scores around their community's


@dataclass(frozen=True, eq=False, repr=False)
class CommunityBCC(Program[Annotations]):
    """Each worker belongs to a community, and their confusion matrix resembles its own.

    Community-based Bayesian classifier combination.

        prevalence            ~ Dirichlet(1)
        community_share       ~ Dirichlet(10)
        community_score[h, k] ~ Normal(70% right, 1)
        community[j]          ~ Categorical(community_share), summed out
        worker_score[j, k]    ~ Normal(community_score[community[j], k], variance 1/5)
        confusion[j, k]       = softmax(worker_score[j, k])
        truth[i]              ~ Categorical(prevalence), summed out

    Venanzi et al. (2014), who fit it by message passing. `membership` is each worker's chance of
    each community. Communities start in order of accuracy, the worst first.
    """

    name = "community-bcc"
    citation = "Venanzi et al. (2014)"
    methods = ("svi", "nuts")
    exchangeable = ("community_share", "community_score", "membership")
    dims = {
        "prevalence": "class",
        "community_share": "community",
        "worker_score": "true_class response",
        "membership": "worker community",
        "confusion": "worker true_class response",
    }

    communities: int = 3
    community_share: Prior = None
    community_score: Prior = None
    prevalence: Prior = None

    def __post_init__(self) -> None:
        require_whole("communities", self.communities, 1)

    def program(self, data: Annotations) -> None:
        k, h = data.n_classes, self.communities
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        share = sample("community_share", dist.Dirichlet(np.full(h, 10.0)))
        with plate("community", h, dim=-3), plate("true_class", k, dim=-2), plate("response", k):
            centre = sample("community_score", dist.Normal(np.log(7 / 3 * (k - 1)) * np.eye(k), 1))
        members = dist.Normal(centre, WORKER_SCALE).to_event(2)
        mixture = dist.MixtureSameFamily(dist.Categorical(share), members)
        with plate("worker", data.n_workers):
            score = sample("worker_score", mixture)
        deterministic("membership", jax.nn.softmax(mixture.component_log_probs(score)))
        observe(data, prevalence, deterministic("confusion", jax.nn.softmax(score)))

    def starting_values(self, data: Annotations, run: Run) -> Values:
        """From the workers' records against the vote. Communities that start equal stay so."""
        k, h, beliefs = data.n_classes, self.communities, np.asarray(self.start(data, run).beliefs)
        outcomes = observed_outcomes(data, beliefs)[..., :k] + 0.01 / k
        score = np.log(outcomes) - np.log(outcomes).mean(axis=-1, keepdims=True)
        ranked = np.argsort(accuracy_of(outcomes), kind="stable").repeat(h)
        start = {
            "prevalence": (beliefs.sum(axis=0) + 1) / (beliefs.sum() + k),
            "community_share": np.full(h, 1 / h),
            "community_score": score[ranked].reshape(h, -1, k, k).mean(axis=1),
            "worker_score": score,
        }
        sites = sites_of(self, data)
        values = {name: x for name, x in start.items() if name in sites}
        values |= given_values(sites, run.values)
        return super().starting_values(data, run._replace(values=values))

    def worker_columns(self, posterior: Posterior, data: Annotations) -> dict[str, np.ndarray]:
        return {"community": posterior.estimates["membership"].argmax(axis=1)}
