"""Each tag is predicted from its own votes and, naively, from every other tag's."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crowdppl.data.names import MISSING
from crowdppl.data.tags import TagAnnotations
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad, padded_sizes


class Votes(NamedTuple):
    counts: Array  # (item, tag, response)
    gold: Array  # (item, tag)
    is_item: Array  # (item, 1) 0 for padding


class State(NamedTuple):
    beliefs: Array  # (item, tag)
    confusion: Array  # (truth, response)
    joint: Array  # (tag, truth, other tag, its truth)


def infer(votes: Votes, confusion: Array, joint: Array) -> Array:
    """Each tag's posterior at the centre of its own star."""
    ruled_out = votes.gold[..., None] == np.array([1, 0])
    own = jax.nn.softmax(jnp.where(ruled_out, -jnp.inf, votes.counts @ jnp.log(confusion).T))
    given = joint / joint.sum(axis=3, keepdims=True)
    others = 1 - np.eye(len(joint))

    def log_score(truth: int) -> Array:
        table = given[:, truth]
        heard = jnp.log(own[:, None, :, 0] * table[..., 0] + own[:, None, :, 1] * table[..., 1])
        prior = jnp.einsum("llb->l", joint[:, truth])
        return jnp.log(prior * own[..., truth]) + (others * heard).sum(axis=2)

    return jax.nn.sigmoid(log_score(1) - log_score(0))


def sweep(state: State, votes: Votes) -> tuple[State, Progress]:
    truth = jnp.stack([1 - state.beliefs, state.beliefs], axis=-1) * votes.is_item[..., None]
    confusion = jnp.einsum("ilz,ily->zy", truth, votes.counts) + 1
    confusion /= confusion.sum(axis=1, keepdims=True)
    joint = jnp.einsum("ila,imb->lamb", truth, truth) + 1
    beliefs = infer(votes, confusion, joint) * votes.is_item
    return State(beliefs, confusion, joint), Progress(
        jnp.abs(beliefs - state.beliefs).max(), jnp.zeros(())
    )


@dataclass(frozen=True, eq=False, repr=False)
class MLNB(Model[TagAnnotations]):
    """Each tag is judged from the votes on every other tag too, by naive Bayes.

    Multi-label naive Bayes. All workers share one sensitivity and one specificity.

    A reconstruction of Bragg, Mausam and Weld (2013), with tables re-estimated from soft counts
    plus 1. The stars form no joint model, so there is no likelihood, and tags that are nearly
    duplicates make it overconfident.
    """

    name = "mlnb"
    task = "multi-label"
    citation = "after Bragg, Mausam and Weld (2013)"
    reconstructed = True
    methods = ("em",)

    def fit_em(
        self, data: TagAnnotations, run: Run, *, max_iter: int = 500, tol: float = 1e-3
    ) -> Posterior:
        beliefs = data.vote_shares() if run.beliefs is None else run.beliefs
        votes = _votes(data)
        first = State(
            pad(beliefs, len(votes.gold)), np.zeros((2, 2)), np.zeros((data.n_tags, 2) * 2)
        )
        solution = iterate(sweep, first, votes, max_iter=max_iter, tol=tol, progress=run.progress)
        beliefs, confusion, joint = jax.device_get(solution.state)
        return Posterior(
            beliefs[: data.n_items],
            estimates={"confusion": confusion, "tag_pairs": joint},
            n_iter=len(solution.objective),
            converged=solution.converged,
        )

    def predict(
        self, posterior: Posterior, data: TagAnnotations, new: TagAnnotations
    ) -> np.ndarray:
        sites = posterior.estimates
        return np.asarray(_infer(_votes(new), sites["confusion"], sites["tag_pairs"]))[
            : new.n_items
        ]


_infer = compiled(infer)


def _votes(data: TagAnnotations) -> Votes:
    (size,) = padded_sizes(data.n_items)
    counts = np.stack([data.by_item(1 - data.label), data.by_item(data.label)], axis=-1)
    return Votes(
        pad(counts, size), pad(data.gold, size, MISSING), pad(np.ones((data.n_items, 1)), size)
    )
