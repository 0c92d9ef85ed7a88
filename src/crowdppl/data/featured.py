"""Answers about items that may also have features."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from crowdppl.data.answers import Answers
from crowdppl.data.basis import ABSENCE, NUMBER, Basis, Recipe
from crowdppl.data.features import Features
from crowdppl.data.names import MISSING, encode, encode_tuples, spelling
from crowdppl.data.text import is_str
from crowdppl.errors import InputError, counted, examples

STANDARD = Recipe()


class Featured(Answers):
    """`features` are as the user gave them. A model reads `design`, which `with_design` makes."""

    @property
    def has_features(self) -> np.ndarray:
        """Mark the items with any feature."""
        if self.features is None:
            return np.zeros(self.n_items, bool)
        return ~np.isnan(self.features).all(axis=1)

    @property
    def feature_rows(self) -> Features:
        return Features(self.features, self.items, self.axes.features, self.axes.feature_levels)

    @property
    def spreads(self) -> np.ndarray:
        """The standard deviation of what each column of `design` was made from."""
        assert self.basis is not None
        return self.basis.spread

    @property
    def design_names(self) -> pd.Index:
        """What each column of `design` holds."""
        assert self.basis is not None
        if self.basis.projection is not None:
            return pd.RangeIndex(self.design.shape[1], name="feature")
        names = self.axes.features[self.basis.source].rename("feature")
        if (self.basis.level == NUMBER).all():
            return names

        def ending(name: str, level: int) -> str:
            fixed = {NUMBER: "", ABSENCE: " missing"}
            return fixed[level] if level < 0 else f"={self.axes.feature_levels[name][level]}"

        pairs = zip(map(str, names), self.basis.level, strict=True)
        return pd.Index([name + ending(name, level) for name, level in pairs], name="feature")

    def with_features(self, table: Features, notes: list[str]) -> Self:
        """Add features by item name. Items that have only features join the others."""
        table.require_finite(gaps=True)
        row = self.match_items(table.items, "feature", None)
        extra = table.items[row == MISSING]
        row[row == MISSING] = self.n_items + np.arange(len(extra))
        if self.items.nlevels > 1:
            if not all(isinstance(name, tuple) for name in extra):
                raise InputError(f"The features need the columns {examples(self.items.names)}.")
            code, items = encode_tuples(pd.Series([*self.items, *extra]), self.items.names)
        else:
            extra = extra.map(spelling) if is_str(self.items) else extra
            code, items = encode(pd.Series(self.items.append(extra) if len(extra) else self.items))
        if (code == MISSING).any():
            raise InputError("A row of the features has no item. Fill it in or remove the row.")

        def moved(values: np.ndarray, positions: np.ndarray, fill: float) -> np.ndarray:
            placed = np.full((len(items), *values.shape[1:]), fill, values.dtype)
            placed[positions] = values
            return placed

        old = code[: self.n_items]
        data = self.along("item", lambda values, fill: moved(values, old, fill), items)
        data = replace(
            data,
            axes=replace(data.axes, features=table.names, feature_levels=table.levels, basis=""),
            item=old[self.item],
            features=moved(table.values, code[row], np.nan),
            basis=None,
            design=None,
        )
        if n_without := np.sum(~data.has_features):
            notes.append(f"Found no features for {counted(n_without, 'item')}.")
        return data if (np.diff(old) > 0).all() else data.in_order()

    def with_design(self, recipe: Recipe = STANDARD) -> Self:
        """Fit a basis to the features, and set `design`. New items go through the same basis."""
        if self.features is None:
            raise InputError("These data have no features. Pass features= (--features).")
        if self.axes.basis == repr(recipe):
            return self
        if not isinstance(self.features, np.ndarray):
            raise InputError("Features cannot be prepared under jit. Pass model.prepared(data).")
        words = np.flatnonzero(self.axes.features.map(str).isin(self.axes.feature_levels))
        basis = Basis.fit(self.features, words, recipe)
        axes = replace(self.axes, basis=repr(recipe))
        return replace(self, axes=axes, basis=basis, design=basis.apply(self.features))

    def unanswered(self, table: Features) -> Self:
        """New items of which only features are known."""
        table.require_finite(gaps=self.has_workers or bool(np.isnan(self.features).any()))
        axes = replace(
            self.axes, items=table.items, features=table.names, feature_levels=table.levels
        )
        return replace(
            self.take(np.arange(0)),
            axes=axes,
            gold=np.full((len(table.items), *self.gold.shape[1:]), MISSING, self.gold.dtype),
            item_covariates={},
            kept={},
            features=table.values,
            notes=(),
        )

    def _align_features(self, new: Self) -> dict[str, Any]:
        """The feature fields of new items, under this basis."""
        if self.features is None:
            return dict.fromkeys(("features", "basis", "design"))
        values = np.full((new.n_items, len(self.axes.features)), np.nan)
        if new.features is not None:
            values = new.feature_rows.like(self.feature_rows)
        design = None if self.basis is None else self.basis.apply(values)
        return {"features": values, "basis": self.basis, "design": design}
