"""The cells that hold boxes and masks, checked and mended with their rows named."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from crowdppl.data import runs
from crowdppl.data.regions import CLASS, CORNERS
from crowdppl.errors import InputError, counted
from crowdppl.io.columns import is_filled
from crowdppl.io.layouts.steps import parsed
from crowdppl.io.reals import as_reals

MOST_ODD = 0.25  # the share of flat or inverted shapes past which the columns must be misread
LARGEST_SHARE = 1.5  # of an image's side, since an outline may overshoot
SIZE = ["image_height", "image_width"]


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


def mask_in(
    cell: object, size: runs.Size, in_shares: bool = False
) -> tuple[np.ndarray | None, runs.Size]:
    """A cell's mask, or None for polygons that hold no pixel; and the size that it is drawn on."""
    cell = parsed(cell) if isinstance(cell, str) else cell
    if isinstance(cell, Mapping):
        size = checked(cell["size"])
        counts = cell["counts"].decode() if isinstance(cell["counts"], bytes) else cell["counts"]
        return runs.from_coco(counts, size), size
    if (pixels := _pixels(cell)) is not None:
        size = checked(pixels.shape)
        return runs.from_array(pixels), size
    masks = []
    for points in _polygons(cell):
        if in_shares and not size[0]:
            raise InputError("its points are shares of the image, so pass size= (--size)")
        limits = size if size[0] else checked([max(np.ceil(points.max()), 1)] * 2)
        masks.append(runs.from_polygon(points * size[::-1] if in_shares else points, limits))
    mask = runs.union(masks)
    return None if masks and not len(mask) else mask, size


def _polygons(cell: object) -> Iterator[np.ndarray]:
    """Each as (point, 2)."""
    is_several = isinstance(cell, list | np.ndarray) and len(cell) and np.size(cell[0]) > 2
    for points in map(numbers_in, cell if is_several else [cell]):  # type: ignore[call-overload]
        if points.size % 2 or (points.ndim > 1 and points.shape[-1] != 2):
            raise InputError("a polygon needs an x and a y for each point")
        if points.size:
            yield points.reshape(-1, 2)


def _are_shares(rows: pd.DataFrame, given: pd.Series) -> bool:
    """Whether all these polygons lie from 0 to about 1, which in pixels would be no shapes."""
    for at in given:
        with naming(rows, at):
            cell = parsed(x) if isinstance(x := rows["answer"].array[at], str) else x
            is_raster = isinstance(cell, Mapping) or _pixels(cell) is not None
            if is_raster or any(x.max() > LARGEST_SHARE for x in _polygons(cell)):
                return False
    return True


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


def with_corners(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A row a box, whose corners are in order. A flat box becomes a blank row."""
    corners = rows.reindex(columns=CORNERS).to_numpy(float, copy=True)
    if (is_listed := is_filled(rows["answer"]).to_numpy()).any():
        boxes = [*corners[:, None]]
        for at in np.flatnonzero(is_listed):
            with naming(rows, at):
                own = corners_in(rows["answer"].array[at])
            boxes[at] = own if len(own) else boxes[at]
        rows, corners = rows.iloc[np.arange(len(rows)).repeat([*map(len, boxes)])], np.vstack(boxes)
    is_drawn = ~np.isnan(corners).all(axis=1)
    if (is_broken := is_drawn & ~(abs(corners) < 1e12).all(axis=1)).any():
        raise InputError(f"{place(rows, is_broken)} needs four finite numbers, or none.")
    sides = corners[:, 2:] - corners[:, :2]
    cause = "Boxes are read as two corners, unless their columns are x, y, width, height."
    _note_odd(rows, (sides < 0).any(axis=1), is_drawn, "Turned around {} inverted", cause, notes)
    is_flat = (sides == 0).any(axis=1)
    _note_odd(rows, is_flat, is_drawn, "Dropped {} flat", cause, notes)
    rows = rows.assign(is_drawn=is_drawn & ~is_flat)
    rows[CORNERS] = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    is_copy = rows.duplicated(["item", "worker", CLASS, *CORNERS]) & rows["is_drawn"]
    if is_copy.any():
        notes.append(f"Dropped {counted(is_copy.sum(), 'row')} with a box given twice.")
    return rows[~is_copy.to_numpy()]


def with_masks(rows: pd.DataFrame, size: Sequence[int] | None, notes: list[str]) -> pd.DataFrame:
    """With runs for answers, and the sizes that arrays show."""
    sizes = rows[SIZE].groupby(rows["item"].to_numpy()).transform("max").to_numpy(int, copy=True)
    sizes[(sizes <= 0).any(axis=1)] = size or 0
    masks, is_flat = np.empty(len(rows), object), np.zeros(len(rows), bool)
    masks.fill(runs.EMPTY)
    cells = rows["answer"].to_numpy(object)
    is_given, worker = is_filled(rows["answer"]).to_numpy(), rows["worker"].to_numpy()
    given = pd.Series(np.flatnonzero(is_given))
    in_shares = {x: _are_shares(rows, own) for x, own in given.groupby(worker[is_given])}
    for at in given:
        with naming(rows, at):
            own = checked(sizes[at]) if sizes[at, 0] else (0, 0)
            mask, sizes[at] = mask_in(cells[at], own, in_shares[worker[at]])
        masks[at], is_flat[at] = (runs.EMPTY, True) if mask is None else (mask, False)
    cause = "Check the image's size, and that all polygons are in pixels."
    _note_odd(rows, is_flat, is_given, "Dropped {} flat", cause, notes)
    rows = rows.assign(answer=masks, is_drawn=[len(mask) > 0 for mask in masks])
    rows[SIZE] = sizes
    return rows


def _note_odd(
    rows: pd.DataFrame, is_odd: np.ndarray, among: np.ndarray, did: str, cause: str, notes: list
) -> None:
    if count := int(is_odd.sum()):
        if count > max(MOST_ODD * among.sum(), 1):
            fault = f"{did.split()[-1]}, as are {counted(count - 1, 'other')}"
            raise InputError(f"{place(rows, is_odd)} is {fault}. {cause}")
        shapes = f"{did.format(f'{count:,}')} shape{'s' * (count > 1)}"
        notes.append(f"{shapes}. {place(rows, is_odd)} is the first.")


def image_sizes(rows: pd.DataFrame, items: pd.Index) -> np.ndarray:
    """Each item's height and width, or zeros."""
    item, given = rows["item"].to_numpy(int), rows[SIZE].to_numpy(int)
    sizes = np.zeros((len(items), 2), np.int32)
    np.maximum.at(sizes, item, given)
    if (differs := ((given != sizes[item]) & (given > 0)).any(axis=1)).any():
        raise InputError(
            f"{place(rows, differs)} has the height and width {given[differs][0]}, but its image "
            f"elsewhere has {sizes[item][differs][0]}. Give all its answers on one scale."
        )
    for at in np.flatnonzero((given[:, 0] == 0) & (sizes[item, 0] > 0) & ("x0" not in rows)):
        if (np.flip(runs.bounds(rows["answer"].array[at])[2:]) > sizes[item[at]]).any():
            raise InputError(f"{place(rows, at)} reaches past its image. To crop it, pass size=.")
    return sizes


def numbers_of(column: pd.Series) -> np.ndarray:
    if not is_filled(column).any():
        return np.full(len(column), np.nan)
    if (numbers := as_reals(column.droplevel([0, 1]))) is None:
        is_word = pd.to_numeric(column, errors="coerce").isna() & is_filled(column)
        raise InputError(f"{place(column, is_word)} needs a number for {column.name}.")
    return numbers


def place(rows: pd.DataFrame | pd.Series, at: int | np.ndarray | pd.Series) -> str:
    """The row at this position, or the first that is marked, for a message."""
    noun, name, number = rows.index[np.argmax(at) if np.ndim(at) else at]
    return f"{noun} {number} of {name}"


@contextmanager
def naming(rows: pd.DataFrame | str, at: int = 0) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        where = rows if isinstance(rows, str) else place(rows, at)
        raise InputError(f"{where} cannot be read: {cause}.") from error
