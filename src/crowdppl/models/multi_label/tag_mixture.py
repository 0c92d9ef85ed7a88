"""Items fall into clusters, each with its own usual tags."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import require_whole
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.likelihoods.tags import MixtureResponses, observe_tags
from crowdppl.models.multi_label.program import TICK_PRIOR, ConjugateTagProgram
from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class TagMixture(ConjugateTagProgram):
    """A mixture of independent tags, judged by two-coin workers.

        cluster_share     ~ Dirichlet(1 / clusters)
        tag_rate[r, l]    ~ Beta(0.5, 0.5)
        confusion[j, z]   ~ Dirichlet(4 on z, 1.01 otherwise), the same for every tag
        cluster[i]        ~ Categorical(cluster_share), summed out
        truth[i, l]       ~ Bernoulli(tag_rate[cluster[i], l]), summed out
        tick[n, l]        ~ Categorical(confusion[worker[n], truth[item[n], l]])

    `clusters=1` makes the tags independent. The model is that of Zhang and Wu (2018); the priors
    and updates are a reconstruction. Clusters start at the vote's commonest tag sets.
    """

    name = "tag-mixture"
    citation = "after Zhang and Wu (2018)"
    reconstructed = True
    methods = ("mean-field", "nuts", "svi")
    exchangeable = ("cluster_share", "tag_rate")
    dims = {"cluster_share": "cluster", "confusion": "response"}

    clusters: int = 10
    confusion: Prior = None
    tag_rate: Prior = None
    cluster_share: Prior = None

    def __post_init__(self) -> None:
        require_whole("clusters", self.clusters, 1)

    def program(self, data: TagAnnotations) -> None:
        with plate("cluster", self.clusters, dim=-2), plate("tag", data.n_tags, dim=-1):
            rate = sample("tag_rate", dist.Beta(0.5, 0.5))
        observe_tags(data, rate, sample_confusion(data), self.sample_share())

    def sample_share(self) -> Array | None:
        if self.clusters == 1:
            return None
        return sample("cluster_share", dist.Dirichlet(np.full(self.clusters, 1 / self.clusters)))

    @staticmethod
    def likelihood(data: TagAnnotations, logs: Statistics) -> MixtureResponses:
        share, rate = logs.get("cluster_share", np.zeros(1)), logs["tag_rate"][..., ::-1]
        return MixtureResponses(data, share, rate, logs["confusion"][:, None])

    def first_statistics(self, data: TagAnnotations, beliefs: np.ndarray) -> dict[str, np.ndarray]:
        present = beliefs > 0.4
        _, first, counts = np.unique(
            np.packbits(present, axis=1), axis=0, return_index=True, return_counts=True
        )
        # Ties go to the earlier item, so the order of the tags does not matter.
        commonest = np.resize(first[np.lexsort((first, -counts))], self.clusters)
        rate = 0.05 + 0.4 * present[commonest] + 0.5 * beliefs.mean(axis=0)
        return {"tag_rate": np.log(np.stack([rate, 1 - rate], axis=-1))}


def sample_confusion(data: TagAnnotations, prior: Array = TICK_PRIOR) -> Array:
    """Sample each worker's chance of (no tick, tick) given (absent, present)."""
    with plate("worker", data.n_workers, dim=-2), plate("true_class", 2, dim=-1):
        return sample("confusion", dist.Dirichlet(prior))
