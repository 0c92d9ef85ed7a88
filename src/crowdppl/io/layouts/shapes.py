"""The cells that hold boxes and masks."""

from collections.abc import Mapping

import numpy as np

from crowdppl.data import runs
from crowdppl.errors import InputError
from crowdppl.io.layouts.steps import parsed

UNKNOWN: runs.Size = (0, 0)


def numbers_in(cell: object) -> np.ndarray:
    """From nested lists, or from text with spaces or commas between the numbers."""
    if isinstance(cell, str):
        cell = cell.translate(str.maketrans("[](),;", "      ")).split()
    is_nested = isinstance(cell, np.ndarray) and cell.dtype == object  # as from Parquet
    numbers = np.asarray([*cell] if is_nested else cell, float)  # type: ignore[misc]
    if not np.isfinite(numbers).all():
        raise InputError("it has a coordinate that is not a finite number")
    return numbers


def corners_in(cell: object) -> np.ndarray:
    if (numbers := numbers_in(cell)).size % 4 or (numbers.ndim > 1 and numbers.shape[1] != 4):
        raise InputError("each box needs the four numbers x0, y0, x1, y1")
    return numbers.reshape(-1, 4)


def mask_in(cell: object, size: runs.Size) -> tuple[np.ndarray | None, runs.Size]:
    """A cell's mask, or None for polygons that hold no pixel; and the size that it is drawn on."""
    cell = parsed(cell) if isinstance(cell, str) else cell
    if isinstance(cell, Mapping):
        size = checked(cell["size"])
        counts = cell["counts"].decode() if isinstance(cell["counts"], bytes) else cell["counts"]
        return runs.from_coco(counts, size), size
    if (pixels := _pixels(cell)) is not None:
        size = checked(pixels.shape)
        return runs.from_array(pixels), size
    is_several = isinstance(cell, list | np.ndarray) and len(cell) and np.size(cell[0]) > 2
    masks = []
    for points in map(numbers_in, cell if is_several else [cell]):  # type: ignore[arg-type]
        if points.size % 2 or (points.ndim > 1 and points.shape[-1] != 2):
            raise InputError("a polygon needs an x and a y for each point")
        if points.size:
            limits = size if size[0] else checked([max(np.ceil(points.max()), 1)] * 2)
            masks.append(runs.from_polygon(points.reshape(-1, 2), limits))
    mask = runs.union(masks)
    return None if masks and not len(mask) else mask, size


def _pixels(cell: object) -> np.ndarray | None:
    """The cell as booleans, if it is an image and no list of points."""
    if isinstance(cell, np.ndarray) and cell.dtype == bool and cell.ndim == 2:
        return cell
    if not isinstance(cell, list | np.ndarray) or len({np.shape(row) for row in cell[:50]}) != 1:
        return None
    if np.ndim(cell[0]) != 1 or (isinstance(cell, list) and len({*map(len, cell)}) > 1):
        return None
    is_image = isinstance(cell, np.ndarray) and cell.ndim == 2 and cell.shape[1] != 2
    values = np.asarray(cell if is_image else [*cell])
    if not ((pixels := values != 0) & (values != 1)).any() or (values[pixels] == 255).all():
        return pixels
    if is_image:
        raise InputError("an array must hold only 0 and 1, or 0 and 255. Give a row a class")
    return None


def checked(size: object) -> runs.Size:
    height, width = map(int, size)  # type: ignore[call-overload]
    if not 0 < min(height, width) <= max(height, width) <= runs.LONGEST_SIDE:
        raise InputError(f"an image's sides must be from 1 to {runs.LONGEST_SIDE:,} pixels")
    return height, width
