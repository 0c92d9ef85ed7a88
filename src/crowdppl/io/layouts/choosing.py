"""Telling a table's layout, and taking the steps that give it a row an answer."""

import pandas as pd

from crowdppl.data.names import MISSING, encode, is_mixed, lookup
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import HEAD_ROWS, HEADINGS, VAGUE, Table, find_heading, is_filled
from crowdppl.io.layouts.choices import only_choice
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.lists import dug_out, lists_in, slots_melted, unfolded
from crowdppl.io.layouts.long import long_work
from crowdppl.io.layouts.platforms import PLAIN, platform_of
from crowdppl.io.layouts.probabilities import probability_cells, probability_columns, spread
from crowdppl.io.layouts.steps import column_of, parsed
from crowdppl.io.layouts.surveys import survey
from crowdppl.io.layouts.wide import wide_work
from crowdppl.io.work import Work, question_columns


def arranged(table: Table, layout: Layout, notes: list[str]) -> Form | tuple[Table, Layout]:
    """A form to pick a question from, or else a table without nesting, and its layout."""
    table, layout = survey(table, layout, notes)
    if layout.wide:
        return table, layout
    if (platform := platform_of(table)) and not isinstance(layout.label, list):
        return Form(table, platform, layout)
    table, layout = slots_melted(*dug_out(table, layout))
    if (layout.label is not None or not layout.has_tags) and (lists := lists_in(table, layout)):
        return unfolded(table, layout, *lists)
    if layout.question is not None and layout.label is None and not _has_rows_of(table, layout):
        form = Form(table, PLAIN, layout)
        if form.heading(form.frame) is not None or not question_columns(table, []):
            return form
    return table, layout


def _has_rows_of(table: Table, layout: Layout) -> bool:
    """Whether some rows name the chosen question."""
    names = (encode(table.column(at))[1] for at in question_columns(table, [])[:1])
    return any(lookup(own, [layout.question], any_case=True)[0] != MISSING for own in names)


def work_in(table: Table, layout: Layout, first_number: int, notes: list[str]) -> Work:
    """A row an answer. Probabilities take a row a `share`, each of which `follows` the first."""
    if isinstance(found := arranged(table, layout, notes), Form):
        work = found.work(notes)
        rows = work.rows.set_axis([*work.rows.columns[:-1], "label"], axis=1)
        rows["label"] = only_choice(rows["label"], table.name).array
        gold = None if work.gold is None else work.gold.set_axis(["label"], axis=1)
        return work._replace(rows=rows, gold=gold)
    table, layout = found
    found_at = table.find({**layout.columns, **layout.further})
    is_plain = (layout.worker, layout.label, layout.question) == (None, None, None)
    is_open = layout.wide is None and is_plain and not found_at["worker"] + found_at["label"]
    if (layout.wide or is_open) and (wide := wide_work(table, layout, first_number, notes)):
        labels = only_choice(_unpacked(wide.rows["label"], layout), table.name)
        return wide._replace(rows=wide.rows.assign(label=labels.array))

    shares = None
    if isinstance(layout.label, list) or (layout.label is None and not found_at["label"]):
        keys = {**layout.keys, **layout.further}
        if isinstance(layout.label, list) or all(found_at[role] for role in keys):
            shares = probability_columns(table, layout.label, keys)
            shares = shares if len(shares) else None
    work, taken = long_work(table, layout, notes, None if shares is None else ())
    rows = work.rows
    if shares is not None:
        shares, work = (
            shares.iloc[taken],
            work._replace(roles={**work.roles, "label": list(shares)}),
        )
    elif is_mixed(cells := _unpacked(rows["label"], layout)):
        heading = work.roles["label"][0]
        shares = probability_cells(cells, layout.classes)
        if shares is None:
            _refuse_objects(cells, heading)
            rows = rows.assign(label=only_choice(cells, table.name, tag=heading).array)
    return work._replace(rows=rows if shares is None else spread(rows, shares, notes))


def _unpacked(cells: pd.Series, layout: Layout) -> pd.Series:
    """Labels that are JSON in a cell, as what they stand for."""
    if is_mixed(start := cells.iloc[:HEAD_ROWS]):
        return cells
    said = start[is_filled(start)].unique()
    nested = [
        y for x in said if x not in layout.declared and isinstance(y := parsed(x), list | dict)
    ]
    # A lone ['cat'] among plain labels is one more way to spell that class.
    if not nested or (
        len(nested) < len(said) and all(isinstance(x, list) and len(x) == 1 for x in nested)
    ):
        return cells
    codes, names = encode(cells)
    return pd.Series(column_of([*map(parsed, names), None])[codes], cells.index)


def _refuse_objects(cells: pd.Series, heading: object) -> None:
    """Objects that hold the answer beside other things."""
    keys = list(next((cell for cell in cells if isinstance(cell, dict)), ()))
    if len(keys) > 1 and (key := find_heading(keys, (*HEADINGS["label"], VAGUE["label"]))):
        raise InputError(
            f"Column {heading!r} holds objects of {examples(keys)}. If the answer is {key!r}, pass "
            f"{advice(label=f'{heading}.{key}')}."
        )
