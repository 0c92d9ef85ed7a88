"""Further columns of a table, kept aligned with its answers for a user's model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdppl.data.answers import Answers
from crowdppl.data.names import MISSING, as_numbers, encode
from crowdppl.errors import InputError


def attach_covariates[Data: Answers](data: Data, table: pd.DataFrame) -> Data:
    """Add columns whose rows follow the answers: numbers as floats, words as integer codes.

    A column that is constant within each worker, or each item, is also offered by worker or item.
    """
    covariates, levels = {}, {}
    for name, column in table.items():
        codes, values = encode(column)
        numbers = as_numbers(values)
        unusable = codes == MISSING
        if numbers is not None and len(numbers):
            unusable |= ~np.isfinite(numbers)[codes]
        if unusable.any():
            row = table.index[unusable][0]
            raise InputError(f"The covariate {name!r} has no value in row {row}. Fill it in.")
        covariates[name] = codes if numbers is None else numbers[codes]
        if numbers is None:
            levels[name] = values.astype(str).tolist()

    data = replace(data, covariates=covariates, axes=replace(data.axes, levels=levels)).in_order()
    return replace(
        data,
        worker_covariates=_constant_within(data, data.worker, data.n_workers),
        item_covariates=_constant_within(data, data.item, data.n_items),
    )


def _constant_within(data: Answers, group: np.ndarray, size: int) -> dict[str, np.ndarray]:
    constant = {}
    for name, values in data.covariates.items():
        by_group = np.zeros(size, values.dtype)
        by_group[group] = values
        if np.array_equal(by_group[group], values):
            constant[name] = by_group
    return constant
