"""Each host's share of a Parquet data set: a range of items, which all hosts cut alike."""

from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import dataset as ds

from crowdppl.errors import InputError, counted, require_whole
from crowdppl.files import PathLike
from crowdppl.io.arrow import arrow_frame, release_memory
from crowdppl.io.columns import roles
from crowdppl.io.formats.parquet import Parquet, dataset_in
from crowdppl.io.formats.streams import reading

GROUPS_A_SHARE, ROWS_A_SHARE = 8, 4096  # that are sampled
GOLDEN_RATIO = (5**0.5 - 1) / 2  # whose multiples spread evenly, and keep step with no pattern


def read_rows(path: PathLike, item: Hashable | None, share: int, n_shares: int) -> pd.DataFrame:
    """The rows of one of `n_shares` shares of a Parquet file or folder, for `cp.read`.

    Every item is in exactly one share, and rows without an item are in share 0. Where the rows
    are sorted or partitioned by item, other shares' row groups are not read, but for a sample
    of their items. `item` is the column's heading, or None for a usual one.
    """
    require_whole("n_shares", n_shares, 1)
    if share not in range(n_shares):
        raise InputError(f"share must be from 0 to {n_shares - 1}, not {share!r}.")
    with reading(name := str(path)):
        dataset = dataset_in(Path(path).expanduser(), name)
        column = _item_column(Parquet(dataset, name), item)
        dataset, wanted = share_of(dataset, column, share, n_shares)
        rows = arrow_frame(dataset.to_table(filter=wanted))
    release_memory(len(rows))
    return rows


def _item_column(table: Parquet, item: Hashable | None) -> str:
    found = table.find(roles(item=item, worker=None, label=None))["item"]
    heading = str(
        table.headings[found[0] if len(found) == 1 else table.locate(roles(item=item))[0]]
    )
    if heading not in table.dataset.schema.names:
        raise InputError(f"To split {table.name}, store {heading!r} as a column of its own.")
    return heading


def share_of(
    dataset: ds.FileSystemDataset, column: str, share: int, n_shares: int
) -> tuple[ds.FileSystemDataset, ds.Expression]:
    """Row groups that hold the share, and a filter for its rows, by which Arrow skips others."""
    firsts, item = _first_items(dataset, column, n_shares), ds.field(column)
    low, high = [None, *firsts[1:], None][share : share + 2]
    wanted = ds.scalar(True) if high is None else item < high
    if low is None:
        wanted |= item.is_null(nan_is_null=pa.types.is_floating(firsts.type))
    else:
        wanted &= item >= low
    if pa.types.is_dictionary(dataset.schema.field(column).type):  # whose statistics Arrow ignores
        files = [
            file.subset(row_group_ids=ids)
            for file in dataset.get_fragments()
            if (ids := [x.id for x in file.row_groups if _may_hold(x, column, low, high)])
        ]
        dataset = ds.FileSystemDataset(files, dataset.schema, dataset.format, dataset.filesystem)
    return dataset, wanted


def _may_hold(
    group: ds.RowGroupInfo, column: str, low: pa.Scalar | None, high: pa.Scalar | None
) -> bool:
    chunks = map(group.metadata.column, range(group.metadata.num_columns))
    known = next((x.statistics for x in chunks if x.path_in_schema == column), None)
    if known is None or not known.has_min_max or (low is None and known.null_count != 0):
        return True
    return (low is None or known.max >= low.as_py()) and (high is None or known.min < high.as_py())


def _first_items(dataset: ds.FileSystemDataset, column: str, n_shares: int) -> pa.ChunkedArray:
    """The item with which each share begins. All occur, so no share is empty."""
    samples = list(_samples(dataset, column, n_shares))
    items = pa.table({"item": []})
    if samples:
        weights = pa.concat_tables(samples).group_by("item", use_threads=False)
        items = weights.aggregate([("weight", "sum")]).sort_by("item")
    if len(items) < n_shares:
        raise InputError(
            f"Found {counted(len(items), 'item')} in {column!r}, so one of "
            f"{counted(n_shares, 'share')} would be empty. Use fewer hosts."
        )
    weight, shares = items["weight_sum"].to_numpy(), np.arange(n_shares)
    firsts = np.searchsorted(weight.cumsum() - weight / 2, shares * weight.sum() / n_shares)
    # One item may outweigh a whole share.
    firsts = np.maximum.accumulate(firsts - shares).clip(max=len(items) - n_shares) + shares
    return items["item"].take(firsts)


def _samples(dataset: ds.FileSystemDataset, column: str, n_shares: int) -> Iterator[pa.Table]:
    """Items from evenly spaced row groups, each with the number of rows that it stands for."""
    files = sorted(dataset.get_fragments(), key=lambda file: file.path)
    groups = [(file, group) for file in files for group in file.row_groups if group.num_rows]
    if not groups:
        return
    sizes = np.array([group.num_rows for _, group in groups])
    ends = sizes.cumsum()
    marks = np.linspace(1, ends[-1], GROUPS_A_SHARE * n_shares + 1)
    chosen = np.unique(np.searchsorted(ends, marks))
    # A group stands for its own rows, and for half of those up to the next chosen one.
    borders = (ends[chosen[:-1]] + (ends - sizes)[chosen[1:]]) / 2
    n_rows = ROWS_A_SHARE * n_shares // len(chosen)
    for at, weight in zip(chosen, np.diff([0, *borders, ends[-1]]), strict=True):
        file, group = groups[at]
        items = file.subset(row_group_ids=[group.id]).to_table(dataset.schema, [column])[0]
        if len(items) > n_rows:
            items = items.take((np.arange(n_rows) * GOLDEN_RATIO % 1 * len(items)).astype(int))
        items = items.cast(getattr(items.type, "value_type", items.type))
        sample = pa.table({"item": items, "weight": np.full(len(items), weight / len(items))})
        yield sample.filter(pc.invert(items.is_null(nan_is_null=True)))
