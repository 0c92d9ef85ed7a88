"""Telling a table's layout, and taking the steps that give it a row an answer."""

import pandas as pd

from crowdppl.data.names import MISSING, encode, is_mixed, lookup
from crowdppl.errors import InputError, advice, examples
from crowdppl.io.columns import HEAD_ROWS, HEADINGS, VAGUE, Table, find_heading, is_filled, matches
from crowdppl.io.layouts.choices import only_choice
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.lists import ROW_NUMBER, dug_out, lists_in, slots_melted, unfolded
from crowdppl.io.layouts.long import long_work
from crowdppl.io.layouts.platforms import PLAIN, platform_of
from crowdppl.io.layouts.probabilities import probability_cells, probability_columns, spread
from crowdppl.io.layouts.steps import column_of, parsed
from crowdppl.io.layouts.surveys import survey
from crowdppl.io.layouts.wide import wide_work
from crowdppl.io.work import Work, by_item, question_columns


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
    plain, own = found
    columns = plain.find(own.columns)
    is_open = (own.worker, own.label, own.question, own.wide) == (None,) * 4
    may_be_wide = own.wide or (is_open and not columns["worker"] + columns["label"])
    if may_be_wide and (wide := wide_work(plain, own, first_number, notes)):
        labels = only_choice(_unpacked(wide.rows["label"], own), table.name)
        return wide._replace(rows=wide.rows.assign(label=labels.array))
    work = _long_labels(plain, own, notes)
    if own.item == ROW_NUMBER:  # counted on from the tables before
        rows = work.rows.assign(item=work.rows["item"] + first_number)
        kept = None if work.kept is None else work.kept.set_axis(work.kept.index + first_number)
        reader = {**work.reader, "numbered": True}
        return work._replace(
            rows=rows, items=rows["item"].drop_duplicates(), kept=kept, reader=reader
        )
    # Each file of a corpus may number its records from 1.
    shown = (
        matches(table.headings, ["text"])[:1] if plain is not table and layout.item is None else []
    )
    if shown and (key := matches(table.headings, work.roles["item"])):
        texts = table.column(shown[0]).to_frame()
        return work._replace(subjects=by_item(texts, table.column(key[0])))
    return work


def _long_labels(table: Table, layout: Layout, notes: list[str]) -> Work:
    keys, shares = {**layout.keys, **layout.further}, pd.DataFrame()
    found = table.find({**layout.columns, **layout.further})
    has_only_keys = layout.label is None and not found["label"] and all(map(found.get, keys))
    if has_only_keys or isinstance(layout.label, list):
        shares = probability_columns(table, layout.label, keys)
    if len(shares):
        work, taken = long_work(table, layout, notes, ())
        rows = spread(work.rows, shares.iloc[taken], notes)
        return work._replace(rows=rows, roles={**work.roles, "label": list(shares)})
    work, _ = long_work(table, layout, notes)
    if not is_mixed(cells := _unpacked(work.rows["label"], layout)):
        return work
    if (in_cells := probability_cells(cells, layout.classes)) is not None:
        return work._replace(rows=spread(work.rows, in_cells, notes))
    _refuse_objects(cells, heading := work.roles["label"][0])
    labels = only_choice(cells, table.name, tag=heading)
    return work._replace(rows=work.rows.assign(label=labels.array))


def _unpacked(cells: pd.Series, layout: Layout) -> pd.Series:
    """Labels that are JSON in a cell, as what they stand for."""
    if is_mixed(start := cells.iloc[:HEAD_ROWS]):
        return cells
    said = start[is_filled(start)].unique()
    values = (parsed(cell) for cell in said if cell not in layout.declared)
    nested = [value for value in values if isinstance(value, list | dict)]
    # A lone ['cat'] among plain labels is one more way to spell that class.
    are_lone = all(isinstance(value, list) and len(value) == 1 for value in nested)
    if are_lone and (not nested or len(nested) < len(said)):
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
