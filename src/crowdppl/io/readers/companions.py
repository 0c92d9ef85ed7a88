"""Tables of gold or features, in the terms of the answers that they go with."""

from typing import Any

import pandas as pd

from crowdppl.data.answers import GOLD_WEIGHT
from crowdppl.data.names import MISSING, encode, lookup
from crowdppl.io.columns import Table, find_heading, matches
from crowdppl.io.formats.array_files import is_array_file
from crowdppl.io.formats.tables import is_file, is_table, load, several
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.work import as_tuples, question_columns


def companion(source: Any, layout: Layout, answers: str | None = None) -> Any:
    """A source whose items are named as the answers' are, even by several columns.

    For gold, `answers` is the heading to give the chosen question's, and only its rows are kept.
    """
    parts = several(source)
    if not all(is_table(part) and not is_array_file(part) for part in parts):
        return source
    parts = [
        _in_terms(load(x, layout.encoding) if is_file(x) else x, layout, answers) for x in parts
    ]
    return parts if len(parts) > 1 else parts[0]


def _in_terms(source: Any, layout: Layout, answers: str | None) -> Any:
    question = None if answers is None else layout.question
    if not layout.levels and question is None:
        return source
    table = load(source).opened(layout.items)
    found = table.find(layout.items)
    has_levels = bool(layout.levels) and all(found.values())
    keys = [own[0] for own in found.values() if own] or matches(table.headings, ["id"])
    asked = question_columns(table, keys) if question is not None else []
    own = find_heading(table.headings, [question])
    if not (has_levels or asked or own is not None):
        return source
    frame, names = table.whole(), [table.headings[at] for at in keys]
    if own is not None and names:
        weights = [table.headings[at] for at in matches(table.headings, [GOLD_WEIGHT])]
        frame = frame[[*names, own, *weights]].rename(columns={own: answers})
    elif asked:
        codes, questions = encode(table.column(asked[0]))
        code = lookup(questions, [question], any_case=True)[0]
        frame = frame[(codes == code) & (code != MISSING)].drop(columns=table.headings[asked[0]])
    if has_levels:
        frame = frame.drop(columns=names).assign(item=as_tuples(frame[names]).array)
    return frame.reset_index(drop=True) if names else frame


def questions_of(source: Any, layout: Layout) -> pd.Index:
    """The names that a table of gold may have for questions: in its rows, and as headings."""
    table: Table = load(source, layout.encoding).opened(layout.items)
    keys = [at for own in table.find(layout.items).values() for at in own]
    rows = (
        name for at in question_columns(table, keys)[:1] for name in encode(table.column(at))[1]
    )
    return pd.Index([*rows, *table.headings], dtype=object).unique()
