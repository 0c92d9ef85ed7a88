"""Items' features: a table of numbers, categories and gaps becomes one matrix."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.names import MISSING, encode, lookup, merge_spellings, of_one_kind
from crowdppl.data.text import is_str
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.arrow import arrow_frame, is_arrow
from crowdppl.io.columns import (
    HEADINGS,
    TRUTH_HEADINGS,
    Frame,
    Names,
    Table,
    find_heading,
    is_filled,
    is_named,
    matches,
)
from crowdppl.io.formats.array_files import feature_table, is_array_file
from crowdppl.io.formats.tables import is_table, open_table, several
from crowdppl.io.labels import listed
from crowdppl.io.reals import as_reals, check_sheet, without_unit
from crowdppl.io.work import row_at

MAX_ENTRIES = 10**9
VECTOR = r"\[\s*[-\d][-+\d.eE,\s]*\]"
ANSWER_HEADINGS = (*TRUTH_HEADINGS, "label", "target", "class")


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
        if _is_unnamed(self.names) or (_is_unnamed(fitted.names) and MISSING in column):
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


def read_features(source: Any, notes: list[str], item: Any = None) -> Features:
    """Read a DataFrame indexed by item, a file, or a matrix, whose items are its row numbers.

    `item` is a heading, or several, that the item column may have beside the usual ones.
    """
    if isinstance(source, np.ndarray):  # it has no headings to search
        return encode_features(as_table(source, "features"), notes)
    return encode_features(without_truth(indexed_by_item(source, item), notes), notes)


def without_truth(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the columns that would hand a model the answer."""
    headings = [name for name in table.columns if isinstance(name, str)]
    truths = sorted({find_heading(headings, (name,)) for name in ANSWER_HEADINGS} - {None})
    if truths:
        notes.append(
            f"Left {examples(truths)} out of the features, since it may be the answer. "
            "Rename the column to use it."
        )
    return table.drop(columns=truths) if truths else table


def indexed_by_item(source: Any, item: Any = None, texts: Names = ()) -> pd.DataFrame:
    """A table indexed by its item column, or else by row.

    `texts` are the headings of columns that are no features. They stay text in a file.
    """
    parts = [_indexed(part, (*listed(item), *HEADINGS["item"]), texts) for part in several(source)]
    if len(parts) == 1:
        return parts[0]
    for part in parts[1:]:
        if len(odd := parts[0].columns.symmetric_difference(part.columns, sort=False)):
            raise InputError(f"Only some of the tables have the column {examples(odd)}.")
    table = pd.concat(parts, ignore_index=all(_is_unnamed(part.index) for part in parts))
    return table.set_axis(pd.Index(of_one_kind(table.index.to_series())))


def _indexed(source: Any, names: Names, texts: Names) -> pd.DataFrame:
    if is_array_file(source):
        return feature_table(source)
    if not is_table(source):
        return as_table(source, "features")
    table = open_table(source, {"item": names, "texts": texts} if texts else {"item": names})
    is_frame = isinstance(table, Frame)
    if isinstance(table, Frame):
        frame = table.frame
        if any(frame.index.names) or not (
            matches(table.headings, names) or _is_unnamed(frame.index)
        ):
            return frame
    kept = {at for name in texts for at in matches(table.headings, [name])}
    item = _item_column(table, names, kept)
    # Unnamed columns are left over from a spreadsheet, or are pandas' row numbers.
    rest = table.named_columns([item] if item is not None else [])
    first = [] if item is None else [item]
    cells = table.cells(first + rest, numbers=set(rest) - kept)
    if not (is_frame or (used := is_filled(cells).any(axis=1)).all()):
        cells = cells[used]
    if not is_frame:
        check_sheet(cells, table.name)
    index = pd.RangeIndex(len(cells)) if item is None else pd.Index(cells.iloc[:, 0], name="item")
    if (nameless := ~is_filled(index.to_series()).to_numpy()).any():
        raise InputError(
            f"{row_at(cells.index, nameless)} of {table.name} has no item. Fill it in or remove it."
        )
    headings = [table.headings[at] for at in rest]
    return cells.iloc[:, len(first) :].set_axis(headings, axis=1).set_axis(index)


def _item_column(table: Table, names: Names, taken: set[int]) -> int | None:
    """The column with an item's heading, or else a first one that plainly names the rows."""
    for usual in (names, ("id",)):
        if matches(table.headings, usual):
            return table.locate({"item": usual})[0]
    if not table.headings or 0 in taken:
        return None
    if not is_named(table.headings[0]):
        return 0 if is_filled(table.column(0)).any() else None
    if isinstance(table, Frame):
        return None
    cells = table.column(0)
    cells = cells[is_filled(cells)]
    return 0 if is_str(cells) and cells.is_unique and as_reals(cells) is None else None


def as_table(source: Any, what: str) -> pd.DataFrame:
    """A DataFrame of a matrix in any of its usual forms."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return pd.DataFrame(source)
    if isinstance(source, Mapping):
        return pd.DataFrame.from_dict(dict(source), orient="index")
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        return pd.DataFrame(source)
    if is_arrow(source):
        return arrow_frame(source)
    if scipy.sparse.issparse(source):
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


def _with_vectors(column: pd.Series) -> pd.Series:
    """Text such as "[0.1, 0.2]", which is how a CSV file holds an embedding, as arrays."""
    if not is_str(column) or not column[:50].str.fullmatch(VECTOR).any():
        return column

    def vector(text: str) -> np.ndarray:
        try:
            return np.array(text.strip("[]").replace(",", " ").split(), float)
        except ValueError as error:
            raise InputError(
                f"The feature {column.name!r} needs lists of numbers: {error}."
            ) from error

    return column.where(column != "").astype(object).map(vector, na_action="ignore")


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
        column = without_unit(_with_vectors(column), notes)
        if column.dtype == object and column.map(pd.api.types.is_list_like).any():
            vectors = as_table(column.dropna().tolist(), f"the feature {name!r}")
            if not all(map(pd.api.types.is_numeric_dtype, vectors.infer_objects().dtypes)):
                raise InputError(f"The feature {name!r} needs lists of numbers. Mend or remove it.")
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
