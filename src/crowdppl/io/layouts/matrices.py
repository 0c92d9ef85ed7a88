"""A bare matrix of labels, as items by workers."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.features import as_table
from crowdppl.data.names import as_numbers, spelling
from crowdppl.errors import InputError
from crowdppl.io.columns import Frame, Table
from crowdppl.io.formats.tables import is_table
from crowdppl.io.labels import Rules, listed
from crowdppl.io.layouts.wide_columns import (
    FEWEST_TO_TELL_CODES,
    has_key_pair,
)


def is_matrix(source: Any) -> bool:
    if is_table(source):
        return False
    return hasattr(source, "__array__") or isinstance(source, list) or scipy.sparse.issparse(source)


def matrix_table(source: Any) -> Table:
    """Items by workers, both named by their positions."""
    if scipy.sparse.issparse(source):
        raise InputError("In a sparse matrix, class 0 looks like no answer. Pass a dense one.")
    if np.ma.isMaskedArray(source):
        source = source.tolist()  # with None under the mask
    cells = np.array(source, object) if isinstance(source, list) else np.asarray(source)
    frame = as_table(cells, "A matrix of labels").infer_objects()
    if frame.shape[1] == 3 and _are_triples(frame):
        raise InputError(
            "This matrix looks like rows of item, worker and label, not a column a worker. "
            "Pass it as a DataFrame with those column names."
        )
    return Frame(frame, "the matrix")


def _are_triples(frame: pd.DataFrame) -> bool:
    if all(kind.kind in "fiub" for kind in frame.dtypes):
        is_long = len(frame) >= FEWEST_TO_TELL_CODES and frame.notna().all(axis=None)
        return is_long and has_key_pair(frame.to_numpy().T)
    items, workers, labels = (set(column.dropna().astype("str")) for _, column in frame.items())
    return items.isdisjoint(labels) or workers.isdisjoint(labels)


def snorkel_abstention(
    labels: pd.Series, classes: list[Any] | None, rules: Rules, notes: list[str]
) -> int | None:
    is_spoken_for = "-1" in map(spelling, [*listed(classes), *(rules.mapping or ())])
    if is_spoken_for or not (labels == -1).any():
        return None
    if classes is None and set(labels.unique()) == {-1, 1}:
        raise InputError(
            "The matrix holds only -1 and 1. Pass classes=[-1, 1] if both are classes, or "
            "classes=[0, 1] if -1 is an abstention."
        )
    notes.append(
        "Read -1 as an abstention, which can be evidence. If it marks items that a worker never "
        "saw, pass mapping={-1: None}."
    )
    return -1


def refuse_minus_one(classes: pd.Index) -> None:
    """In a wide table of classes such as -1, 1, 2 and 3, the first is a code for something else."""
    numbers = as_numbers(classes)
    if (
        numbers is not None
        and numbers.min() == -1
        and numbers.max() >= 2
        and not (numbers % 1).any()
    ):
        raise InputError(
            "The table has -1 among classes that are numbered upwards. If it marks no answer, pass "
            "mapping={-1: None} (--map=-1=). If it is an abstention or a class, list it in "
            "abstain= or classes=."
        )
