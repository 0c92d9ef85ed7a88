"""Padding arrays to a ladder of sizes, so that compiled code serves similar data."""

import numpy as np

HEADROOM = 1.04  # so that a shard's shape also serves the shards after it
MOST_WASTE = 1.6  # a fold of four fifths fits in the sizes of the whole


def padded_sizes(*needs: int) -> tuple[int, ...]:
    return tuple(map(with_headroom, needs))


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


def resized(array: np.ndarray, length: int, axis: int = 0) -> np.ndarray:
    """Cut an axis short, or lengthen it with copies of its last entry."""
    array = np.asarray(array)
    if length > array.shape[axis]:
        return array.take(np.arange(length), axis, mode="clip")
    return array[(slice(None),) * axis + (slice(length),)]
