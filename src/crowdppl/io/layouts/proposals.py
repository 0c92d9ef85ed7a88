"""Where a table lacks the columns that are sought: the options that its cells point to."""

import re
from itertools import combinations
from typing import Any

import pandas as pd

from crowdppl.data.names import encode
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import (
    HEADINGS,
    PEOPLE,
    THINGS,
    VAGUE,
    Frame,
    Table,
    Wanted,
    comparable,
    has_word,
    is_filled,
    is_named,
    matches,
    numbered,
)
from crowdppl.io.labels import listed
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.lists import nested_columns, sample
from crowdppl.io.layouts.wide import wide_options
from crowdppl.io.times import are_times

WORDS = {
    "item": f"item task id ids {THINGS}",
    "worker": f"worker {PEOPLE} user username person participant respondent turker volunteer",
}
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
    return None


def _meaning(roles: dict[str, Any]) -> str:
    return ", ".join(f"the {role} is in {examples(listed(x))}" for role, x in roles.items())


def _are_answers(cells: list[Any]) -> bool:
    said = [x for cell in cells if isinstance(cell, list) for x in cell]
    are_plain = all(isinstance(x, str | int) for x in said)
    return are_plain and len(said) > len(cells) and 2 * len(set(said)) <= len(said)


def _roles(table: Table, known: dict[str, int], lacking: list[str]) -> dict[str, Any] | None:
    """Columns for the lacking roles, under which each item has several workers, once each."""
    rest = table.named_columns(known.values())[:MOST_COLUMNS]
    cells = table.cells(positions := [*known.values(), *rest])
    cells = cells[is_filled(cells).any(axis=1).to_numpy()]
    coded = {at: encode(comparable(x)) for at, (_, x) in zip(positions, cells.items(), strict=True)}
    codes = pd.DataFrame({at: code for at, (code, _) in coded.items()})
    rest = [at for at in rest if not are_times(coded[at][1])]
    chosen = {role: [at] for role, at in known.items()}

    def distinct(columns: list[int]) -> int:
        return len(codes[columns].drop_duplicates())

    def named(role: str) -> list[int]:
        return [
            at
            for at in rest
            if has_word(table.headings[at], WORDS[role])
            or matches([table.headings[at]], [VAGUE[role]])
        ]

    if len(positions) == 3 and len(rest) == len(lacking):  # there are fewest labels and most items
        by_size = sorted(
            rest,
            key=lambda at: (
                (at in named("worker")) + 2 * (at in named("item")) + distinct([at]) / len(codes)
            ),
        )
        chosen |= {
            x: [at]
            for x, at in zip(
                [x for x in ("label", "worker", "item") if x in lacking], by_size, strict=True
            )
        }
    people = [at for at in named("worker") if distinct([at]) > 1]
    if "worker" not in chosen and people:
        chosen["worker"] = people[:1]
    if "worker" not in chosen:
        return None

    def is_item(columns: list[int]) -> bool:
        n_pairs = distinct([*columns, *chosen["worker"]])
        return n_pairs >= 0.9 * len(codes) and 1.2 * distinct(columns) <= n_pairs

    rest = [at for at in rest if [at] not in chosen.values()]
    if not any(role.startswith("item") for role in chosen):
        ones = ([at] for at in [*named("item"), *rest])
        chosen["item"] = next(filter(is_item, [*ones, *map(list, combinations(rest[:8], 2))]), [])
    item = [at for role, own in chosen.items() if role.startswith("item") for at in own]
    is_named_worker = "worker" in known or chosen["worker"][0] in people
    if not item or (("item" in lacking or not is_named_worker) and not is_item(item)):
        return None
    if "label" in lacking and "label" not in chosen:
        differing = [
            at
            for at in rest
            if distinct(item) < distinct([*item, at]) and 2 * distinct([at]) <= len(codes)
        ]
        chosen["label"] = differing if len(differing) == 1 else []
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
    options = wide_options(headless, Layout()) or _roles(headless, {}, list(HEADINGS)) or {}
    meaning = "each column of answers is a worker" if "wide" in options else _meaning(options)
    return InputError(
        f"The first row of {table.name} looks like data, not a header: "
        f"{examples(table.headings, 8)}. Without a header, the columns are named 1, 2 and so on. "
        f"{f'If {meaning}, pass' if options else 'Pass'} {advice(header=False, **options)}. "
        "Only if that row is a header, insist with header=True."
    )
