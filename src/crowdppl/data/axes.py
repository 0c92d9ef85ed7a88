"""The names along each axis of the data, and the facts that compiled code may depend on."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from crowdppl.errors import DataWarning


@dataclass(frozen=True, eq=False)
class Axes:
    """The names along each axis. Equal by value, so compiled code serves a file read twice."""

    items: pd.Index
    workers: pd.Index
    classes: pd.Index = field(default_factory=lambda: pd.Index([]))  # or tags
    abstentions: pd.Index = field(default_factory=lambda: pd.Index([]))
    ordered: bool = False  # whether the order of the classes was given, not merely sorted
    levels: Mapping[str, list[str]] = field(default_factory=dict)  # of covariates that are words
    reader: Mapping[str, Any] = field(default_factory=dict)  # its options, for new answers
    partial: bool = False  # whether some answers skip tags
    ticks_only: bool = False  # whether the tags are merely those that someone ticked
    worth: float = 1.0  # how many votes an answer given as probabilities has been counted for
    powers: list[float] = field(default_factory=list)  # by which each worker's were sharpened
    counts: bool = False  # whether distributions are counts of votes
    features: pd.Index = field(default_factory=lambda: pd.Index([]))
    feature_levels: Mapping[str, list[str]] = field(default_factory=dict)  # of categorical ones
    basis: str = ""  # the recipe by which the design was made

    @property
    def indexes(self) -> dict[str, pd.Index]:
        return {axis: names for axis, names in vars(self).items() if isinstance(names, pd.Index)}

    @property
    def facts(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if not isinstance(x, pd.Index)}

    def same_names(self, other: "Axes", aside: str = "") -> bool:
        return all(
            x.equals(other.indexes[axis]) for axis, x in self.indexes.items() if axis != aside
        )

    def __hash__(self) -> int:
        return hash(tuple(map(len, self.indexes.values())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axes) and self.facts == other.facts and self.same_names(other)

    def to_record(self) -> dict[str, Any]:
        """As JSON data."""
        names = {axis: _plain_names(index) for axis, index in self.indexes.items()}
        return {"names": names, "facts": self.facts}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        names = {axis: _index(**plain) for axis, plain in record["names"].items()}
        return cls(**names, **record["facts"])


def _index(values: list[Any], dtype: str, levels: Sequence[str] = ()) -> pd.Index:
    if levels:
        return pd.MultiIndex.from_tuples(values, names=levels)
    names = [tuple(name) if isinstance(name, list) else name for name in values]
    return pd.Index(names, dtype=dtype, tupleize_cols=False)


def _plain_names(index: pd.Index) -> dict[str, Any]:
    """Names as JSON data, as text if their type would not come back."""
    plain: dict[str, Any] = {"dtype": str(index.dtype), "values": index.tolist()}
    plain |= {"levels": list(index.names)} if index.nlevels > 1 else {}
    with suppress(TypeError, ValueError):
        if _index(**json.loads(json.dumps(plain, default=str))).equals(index):
            return plain
    warnings.warn(f"Names such as {index[0]!r} are saved as text.", DataWarning, stacklevel=2)
    return {"dtype": "str", "values": [str(name) for name in index]}
