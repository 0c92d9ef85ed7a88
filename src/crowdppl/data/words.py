"""Texts as sequences of words, whatever their case, punctuation and spacing."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, count

import numpy as np
import pandas as pd
import regex
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from scipy import sparse

# In scripts that have no spaces, each character counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ーｰ"
SILENT = r"[\p{P}\s\u200b\ufeff--%#&@]"
LETTER = rf"[^{SILENT}{UNSPACED}]"
# An apostrophe within a word is part of it, as are a number's sign and its inner punctuation.
WORD = (
    rf"[[{UNSPACED}]--{SILENT}][\p{{M}}\uff9e\uff9f]*"
    rf"|(?:(?<![^\s(])[-.](?=\d))?{LETTER}+(?:(?:['\u2019]|(?<=\d)\p{{P}}(?=\d)){LETTER}+)*"
)
# A word with the punctuation around it and the space after it. A text of no words is one piece.
AFTER = rf"{SILENT}*(?:\Z|\s)|{SILENT}*?(?=[\p{{Ps}}\p{{Pi}}])|{SILENT}*"
PIECE = regex.compile(rf"{SILENT}*?(?:{WORD})(?:{AFTER})|^\S[\s\S]*", regex.V1)
CORE = regex.compile(WORD, regex.V1)
IS_UNSPACED = regex.compile(f"[{UNSPACED}]").search
LONGEST_GRAM = 4


def word_in(piece: str) -> str:
    """What counts of a piece, when texts are compared."""
    core = found[0] if (found := CORE.search(piece)) else piece
    return unicodedata.normalize("NFKC", core).casefold().replace("\u2019", "'")


class Words:
    """The words of some texts. Called with two arrays of their positions, it gives distances."""

    def __init__(self, texts: Iterable[str]) -> None:
        code = defaultdict[str, int](count().__next__)
        cut = [[code[piece] for piece in PIECE.findall(text)] for text in texts]
        self.pieces = np.fromiter(code, object)
        word, self.vocabulary = pd.factorize(np.fromiter(map(word_in, code), object))
        self.piece = np.fromiter(chain.from_iterable(cut), np.int32)  # all the texts, end to end
        self.word = word[self.piece]
        self.starts = np.cumsum([0, *map(len, cut)])
        self.sizes = np.diff(self.starts)
        word_of = word.tolist()
        self.sequences = np.fromiter(([word_of[x] for x in text] for text in cut), object)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The word edit distance over the longer length, which is 0 for two empty texts."""
        one, other = self.sequences[first], self.sequences[second]
        return cpdist(one, other, scorer=Levenshtein.normalized_distance)

    def typed(self, piece: np.ndarray, is_break: np.ndarray) -> np.ndarray:
        """These pieces. One that is to stand before another word than it did may need a space."""
        typed = self.pieces[piece]
        typed[is_break] = [
            x if x[-1].isspace() or IS_UNSPACED(x) else f"{x} " for x in typed[is_break]
        ]
        return typed

    def error_rate(self, found: np.ndarray, true: np.ndarray) -> np.ndarray:
        edits = cpdist(self.sequences[found], self.sequences[true], scorer=Levenshtein.distance)
        return edits / self.sizes[true].clip(1)

    def gleu(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The n-grams that both have, over those of the longer text (Wu et al., 2016)."""
        size = self._grams.sum(axis=1)
        shared = self._grams[first].minimum(self._grams[second]).sum(axis=1)
        most = np.maximum(size[first], size[second])
        return np.where(most, shared / most.clip(1), 1)

    @cached_property
    def _grams(self) -> sparse.csr_array:
        """Counts as (text, n-gram)."""
        text = np.arange(len(self.sizes)).repeat(self.sizes)
        gram, parts = np.zeros(len(text), int), []
        for before in range(LONGEST_GRAM):
            last = self.word[before:]
            gram, names = pd.factorize(gram[: len(last)] * len(self.vocabulary) + last)
            is_whole = text[: len(last)] == text[before:]
            cells = text[before:][is_whole], gram[is_whole]
            shape = len(self.sizes), len(names) + 1
            parts.append(sparse.csr_array((np.ones(is_whole.sum()), cells), shape))
        return sparse.hstack(parts, format="csr")
