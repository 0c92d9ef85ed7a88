"""Rows at a table's edges that are no items: units below the header, and totals at the end."""

import re

import numpy as np
import pandas as pd

from crowdppl.data.names import bare
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import HEADINGS, VAGUE, comparable, is_filled, matches
from crowdppl.io.reals import TOTALS

SUMMARIES = TOTALS | {"average", "mean", "median", "count"}
FEWEST_ROWS, NEARBY_ROWS = 12, 500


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
        name, shapes = texts.iloc[at], texts.map(lambda text: re.sub(r"\d+", "0", text))
        is_word = bare(name) in SUMMARIES or matches([name], (*HEADINGS["item"], VAGUE["item"]))
        is_misshapen = list(shapes.value_counts()) == [len(shapes) - 1, 1] and (
            (shapes == shapes.iloc[at]).sum() == 1
        )
        lone = [_lone_rows(cells.iloc[nearby][filled]) for cells in groups]
        signs = [is_word, is_misshapen, *(x[at] and x.sum() == 1 for x in lone)]
        if sum(map(bool, signs)) > 1 and (names == names.iloc[nearby][filled].iloc[at]).sum() == 1:
            cells = pd.concat([x.iloc[nearby][filled].iloc[at] for x in groups])
            raise InputError(
                f"The {edge} row of {where} ({examples([name, *cells], 4)}) is unlike the others, "
                f"as {'totals are' if at else 'units are'}. Remove it, or if it holds answers, "
                "move it among the other rows."
            )


def _lone_rows(cells: pd.DataFrame) -> np.ndarray:
    """Which rows have values, and share none with another row."""
    said = cells.apply(comparable).where(is_filled(cells)).to_numpy(object)
    row, column = np.nonzero(pd.notna(said))
    values = pd.Series(said[row, column]).astype(str)
    is_shared = pd.Series(row).groupby(values).transform("nunique") > 1
    return (np.bincount(row, is_shared, len(cells)) == 0) & pd.notna(said).any(axis=1)
