"""The user's names for items, workers and classes, and their integer codes."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.codes import MISSING, cached_blocks, recode, totals
from crowdppl.data.text import is_ascii, is_str
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.arrow import factorize_text, is_text, text_order

WHOLE_NUMBER = re.compile(r"^(-?(0|[1-9]\d*))\.0+$")
# How a language model dresses a label: a prefix, emphasis, quotation marks or a full stop.
DRESSED = re.compile(
    r"""(?:label|answer|class):\s*(.+) | \*\*(?:label|answer|class):\*\*\s*(.+)
      | (.*[^.])[.。]
      | \*+([^*]+)\*+ | _+([^_].*?)_+ | `+([^`]+)`+ | "([^"]+)" | '([^']+)'
      | “(.+)” | \[([^],]+)\]""",
    re.VERBOSE,
)
FORMULA = r"^([\t\r]|\s*([=@]|[+-][\s\S]))"  # as a spreadsheet sees it
LONGEST_NAME = 200  # that is searched for such dressing


def encode(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return codes and names, in an order that does not depend on the order of the rows.

    Empty cells get the code `MISSING`.
    """
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low <= 2 * len(values):
            return _encode_dense(values.to_numpy(), low, high)
    codes, names = _factorize(values)
    if is_str(names) and not is_ascii(names):
        # An accent, or a space, can be stored in two ways that look the same.
        composed = names.str.normalize("NFC").str.replace("\xa0", " ")
        if composed.has_duplicates:
            new_codes, names = pd.factorize(names.where(~composed.duplicated(keep=False), composed))
            codes = recode(codes, new_codes)
    is_named = (names.str.strip() if is_str(names) else names) != ""
    named = np.flatnonzero(is_named & (totals(codes, len(names)) > 0))
    order = named[_order(names[named].infer_objects())]
    rank = np.full(len(names) + 1, MISSING, np.int32)
    rank[order] = np.arange(len(order))
    for part in cached_blocks(len(codes)):
        codes[part] = rank[codes[part]]
    return codes, names[order].infer_objects()


def encode_tuples(values: pd.Series, levels: Sequence[Hashable]) -> tuple[np.ndarray, pd.Index]:
    """As `encode`, for names of several parts, each of which becomes a level."""
    codes, names = _factorize(values)
    if not len(names):
        return codes, names
    parts = [encode(of_one_kind(pd.Series(x, dtype=object))) for x in zip(*names, strict=True)]
    rows, order = np.unique([own for own, _ in parts], axis=1, return_inverse=True)
    return recode(codes, order.ravel()), pd.MultiIndex([x for _, x in parts], rows, names=levels)


def _encode_dense(numbers: np.ndarray, low: int, high: int) -> tuple[np.ndarray, pd.Index]:
    """Whole numbers that lie close together need neither hashing nor sorting."""
    is_used, codes = np.zeros(high - low + 1, bool), np.empty(len(numbers), np.int32)
    for part in cached_blocks(len(numbers)):
        is_used[numbers[part].astype(np.int64) - low] = True
    rank = np.cumsum(is_used, dtype=np.int32) - 1
    for part in cached_blocks(len(numbers)):
        codes[part] = rank[numbers[part].astype(np.int64) - low]
    return codes, pd.Index((np.flatnonzero(is_used) + low).astype(numbers.dtype))


def _factorize(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes of its own for the caller, and names in any order, some perhaps unused."""
    if is_text(values):
        return factorize_text(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.codes.to_numpy(np.int32, copy=True), values.cat.categories
    try:
        codes, names = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"Each {values.name} must be a single value ({error}).") from error
    return codes.astype(np.int32), names


def _order(names: pd.Index) -> np.ndarray:
    """Sort by value where every name is a number, so that "2" comes before "10"."""
    numbers = as_numbers(names)
    if numbers is not None and (np.diff(numbers[order := np.argsort(numbers)]) > 0).all():
        return order
    keys = names.map(repr) if names.dtype == object else names
    order = text_order(keys) if is_str(keys) else keys.argsort()
    return order if numbers is None else order[np.argsort(numbers[order], kind="stable")]


def as_numbers(names: pd.Index) -> np.ndarray | None:
    """The names as floats, if all of them are numbers."""
    with suppress(ValueError, TypeError):
        names[:1].astype(float)  # spares converting a million names that are plainly words
        if is_str(names):
            with suppress(ValueError):  # Arrow is faster, but knows fewer spellings
                return names.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        return names.astype(float).to_numpy()
    return None


def spelling(name: object) -> str:
    """The text of a name. 1.0 is how a table with gaps writes 1."""
    if isinstance(name, tuple):  # of an item that several columns name
        return " | ".join(map(spelling, name))
    text = unicodedata.normalize("NFC", str(name).strip()).replace("\xa0", " ")
    return WHOLE_NUMBER.sub(r"\1", text) if "." in text else text


def is_mixed(cells: pd.Series) -> bool:
    """Whether a column holds values of several kinds, or lists and the like."""
    return cells.dtype == object and pd.api.types.infer_dtype(cells) in {"mixed", "mixed-integer"}


def of_one_kind(names: pd.Series) -> pd.Series:
    """Names from several sources. Where some are text, a number becomes its own text."""
    if is_mixed(names):
        return names.map(lambda x: spelling(x) if isinstance(x, Real) else x, na_action="ignore")
    return names.infer_objects()


def folded(name: object) -> str:
    """The text of a label, without the differences that do not make another class."""
    return unicodedata.normalize("NFKC", spelling(name)).casefold()


def bare(name: object) -> str:
    """The folded text of a label, without the dressing of `**Positive**.`"""
    text = folded(name)
    while len(text) <= LONGEST_NAME and (found := DRESSED.fullmatch(text)):
        text = spelling(found[found.lastindex or 0])
    return text


def lookup(names: pd.Index, values: Iterable[Any], *, any_case: bool = False) -> np.ndarray:
    """Positions of `values` in `names`. A number also finds its own text, as in 7 and "7"."""
    wanted = pd.Index(values, tupleize_cols=False)
    positions = names.get_indexer(wanted)
    for key, keys_of_wanted in [(spelling, [spelling]), (folded, [folded, bare])][: 1 + any_case]:
        if (positions == MISSING).any():
            keys = names.map(key)
            clear = np.flatnonzero(~keys.duplicated(keep=False))
            known = keys[clear]
            for key_of_wanted in keys_of_wanted:
                lost = positions == MISSING
                found = known.get_indexer([key_of_wanted(_unescaped(x)) for x in wanted[lost]])
                positions[lost] = recode(found, clear)
    return positions


def _unescaped(name: Any) -> Any:
    """A name without the apostrophe by which a CSV file keeps it from becoming a formula."""
    is_escaped = isinstance(name, str) and name[:1] == "'" and re.match(FORMULA, name[1:])
    return name[1:] if is_escaped else name


def merge_spellings(codes: np.ndarray, names: pd.Index) -> tuple[np.ndarray, pd.Index, list[str]]:
    """Make one class of labels that differ only in how they were typed.

    The commonest undressed spelling names it.
    """
    uses, keys = totals(codes, len(names)), names.map(bare)
    merit = uses + len(codes) * (keys == names.map(folded))
    best = pd.Series(merit).groupby(keys.to_numpy()).transform("idxmax").to_numpy()
    notes = []
    for rare in np.flatnonzero(best != np.arange(len(names))):
        variant, usual = names[[rare, best[rare]]].tolist()
        letters = {folded(variant), folded(usual)} == {keys[rare]} and len(keys[rare]) == 1
        if letters and keys[rare].isascii() and spelling(variant) != spelling(usual):
            raise InputError(
                f"The labels {examples([usual, variant])} may be one class or two. "
                "List the classes with classes= (--classes)."
            )
        notes.append(read_as(variant, usual, uses[rare]))
    kept, new_codes = np.unique(best, return_inverse=True)
    return recode(codes, new_codes), names[kept].infer_objects(), notes


def read_as(variant: object, usual: object, n_answers: Any) -> str:
    return f"Read {variant!r} as {usual!r} in {counted(n_answers, 'answer')}."
