"""Groups of items, and which means and differences of means are wanted of them."""

from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.base import Data
from crowdppl.data.names import MISSING, encode, lookup
from crowdppl.errors import InputError, choices, counted, examples

type Grouping = pd.Series | Mapping | Hashable

MOST_CONTRASTED = 100  # groups


class Targets(NamedTuple):
    """Each target is one weighted mean over some items of a group, or the difference of two."""

    group: np.ndarray  # (item,) or MISSING
    means: sparse.csr_array  # (mean, item) weights that sum to 1
    signs: sparse.csr_array  # (target, mean) 1 or -1
    names: pd.Index  # (target,)
    unit: np.ndarray | None = None  # (item,) such as a prompt, whose items are not independent

    @property
    def are_contrasts(self) -> bool:
        return bool(self.signs.min() < 0)

    def paired(self, values: sparse.csr_array) -> np.ndarray:
        """What pairing adds to each target's variance, given each (mean, item)'s influence."""
        if self.unit is None:
            return np.zeros(len(self.names))
        signed = self.signs @ values
        by_unit = signed @ members(self.unit).T
        return by_unit.power(2).sum(axis=1) - signed.power(2).sum(axis=1)


def members(code: np.ndarray) -> sparse.csr_array:
    """1 at (code, item)."""
    items = np.flatnonzero(code != MISSING)
    shape = code.max() + 1, len(code)
    return sparse.csr_array((np.ones(len(items)), (code[items], items)), shape)


def codes_of(data: Data, given: Grouping, option: str) -> tuple[np.ndarray, pd.Index]:
    """Each item's code, and the names. An item with an empty cell has none."""
    if isinstance(given, pd.Series | Mapping):
        column = pd.Series(given)
        item = data.match_items(column.index, f"{option}=", None)
        code, names = encode(column[item != MISSING])
        item, codes = item[item != MISSING], np.full(data.n_items, MISSING)
        codes[item] = code
        if (torn := item[codes[item] != code]).size:
            raise InputError(f"{option} gives two values to {examples(data.items[torn])}.")
    else:
        levels = data.item_columns(np.arange(data.n_items))
        columns = (levels if len(levels) > 1 else {}) | dict(data.kept)
        if not isinstance(given, Hashable):
            raise InputError(f"{option} takes a Series indexed by item, or a column's name.")
        if (at := lookup(pd.Index(list(columns)), [given], any_case=True)[0]) == MISSING:
            known = choices(given, map(str, columns)) if columns else ""
            raise InputError(
                f"The items have no level or kept column {given!r}. Read it with keep= (--keep), "
                f"or pass a Series indexed by item. {known}"
            )
        name = list(columns)[at]
        codes, names = encode(column := pd.Series(columns[name], name=name))
    if not len(names):
        raise InputError(f"{option} is empty for every item.")
    is_usable = isinstance(column.name, str) and column.name not in {"class", "tag", "item"}
    return codes, names.rename(column.name if is_usable else "group")


def each_group(data: Data, by: Grouping | None) -> Targets:
    """The mean of each group, or of all the items."""
    everything = np.zeros(data.n_items, int), pd.Index(["all"], name="group")
    group, names = everything if by is None else codes_of(data, by, "by")
    signs = sparse.eye_array(len(names), format="csr")
    return Targets(group, _normalised(members(group)), signs, names)


def each_pair(data: Data, by: Grouping, within: Grouping | None) -> Targets:
    """The first group's mean minus the second's; with `within`, over the units that both have."""
    group, means, _, names, _ = each_group(data, by)
    if not 2 <= len(names) <= MOST_CONTRASTED:
        raise InputError(
            f"Contrasts take 2 to {MOST_CONTRASTED} groups, and by gives "
            f"{counted(len(names), 'group')}: {examples(names, 3)}."
        )
    pairs, unit = np.array(list(combinations(range(len(names)), 2))), None
    sides = pairs
    if within is not None:
        unit, _ = codes_of(data, within, "within")
        pairs, means = _on_shared_units(group, unit, pairs)
        sides = np.arange(pairs.size).reshape(-1, 2)
    entries = np.tile([1.0, -1.0], len(pairs)), sides.ravel(), 2 * np.arange(len(pairs) + 1)
    index = pd.MultiIndex.from_arrays([names[x] for x in pairs.T], names=["first", "second"])
    return Targets(group, means, sparse.csr_array(entries), index, unit)


def _on_shared_units(
    group: np.ndarray, unit: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """The pairs that share any unit, and two means for each, in which every unit counts once."""
    in_group, in_unit = members(group), members(unit)
    inverse = (in_group @ in_unit.T).power(-1.0)  # 1 / items, as (group, unit)
    pairs = pairs[(inverse @ inverse.T)[pairs[:, 0], pairs[:, 1]] > 0]
    if not len(pairs):
        raise InputError("No two groups share a value of within, so no items can be paired.")
    own, other = pairs.ravel(), pairs[:, ::-1].ravel()
    shared = inverse[own].multiply(inverse[other] > 0)
    weights = sparse.vstack(
        [(shared[[at]] @ in_unit).multiply(in_group[[x]]) for at, x in enumerate(own)]
    )
    return pairs, _normalised(weights)


def _normalised(weights: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)
