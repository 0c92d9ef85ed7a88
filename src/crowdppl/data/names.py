"""The user's names for items, workers and classes, and their integer codes."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.errors import InputError, counted, examples

MISSING = -1
WHOLE_NUMBER = re.compile(r"^(-?(0|[1-9]\d*))\.0+$")
# How a language model dresses a label: a prefix, emphasis, quotation marks or a full stop.
DRESSED = re.compile(
    r"""(?:label|answer|class):\s*(.+) | \*\*(?:label|answer|class):\*\*\s*(.+)
      | (.*[^.])[.。]
      | \*+([^*]+)\*+ | _+([^_].*?)_+ | `+([^`]+)`+ | "([^"]+)" | '([^']+)'
      | “(.+)” | \[([^],]+)\]""",
    re.VERBOSE,
)
LONGEST_NAME = 200  # that is searched for such dressing


def encode(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return codes and names, in an order that does not depend on the order of the rows.

    Empty cells get the code `MISSING`.
    """
    try:
        codes, names = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"Each {values.name} must be a single value ({error}).") from error
    if isinstance(names, pd.CategoricalIndex):
        names = names.astype(names.categories.dtype)
    if names.dtype == "str" and not names.str.isascii().all():
        # An accent, or a space, can be stored in two ways that look the same.
        composed = names.str.normalize("NFC").str.replace("\xa0", " ")
        if composed.has_duplicates:
            new_codes, names = pd.factorize(names.where(~composed.duplicated(keep=False), composed))
            codes = recode(codes, new_codes)
    named = np.flatnonzero((names.str.strip() if names.dtype == "str" else names) != "")
    order = named[_order(names[named].infer_objects())]
    rank = np.full(len(names), MISSING, np.int32)
    rank[order] = np.arange(len(order))
    return recode(codes, rank), names[order].infer_objects()


def recode(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Translate codes, leaving `MISSING` as it is."""
    return np.concatenate([new_codes, [MISSING]]).astype(np.int32)[codes]


def _order(names: pd.Index) -> np.ndarray:
    """Sort by value where every name is a number, so that "2" comes before "10"."""
    order = (names.map(repr) if names.dtype == object else names).argsort()
    numbers = as_numbers(names)
    return order if numbers is None else order[np.argsort(numbers[order], kind="stable")]


def as_numbers(names: pd.Index) -> np.ndarray | None:
    """The names as floats, if all of them are numbers."""
    with suppress(ValueError, TypeError):
        names[:1].astype(float)  # spares converting a million names that are plainly words
        return names.astype(float).to_numpy()
    return None


def spelling(name: object) -> str:
    """The text of a name. 1.0 is how a table with gaps writes 1."""
    text = unicodedata.normalize("NFC", str(name).strip()).replace("\xa0", " ")
    return WHOLE_NUMBER.sub(r"\1", text) if "." in text else text


def of_one_kind(names: pd.Series) -> pd.Series:
    """Names from several sources. Where some are text, a number becomes its own text."""
    if names.dtype == object and pd.api.types.infer_dtype(names) in {"mixed", "mixed-integer"}:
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
    ways = [(spelling, spelling), (folded, folded), (folded, bare)]
    for key, key_of_wanted in ways if any_case else ways[:1]:
        if (lost := positions == MISSING).any():
            keys = names.map(key)
            clear = np.flatnonzero(~keys.duplicated(keep=False))
            found = keys[clear].get_indexer(wanted[lost].map(key_of_wanted))
            positions[lost] = recode(found, clear)
    return positions


def uses_of(codes: np.ndarray, names: pd.Index) -> np.ndarray:
    return np.bincount(codes[codes != MISSING], minlength=len(names))


def merge_spellings(codes: np.ndarray, names: pd.Index) -> tuple[np.ndarray, pd.Index, list[str]]:
    """Make one class of labels that differ only in how they were typed.

    The commonest undressed spelling names it.
    """
    uses, keys = uses_of(codes, names), names.map(bare)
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
