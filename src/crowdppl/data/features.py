"""Items' features: a table of numbers, categories and gaps becomes one matrix."""

import os
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.array_files import feature_table, is_array_file
from crowdppl.data.names import MISSING, encode, folded, lookup, merge_spellings
from crowdppl.data.tables import HEADINGS, find_heading, headings_of, read_columns
from crowdppl.errors import InputError, counted, examples

MAX_ENTRIES = 10**9
GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}  # among numbers only
TRUTH_HEADINGS = ("gold", "truth", "true_label", "label", "target")
THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


class Features(NamedTuple):
    """Rows by item. A category is its position in `levels`, and a gap is NaN."""

    values: np.ndarray  # (item, feature)
    items: pd.Index
    names: pd.Index
    levels: Mapping[str, list[str]]

    def like(self, fitted: "Features") -> np.ndarray:
        """The values with the columns and the categories of `fitted`."""
        if self.names.equals(fitted.names) and self.levels == fitted.levels:
            return self.values
        column = lookup(self.names, fitted.names, any_case=True)
        if _is_unnamed(self.names) or _is_unnamed(fitted.names):
            if len(self.names) != len(fitted.names):
                raise InputError(
                    f"The fit has {counted(len(fitted.names), 'feature')}, and the new items "
                    f"have {len(self.names):,}. Give the same columns."
                )
            column = np.arange(len(self.names))
        if (column == MISSING).any():
            raise InputError(f"The new items lack {examples(fitted.names[column == MISSING])}.")
        values = self.values[:, column]
        for at, (name, own) in enumerate(zip(fitted.names, self.names[column], strict=True)):
            words, present = self.levels.get(str(own)), ~np.isnan(values[:, at])
            if str(name) in fitted.levels:
                said = values[present, at]
                said = said if words is None else np.array(words)[said.astype(int)]
                known = pd.Index(fitted.levels[str(name)])
                codes = lookup(known, said, any_case=True)
                values[present, at] = np.where(codes == MISSING, len(known), codes)
            elif words:
                raise InputError(f"The feature {name!r} needs numbers, not {examples(words, 3)}.")
        return values

    def require_finite(self, gaps: bool) -> "Features":
        unusable = np.isinf(self.values) if gaps else ~np.isfinite(self.values)
        if unusable.any():
            row, at = np.unravel_index(unusable.argmax(), unusable.shape)
            raise InputError(
                f"Feature {str(self.names[at])!r} is missing or not finite in "
                f"{row_name(self.items, int(row))} ({counted(unusable.any(axis=1).sum(), 'row')} "
                "in all). Fill it in or remove the row."
            )
        return self


def row_name(items: pd.Index, position: Any) -> str:
    """A row as its owner would look for it."""
    if _is_unnamed(items):
        return f"row {items[position]}"
    return f"row {position} (item {str(items[position])!r})"


def _is_unnamed(names: pd.Index) -> bool:
    return names.dtype.kind == "i" and names.equals(pd.RangeIndex(len(names)))


def read_features(source: Any, notes: list[str], item: Hashable | None = None) -> Features:
    """Read a DataFrame indexed by item, a file, or a matrix, whose items are its row numbers."""
    return encode_features(without_truth(indexed_by_item(source, item), notes), notes)


def without_truth(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the columns that would hand a model the answer."""
    headings = [name for name in table.columns if isinstance(name, str)]
    truths = sorted({find_heading(headings, (name,)) for name in TRUTH_HEADINGS} - {None})
    if truths:
        notes.append(
            f"Left {examples(truths)} out of the features, since it may be the answer. "
            "Rename the column to use it."
        )
    return table.drop(columns=truths) if truths else table


def indexed_by_item(source: Any, item: Hashable | None = None, hints: tuple = ()) -> pd.DataFrame:
    """A table indexed by its item column, or else by row. `hints` help to find a file's header."""
    names = HEADINGS["item"] if item is None else (item, *HEADINGS["item"])
    if is_array_file(source):
        return feature_table(source)
    if isinstance(source, str | os.PathLike):
        headings = headings_of(source, {"item": (*names, *hints)})
        first = next(name for name in headings if name != "") if any(headings) else "item"
        heading = find_heading(headings, names)
        table = read_columns(
            source, {"item": (first if heading is None else heading,)}, others=True
        )
        table = table[(table != "").any(axis=1)]
        if heading is None:
            return table.rename(columns={"item": first}).reset_index(drop=True)
        return table.set_index("item")
    table = as_table(source, "features")
    heading = find_heading(list(table.columns), names) if table.index.name is None else None
    return table if heading is None or not _is_unnamed(table.index) else table.set_index(heading)


def as_table(source: Any, what: str) -> pd.DataFrame:
    """A DataFrame of a matrix in any of its usual forms."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return pd.DataFrame(source)
    if isinstance(source, Mapping):
        return pd.DataFrame.from_dict(dict(source), orient="index")
    if hasattr(source, "to_pandas"):
        return source.to_pandas()
    if sparse.issparse(source):
        _check_size(*source.shape)
        source = source.toarray()
    try:
        matrix = np.asarray(source)
    except ValueError as error:
        short = next(at for at, row in enumerate(source) if np.size(row) != np.size(source[0]))
        raise InputError(f"In {what}, row {short} is not as long as row 0.") from error
    if matrix.ndim != 2:
        raise InputError(f"{what} must have a row an item and columns, not shape {matrix.shape}.")
    return pd.DataFrame(matrix, copy=False)


def _check_size(n_items: int, n_features: int) -> None:
    if n_items * n_features > MAX_ENTRIES:
        raise InputError(
            f"{n_items:,} items of {n_features:,} features pass the limit of {MAX_ENTRIES:,} "
            "values. Reduce the features first, with a truncated SVD for example."
        )


def encode_features(table: pd.DataFrame, notes: list[str]) -> Features:
    if not table.size:
        raise InputError(f"The features are empty: {len(table)} rows of {table.shape[1]} columns.")
    _check_size(*table.shape)
    for names, noun in ((table.index, "item"), (table.columns, "column")):
        if names.has_duplicates:
            twice = examples(names[names.duplicated()].unique())
            raise InputError(f"The features list the {noun} {twice} twice. Keep one.")
    kinds = set(table.dtypes)
    if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds):
        dtype = np.float32 if kinds == {np.dtype(np.float32)} else np.float64
        values = np.array(table.to_numpy(dtype), order="C")
        return Features(values, table.index, table.columns, {})
    columns: dict[Any, np.ndarray] = {}
    levels = {}
    for name, column in table.items():
        if column.dtype == object and column.map(pd.api.types.is_list_like).any():
            vectors = as_table(column.dropna().tolist(), f"the feature {name!r}")
            vectors = vectors.set_axis(column.dropna().index).reindex(table.index)
            columns |= {f"{name}[{at}]": x.to_numpy(float) for at, x in vectors.items()}
        elif (numbers := as_reals(column)) is not None:
            columns[name] = numbers
        else:
            codes, words = encode(column)
            with suppress(InputError):  # "a" beside "A" stay two categories
                codes, words, _ = merge_spellings(codes, words)
            columns[name], levels[str(name)] = (
                np.where(codes < 0, np.nan, codes),
                [*map(str, words)],
            )
            if len(words) > max(len(column) / 2, 20):
                notes.append(f"The feature {name!r} is mostly unique text, which teaches nothing.")
    return Features(np.column_stack([*columns.values()]), table.index, pd.Index([*columns]), levels)


def as_reals(column: pd.Series) -> np.ndarray | None:
    """A column as floats with NaN for gaps, or None if it holds categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if column.dtype.kind in "mM":
        return ((column - np.zeros((), column.dtype.base)) / pd.Timedelta(days=1)).to_numpy()
    with suppress(ValueError, TypeError):
        plain = column.astype("float64[pyarrow]") if column.dtype == "str" else column
        return plain.to_numpy(float, na_value=np.nan)
    codes, cells = pd.factorize(column.astype("str"))
    cells = cells.str.strip()
    gap = cells.map(folded).isin(GAPS)
    numbers = np.array(pd.to_numeric(cells.str.replace(",", "."), errors="coerce"), float)
    words = np.isnan(numbers) & ~gap
    if words.any():
        if np.sum(~words & ~gap) < max(10 * words.sum(), 10):
            return None
        row = column.index[codes == words.argmax()][0]
        raise InputError(
            f"The column {column.name!r} holds numbers, but {cells[words][0]!r} for {row!r}. "
            "Mend it, or empty the cell."
        )
    commas = cells[cells.str.contains(",")]
    if 0 < len(commas) < np.sum(~gap) and commas.str.fullmatch(THOUSANDS).all():
        raise InputError(
            f"In the column {column.name!r}, the comma of {commas[0]!r} may mark thousands or "
            "decimals. Write the numbers without commas."
        )
    return np.append(numbers, np.nan)[codes]
