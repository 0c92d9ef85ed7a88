"""Texts from a crowd, such as transcriptions and translations."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy import sparse

from crowdppl.data.open_answers import Compared, euclidean
from crowdppl.data.words import Words


@dataclass(frozen=True, eq=False, repr=False)
class Texts(Compared):
    """Who wrote which text for which item. Build one with `cp.read_texts`."""

    task = "text"

    @cached_property
    def words(self) -> Words:
        """Of `values`."""
        return self.between if isinstance(self.between, Words) else Words(self.values)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.words(self.said[first], self.said[second]).astype(float)

    def embedded(self) -> Self:
        """Without vectors of the user's, a text's counts of 1 to 3 characters, at length 1."""
        if self.vectors is not None:
            return replace(super().embedded(), between=self.words)
        from sklearn.feature_extraction.text import HashingVectorizer

        hashing = HashingVectorizer(analyzer="char", ngram_range=(1, 3), alternate_sign=False)
        vectors = sparse.csr_array(hashing.transform(self.values))
        return replace(self.measured_by(partial(euclidean, vectors)), between=self.words)

    def marked(self, answer: str, result: str) -> list[tuple[str, bool]]:
        words = Words([result, answer])
        edits = Levenshtein.editops(*words.sequences)
        differing = {edit.dest_pos for edit in edits if edit.tag != "delete"}
        pieces = words.pieces[words.piece[words.starts[1] :]]
        return [(piece, at in differing) for at, piece in enumerate(pieces)]
