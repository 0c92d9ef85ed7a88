"""Which columns of a wide table hold answers, and whether it is a wide table at all."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.names import as_numbers, bare, encode, of_one_kind
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import (
    HEADINGS,
    PEOPLE,
    PERSON,
    TRUTH_HEADINGS,
    VAGUE,
    Frame,
    Table,
    comparable,
    has_word,
    is_filled,
    is_named,
    matches,
)
from crowdppl.io.labels import MAX_CLASSES, listed
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.times import are_times

COUNT_HEADINGS = ("count", "counts", "frequency", "freq", "n_items")
NO_WORKERS = (
    *TRUTH_HEADINGS,
    *("reference", "reference_label", "expected", "expected_label", "answer_key", "correct"),
    *("final", "final_label", "majority", "majority_vote", "consensus", "adjudicated"),
    *("note", "notes", "comment", "comments", "remarks"),
)
RESPONDENTS = f"worker {PEOPLE} respondent email timestamp"
FEWEST_TO_TELL_ODD = 8  # rows, from which a column can be unlike the others
FEWEST_TO_TELL_CODES = 20  # rows, from which numbered items and workers differ from ratings


class Columns(NamedTuple):
    """The positions of a wide table's columns."""

    key: int | None  # which names the rows
    count: int | None  # type: ignore[assignment]
    answers: list[int]
    apart: list[int]  # those of the `answers` whose values the others seldom have


def filled_rows(table: Table) -> pd.DataFrame:
    positions = range(len(table.headings))
    cells = table.cells(positions).set_axis(positions, axis=1)
    return cells if isinstance(table, Frame) else cells[is_filled(cells).any(axis=1)]


def wide_options(table: Table, layout: Layout) -> dict[str, Any] | None:
    """The options under which a table that was not taken for wide would be a sound one."""
    if any(x is not None for x in (layout.label, layout.question, layout.wide)):
        return None
    cells = filled_rows(table)
    people = (x for x in table.headings if has_word(x, RESPONDENTS) or x == layout.worker)
    keys = (
        x
        for x in people
        if has_word(x, "timestamp") or could_name_rows(cells[table.headings.index(x)])
    )
    worker = None if table.find(layout.items).get("item") else next(keys, None)
    columns = wide_columns(
        table, cells, Layout(layout.item if worker is None else None, worker), []
    )
    sound = [at for at in columns.answers if at not in columns.apart]
    # The columns that stand apart may be the item and the worker of a long table.
    has_people = any(has_word(table.headings[at], PERSON) for at in columns.apart)
    if worker is None and columns.apart and (columns.key is None or has_people):
        return None
    if not (sound and is_wide(cells, columns._replace(answers=sound))):
        return None
    wide = [table.headings[at] for at in sound] if columns.apart else True
    return {"wide": wide} if worker is None else {"wide": wide, "worker": worker}


def wide_columns(table: Table, cells: pd.DataFrame, layout: Layout, besides: list[int]) -> Columns:
    """Which columns hold answers: those listed, or else all but the remarks."""
    key, count = _key_and_count(table, cells, layout)
    others = [at for name in NO_WORKERS for at in matches(table.headings, [name])]
    rest = table.named_columns([key, count, *besides, *others])
    if not (len(cells) and rest):
        return Columns(key, count, [], [])
    said = {at: comparable(cells[at][is_filled(cells[at])]) for at in rest}
    if isinstance(wide := layout.wide, list):
        inexact = {f"worker {name}": (name,) for name in wide if name not in table.headings}
        given = [*np.flatnonzero(pd.Series(table.headings).isin(wide)), *table.locate(inexact)]
        apart = sorted(set(rest) - set(given))
    else:
        apart = [at for at, share in _overlap(said).items() if share < 0.5]
    if key is None and not index_names_rows(table, cells):
        # Row numbers can overlap with ratings, so the first column need not stand apart.
        may_be_first = not isinstance(wide, list) and 0 in rest and len(cells) > 3
        candidates = apart + [0] * (may_be_first or not is_named(table.headings[0]))
        candidates = (
            sorted(candidates) if may_be_first and len(cells) >= FEWEST_TO_TELL_ODD else candidates
        )
        key = (
            0
            if has_word(table.headings[0], "timestamp")
            else next((at for at in candidates if could_name_rows(cells[at])), None)
        )
    if isinstance(wide, list):
        return Columns(key, count, [at for at in given if at != key], [])
    said = {at: column for at, column in said.items() if at != key}
    overlap = _overlap(said) if said else {}
    apart = [at for at in said if overlap[at] < 0.5]
    remarks = [at for at in apart if not overlap[at] and _is_remark(said[at], len(cells))]
    answers = [at for at in said if at not in remarks or apart == list(said)]
    return Columns(key, count, answers, [at for at in apart if at in answers])


def refuse_doubts(table: Table, cells: pd.DataFrame, columns: Columns, layout: Layout) -> None:
    """Columns that are unlike the others may be measurements, names or a reference label."""
    if len(cells) <= 3:
        return
    filled, words = is_filled(cells[columns.answers]).mean(), _words(cells[columns.answers])
    alike = {x for at, own in words.items() if at not in columns.apart for x in own}
    odd = [at for at in columns.apart if alike and filled[at] > 0.5 and len(words[at] - alike) > 1]
    why = "has other values than the rest"
    if layout.wide is None and not odd and len(cells) >= FEWEST_TO_TELL_ODD:
        stems = pd.Series({at: re.sub(r"\d+$", "#", str(table.headings[at])) for at in words})
        lone = stems.index[~stems.duplicated(keep=False)]  # beside "coder 1" and "coder 2"
        usual = {x for at, own in words.items() if at not in lone for x in own}
        odd = [at for at in lone if usual and len(words[at] - usual) > 1]
        if not odd and len(words) > 3 and list(filled[filled > 0.6]) == [1]:
            odd = [at for at in lone if filled[at] == 1]
            why = "is the only one without gaps, as a reference label is"
    if odd and len(sound := [table.headings[at] for at in words if at not in odd]) > 1:
        options = {} if layout.worker is None else {"worker": layout.worker}
        raise InputError(
            f"Column {examples(table.headings[at] for at in odd)} of {table.name} {why}. To leave "
            f"it out, pass {advice(wide=sound, **options)}. If it holds answers, list it too."
        )
    shared = [own for at, own in words.items() if at not in columns.apart and len(own) > 1]
    if shared and not _are_linked(shared):
        raise InputError(
            f"The columns of {table.name} fall into groups that have different values, such as "
            "labels and confidences. List those that answer one question with wide=."
        )


def check_guessed_item(
    table: Table, cells: pd.DataFrame, columns: Columns, notes: list[str]
) -> None:
    heading, names = table.headings[columns.key or 0], pd.Index(cells[columns.key])
    if not is_named(heading) or matches([heading], (*HEADINGS["item"], VAGUE["item"])):
        return
    if has_word(heading, RESPONDENTS) or (are_times(names) and ":" in str(names[0])):
        raise InputError(
            f"Column {heading!r} of {table.name} names the rows as a survey would. If each row "
            f"is one person's answers, pass {advice(wide=True, worker=heading)}. If the rows are "
            "the items, name that column with item=."
        )
    if as_numbers(names) is not None:
        if columns.key and columns.count is None:
            raise InputError(
                f"Column {heading!r} of {table.name} may count items or name them. Pass it as "
                "count= (--count) or as item= (--item)."
            )
        notes.append(f"Read column {heading!r} as the items' names.")


def _key_and_count(
    table: Table, cells: pd.DataFrame, layout: Layout
) -> tuple[int | None, int | None]:
    def position(role: str, given: Hashable | None, usual: Sequence[Any]) -> int | None:
        names = usual if given is None else (given,)
        is_there = given is not None or matches(table.headings, names)
        return table.locate({role: names})[0] if is_there else None

    if layout.names_workers:
        return position("worker", layout.worker, ()), position("count", layout.count, ())
    key = position("item", next(iter(listed(layout.item)), None), HEADINGS["item"])
    # "N" may be a worker's initial, but then items have names.
    short = ("n",) if "n" in table.headings or key is None else ()
    count = position("count", layout.count, (*COUNT_HEADINGS, *short))
    is_guess = layout.count is None and count is not None
    if is_guess and pd.to_numeric(cells[count], errors="coerce").isna().all():
        return key, None
    return key, count


def index_names_rows(table: Table, cells: pd.DataFrame) -> bool:
    return isinstance(table, Frame) and not cells.index.equals(pd.RangeIndex(len(cells)))


def could_name_rows(column: pd.Series) -> bool:
    return bool(is_filled(column).all()) and comparable(column).is_unique


def end_to_end(columns: list[pd.Series]) -> pd.Series:
    """Columns end to end. Whole numbers that gaps made floats are whole again."""
    stacked = of_one_kind(pd.concat([x for x in columns if len(x)] or columns, ignore_index=True))
    is_whole = stacked.dtype.kind == "f" and (stacked.abs() < 2**53).all()
    return stacked.astype(int) if is_whole and not (stacked % 1).any() else stacked


def _overlap(said: dict[int, pd.Series]) -> dict[int, float]:
    """The share of each column's cells whose value occurs in another column too."""
    codes, values = pd.factorize(end_to_end(list(said.values())))
    if len(values) <= 5 * MAX_CLASSES:  # more are no labels, however they are spelled
        codes = pd.factorize(values.map(bare))[0][codes]
    parts = np.split(codes, np.cumsum([len(column) for column in said.values()])[:-1])
    n_columns = np.bincount(np.concatenate([np.unique(part) for part in parts]))
    shares = [np.mean(n_columns[part] > 1) if len(part) else 1.0 for part in parts]
    return dict(zip(said, shares, strict=True))


def _words(cells: pd.DataFrame) -> dict[int, set[str]]:
    return {at: set(map(bare, comparable(x[is_filled(x)]).unique())) for at, x in cells.items()}


def _are_linked(words: Iterable[set[str]]) -> bool:
    """Whether columns have one vocabulary, and not, say, one of names and one of labels."""
    known, *waiting = [x for x in words if x]
    while joining := [x for x in waiting if x & known]:
        known, waiting = known.union(*joining), [x for x in waiting if not x & known]
    return not waiting


def _is_remark(column: pd.Series, n_rows: int) -> bool:
    """Whether a column is like an item's text, a comment or a constant."""
    n_values = column.nunique()
    return n_values > 0.8 * len(column) or (n_values == 1 and len(column) == n_rows)


def is_wide(cells: pd.DataFrame, columns: Columns) -> bool:
    """Whether these columns can only be workers' answers, and not a long table or features."""
    item_at, count_at, workers, apart = columns
    filled = is_filled(cells[workers])
    if (
        sum(at not in apart and filled[at].any() for at in workers) < 2
        or any(at in apart and filled[at].mean() > 0.5 for at in workers)
        or not _are_linked(_words(cells[[at for at in workers if at not in apart]]).values())
        or (item_at is not None and not _are_keys(comparable(cells[item_at])))
    ):
        return False
    full = [encode(comparable(cells[at])) for at in workers if filled[at].all()]
    numbers = [x[codes] for codes, names in full if (x := as_numbers(names)) is not None]
    if len(numbers) < max(len(full), 2):
        return True
    are_measures = any((x % 1).any() and len(np.unique(x)) > 20 for x in numbers)
    totals = np.sum(numbers, axis=0)
    are_votes = len(numbers) == len(workers) and len(cells) > 2 and np.allclose(totals, totals[0])
    # Counts of votes by class compete for an item, where workers' ratings go together.
    if len(numbers) == len(workers) and count_at is None and np.min(numbers) == 0:
        are_votes |= np.max(numbers) > 1 and totals.var() < np.var(numbers, axis=1).sum()
    can_tell = len(cells) >= FEWEST_TO_TELL_CODES or item_at is None
    if count_at is not None:  # patterns all differ, so two of their columns may tell them apart
        can_tell = len(cells) >= FEWEST_TO_TELL_CODES and len(workers) == 3
    return not (are_measures or are_votes or (can_tell and has_key_pair(numbers)))


def _are_keys(names: pd.Series) -> bool:
    return names.is_unique or are_times(pd.Index(names))  # two people may finish in one second


def has_key_pair(columns: Sequence[np.ndarray]) -> bool:
    """Whether two columns of numbers tell the rows apart, as items and workers do."""
    return any(
        len(np.unique(np.column_stack(pair), axis=0)) > 0.8 * len(pair[0])
        and np.mean(pair[0] == pair[1]) <= 0.5
        for pair in combinations(columns[:4], 2)
    )
