"""Forward-backward over BIO tags in NumPy, a step of every sequence at a time."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crowdppl.data.spans import Runs, Spans, spread, type_of

FLOOR = 1e-15  # of a tag's evidence against the best tag's, so that some legal path keeps weight
LONGEST = 500  # tokens, after which a sequence starts afresh behind a token that nobody marked


class Smoothed(NamedTuple):
    """The posterior of the true tags. Its tokens are in the order of `Lattice.order`."""

    marginals: np.ndarray  # (token, tag)
    pairs: np.ndarray  # (tag, next tag) expected counts
    log_likelihood: float
    backward: np.ndarray  # (token, tag) messages
    ahead: np.ndarray  # (token, tag) those times the token's evidence


class Lattice:
    """The tokens by step, longest sequence first, so that each step is a slice.

    A *cell* is a worker, their previous tag and their tag. Only those that occur are held.
    """

    def __init__(self, data: Spans) -> None:
        shape = data.n_workers, data.n_tags, data.n_tags
        previous = np.roll(data.label, 1) * data.follows
        cells, cell = np.unique(
            np.ravel_multi_index((data.worker, previous, data.label), shape), return_inverse=True
        )
        self.cells = tuple(x[:, None] for x in np.unravel_index(cells, shape))
        step = _steps(data)
        starts = np.flatnonzero(step == 0)
        lengths = np.diff(starts, append=len(step))
        self.order = np.lexsort((-lengths.repeat(lengths), step))
        self.row = np.argsort(self.order).astype(np.int32)
        self.steps = [slice(*x) for x in pairwise([0, *np.bincount(step).cumsum()])]
        self.before = self.row[self.order[len(starts) :] - 1]  # of each row past the first step
        self.gold = data.gold[self.order]
        self.answers = sparse.csr_array(
            (data.weight.astype(np.float32), (self.row[data.token], cell.astype(np.int32))),
            (data.n_tokens, len(cells)),
        )

    def smooth(self, transition: np.ndarray, log_cells: np.ndarray) -> Smoothed:
        """From the (tag, next tag) weights, whose first row also starts, and (cell, tag) logs."""
        evidence = self.answers @ log_cells.astype(np.float32)
        known, tags = np.flatnonzero(self.gold >= 0), np.arange(len(transition))
        evidence[known] = np.where(self.gold[known, None] == tags, evidence[known], -np.inf)
        top = np.asfortranarray(evidence).max(axis=1, keepdims=True)
        evidence = np.exp(np.maximum(evidence - top, np.log(FLOOR), dtype=np.float32))
        transition, ones = transition.astype(np.float32), np.ones((len(tags), 1), np.float32)
        forward, scale, last = (
            np.empty_like(evidence),
            np.empty_like(top),
            np.eye(1, len(tags), dtype=np.float32),
        )
        for rows in self.steps:
            joint = evidence[rows] * (last[: rows.stop - rows.start] @ transition)
            scale[rows] = joint @ ones
            last = forward[rows] = joint / scale[rows]
        backward, ahead = np.ones_like(evidence), np.divide(evidence, scale, out=evidence)
        for rows, earlier in pairwise(self.steps[::-1]):
            ahead[rows] *= backward[rows]
            backward[earlier][: rows.stop - rows.start] = ahead[rows] @ transition.T
        marginals, first = forward * backward, self.steps[0]
        pairs = (forward[self.before].T @ ahead[first.stop :]) * transition
        pairs[0] += marginals[first].sum(axis=0)
        return Smoothed(marginals, pairs, (np.log(scale) + top).sum(dtype=float), backward, ahead)

    def probability(self, found: Smoothed, transition: np.ndarray, spans: Runs) -> np.ndarray:
        """Of each span exactly: that it begins, goes on at each token, and then does not."""
        (tokens, tags), after = spans.covered(), np.full(len(self.row), -1)
        after[self.before] = np.arange(self.steps[0].stop, len(after))
        row, inner = self.row[tokens], 2 * type_of(tags)
        onward = transition[tags, inner] * found.ahead[after[row], inner] * (after[row] >= 0)
        goes_on = np.minimum(onward / found.backward[row, tags], 1)
        is_last = np.roll(tags % 2 == 1, -1)
        begins = found.marginals[self.row[spans.first], 2 * spans.type - 1].clip(0, 1)
        return begins * spans.reduce(np.multiply, np.where(is_last, 1 - goes_on, goes_on))


def _steps(data: Spans) -> np.ndarray:
    """Each token's place in its sequence. A long item is cut up, as steps cost more than width."""
    position = spread(data.length)[1]
    is_clear = (
        np.bincount(data.token[data.label > 0], minlength=data.n_tokens) + (data.gold > 0) == 0
    )
    may_start = np.flatnonzero((position == 0) | np.roll(is_clear, 1))
    block = position[may_start] // LONGEST
    starts = may_start[(position[may_start] == 0) | (block != np.roll(block, 1))]
    return spread(np.diff(starts, append=data.n_tokens))[1]
