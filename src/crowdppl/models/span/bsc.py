"""A chain of true tags, and workers whose tags also depend on their last."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdppl.data.spans import Spans, is_legal
from crowdppl.inference.posterior import Arrays
from crowdppl.models.span.chain import ChainProgram, Entries, moves

LOG_ILLEGAL = -30.0  # an I with no span to continue, which no reader lets through


@dataclass(frozen=True, eq=False, repr=False)
class BSC(ChainProgram):
    """The true tags are a chain, and a worker has a confusion matrix for each tag they gave last.

        outside[j, k]   ~ Dirichlet over O and each B, for when the last tag was O
        inside[j, l, k] ~ Dirichlet over O, each B and going on, for when it was l
        truth[t]        ~ Categorical(transition[truth[t - 1]]), summed out
        tag[j, t]       ~ Categorical(the row for j, tag[j, t - 1] and truth[t])

    So a wrong span is one mistake, however long it is. Each prior has `diagonal` more on the true
    tag. Bayesian sequence combination (BSC-seq) of Simpson and Gurevych (2019),
    doi:10.18653/v1/D19-1101, without its model of the words.
    """

    name = "bsc"
    citation = "Simpson and Gurevych (2019)"
    dims = {
        "opening": "opening_move",
        "transition": "move",
        "outside": "opening_move",
        "inside": "move",
    }

    diagonal: float = 10.0

    def program(self, data: Spans) -> None:
        import jax.numpy as jnp
        import numpyro.distributions as dist
        from numpyro import plate, sample

        priors = self.worker_priors(data.n_types)
        with plate("true_tag", data.n_tags, dim=-1):
            with plate("worker", data.n_workers, dim=-2):
                outside = sample("outside", dist.Dirichlet(priors["outside"]))
            with (
                plate("worker/inside", data.n_workers, dim=-3),
                plate("previous_tag", data.n_tags - 1, dim=-2),
            ):
                inside = sample("inside", dist.Dirichlet(priors["inside"]))
        self.observe(data, {"outside": jnp.log(outside + 1e-30), "inside": jnp.log(inside + 1e-30)})

    def worker_priors(self, n_types: int) -> Arrays:
        previous, truth, move = np.indices((2 * n_types + 1, 2 * n_types + 1, n_types + 2))
        is_true = (move == moves(n_types, previous, truth)[0]) & is_legal(previous, truth)
        is_miss = (move == 0) & (truth > 0)
        prior = np.where(is_miss, 0.1, min(0.5, 2 / n_types)) + self.diagonal * is_true
        return {"outside": prior[0, :, :-1], "inside": prior[1:]}

    def entries(self, n_types: int, worker: Any, previous: Any, tag: Any) -> Entries:
        truth, (move, opening) = np.arange(2 * n_types + 1), moves(n_types, previous, tag)
        return {
            "outside": ((worker, truth, opening), previous == 0),
            "inside": ((worker, previous - 1, truth, move), previous > 0),
        }

    def log_constant(self, n_types: int, previous: Any, tag: Any) -> np.ndarray:
        return LOG_ILLEGAL * ~is_legal(previous, tag)
