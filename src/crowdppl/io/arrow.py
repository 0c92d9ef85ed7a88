"""Columns from Arrow into pandas, in little memory."""

from collections.abc import Collection, Iterable
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crowdppl.data.codes import CACHED_ENTRIES, MISSING
from crowdppl.data.text import as_str, is_str

TEXT = pa.large_string()  # as pandas holds it
CODED = pd.ArrowDtype(pa.dictionary(pa.int32(), TEXT))
MANY_NAMES, MANY_ROWS = 10**3, 10**6


def is_arrow(source: Any) -> bool:
    """Polars frames, lazy or not, and Arrow tables."""
    return hasattr(type(source), "collect_schema") or isinstance(source, pa.Table)


def arrow_frame(source: Any) -> pd.DataFrame:
    """An Arrow table or a polars frame in pandas. Whole numbers beside nulls stay whole."""
    table = source if isinstance(source, pa.Table) else source.lazy().collect().to_arrow()
    table = table.flatten()
    signed = pa.schema(map(_with_signed_codes, table.schema), table.schema.metadata)
    return table.cast(signed).to_pandas(integer_object_nulls=True)


def _with_signed_codes(field: pa.Field) -> pa.Field:
    """Polars codes its categories unsigned, which PyArrow 19 cannot hand to pandas."""
    if not pa.types.is_dictionary(kind := field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))


def gathered(batches: Iterable[list[pa.Array]], names: Collection[int]) -> pd.DataFrame:
    """Batches of columns, end to end. Text at the positions `names` is `CODED` if it repeats."""
    chunks: dict[int, list[pa.Array]] = {}
    for batch in batches:
        if not chunks:
            coded = {at for at in names if _repeats(batch[at])}
        for at, chunk in enumerate(batch):
            chunks.setdefault(at, []).append(chunk.dictionary_encode() if at in coded else chunk)
    table = pa.table({str(at): pa.chunked_array(chunks.pop(at)) for at in list(chunks)})
    frame = table.to_pandas(
        integer_object_nulls=True,
        types_mapper={CODED.pyarrow_dtype: CODED}.get,
        split_blocks=bool(names),
        self_destruct=True,
    )
    release_memory(len(frame))
    return frame


def _repeats(chunk: pa.Array) -> bool:
    return chunk.type == TEXT and 2 * len(chunk.unique()) <= len(chunk)


def is_text(column: pd.Series) -> bool:
    return is_str(column) or column.dtype == CODED


def as_text(column: pd.Series) -> pd.Series:
    """A `CODED` column spelled out, and any other as it is."""
    return as_str(column) if column.dtype == CODED else column


def _chunks(column: pd.Series) -> pa.ChunkedArray:
    return pa.chunked_array(pa.array(column, None if column.dtype == CODED else TEXT))


def factorize_text(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """As `pd.factorize`, in a third of the memory."""
    chunks = _chunks(column)
    chunks = chunks.unify_dictionaries() if column.dtype == CODED else chunks.dictionary_encode()
    release_memory(len(column))
    codes, end = np.empty(len(column), np.int32), 0
    for batch in pa.table({"": chunks}).to_batches(CACHED_ENTRIES):
        codes[end : (end := end + len(batch))] = batch[0].indices.fill_null(MISSING)
    names = pd.Index(chunks.chunks[-1].dictionary if len(codes) else [], dtype="str")
    chunks = batch = None
    release_memory(len(column))
    return codes, names


def text_order(names: pd.Index) -> np.ndarray:
    """As `argsort`. Sorting first by eight bytes as a number spares most random reads."""
    if len(names) < MANY_NAMES:
        return names.argsort()
    texts = pa.array(names, TEXT)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    texts = texts.view(pa.large_binary())
    ends = [end.as_py() for end in pc.min_max(texts).values()]
    shared = len(commonprefix(ends))  # noqa: RUF071 (these are no paths)
    starts = pc.ascii_rpad(pc.binary_slice(texts, shared, shared + 8).view(TEXT), 8, "\0")
    keys = np.frombuffer(starts.buffers()[2], ">u8", len(texts)).astype(np.uint64)
    del starts
    release_memory(len(names))
    order = keys.argsort()
    keys.sort()
    is_settled = (keys[1:] != keys[:-1]).all()
    return order if is_settled else order[pc.sort_indices(texts.take(order))]


def is_among(column: pd.Series, texts: Collection[str]) -> np.ndarray:
    """Mark the cells of a column of text that hold one of the `texts`."""
    wanted, marks = pa.array(texts, TEXT), [np.zeros(0, bool)]
    for chunk in _chunks(column).chunks:
        if column.dtype == CODED:
            found = pc.is_in(chunk.dictionary, wanted).take(chunk.indices).fill_null(False)
        else:
            found = pc.is_in(chunk, wanted)
        marks.append(found.to_numpy(zero_copy_only=False))
    return np.concatenate(marks)


def release_memory(n_rows: int) -> None:
    """Allocators keep what was freed, and Arrow's and NumPy's cannot use each other's."""
    if n_rows >= MANY_ROWS:
        pa.system_memory_pool().release_unused()
        pa.default_memory_pool().release_unused()
