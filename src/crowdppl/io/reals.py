"""Columns of numbers, as people type them."""

from contextlib import suppress

import numpy as np
import pandas as pd

from crowdppl.data.text import as_str, is_str
from crowdppl.errors import InputError

GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}  # among numbers only
TOTALS = {"total", "totals", "grand total", "sum"}
MOST_ROUNDING = 0.02  # of a row's sum, where degrees were saved with two or three decimals
NUMBER = r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|inf|infinity)"
DECIMAL_COMMA = r"[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))"
THOUSANDS = r"[+-]?[1-9]\d{0,2}[%s]\d{3}"  # or else three decimals
# As 1,234.5 or 1.234,5 or 1 234: grouped in a way that cannot be taken for decimals.
GROUPED = {
    ",": r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})",
    ".": r"[+-]?\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,})",
    " ": r"[+-]?\d{1,3}( \d{3})+([.,]\d+)?",
    "'": r"[+-]?\d{1,3}('\d{3})+(\.\d+)?",
}
FULL_WIDTH = {0xFEE0 + ord(mark): mark for mark in "0123456789.,+-%"}
WITH_UNIT = r"^([+-]?\d[\d.,]*)\s?([^\d\s.,%][^\d]{0,9})$"
FEWEST_MEASURES = 10  # fewer, such as "4G" and "5G", may be categories
MARKS = {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"}


def as_reals(column: pd.Series) -> np.ndarray | None:
    """A column as floats with NaN for gaps, or None if it holds categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if column.dtype.kind in "mM":
        zero = pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0)
        return ((column - zero) / pd.Timedelta(days=1)).to_numpy()
    with suppress(ValueError, TypeError):
        return _floats(column) if is_str(column) else column.to_numpy(float, na_value=np.nan)
    typed = as_str(column).fillna("").str.strip()
    if typed.str.fullmatch(DECIMAL_COMMA).any():
        with suppress(ValueError):  # the usual case, which is worth a short cut
            return _floats(typed.str.replace(",", "."))
    cells = _plain(typed)
    is_percent, cells = cells.str.endswith("%"), cells.str.removesuffix("%").str.rstrip()
    gap, is_number = cells.isin(GAPS), cells.str.fullmatch(NUMBER)
    if (words := ~gap & ~is_number).any():
        # A few words among many numbers are slips; among few values, they are all categories.
        if cells[is_number].nunique() <= max(2 * cells[words].nunique(), 3):
            return None
        raise InputError(
            f"The column {column.name!r} holds numbers, but {typed[words].iloc[0]!r} for "
            f"{str(column.index[words.argmax()])!r}. Mend it, or empty the cell."
        )
    commas = cells[cells.str.contains(",", regex=False)]
    if len(commas) and commas.str.fullmatch(THOUSANDS % ",").all():
        raise InputError(
            f"In the column {column.name!r}, the comma of {commas.iloc[0]!r} may mark thousands "
            "or decimals. Write the numbers without commas."
        )
    numbers = _floats(cells.mask(gap).str.replace(",", ".").str.removeprefix("+"))
    return np.where(is_percent, numbers / 100, numbers)


def without_unit(column: pd.Series, notes: list[str]) -> pd.Series:
    """Measurements such as "6.4 kg" as bare numbers, if all have one unit."""
    if not is_str(column) or not column[:50].str.match(WITH_UNIT).any():
        return column
    gap = column.fillna("").str.lower().isin(GAPS)
    number, unit = (part for _, part in column.str.extract(WITH_UNIT).items())
    if unit[~gap].nunique(dropna=False) > 1 or number.nunique() < FEWEST_MEASURES:
        return column
    notes.append(f"Read the feature {column.name!r} as numbers in {unit[~gap].iloc[0]!r}.")
    return number.rename(column.name)


def check_sheet(cells: pd.DataFrame, where: str) -> None:
    """Refuse what would pass for numbers unnoticed: a row of totals, and points in thousands."""
    texts = [column for _, column in cells.items() if is_str(column)]
    if len(cells) > 2 and any(str(x.iloc[-1]).lower().rstrip(":") in TOTALS for x in texts):
        for _, column in cells.items():
            numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            if numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1]):
                raise InputError(f"The last row of {where} holds totals. Remove it.")
    start = pd.concat([x[:50] for x in texts]) if texts else pd.Series(dtype="str")
    if start.str.fullmatch(DECIMAL_COMMA).any():
        for number in start[start.str.fullmatch(THOUSANDS % ".")]:
            raise InputError(
                f"{where} has decimal commas, so the point of {number!r} may mark thousands or "
                "decimals. Write the numbers without marks between thousands."
            )


def _floats(texts: pd.Series) -> np.ndarray:
    return texts.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def _plain(cells: pd.Series) -> pd.Series:
    """Numbers without typographic marks and without the marks between thousands."""
    cells = cells.str.lower()
    odd = ~cells.str.fullmatch(NUMBER)
    texts = cells[odd].str.translate(FULL_WIDTH)
    for mark, plain in MARKS.items():
        texts = texts.str.replace(mark, plain)
    texts = texts.str.replace(r"^(-?)[$€£¥] ?| ?[$€£¥]$", r"\1", regex=True)
    texts = texts.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)  # in accounts
    for mark, pattern in GROUPED.items():
        texts = texts.mask(texts.str.fullmatch(pattern), texts.str.replace(mark, ""))
    cells[odd] = texts.array
    return cells
