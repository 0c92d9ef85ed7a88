"""Columns of text, which pandas 3 holds as `str` and pandas 2 as Python objects."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def is_str(values: pd.Series | pd.Index) -> bool:
    """Whether all the values are text or missing."""
    if values.dtype == object:
        return pd.api.types.infer_dtype(values) in {"string", "empty"}
    return values.dtype == "str"


def as_str(values: pd.Series) -> pd.Series:
    """As `astype("str")`, which in pandas 2 would spell a gap "nan"."""
    text = values.astype("str")
    return text.where(values.notna()) if text.dtype == object else text


def is_ascii(names: pd.Index) -> bool:
    """As `names.str.isascii().all()`, which pandas 2 lacks."""
    return pc.all(pc.string_is_ascii(pa.array(names, pa.large_string())), min_count=0).as_py()
