"""`cp.read_ratings`: a table of numbers that workers gave to items becomes `Ratings`."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.names import encode
from crowdppl.data.ratings import Ratings
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import HEADINGS, roles
from crowdppl.io.formats.tables import Source, open_table
from crowdppl.io.readers.single_labels import reported
from crowdppl.io.reals import as_reals
from crowdppl.io.votes import Votes, weighed
from crowdppl.io.work import check_answered


def read_ratings(
    source: Source,
    *,
    item: Hashable | None = None,
    worker: Hashable | None = None,
    rating: Hashable | None = None,
) -> Ratings:
    """Read a table with a row a rating: numbers on any scale, for a model of your own.

    Args:
        source: A path, an open file or a frame.
        item, worker, rating: The columns, where they have unusual names.

    A worker's repeats on an item share one vote.
    """
    usual = ("rating", "score", "value", *HEADINGS["label"])
    wanted = roles(item=item, worker=worker) | {"rating": usual if rating is None else (rating,)}
    table, notes = open_table(source, wanted).select(wanted), list[str]()
    (item_code, items), (worker_code, workers) = encode(table["item"]), encode(table["worker"])
    numbers = numbers_in(table["rating"])
    is_rated = ~np.isnan(numbers)
    check_answered(table.index, item_code, worker_code, is_rated, notes)
    values, label = np.unique(numbers[is_rated], return_inverse=True)
    votes = Votes(item_code[is_rated], worker_code[is_rated], label.astype(np.int32))
    votes, weight = weighed(votes, "share", notes)
    data = Ratings(
        Axes(items, workers),
        item=votes.item,
        worker=votes.worker,
        label=values[votes.label],
        weight=weight,
        gold=np.full(len(items), np.nan),
    )
    return reported(data, notes)


def numbers_in(column: pd.Series) -> np.ndarray:
    """Finite numbers, with NaN for gaps."""
    cells = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    numbers = as_reals(cells)
    if numbers is None or np.isinf(numbers).any():
        odd = cells[~np.isfinite(pd.to_numeric(cells, errors="coerce").astype(float))].dropna()
        raise InputError(f"Ratings must be finite numbers, not {examples(odd.unique(), 3)}.")
    return numbers
