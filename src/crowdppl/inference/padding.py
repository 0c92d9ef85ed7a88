"""Padding arrays to sizes that similar data share, so that compiled code serves them again."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

HEADROOM = 1.04  # for a file with a few more rows
MOST_WASTE = 1.6  # a fold of four fifths fits in the sizes of the whole
FREE_ROWS = 64  # so few cost nothing, however small the data

type Sizes = tuple[int, ...]

_in_use: defaultdict[Hashable, list[Sizes]] = defaultdict(list)


def padded_sizes(kind: Hashable, needs: Sequence[int]) -> Sizes:
    """Sizes of at least `needs`: those of earlier data of this kind, if they waste little."""

    def serves(sizes: Sizes) -> bool:
        pairs = zip(needs, sizes, strict=True)
        return all(need <= size <= MOST_WASTE * need + FREE_ROWS for need, size in pairs)

    return reused(kind, serves, tuple(map(with_headroom, needs)))


def reused(kind: Hashable, serves: Callable[[Sizes], bool], fresh: Sizes) -> Sizes:
    """The first sizes in use that serve, or else `fresh`.

    Any fixed ladder of sizes has steps, and a fold that fell over one would compile again.
    """
    sizes = next(filter(serves, _in_use[kind]), fresh)
    if sizes not in _in_use[kind]:
        _in_use[kind].append(sizes)
    return sizes


def with_headroom(size: int) -> int:
    return round_up(int(size * HEADROOM) + 2)


def round_up(size: int) -> int:
    """The next of eight sizes an octave, so that the compile cache on disk serves similar data."""
    step = 1 << max(int(size).bit_length() - 4, 3)
    return max(-(-int(size) // step), 1) * step


def pad(array: np.ndarray, length: int, fill: float | np.ndarray = 0) -> np.ndarray:
    """Lengthen the first axis."""
    padded = np.full((length, *array.shape[1:]), fill, array.dtype)
    padded[: len(array)] = array
    return padded
