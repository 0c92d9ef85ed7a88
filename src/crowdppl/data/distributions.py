"""Label distributions: how much each label describes each item."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.data.examples import Examples, class_columns, in_rows_of
from crowdppl.data.features import as_table, encode_features, read_features, row_name
from crowdppl.errors import InputError, counted
from crowdppl.io.readers.single_labels import reported
from crowdppl.io.reals import MOST_ROUNDING, as_reals

KL_FLOOR = np.finfo(float).eps
SUM_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False, repr=False, init=False)
class LabelDistributions(Examples):
    """Items with features, and for each a distribution over labels.

    Args:
        features: A matrix, or a DataFrame whose index names the items.
        distributions: Items by labels: degrees that sum to 1, or counts of votes.
        classes: The names of the labels.
        counts: Whether the rows count votes. Left out, whole numbers do. With False, rows of any
            sum, such as percentages or ratings, are normalised.

    `label` holds the counts or the degrees. `from_annotations` builds one from a crowd.
    """

    task = "distribution"

    def __init__(
        self,
        features: Any,
        distributions: Any = None,
        *,
        classes: Iterable[Any] | None = None,
        counts: bool | None = None,
        **fields: Any,
    ) -> None:
        if "axes" in fields:
            self._fill({"features": features, **fields})
            return
        for name in fields:
            raise InputError(f"LabelDistributions has no option {name!r}. It has classes, counts.")
        notes: list[str] = []
        table = encode_features(as_table(features, "features"), notes).require_finite(gaps=False)
        given = in_rows_of(
            table,
            as_table(distributions, "distributions"),
            "distributions",
            features,
            distributions,
        )
        given = class_columns(given, classes, "classes")
        label, counts = _checked(_numbers(given), table.items, counts, notes)
        fields = self._fields(table, label, given.columns)
        self._fill(fields | {"axes": replace(fields["axes"], counts=counts)})
        self._fill(vars(reported(self, notes)))

    @classmethod
    def from_annotations(cls, data: Annotations, features: Any = None) -> Self:
        """Each item's votes as counts, so that disagreement is learned and not removed.

        `features` is needed unless `cp.read` was given them. Abstentions and gold are left out.
        """
        notes: list[str] = []
        if features is not None:
            data = data.with_features(read_features(features, notes), notes)
        if data.features is None:
            raise InputError("Learning distributions needs features. Pass features=.")
        votes = data.vote_counts()
        usable = data.has_features & votes.any(axis=1)
        if not usable.any():
            raise InputError("No item has both votes and features.")
        if not usable.all():
            notes.append(f"Left out {counted(np.sum(~usable), 'item')} without votes or features.")
        table = data.feature_rows._replace(values=data.features[usable], items=data.items[usable])
        fields = cls._fields(table, votes[usable], data.classes)
        return reported(cls(**fields | {"axes": replace(fields["axes"], counts=True)}), notes)

    @classmethod
    def converted(cls, data: Data) -> Data:
        return cls.from_annotations(data) if isinstance(data, Annotations) else data

    @property
    def is_counts(self) -> bool:
        return self.axes.counts

    @property
    def votes_cast(self) -> np.ndarray:
        """Each answer's number of votes."""
        return self.covariates["votes"] if self.label is None else self.label.sum(axis=1)

    @property
    def distributions(self) -> pd.DataFrame:
        """Items by labels, with rows that sum to 1."""
        return pd.DataFrame(self.vote_shares(), self.items, self.classes)

    def size(self) -> str:
        votes = f", {self.label.sum() / max(self.n_answers, 1):.1f} votes an item"
        return super().size() + votes * self.is_counts

    def to_frame(self) -> pd.DataFrame:
        """One row for each label of each item: `item`, `label` and its `count` or `degree`."""
        table = pd.DataFrame(self.label, self.items[self.item], self.classes.rename("label"))
        return table.stack().rename("count" if self.is_counts else "degree").reset_index()

    def log_score(self, probabilities: np.ndarray) -> np.ndarray:
        """Minus the KL divergence."""
        return -rel_entr(self.vote_shares(), np.maximum(probabilities, KL_FLOOR)).sum(axis=1)

    def match(self, probabilities: np.ndarray) -> float:
        return float(self.log_score(probabilities).mean())

    def without_labels(self) -> Self:
        return replace(super().without_labels(), covariates={"votes": self.votes_cast})


def _numbers(table: pd.DataFrame) -> np.ndarray:
    if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in set(table.dtypes)):
        return table.to_numpy(float)
    columns = [as_reals(column) for _, column in table.items()]
    for name, column in zip(table, columns, strict=True):
        if column is None:
            raise InputError(f"The label {name!r} needs numbers, not {table[name].iloc[0]!r}.")
    return np.column_stack(columns)


def _checked(
    values: np.ndarray, items: pd.Index, counts: bool | None, notes: list[str]
) -> tuple[np.ndarray, bool]:
    """The counts, or degrees that sum to 1 exactly, and which they are."""

    def refuse(rows: np.ndarray, fault: str, remedy: str) -> None:
        if rows.any():
            shown = np.array2string(values[rows.argmax()], precision=4, threshold=8)
            raise InputError(
                f"The distribution of {row_name(items, rows.argmax())} {fault}: {shown} "
                f"({counted(rows.sum(), 'row')} in all). {remedy}"
            )

    refuse(~np.isfinite(values).all(axis=1), "has a gap", "Write 0 for a label with no share.")
    refuse((values < 0).any(axis=1), "has a negative degree", "Degrees run from 0 to 1.")
    sums = values.sum(axis=1, keepdims=True)
    refuse(sums[:, 0] == 0, "is all zeros", "Remove the row.")
    if counts or (counts is None and not (values % 1).any()):
        return values, True
    if counts is None:
        rounding = [0.5 * 10.0**-n for n in (2, 3, 4) if np.allclose(values, values.round(n), 0)]
        allowed = min(max(rounding, default=0) * values.shape[1], MOST_ROUNDING) + SUM_TOLERANCE
        remedy = "Pass counts=False to normalise the rows, or counts=True if they count votes."
        refuse(abs(sums[:, 0] - 1) > allowed, "does not sum to 1", remedy)
        if n_rounded := np.sum(abs(sums - 1) > SUM_TOLERANCE):
            notes.append(f"Rescaled {counted(n_rounded, 'rounded row')} to sum to 1.")
    return values / sums, False
