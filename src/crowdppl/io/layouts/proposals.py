"""Where a table lacks the columns that are sought: the options that its cells point to."""

import re
from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import pandas as pd

from crowdppl.data.names import MISSING, encode
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import (
    HEADINGS,
    PERSON,
    THINGS,
    VAGUE,
    Frame,
    Table,
    Wanted,
    comparable,
    has_word,
    is_named,
    matches,
    numbered,
)
from crowdppl.io.labels import listed
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.lists import nested_columns, sample
from crowdppl.io.layouts.wide_columns import wide_options
from crowdppl.io.times import are_times

MOST_COLUMNS = 40  # that are examined


def located(table: Table, wanted: Wanted, layout: Layout) -> list[int]:
    """As `table.locate`, with an error that says what to pass."""
    found = table.find(wanted)
    lacking = [role for role, positions in found.items() if not positions]
    if not lacking or any(wanted[role] is not HEADINGS.get(role) for role in lacking):
        return table.locate(wanted)
    known = {role: positions[0] for role, positions in found.items() if positions}
    remedy = _remedy(table, known, lacking, layout)
    raise InputError(
        f"No column {lacking[0]!r} in {table.name}, which has {examples(table.headings, 40)}. "
        + (remedy or f"Name the right one with {lacking[0]}= (--{lacking[0]}).")
    )


def _remedy(table: Table, known: dict[str, int], lacking: list[str], layout: Layout) -> str | None:
    if "worker" in lacking and not layout.has_tags:
        lists = {at: sample(table, at) for at in nested_columns(table)}
        short = [at for at, cells in lists.items() if _are_answers(cells)]
        if len(short) == 1:
            heading = table.headings[short[0]]
            return f"If {heading!r} lists several workers' answers, pass {advice(label=heading)}."
    if not layout.has_tags and (options := wide_options(table, layout)):
        what = "an item" if "worker" in options else "a worker"
        return f"If each column of answers is {what}, pass {advice(**options)}."
    if options := _roles(table, known, lacking):
        return f"If {_meaning(options)}, pass {advice(**options)}."
    if lacking == ["worker"] and not (layout.has_tags or table.named_columns(known.values())):
        return f"If the workers are not known, pass {advice(worker=False)}."
    return None


def _meaning(roles: dict[str, Any]) -> str:
    return ", ".join(f"the {role} is in {examples(listed(x))}" for role, x in roles.items())


def _are_answers(cells: list[Any]) -> bool:
    said = [x for cell in cells if isinstance(cell, list) for x in cell]
    are_plain = all(isinstance(x, str | int) for x in said)
    return are_plain and len(said) > len(cells) and 2 * len(set(said)) <= len(said)


class _Counts:
    """How many combinations of values some columns of a table have."""

    def __init__(self, table: Table, positions: list[int]) -> None:
        cells = table.cells(positions).set_axis(positions, axis=1)
        coded = {at: encode(comparable(x)) for at, x in cells.items()}
        self.times = [at for at, (_, names) in coded.items() if are_times(names)]
        codes = pd.DataFrame({at: code for at, (code, _) in coded.items()})
        self.codes = codes[(codes != MISSING).any(axis=1)]

    def of(self, *columns: int) -> int:
        return len(self.codes[list(columns)].drop_duplicates())

    def are_keys(self, item: Sequence[int], worker: int) -> bool:
        """Whether items would have several workers, who answer about once each."""
        n_pairs = self.of(*item, worker)
        return n_pairs >= max(0.9 * len(self.codes), 1.2 * self.of(*item), 1.2 * self.of(worker))


def _roles(table: Table, known: dict[str, int], lacking: list[str]) -> dict[str, Any]:
    """Columns for the lacking roles, as far as headings and cells point to them."""
    rest = table.named_columns(known.values())[:MOST_COLUMNS]
    counts = _Counts(table, [*known.values(), *rest])
    rest = [at for at in rest if at not in counts.times and counts.of(at) > 1]

    def named(words: str) -> list[int]:
        return [at for at in rest if has_word(table.headings[at], words)]

    item = [at for role, at in known.items() if role.startswith("item")]
    worker = known.get("worker", next(iter(named(PERSON)), None))
    if worker is None and len(table.named_columns()) <= 4:  # items outnumber workers, as a rule
        pairs = (
            [(item, y) for y in rest]
            if item
            else [([x], y) for x, y in permutations(rest, 2) if counts.of(x) > counts.of(y)]
        )
        if len(pairs := [pair for pair in pairs if counts.are_keys(*pair)]) == 1:
            ((item, worker),) = pairs
    if worker is None:
        return {}
    rest = [at for at in rest if at != worker]
    likely = [[at] for at in (*named("id"), *named(f"item task {THINGS}"), *rest)]
    likely += map(list, combinations(rest[:8], 2))
    if not (item := item or next((x for x in likely if counts.are_keys(x, worker)), [])):
        return {}
    few = [at for at in rest if 2 * counts.of(at) <= len(counts.codes)]
    differing = [at for at in few if counts.of(*item, at) > counts.of(*item)]
    chosen = {"item": item, "worker": [worker], "label": differing * (len(differing) == 1)}
    names = {role: [table.headings[at] for at in chosen[role]] for role in lacking if chosen[role]}
    return {role: own if len(own) > 1 else own[0] for role, own in names.items()}


def check_header(table: Table, layout: Layout) -> None:
    """Refuse a first row that is like the rows below it."""
    usual = [name for role in HEADINGS for name in (*HEADINGS[role], VAGUE[role])]
    named = [x for x in table.headings[:MOST_COLUMNS] if is_named(x)]
    counting = numbered(len(named) + 1)
    if matches(table.headings, usual) or named in (counting[:-1], ["0", *counting[:-2]]):
        return
    positions = table.named_columns()[:MOST_COLUMNS]
    start = table.head(positions).apply(comparable).set_axis(range(len(named)), axis=1)
    start = start[(start != pd.Series(named)).any(axis=1)]  # without copies of a header

    def shape(text: str) -> str:
        return re.sub(r"\d+", "0", text)

    recurs = [name in set(start[at]) for at, name in enumerate(named)]
    is_like = [
        x or ("0" in shape(name) and shape(name) in set(map(shape, start[at])))
        for at, (name, x) in enumerate(zip(named, recurs, strict=True))
    ]
    if any(recurs) and 2 * sum(is_like) >= len(named):
        raise _first_row_is_data(table)


def _first_row_is_data(table: Table) -> InputError:
    cells = table.cells(range(len(table.headings)))
    headless = Frame(cells.set_axis(numbered(cells.shape[1]), axis=1), table.name)
    options = wide_options(headless, Layout()) or _roles(headless, {}, list(HEADINGS))
    meaning = "each column of answers is a worker" if "wide" in options else _meaning(options)
    return InputError(
        f"The first row of {table.name} looks like data, not a header: "
        f"{examples(table.headings, 8)}. Without a header, the columns are named 1, 2 and so on. "
        f"{f'If {meaning}, pass' if options else 'Pass'} {advice(header=False, **options)}. "
        "Only if that row is a header, insist with header=True."
    )
