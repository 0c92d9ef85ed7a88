"""Several tables as one, each in its own format and with its own headings."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from crowdppl.data.names import of_one_kind
from crowdppl.data.text import as_str
from crowdppl.errors import InputError, examples
from crowdppl.io.arrow import as_text
from crowdppl.io.columns import HEADINGS, Table, matches
from crowdppl.io.labels import listed
from crowdppl.io.layouts.exports import export_in
from crowdppl.io.work import QUESTION_HEADINGS, Work

COLUMN_OPTIONS = ("item", "worker", "label", "question", "wide", "count", "tag", "value")


def unusable(table: Table, options: Mapping[str, Any]) -> set[str]:
    """The options that speak of columns which this table does not have."""
    is_export = export_in(table) is not None

    def applies(option: str, value: Any) -> bool:
        if option == "wide":
            return not (is_export or matches(table.headings, HEADINGS["worker"]))
        names = QUESTION_HEADINGS if option == "question" else listed(value)
        picks_question = is_export and option in {"label", "tag", "question"}
        return picks_question or bool(matches(table.headings, names))

    given = {name: x for name in COLUMN_OPTIONS if (x := options.get(name)) is not None}
    return {name for name, value in given.items() if not applies(name, value)}


def meant_for_others(tables: Sequence[Table], options: Mapping[str, Any]) -> list[dict[str, None]]:
    """For each table, the options to unset. One that suits no table stays, and gets its error."""
    each = [unusable(table, options) for table in tables]
    return [dict.fromkeys(names - set.intersection(*each)) for names in each]


def joined(parts: Sequence[Work], tables: Sequence[Table]) -> Work:
    """The work of several tables, in their order. Rows are indexed by table and row."""
    if len(parts) == 1:
        return parts[0]
    _check_questions(parts, tables)
    _check_subjects(parts, tables)
    filled = [
        (table.name, part.rows.set_axis(part.rows.index.to_flat_index()))
        for table, part in zip(tables, parts, strict=True)
    ]
    for role in {"item", "worker", "label"}.intersection(*(rows for _, rows in filled)):
        if len({rows[role].dtype for _, rows in filled}) > 1:
            for _, rows in filled:
                rows[role] = as_text(rows[role])
    rows = pd.concat([rows for _, rows in filled], keys=[name for name, _ in filled])
    for role in {"item", "worker", "label", "tag"}.intersection(rows):
        rows[role] = of_one_kind(rows[role])
    items = [part.items for part in parts if part.items is not None]
    gold = [part.gold for part in parts if part.gold is not None]
    roles = dict.fromkeys(role for part in parts for role in part.headings)
    return Work(
        rows,
        pd.concat(items) if items else None,
        pd.concat(gold) if gold else None,
        {role: [name for part in parts for name in part.headings.get(role, ())] for role in roles},
        {name: value for part in parts for name, value in part.reader.items()},
    )


def _check_questions(parts: Sequence[Work], tables: Sequence[Table]) -> None:
    asked: dict[str, tuple[Table, Any]] = {}
    for table, part in zip(tables, parts, strict=True):
        if (export := export_in(table)) and (names := part.headings.get("label")):
            first, question = asked.setdefault(export.platform.name, (table, names[0]))
            if question != names[0]:
                raise InputError(
                    f"{first.name} asks {question!r} and {table.name} asks {names[0]!r}. "
                    "Fit each question on its own, or rename one column if they are the same."
                )


def _check_subjects(parts: Sequence[Work], tables: Sequence[Table]) -> None:
    """Refuse exports of different projects that give one id to different things."""
    exports = [
        (table.name, subjects[~subjects.index.duplicated()].apply(as_str))
        for table, part in zip(tables, parts, strict=True)
        if (subjects := part.subjects) is not None and subjects.shape[1]
    ]
    for (name, subjects), (other_name, others) in combinations(exports, 2):
        one, other = subjects.align(others, join="inner")
        differ = ((one != other) & (one != "") & (other != "")).any(axis=1) | one.columns.empty
        if differ.any():
            raise InputError(
                f"{name} and {other_name} have different data under the task id "
                f"{examples(one.index[differ], 3)}. Pass a column that names the items as item= "
                f"(--item), such as {examples(subjects.columns, 3)}, or 'id' if they are the same."
            )
