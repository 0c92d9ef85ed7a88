"""Covariates of a comparison, such as length, as contrasts of its left side with its right."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.comparisons import Comparisons
from crowdppl.errors import InputError, examples

MARKS = (("left", "right"), ("a", "b"), ("1", "2"), ("model_a", "model_b"), ("first", "second"))

type Styles = Mapping[str, list[str]]  # by name: its one column, or its left and right ones


def style_columns(headings: Sequence[Any], covariates: Sequence[str]) -> Styles:
    """`length`, or either of `left_length` and `right_length`, stands for both of those."""
    present = {_key(heading): heading for heading in headings}
    pairs: dict[str, list[str]] = {}
    for key in present:
        for left, right in MARKS:
            if found := re.fullmatch(f"{left}_(.+)|(.+)_{left}", key):
                other = f"{right}_{found[1]}" if found[1] else f"{found[2]}_{right}"
                if other in present:
                    pairs.setdefault(found[1] or found[2], [present[key], present[other]])
    styles: dict[str, list[str]] = {}
    for name in covariates:
        key = _key(name)
        owner = next((x for x, pair in pairs.items() if key in map(_key, pair)), None)
        owner = owner or (key if key in pairs and key not in present else None)
        styles |= {owner: pairs[owner]} if owner else {name: [name]}
    return styles


def _key(heading: object) -> str:
    return re.sub(r"[\s_.-]+", "_", str(heading).strip().casefold()).removeprefix("data_")


def with_styles(data: Comparisons, styles: Styles | None = None) -> Comparisons:
    """Fill in `style`, each column with a mean square of 1; without `styles`, as it was fitted.

    Two amounts that are never negative give (left - right) / (left + right), and others their
    difference. A style that new pairs leave out, or leave empty, is the same on both sides.
    """
    if styles:
        data = _standardised(data, styles)
    reader = data.axes.reader
    style = np.zeros((data.n_answers, len(data.styles)), np.float32)
    for at, (name, columns) in enumerate(reader.get("styles", {}).items()):
        if lacking := [x for x in columns if x not in data.covariates]:
            if len(lacking) < len(columns):
                raise InputError(f"The pairs have only one side's {name}. Add {examples(lacking)}.")
            continue
        contrast = _contrast(data, columns, name in reader["relative"])
        style[:, at] = np.nan_to_num(contrast) / reader["scales"][name]
    return replace(data, style=style)


def _standardised(data: Comparisons, styles: Styles) -> Comparisons:
    """With the facts by which these and new pairs are put on one scale."""
    facts: dict[str, Any] = {"styles": styles, "relative": [], "scales": {}, "inseparable": []}
    for name, columns in styles.items():
        values = np.concatenate([data.covariates[x] for x in columns])
        if is_relative := len(columns) == 2 and values.min() >= 0:
            facts["relative"].append(name)
        facts["scales"][name] = np.sqrt(np.mean(_contrast(data, columns, is_relative) ** 2)) or 1.0
        item = np.append(data.left, data.right)
        if len(columns) == 2 and pd.Series(values).groupby(item).nunique().max() == 1:
            facts["inseparable"].append(name)
    axes = replace(data.axes, features=pd.Index(list(styles)), reader={**data.axes.reader, **facts})
    return replace(data, axes=axes)


def _contrast(data: Comparisons, columns: list[str], is_relative: bool) -> np.ndarray:
    if len(columns) == 1:
        return data.covariates[columns[0]]
    left, right = (data.covariates[x] for x in columns)
    return (left - right) / (np.maximum(abs(left) + abs(right), 1e-300) if is_relative else 1)
