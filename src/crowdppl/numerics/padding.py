"""Padding arrays to sizes that similar data share, so that compiled code serves them again."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

HEADROOM = 1.04  # for a file with a few more rows
MOST_WASTE = 1.6  # a fold of four fifths fits in the sizes of the whole
FREE_ROWS = 64  # so few cost nothing, however small the data

type Sizes = tuple[int, ...]

_IN_PROCESS: dict[Hashable, list[Sizes]] = {}
_in_use = ContextVar("sizes in use", default=_IN_PROCESS)


@contextmanager
def afresh() -> Iterator[None]:
    """Ignore earlier data. Padding changes the rounding of sums, which some engines magnify."""
    token = _in_use.set({})
    try:
        yield
    finally:
        _in_use.reset(token)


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
    earlier = _in_use.get().setdefault(kind, [])
    sizes = next(filter(serves, earlier), fresh)
    if sizes not in earlier:
        earlier.append(sizes)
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
