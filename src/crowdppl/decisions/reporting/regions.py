"""The report's drawings of boxes and masks."""

import numpy as np

from crowdppl.data import runs
from crowdppl.data.regions import Masks, Regions
from crowdppl.decisions.labels.review import BELOW
from crowdppl.decisions.reporting.wording import Section, item_records
from crowdppl.results.fit import Fit

SHOWN_IMAGES, SHOWN_ANSWERS, SHOWN_BOXES = 9, 12, 150
FRAME = 320  # the side of the grid on which a picture is drawn


def drawings(fit: Fit) -> Section:
    data, table = fit.data, fit.truth.for_review()
    order = np.argsort(table["confidence"].to_numpy(), kind="stable")
    order = order[data.is_answered[order]][:SHOWN_IMAGES]
    rows = item_records(fit, table.iloc[order], SHOWN_IMAGES)
    for row, item in zip(rows, order, strict=True):
        given = data.named(data.said[data.item == item][:SHOWN_ANSWERS])
        row["result"], *row["given"] = _paths(data, [fit.truth.beliefs["answer"][item], *given])
    doubtful = np.mean(table["confidence"] < BELOW)
    return {
        "tiles": [(f"{doubtful:.0%}", f"of items have confidence under {BELOW}")],
        "rows": rows,
        "frame": FRAME,
    }


def _paths(data: Regions, shapes: list[np.ndarray]) -> list[str]:
    """SVG paths, in a frame that just holds them all. A mask is sampled down each column."""
    is_mask = isinstance(data, Masks)
    boxes = [np.array([runs.bounds(x)]) if is_mask else x[:SHOWN_BOXES, :4] for x in shapes]
    drawn = [x.reshape(-1, 2) for x, shape in zip(boxes, shapes, strict=True) if len(shape)]
    if not drawn:
        return [""] * len(shapes)
    low, high = np.vstack(drawn).min(axis=0), np.vstack(drawn).max(axis=0)
    step = (high - low).max() / FRAME
    origin = (low + high - FRAME * step) / 2
    if not is_mask:
        scaled = (((x - np.tile(origin, 2)) / step).round(1).tolist() for x in boxes)
        return ["".join(f"M{a} {b}H{c}V{d}H{a}Z" for a, b, c, d in own) for own in scaled]
    x, y = np.floor(origin[:, None] + step * (np.arange(FRAME) + 0.5)).astype(int)
    grid = x * runs.SIDE + y[:, None].clip(-1, runs.SIDE - 1)
    return [_outline(np.searchsorted(mask, grid, "right") % 2 == 1) for mask in shapes]


def _outline(pixels: np.ndarray) -> str:
    """The contours of a mask. Of a speckled one, only the longest."""
    from contourpy import contour_generator

    lines = contour_generator(z=np.pad(pixels, 1).astype(float)).lines(0.5)
    longest = sorted(map(np.asarray, lines), key=len)[-20:]
    points = (np.rint(x[:: max(len(x) // 200, 1)] - 0.5).astype(int).ravel() for x in longest)
    return "".join(f"M{' '.join(map(str, x))}Z" for x in points)
