"""The tokens behind spans that are given as offsets. A *place* packs an item and an offset."""

import re

import numpy as np

from crowdppl.data.spans import spread

WORD = re.compile(r"\w+|[^\w\s]")
MOST_PIECES = 50  # between two edges, without the text


def places(item: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return (item.astype(np.int64) << 32) + offset


def tokens_for(edges: np.ndarray, texts: np.ndarray, step: int) -> np.ndarray:
    """As (token, 2) places: each text's words and marks, cut again at the `edges` of spans.

    An item without text is cut at its edges, and between them about every `step` offsets.
    """
    found = (
        np.array([x.span() for x in WORD.finditer(text)], int).reshape(-1, 2) for text in texts
    )
    words = np.concatenate([own + (item << 32) for item, own in enumerate(found)])
    bare = np.setdiff1d(np.arange(len(texts)), words[:, 0] >> 32)
    cuts = np.union1d(edges[np.isin(edges >> 32, bare)], bare << 32)
    sizes = np.diff(cuts) * (np.diff(cuts >> 32) == 0)
    counts = np.minimum(-(-sizes // step), MOST_PIECES)
    gap, piece = spread(counts)
    pieces = (
        cuts[gap, None] + sizes[gap, None] * (piece[:, None] + np.arange(2)) // counts[gap, None]
    )
    # An item needs a token, or nobody could have seen it.
    empty = np.setdiff1d(bare, pieces[:, 0] >> 32) << 32
    starts, ends = np.sort(
        np.concatenate([words, pieces, np.column_stack([empty, empty])]), axis=0
    ).T
    word = np.searchsorted(starts, edges, "right") - 1
    within = np.unique(edges[(starts[word] < edges) & (edges < ends[word])])
    return np.column_stack([np.sort(np.concatenate([x, within])) for x in (starts, ends)])
