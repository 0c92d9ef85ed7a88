"""When answers were given."""

import re
import warnings

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, as_numbers, encode
from crowdppl.errors import InputError
from crowdppl.io.work import row_at

DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d|.*\d:\d\d")
YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d"
# MTurk's zones, and Google's "GMT+2", whose sign the parser would turn round.
ZONES = {r"\bPST\b": "-0800", r"\bPDT\b": "-0700", r"\b(?:GMT|UTC)([+-])(\d)$": r"\g<1>0\g<2>00"}


def are_times(names: pd.Index) -> bool:
    return names.dtype.kind == "M" or (
        len(names) > 0 and all(DATE.match(str(x)) for x in names[:5])
    )


def in_order_of_time(
    rows: pd.DataFrame, is_answer: np.ndarray, heading: object
) -> tuple[pd.DataFrame, bool]:
    """So that the last of a worker's repeats is the latest; and whether the times were dates."""
    times, given = np.zeros(len(rows)), rows["time"][is_answer]
    times[is_answer] = as_times(given, heading)
    names = encode(given)[1]
    is_dated = names.dtype.kind == "M" or as_numbers(names) is None
    return rows.assign(time=times).iloc[np.argsort(times, kind="stable")], is_dated


def as_times(column: pd.Series, heading: object) -> np.ndarray:
    """Numbers as they are, and dates as days since 1970 in UTC."""
    codes, names = encode(column)
    if (codes == MISSING).any():
        raise InputError(
            f"{row_at(column.index, codes == MISSING)} has no {heading!r}. Fill it in."
        )
    if names.dtype.kind != "M" and (numbers := as_numbers(names)) is not None:
        return numbers[codes]
    texts = names.astype(str)
    for zone, offset in ZONES.items():
        texts = texts.str.replace(zone, offset, regex=True)
    readings = [_days(texts, dayfirst=False)]
    if texts.str.match(YEAR_LAST).all():
        first, second = (texts.str.extract(r"(\d+)\D(\d+)")[at].astype(int) for at in (0, 1))
        if (first > 12).any() or ((second <= 12).all() and "." in texts[0][:3]):
            readings = [_days(texts, dayfirst=True)]
        elif (second <= 12).all():
            readings.append(_days(texts, dayfirst=True))
    if len(odd := names[np.isnan(readings[0])]):
        raise InputError(f"Column {heading!r} holds {str(odd[0])!r}, which is no date or number.")
    if not np.array_equal(readings[0], readings[-1]):
        raise InputError(
            f"In column {heading!r}, {names[np.argmax(readings[0] != readings[1])]!r} may begin "
            "with the day or the month. Write the dates as 2025-01-31."
        )
    return readings[0][codes]


def _days(texts: pd.Index, dayfirst: bool) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # that no one format fits
        times = pd.to_datetime(texts, utc=True, dayfirst=dayfirst, errors="coerce")
        if times.hasnans:
            times = pd.to_datetime(
                texts, utc=True, dayfirst=dayfirst, errors="coerce", format="mixed"
            )
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy()
