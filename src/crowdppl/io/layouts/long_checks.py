"""Signs that a table with a row an answer is not what its headings say."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, as_numbers, bare, encode
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.arrow import is_among, is_text
from crowdppl.io.columns import (
    HEADINGS,
    TRUTH_HEADINGS,
    Frame,
    Table,
    Wanted,
    comparable,
    has_word,
    is_filled,
    matches,
    numbered,
)
from crowdppl.io.layouts.edge_rows import refuse_edge_rows
from crowdppl.io.reals import TOTALS
from crowdppl.io.times import are_times
from crowdppl.io.work import row_at

# Words in the headings of columns that number the same thing asked again, or different things.
OCCASIONS = """run repeat rep repetition replicate seed sample draw trial round attempt pass
    iteration epoch session wave occasion order time timestamp date day week temperature batch"""
PARTS = """item example image photo document doc instance subject object unit text turn sentence
    segment model system criterion"""
FEW_NAMES, FEWEST_REPEATED = 30, 3


def check_long(
    table: Table, rows: pd.DataFrame, used: Mapping[str, int], wanted: Wanted, notes: list[str]
) -> None:
    """`used` has the position of each role's column."""
    _refuse_other_rows(table, rows.iloc[:, : len(wanted)])
    if not isinstance(table, Frame):
        refuse_edge_rows(
            table.name, rows.iloc[:, 0], [rows[[x]] for x in ("worker", "label") if x in wanted]
        )
    rest = table.named_columns(used.values())
    headings = [table.headings[at] for at in rest]
    for role in (x for x in ("item", "label") if wanted.get(x) is HEADINGS[x]):
        rivals = [rest[at] for at in matches(headings, HEADINGS[role])]
        if role == "item" and _is_constant(rows.iloc[:500, 0]):
            rivals += [
                at
                for at in rest
                if has_word(table.headings[at], PARTS) and not _is_constant(table.column(at))
            ]
        if rivals and (fault := _fault(rows, role)):
            rival = table.headings[rivals[0]]
            raise InputError(
                f"Column {table.headings[used[role]]!r} of {table.name} {fault}, so the {role} may "
                f"be {rival!r}. If so, pass {advice(**{role: rival})}."
            )
    if "label" in wanted and (truth := matches(headings, TRUTH_HEADINGS)):
        notes.append(
            f"Did not read column {headings[truth[0]]!r}. To use it, pass this table as gold."
        )


def _is_constant(column: pd.Series) -> bool:
    return len(encode(comparable(column))[1]) <= 1


def refuse_pooled_items(
    table: Table, used: Sequence[int], n_levels: int, taken: np.ndarray | slice
) -> None:
    """Refuse answers that are mostly repeats, where another column tells them apart.

    `used` begins with the columns of the item and the worker.
    """
    rest = table.named_columns(used)
    cells = table.cells([*used[: n_levels + 1], *rest]).iloc[taken]
    codes, names = zip(*(encode(comparable(x)) for _, x in cells.items()), strict=True)
    item, worker = _groups(*codes[:n_levels]), codes[n_levels]
    pair = _groups(item, worker)
    size = np.bincount(pair[worker != MISSING], minlength=pair.max() + 1)
    if 2 * size[size > 1].sum() <= size.sum() or np.sum(size > 1) < FEWEST_REPEATED:
        return
    others = list(zip(rest, codes[n_levels + 1 :], names[n_levels + 1 :], strict=True))
    occasions = {at: code for at, code, own in others if _tells_occasions(table.headings[at], own)}
    # Things that each have a different number of runs still come equally often in one run.
    runs = [x for at, x in occasions.items() if has_word(table.headings[at], OCCASIONS)]
    telling = []
    for at, code, own in others:
        is_few = len(own) <= FEW_NAMES
        # What was shown goes to several workers. Their remarks, and the ids of their work, do not.
        shown = code if is_few else _groups(item, code)
        is_shared = _groups(shown, worker).max() + 1 >= 1.5 * (_groups(shown).max() + 1)
        if at in occasions or not (is_shared or (is_few and len(names[n_levels]) == 1)):
            continue
        if any(_is_balanced(x, code) for x in [pair, *(_groups(pair, run) for run in runs)]):
            telling.append((-_groups(pair, code).max(), len(own), at, own))
    if telling:
        *_, at, own = min(telling, key=lambda x: x[:3])
        keys = [key for key, own in zip(used[:n_levels], names, strict=False) if len(own) > 1]
        levels, heading = [table.headings[key] for key in sorted([*keys, at])], table.headings[at]
        raise InputError(
            f"Most answers in {table.name} are repeats by one worker on one item, and column "
            f"{heading!r} tells them apart ({examples(own, 3)}). If those are different items, "
            f"pass {advice(item=levels if keys else heading)}. Only if they are "
            "the same thing asked again, say how repeats count with repeats=."
        )


def _tells_occasions(heading: object, names: pd.Index) -> bool:
    """Whether a column is like a time or a run's number."""
    if are_times(names) or all(has_word(name, OCCASIONS) for name in names[:3]):
        return True
    if len(names) > FEW_NAMES:
        return has_word(heading, OCCASIONS) and not has_word(heading, "id")
    is_count = as_numbers(names) is not None and not has_word(heading, f"{PARTS} id")
    return is_count or has_word(heading, OCCASIONS)


def _groups(*codes: np.ndarray) -> np.ndarray:
    """Number the combinations of some codes from 0."""
    group = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        group = pd.factorize(group * (int(code.max()) + 2) + code)[0]
    return group


def _is_balanced(pair: np.ndarray, code: np.ndarray) -> bool:
    """Whether repeats take several values equally often, as by design and not by chance."""
    cell, size = _groups(pair, code), np.bincount(pair)
    fewest, most = pd.Series(np.bincount(cell)[cell]).groupby(pair).agg(["min", "max"]).to_numpy().T
    is_even = ((fewest == most) & (most < size))[size > 1]
    return bool(2 * size[size > 1].sum() > size.sum() and is_even.mean() >= 0.9)


def _fault(rows: pd.DataFrame, role: str) -> str | None:
    item, items = encode(rows.iloc[:, 0])
    if role == "item":
        return "never changes" if len(items) == 1 < len(rows) and MISSING not in item else None
    said = comparable(rows[role])
    label, of_item = encode(said)[0], np.zeros(len(items) + 1, np.int32)
    of_item[item] = label
    is_constant = len(rows) - len(items) >= 10 and (of_item[item] == label).all()
    return "is the same for every worker on an item" if is_constant else None


def _refuse_other_rows(table: Table, rows: pd.DataFrame) -> None:
    """A second header in another order, or a last row of totals."""
    if not is_text(items := rows.iloc[:, 0]):
        return
    headings = [str(table.headings[at]) for at in table.named_columns()]
    if headings == numbered(len(headings)):  # as any row of small numbers might be
        headings = []
    if (is_header := is_among(items, headings)).any():
        is_header[is_header] = rows[is_header].astype("str").isin(headings).all(axis=1)
    if is_header.any():
        raise InputError(
            f"{row_at(rows.index, is_header)} of {table.name} is another header, with the "
            "columns in another order. Pass the files separately."
        )
    last = items.iloc[-50:]
    for name in last[is_filled(last)][-1:]:
        if bare(name) in TOTALS and is_among(items, [name]).sum() == 1:
            raise InputError(f"The last row of {table.name} is a total. Remove it.")
