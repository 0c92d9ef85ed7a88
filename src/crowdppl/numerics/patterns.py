"""The distinct rows of a sparse table, so that work on each is done once."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse


class Patterns(NamedTuple):
    """Tokens with the same answers and gold share a pattern. Most of an item's have only `O`."""

    answers: sparse.csr_array  # (pattern, what a worker said)
    gold: np.ndarray  # (pattern,)
    count: np.ndarray  # (pattern,) of its tokens
    example: np.ndarray  # (pattern,) one of them
    of_token: np.ndarray  # (token,)

    @classmethod
    def of(cls, answers: sparse.csr_array, gold: np.ndarray) -> Self:
        # Two random projections in float64 tell rows apart, and are far quicker than a sort.
        keys = answers @ np.random.default_rng(0).random((answers.shape[1], 2)) + gold[:, None]
        of_token = pd.factorize(keys.view(complex)[:, 0])[0]
        count = np.bincount(of_token)
        example = np.empty_like(count)
        example[of_token] = np.arange(len(gold))
        return cls(answers[example], gold[example], count, example, of_token)
