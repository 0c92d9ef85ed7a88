"""The user's names for items, workers and classes, and their integer codes."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.errors import InputError, counted, examples

MISSING = -1
WHOLE_NUMBER = re.compile(r"^(-?(0|[1-9]\d*))\.0$")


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
    return WHOLE_NUMBER.sub(r"\1", str(name).strip())


def folded(name: object) -> str:
    """The text of a label, without the differences that do not make another class."""
    return unicodedata.normalize("NFKC", spelling(name)).casefold()


def lookup(names: pd.Index, values: Iterable[Any], *, any_case: bool = False) -> np.ndarray:
    """Positions of `values` in `names`. A number also finds its own text, as in 7 and "7"."""
    wanted = pd.Index(values, tupleize_cols=False)
    positions = names.get_indexer(wanted)
    for key in (spelling, folded) if any_case else (spelling,):
        if (lost := positions == MISSING).any():
            keys = names.map(key)
            clear = np.flatnonzero(~keys.duplicated(keep=False))
            positions[lost] = recode(keys[clear].get_indexer(wanted[lost].map(key)), clear)
    return positions


def merge_spellings(codes: np.ndarray, names: pd.Index) -> tuple[np.ndarray, pd.Index, list[str]]:
    """Make one class of labels that differ only in how they were typed; the commonest names it."""
    uses = np.bincount(codes[codes != MISSING], minlength=len(names))
    keys = names.map(folded)
    commonest = pd.Series(uses).groupby(keys.to_numpy()).transform("idxmax").to_numpy()
    notes = []
    for rare in np.flatnonzero(commonest != np.arange(len(names))):
        variant, usual = names[[rare, commonest[rare]]].tolist()
        if len(keys[rare]) == 1 and keys[rare].isascii() and spelling(variant) != spelling(usual):
            raise InputError(
                f"The labels {examples([usual, variant])} may be one class or two. "
                "List the classes with classes= (--classes)."
            )
        notes.append(f"Read {variant!r} as {usual!r} in {counted(uses[rare], 'answer')}.")
    kept, new_codes = np.unique(commonest, return_inverse=True)
    return recode(codes, new_codes), names[kept].infer_objects(), notes
