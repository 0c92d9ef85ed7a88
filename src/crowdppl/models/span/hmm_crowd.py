"""A chain of true tags, and workers with an accuracy for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdppl.data.spans import Spans
from crowdppl.inference.posterior import Arrays
from crowdppl.models.span.chain import ChainProgram, Entries


@dataclass(frozen=True, eq=False, repr=False)
class HMMCrowd(ChainProgram):
    """The true tags are a chain, and each worker gets each tag right at a rate of their own.

        accuracy[j, k] ~ Beta(8, 2)
        truth[t]       ~ Categorical(transition[truth[t - 1]]), summed out
        tag[j, t]      = truth[t] with chance accuracy[j, truth[t]], else any other tag

    Nguyen, Wallace, Li, Nenkova and Lease (2017), doi:10.18653/v1/P17-1028. The paper's truth also
    emits the words.
    """

    name = "hmm-crowd"
    citation = "Nguyen et al. (2017)"
    dims = {"opening": "opening_move", "transition": "move"}

    def program(self, data: Spans) -> None:
        import jax.numpy as jnp
        import numpyro.distributions as dist
        from numpyro import plate, sample

        right, wrong = self.worker_priors(data.n_types)["accuracy"].T
        with plate("worker", data.n_workers, dim=-2), plate("true_tag", data.n_tags, dim=-1):
            accuracy = sample("accuracy", dist.Beta(right, wrong))
        self.observe(data, {"accuracy": jnp.log(jnp.stack([accuracy, 1 - accuracy], -1) + 1e-30)})

    def worker_priors(self, n_types: int) -> Arrays:
        return {"accuracy": np.tile([8.0, 2.0], (2 * n_types + 1, 1))}

    def entries(self, n_types: int, worker: Any, previous: Any, tag: Any) -> Entries:
        truth = np.arange(2 * n_types + 1)
        return {"accuracy": ((worker, truth, (tag != truth).astype(int)), True)}

    def log_constant(self, n_types: int, previous: Any, tag: Any) -> np.ndarray:
        return (tag != np.arange(2 * n_types + 1)) * -np.log(2 * n_types)
