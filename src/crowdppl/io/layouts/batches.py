"""Several tables as one, each in its own format and with its own headings."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from pathlib import PurePath
from typing import Any

import pandas as pd

from crowdppl.data.names import of_one_kind
from crowdppl.data.text import as_str
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.arrow import as_text
from crowdppl.io.columns import HEADINGS, Frame, Table, find_heading, is_filled, matches
from crowdppl.io.formats.delimited import Text
from crowdppl.io.formats.tables import Document, Sources, documents, several
from crowdppl.io.formats.workbooks import Workbook
from crowdppl.io.labels import listed
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.lists import naming_column
from crowdppl.io.layouts.matrices import is_matrix, matrix_table
from crowdppl.io.layouts.platforms import FILE, FOLDER, SHEET, platform_of
from crowdppl.io.layouts.proposals import check_header
from crowdppl.io.work import QUESTION_HEADINGS, Work

COLUMN_OPTIONS = ("item", "worker", "label", "question", "wide", "count", "tag", "value", "time")


def tables_in(source: Sources, layout: Layout) -> list[tuple[Table, Layout]]:
    """Each table of a source, with those of the options that are meant for it."""
    parts = [table for part in several(source) for table in _opened(part, layout)]
    tables = [table for table, _ in parts]
    if origins := _origins(tables[0], layout):
        table = _stacked(tables, origins)
        if layout.item is None and not (platform_of(table) or layout.wide):
            within = table.headings.index(origins[0])
            layout = layout._replace(item=naming_column(table, [within], origins[0]))
        return [(table, layout)]
    unset = meant_for_others(tables, layout._asdict())
    return [(table, own._replace(**x)) for (table, own), x in zip(parts, unset, strict=True)]


def _opened(source: Any, layout: Layout) -> Iterator[tuple[Table, Layout]]:
    if is_matrix(source):
        table = matrix_table(source)
        workers = layout.wide if isinstance(layout.wide, list) else table.headings
        yield table, layout._replace(wide=workers)
        return
    for document in documents(source, layout.encoding):
        sheets: Sequence[Document] = [document]
        if isinstance(document, Workbook) and SHEET in layout.named:
            sheets = document.by_sheet()
        for sheet in sheets:
            table = sheet.opened(layout.columns, layout.header is not False)
            if layout.header is None and isinstance(sheet, Text | Workbook):
                check_header(table, layout)
            yield table, layout


def _origins(table: Table, layout: Layout) -> list[str]:
    """Which of `file`, `folder` and `sheet` are needed as columns, and are none."""
    names = [layout.worker, *listed(layout.item), *layout.keep]
    if (platform := platform_of(table)) and not layout.wide:
        names += [platform.item] * (layout.item is None)
        if layout.worker is None and platform.worker[-1:] in ([FILE], [FOLDER]):
            own = table.head([at for x in platform.worker for at in matches(table.headings, [x])])
            names += [platform.worker[-1]] * (own.empty or not is_filled(own).any(axis=None))
    return [x for x in (FILE, FOLDER, SHEET) if x in names and not matches(table.headings, [x])]


def _stacked(tables: Sequence[Table], origins: list[str]) -> Table:
    """The tables end to end, under the first one's headings, with columns for where each is."""
    frames: list[pd.DataFrame] = []
    for table in tables:
        path = PurePath(table.name.rpartition("#")[0] if SHEET in origins else table.name)
        stem = PurePath(path.stem).stem if path.suffix in {".gz", ".bz2", ".xz"} else path.stem
        place = {FILE: stem, FOLDER: path.parent.name, SHEET: table.name.rpartition("#")[2]}
        frame = table.whole()
        if frames and not frame.columns.equals(frames[0].columns):
            frame = frame.rename(columns=lambda x: find_heading(list(frames[0]), [x]) or x)
        frames.append(frame[is_filled(frame).any(axis=1)].assign(**{x: place[x] for x in origins}))
    if len(tables) == 1:
        return Frame(frames[0], tables[0].name)
    whole = pd.concat(frames, keys=[table.name for table in tables])
    if whole[origins[0]].nunique() == 1:
        other = FOLDER if origins[0] == FILE else FILE
        raise InputError(
            f"Every table has the {origins[0]} name {whole[origins[0]].iloc[0]!r}. Rename them, or "
            f"if their {other} names differ, use {other!r} in place of {origins[0]!r}."
        )
    return Frame(whole.apply(of_one_kind), f"the {len(tables)} tables")


def unusable(table: Table, options: Mapping[str, Any]) -> set[str]:
    """The options that speak of columns which this table does not have."""
    is_export = platform_of(table) is not None
    # A name may point into a column, or stand for several: `answers.label`, or `shape`.
    roots = [str(heading).partition(".")[0] for heading in table.headings]

    def applies(option: str, value: Any) -> bool:
        if option == "wide":
            return not (
                is_export or (has_usual("worker") and (has_usual("item") or has_usual("label")))
            )
        if option == "question" and matches(table.headings, QUESTION_HEADINGS):
            return True
        is_origin = value in (FILE, FOLDER, SHEET) and not has_usual(option)
        picks_question = is_export and option in {"label", "tag", "question"}
        return picks_question or value is False or is_origin or has(value)

    def has_usual(role: str) -> bool:
        return bool(matches(table.headings, HEADINGS.get(role, ())))

    def has(value: Any) -> bool:
        own = [str(name).partition(".")[0] for name in listed(value)]
        return bool(matches(table.headings, listed(value)) or matches(roots, own))

    given = {name: x for name in COLUMN_OPTIONS if (x := options.get(name)) is not None}
    return {name for name, value in given.items() if not applies(name, value)}


def meant_for_others(tables: Sequence[Table], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each table, the options to unset. One that suits no table stays, and gets its error."""
    each = [unusable(table, options) if len(tables) > 1 else set() for table in tables]
    return [dict.fromkeys(names - set.intersection(*each)) for names in each]


def joined(parts: Sequence[Work], tables: Sequence[Table]) -> Work:
    """The work of several tables, in their order. Rows are indexed by table and row."""
    if len(parts) == 1:
        return parts[0]
    _check_questions(parts, tables)
    _check_subjects(parts, tables)
    if len({bool(part.reader.get("unnamed")) for part in parts}) > 1:
        raise InputError("Only some of the tables name their workers. Read them separately.")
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
    kept = [part.kept for part in parts if part.kept is not None]
    checks = [check for part in parts for check in part.repeat_checks]
    if len(guesses := [x for x in parts if x.is_guess and not x.reader["numbered"]]) > 1:
        checks.append(partial(_refuse_a_file_a_worker, guesses))
    roles = dict.fromkeys(role for part in parts for role in part.headings)
    return Work(
        rows,
        pd.concat(items) if items else None,
        pd.concat(gold) if gold else None,
        {role: [name for part in parts for name in part.headings.get(role, ())] for role in roles},
        {name: value for part in parts for name, value in part.reader.items()},
        kept=pd.concat(kept) if kept else None,
        roles=parts[0].roles,
        layout=", and ".join(dict.fromkeys(part.layout for part in parts)),
        repeat_checks=checks,
    )


def _refuse_a_file_a_worker(parts: Sequence[Work]) -> None:
    """Tables that were taken for wide, but all have the same items and the same columns."""
    first, *others = (set(part.rows["item"]) for part in parts)
    columns = parts[0].roles["worker"]
    share_items = all(2 * len(first & items) > len(first) for items in others)
    if share_items and all(part.roles["worker"] == columns for part in parts):
        raise InputError(
            f"The tables have the same items and the same columns, {examples(columns)}. If each is "
            "one worker's and those are questions, pass "
            f"{advice(worker=FILE, question=columns[0])}. "
            "Only if they are workers who answered again, insist with wide=True."
        )


def _check_questions(parts: Sequence[Work], tables: Sequence[Table]) -> None:
    asked: dict[str, tuple[Table, Any]] = {}
    for table, part in zip(tables, parts, strict=True):
        if part.question is not None:
            platform, own = part.question
            first, question = asked.setdefault(platform, (table, own))
            if question != own:
                raise InputError(
                    f"{first.name} asks {question!r} and {table.name} asks {own!r}. "
                    "Fit each question on its own, or rename one column if they are the same."
                )


def _check_subjects(parts: Sequence[Work], tables: Sequence[Table]) -> None:
    """Refuse files of different projects that give one id to different things."""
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
                f"{name} and {other_name} have different data under the id "
                f"{examples(one.index[differ], 3)}. Name the items by a column such as "
                f"{examples(subjects.columns, 3)} with item= (--item), or by their ids if they are "
                "the same."
            )
