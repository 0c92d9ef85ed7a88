"""A Parquet file, or a folder of them, of which only the columns in use are read."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset as ds
from pyarrow import fs

from crowdppl.errors import InputError, examples
from crowdppl.io.arrow import TEXT, arrow_frame, gathered
from crowdppl.io.columns import HEAD_ROWS, Frame
from crowdppl.io.formats.streams import check_size, reading

MAX_CELLS = 10**9  # runs of equal values take no space, so a limit on bytes is not enough
FORMAT = ds.ParquetFileFormat(pre_buffer=False)
ONE_BATCH_AT_A_TIME = {"batch_size": 2**19, "batch_readahead": 0, "fragment_readahead": 0}


def dataset_in(source: Path | bytes, name: str) -> ds.FileSystemDataset:
    """A file, its content, or the files in a folder. Folders such as `day=3` are text columns."""
    if isinstance(source, bytes):
        fragment = FORMAT.make_fragment(pa.py_buffer(source))
        return ds.FileSystemDataset([fragment], fragment.physical_schema, FORMAT)
    where = {"source": str(source), "format": FORMAT, "filesystem": fs.LocalFileSystem()}
    if not source.is_dir():
        return ds.dataset(**where)
    try:
        found = ds.dataset(**where, partitioning="hive")
        schemas = {file.path: file.physical_schema for file in found.get_fragments()}
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{name} is a folder, but not of Parquet files alone. Name the files. ({error})"
        ) from error
    if not schemas:
        raise InputError(f"{name} is a folder without Parquet files. Name a file.")
    first = schemas[found.files[0]]
    for path, schema in schemas.items():
        if odd := sorted(set(first.names) ^ set(schema.names)):
            raise InputError(f"Only one of {found.files[0]} and {path} has {examples(odd)}.")
    keys = pa.schema([(x, pa.string()) for x in found.schema.names if x not in first.names])
    try:
        schema = pa.unify_schemas([*schemas.values(), keys], promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise InputError(f"The files in {name} differ. List them instead. ({error})") from error
    return ds.dataset(**where, schema=schema, partitioning=ds.partitioning(keys, flavor="hive"))


class Parquet(Frame):
    def __init__(self, dataset: ds.FileSystemDataset, name: str) -> None:
        self.dataset, self.name = dataset, name
        indexes = (dataset.schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores a named range of rows as a description, which needs the whole table.
        is_described = any(isinstance(index, dict) and index["name"] for index in indexes)
        start = self.frame if is_described else arrow_frame(dataset.schema.empty_table())
        self.headings = Frame(start).headings

    @cached_property
    def frame(self) -> pd.DataFrame:
        with reading(self.name):
            self._check_size(self.dataset.schema.names)
            return arrow_frame(self.dataset.to_table())

    def head(self, positions: Sequence[int]) -> pd.DataFrame:
        headings = [self.headings[at] for at in positions]
        if not all(self.dataset.schema.names.count(heading) == 1 for heading in headings):
            return super().head(positions)
        with reading(self.name):
            self._check_size(headings)
            start = self.dataset.head(HEAD_ROWS, headings, **ONE_BATCH_AT_A_TIME)
        return arrow_frame(start.replace_schema_metadata())

    def cells(
        self, positions: Sequence[int], numbers: Collection[int] = (), names: Collection[int] = ()
    ) -> pd.DataFrame:
        headings, schema = [self.headings[at] for at in positions], self.dataset.schema
        if not (names and all(schema.names.count(heading) == 1 for heading in headings)):
            return super().cells(positions)
        is_string = [schema.field(heading).type == pa.string() for heading in headings]
        with reading(self.name):
            self._check_size(headings)
            batches = (
                [
                    x.cast(TEXT) if cast else x
                    for x, cast in zip(batch.columns, is_string, strict=True)
                ]
                for batch in self.dataset.to_batches(headings, **ONE_BATCH_AT_A_TIME)
                if len(batch)
            )
            cells = gathered(batches, [i for i, at in enumerate(positions) if at in names])
        return cells if len(cells) else super().cells(positions)

    def _check_size(self, headings: Collection[str]) -> None:
        files = [file.metadata for file in self.dataset.get_fragments()]
        groups = [file.row_group(at) for file in files for at in range(file.num_row_groups)]
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        unused = set(self.dataset.schema.names).difference(headings)
        chunks = [x for x in chunks if x.path_in_schema.split(".")[0] not in unused]
        check_size(sum(chunk.total_uncompressed_size for chunk in chunks), self.name)
        if sum(chunk.num_values for chunk in chunks) > MAX_CELLS:
            raise InputError(f"{self.name} holds over {MAX_CELLS:,} cells, the limit.")
