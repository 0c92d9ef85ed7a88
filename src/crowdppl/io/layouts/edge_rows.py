"""Rows at a table's edges that are no items: units below the header, and totals at the end."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from crowdppl.data.names import bare
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import HEADINGS, VAGUE, comparable, is_filled, matches
from crowdppl.io.reals import TOTALS

SUMMARIES = TOTALS | {"average", "mean", "median", "count"}
FEWEST_ROWS, NEARBY_ROWS = 12, 500
DIGITS = re.compile(r"\d+")


def refuse_edge_rows(where: str, names: pd.Series, groups: list[pd.DataFrame]) -> None:
    """Refuse a first or last row that stands out from the others in two ways.

    Its name may be a heading's or a summary's, or shaped unlike the others. In each of `groups`,
    such as the workers or the labels, it may have only values that no other row has.
    """
    edges = (("first", slice(NEARBY_ROWS), 0), ("last", slice(-NEARBY_ROWS, None), -1))
    for edge, nearby, at in edges:
        filled = is_filled(names.iloc[nearby]).to_numpy()
        if len(texts := names.iloc[nearby][filled].astype(str)) < FEWEST_ROWS:
            continue
        name, shapes = texts.iloc[at], [DIGITS.sub("0", text) for text in texts.tolist()]
        is_word = bare(name) in SUMMARIES or matches([name], (*HEADINGS["item"], VAGUE["item"]))
        is_misshapen = len(set(shapes)) == 2 and shapes.count(shapes[at]) == 1
        signs = bool(is_word) + is_misshapen
        for done, group in enumerate(groups):
            if signs + len(groups) - done > 1:  # else no file need wait for this
                lone = _lone_rows(group.iloc[nearby][filled])
                signs += bool(lone[at] and lone.sum() == 1)
        if signs > 1 and (names == names.iloc[nearby][filled].iloc[at]).sum() == 1:
            cells = pd.concat([x.iloc[nearby][filled].iloc[at] for x in groups])
            raise InputError(
                f"The {edge} row of {where} ({examples([name, *cells], 4)}) is unlike the others, "
                f"as {'totals are' if at else 'units are'}. Remove it, or if it holds answers, "
                "move it among the other rows."
            )


def _lone_rows(cells: pd.DataFrame) -> np.ndarray:
    """Which rows have values, and share none with another row."""
    said = [set[str]() for _ in range(len(cells))]
    for _, column in cells.items():
        values = comparable(column).tolist()
        for row in np.flatnonzero(is_filled(column)):
            said[row].add(str(values[row]))
    rows_with = Counter(value for values in said for value in values)
    return np.array([{rows_with[value] for value in values} == {1} for values in said])
