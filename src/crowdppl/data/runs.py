"""Masks as runs of pixels down the columns, so that their cost follows their outline's length.

A mask is the sorted positions `x * SIDE + y` at which it turns on and off. No run leaves a column.
"""

import numpy as np

from crowdppl.errors import InputError

SIDE = 2**15
LONGEST_SIDE = 32_000
MOST_CROSSINGS = 10**7  # of a polygon's edges with the columns
EMPTY = np.zeros(0, np.int32)

type Size = tuple[int, int]  # height and width


def ranges(first: np.ndarray, length: np.ndarray) -> np.ndarray:
    """The ranges that begin at `first`, end to end."""
    return np.repeat(first - length.cumsum() + length, length) + np.arange(length.sum())


def area(mask: np.ndarray) -> int:
    return int((mask[1::2] - mask[::2]).sum())


def bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    """The corners of the box around it, or zeros."""
    x, y = np.divmod(mask, SIDE)
    return (int(x[0]), int(y.min()), int(x[-1]) + 1, int(y.max())) if len(mask) else (0, 0, 0, 0)


def iou(first: np.ndarray, second: np.ndarray) -> float:
    """Intersection over union, which is 1 for two empty masks."""
    apart = area(np.sort(np.concatenate([first, second]), kind="stable"))  # in only one of them
    total = area(first) + area(second)
    return (total - apart) / (total + apart) if total else 1.0


def joined(positions: np.ndarray) -> np.ndarray:
    """Sorted positions without the equal pairs at which one run ends and the next begins."""
    is_same = np.flatnonzero(positions[1:] == positions[:-1])
    return np.delete(positions, np.concatenate([is_same, is_same + 1]))


def union(masks: list[np.ndarray]) -> np.ndarray:
    if len(masks) == 1:
        return masks[0]
    positions = np.concatenate([EMPTY, *masks])
    return _covered(positions, 1 - 2 * (np.arange(len(positions)) % 2))


def _covered(positions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Where the steps so far do not cancel."""
    order = np.argsort(positions)
    is_last = np.diff(positions[order], append=-1) != 0
    is_inside = steps[order].cumsum()[is_last] != 0
    return positions[order][is_last][np.diff(is_inside, prepend=False)].astype(np.int32)


def from_polygon(points: np.ndarray, size: Size) -> np.ndarray:
    """The pixels whose centres the outline winds around, so a loop that overshoots cuts no hole."""
    edge = np.roll(points, -1, axis=0) - points
    begin = np.ceil(points[:, 0] - 0.5).clip(0, size[1]).astype(int)
    span = np.roll(begin, -1) - begin
    if abs(span).sum() > MOST_CROSSINGS:
        raise InputError(f"its outline is past the limit of {MOST_CROSSINGS:,} pixels in length")
    x, at = ranges(begin + span.clip(max=0), abs(span)), np.arange(len(span)).repeat(abs(span))
    y = points[at, 1] + (x + 0.5 - points[at, 0]) * edge[at, 1] / edge[at, 0]
    return _covered(x * SIDE + np.ceil(y - 0.5).clip(0, size[0]).astype(int), np.sign(span)[at])


def from_array(pixels: np.ndarray) -> np.ndarray:
    framed = np.zeros((len(pixels) + 2, pixels.shape[1]), bool)
    framed[1:-1] = pixels
    y, x = np.divmod(np.flatnonzero(framed[1:] != framed[:-1]), pixels.shape[1])
    return np.sort((x * SIDE + y).astype(np.int32))


def to_array(mask: np.ndarray, size: Size) -> np.ndarray:
    counts = _counts(mask, size)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size, order="F")


def from_coco(counts: str | list[int], size: Size) -> np.ndarray:
    """COCO's run-length encoding, whose runs begin with the background and go on across columns."""
    lengths = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.int64)
    if lengths.sum() != size[0] * size[1] or (lengths < 0).any():
        raise InputError(f"its run lengths do not fill its {size[0]} x {size[1]} pixels")
    start, end = lengths.cumsum()[: len(lengths) // 2 * 2].reshape(-1, 2).T
    n_columns = -(-end // size[0]) - start // size[0]
    x = ranges(start // size[0], n_columns)[:, None]
    y = (np.column_stack([start, end]).repeat(n_columns, axis=0) - x * size[0]).clip(0, size[0])
    return union([(x * SIDE + y).ravel(), EMPTY])


def to_coco(mask: np.ndarray, size: Size) -> dict[str, object]:
    """With the counts packed as text: five bits a character, and a sixth if more follow."""
    counts, text = _counts(mask, size), []
    for number in [*counts[:3].tolist(), *(counts[3:] - counts[1:-2]).tolist()]:
        while not -16 <= number < 16:
            text.append(chr(48 + 32 + number % 32))
            number >>= 5
        text.append(chr(48 + number % 32))
    return {"size": [*map(int, size)], "counts": "".join(text)}


def _counts(mask: np.ndarray, size: Size) -> np.ndarray:
    x, y = np.divmod(mask, SIDE)
    counts = np.diff(joined(x * int(size[0]) + y), prepend=0, append=int(size[0]) * int(size[1]))
    return counts[:-1] if len(mask) and not counts[-1] else counts


def _unpacked(text: str) -> list[int]:
    """From the fourth count on, each is stored as its difference from the last but one."""
    counts, number, shift = list[int](), 0, 0
    for code in (ord(character) - 48 for character in text):
        number, shift = number | (code & 31) << shift, shift + 5
        if shift > 40:
            raise InputError("its counts are not COCO's")
        if not code & 32:
            number -= (code & 16) << (shift - 4)  # the top bit is the sign
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts
