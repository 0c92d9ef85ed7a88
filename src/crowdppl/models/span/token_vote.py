"""The baseline: every worker's tag counts the same."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.spans import Spans
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.truth.spans import candidates, decoded, joined


@dataclass(frozen=True, eq=False, repr=False)
class TokenVote(Model[Spans]):
    """A token is in a span if half of its votes say so, and a span has its tokens' commonest type.

    Where `O` is silence, it is no vote. A span's `probability` is only a score: the smallest
    share of the votes that any of its tags has.
    """

    name = "token-vote"
    task = "span"
    citation = "Rodrigues, Pereira and Ribeiro (2014)"
    methods = ("count",)

    def fit_count(self, data: Spans, run: Run) -> Posterior:
        return Posterior()

    def predict(self, posterior: Posterior, data: Spans, new: Spans) -> np.ndarray:
        return joined([(part, _voted(part)) for part in new.parts()])


def vote_shares(data: Spans) -> np.ndarray:
    """As (token, tag), with gold where it is known. A token without votes has no shares."""
    votes = data.tally(data.label, data.n_tags)
    votes[:, 0] *= not data.is_silence
    votes[data.gold >= 0] = np.eye(data.n_tags)[data.gold[data.gold >= 0]]
    return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-12)


def _voted(data: Spans) -> np.ndarray:
    shares = vote_shares(data)
    beliefs, spans = candidates(data, decoded(data, shares))
    beliefs["probability"] = spans.reduce(np.minimum, shares[spans.covered()])
    return beliefs
