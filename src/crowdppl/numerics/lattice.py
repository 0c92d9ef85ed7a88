"""Forward-backward over BIO tags in NumPy, a step of every sequence at a time."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.codes import order_by
from crowdppl.data.spans import Runs, Spans, spread, type_of
from crowdppl.numerics.patterns import Patterns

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
        cell, cells = pd.factorize(np.ravel_multi_index((data.worker, previous, data.label), shape))
        self.cells = tuple(x[:, None] for x in np.unravel_index(cells, shape))
        step = _steps(data)
        starts = np.flatnonzero(step == 0)
        lengths = np.diff(starts, append=len(step))
        self.order = order_by(step, (lengths.max() - lengths).repeat(lengths))
        self.row = np.empty(len(step), np.int32)
        self.row[self.order] = np.arange(len(step))
        self.steps = [slice(*x) for x in pairwise([0, *np.bincount(step).cumsum()])]
        self.before = self.row[self.order[len(starts) :] - 1]  # of each row past the first step
        answers = sparse.csr_array(
            (data.weight.astype(np.float32), (data.token, cell.astype(np.int32))),
            (data.n_tokens, len(cells)),
        )
        self.patterns = Patterns.of(answers, data.gold)
        self.pattern = self.patterns.of_token[self.order]  # of each row

    def by_cell(self, marginals: np.ndarray) -> np.ndarray:
        """The expected (cell, true tag) counts, from (row, tag) probabilities."""
        by_pattern = np.column_stack([np.bincount(self.pattern, x) for x in marginals.T])
        return self.patterns.answers.T @ by_pattern

    def smooth(self, transition: np.ndarray, log_cells: np.ndarray) -> Smoothed:
        """From the (tag, next tag) weights, whose first row also starts, and (cell, tag) logs."""
        answers, gold = self.patterns.answers, self.patterns.gold
        # Tags come first in here, as NumPy is slow along short rows.
        evidence = (answers @ log_cells.astype(np.float32)).T.copy()
        known, tags = np.flatnonzero(gold >= 0), np.arange(len(transition))[:, None]
        evidence[:, known] = np.where(gold[known] == tags, evidence[:, known], -np.inf)
        evidence -= (top := evidence.max(axis=0))
        evidence = np.exp(evidence.clip(math.log(FLOOR), 0)).take(self.pattern, axis=1)
        transition, last = transition.astype(np.float32), (tags == 0).astype(np.float32)
        forward, scale = np.empty_like(evidence), np.empty_like(evidence[0])
        for rows in self.steps:
            joint = evidence[:, rows] * (transition.T @ last[:, : rows.stop - rows.start])
            scale[rows] = total = joint.sum(axis=0)
            last = np.divide(joint, total, out=forward[:, rows])
        backward, ahead = np.ones_like(evidence), np.divide(evidence, scale, out=evidence)
        pairs = np.zeros(transition.shape)
        for rows, earlier in pairwise(self.steps[::-1]):
            going_on = slice(earlier.start, earlier.start + rows.stop - rows.start)
            own = np.multiply(ahead[:, rows], backward[:, rows], out=ahead[:, rows])
            np.matmul(transition, own, out=backward[:, going_on])
            pairs += forward[:, going_on] @ own.T
        marginals = np.multiply(forward, backward, out=forward).T
        pairs *= transition
        pairs[0] += marginals[self.steps[0]].sum(axis=0)
        log_likelihood = np.log(scale).sum(dtype=float) + top.astype(float) @ self.patterns.count
        return Smoothed(marginals, pairs, log_likelihood, backward.T, ahead.T)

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
