"""A record an item, whose answers are in one cell: a list, a map, joined text or more records."""

from typing import Any

import numpy as np
import pandas as pd

from crowdppl.errors import InputError, counted
from crowdppl.io.columns import (
    HEADINGS,
    PERSON,
    PLURAL,
    VAGUE,
    Frame,
    Table,
    cell_text,
    comparable,
    find_heading,
    has_word,
    is_filled,
    matches,
)
from crowdppl.io.labels import NotLabels
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.steps import (
    column_of,
    family,
    melt_slots,
    members,
    parsed,
    slots,
    unfold,
    unpack,
)
from crowdppl.io.reals import MOST_ROUNDING
from crowdppl.io.work import row_at

LISTED_LABELS = (PLURAL["label"], "labels", *HEADINGS["label"])
ROW_NUMBER = "row number"  # the item's heading where no column names it


def dug_out(table: Table, layout: Layout) -> tuple[Table, Layout]:
    """Unpack the cells that hold a column such as `answers.worker`, named or plainly meant."""
    if layout.worker is None and layout.label is None and not table.find(layout.keys)["worker"]:
        layout = layout._replace(**_nested_answers(table))
    for name in layout.named:
        while (outer := _holder(table, name)) is not None:
            records, whole = table, table.whole()
            table = Frame(unpack(whole, outer, f"{outer}."), table.name)
            if len(table.frame) == len(whole):
                continue
            if layout.item is None:
                layout = layout._replace(item=naming_column(records, []))
            people = [x for x in family(table.headings, f"{outer}.") if has_word(x, f"{PERSON} id")]
            if layout.worker is None and not (people or table.find(layout.keys)["worker"]):
                layout = layout._replace(worker=False)
    return table, layout


def slots_melted(table: Table, layout: Layout) -> tuple[Table, Layout]:
    """A row for each of the pairs `annotator1, label1`, `annotator2, label2` and so on."""
    stems = [stem for stem, own in slots(table.headings, "").items() if len(own) > 1]
    worker, label = (find_heading(stems, layout.columns.get(x, ())) for x in ("worker", "label"))
    if worker is None or label is None or matches(table.headings, [worker, label]):
        return table, layout
    item = naming_column(table, []) if layout.item is None else layout.item
    return Frame(melt_slots(table.whole(), worker, label), table.name), layout._replace(item=item)


def _holder(table: Table, name: Any) -> Any:
    """The column of objects that a dotted name points into, unless a column has that name."""
    if not isinstance(name, str) or "." not in name or matches(table.headings, [name]):
        return None
    for at, heading in enumerate(table.headings):
        if name.startswith(f"{heading}.") and _first_object(table, at) is not None:
            return heading
    return None


def _first_object(table: Table, position: int) -> dict[str, Any] | None:
    inner = (x for cell in sample(table, position) for x in members(cell))
    return next((x for x in inner if isinstance(x, dict)), None)


def _nested_answers(table: Table) -> dict[str, Any]:
    """The worker and the label, if just one column lists records that name both."""
    found = []
    for at in nested_columns(table):
        keys = list(_first_object(table, at) or ())
        inner = {x: find_heading(keys, (*HEADINGS[x], VAGUE[x])) for x in ("worker", "label")}
        if None not in inner.values():
            found.append({role: f"{table.headings[at]}.{key}" for role, key in inner.items()})
    return found[0] if len(found) == 1 else {}


def sample(table: Table, position: int) -> list[Any]:
    """A column's first cells that hold anything, parsed."""
    cells = table.head([position]).iloc[:, 0]
    return list(map(parsed, cells[is_filled(cells)].iloc[:50]))


def nested_columns(table: Table) -> list[int]:
    positions = table.named_columns()
    start = table.head(positions).iloc[:20]
    cells = zip(positions, start.items(), strict=True)
    return [at for at, (_, x) in cells if any(isinstance(parsed(y), list | dict) for y in x)]


def naming_column(table: Table, besides: list[int], within: Any = None) -> Any:
    """Where each row is an item: its usual heading, or else the first that never repeats."""
    rest = table.named_columns(besides)
    names = [table.headings[at] for at in rest]
    usual = [rest[at] for at in matches(names, HEADINGS["item"])]
    scope = [] if within is None else [table.headings.index(within)]
    for at in [*usual, *(rest[at] for at in matches(names, ["id", "uid"])), *rest]:
        if any(isinstance(cell, list | dict) for cell in sample(table, at)):
            continue
        cells = table.cells([*scope, at])
        cells = cells[is_filled(cells).iloc[:, -1].to_numpy()].apply(comparable)
        n_rows = len(cells.drop_duplicates())
        if n_rows > 1 if at in usual and len(cells) > 1 else n_rows == len(cells) > 0:
            return table.headings[at]
    return None


def _parts(cell: Any) -> list[Any]:
    """Of a list, or of text joined by commas."""
    cell = parsed(cell)
    return [x.strip() for x in cell.split(",")] if isinstance(cell, str) and cell else members(cell)


def _answer_cells(table: Table, heading: Any) -> pd.Series:
    """A column, or the columns `heading.*` into which its maps were spread."""
    if found := matches(table.headings, [heading]):
        return table.column(found[0])
    own = family(table.headings, f"{heading}.")
    cells = table.cells([table.headings.index(x) for x in own.values()])
    rows = zip(cells.to_numpy(object), is_filled(cells).to_numpy(), strict=True)
    maps = ({x: y for x, y, has in zip(own, *row, strict=True) if has} for row in rows)
    return pd.Series(column_of(maps), cells.index)


def lists_in(table: Table, layout: Layout) -> tuple[Any, Any] | None:
    """The headings of the answers and of their workers, if a cell holds several workers' answers.

    The workers' is None for a map, and False for a list of unnamed workers.
    """
    if isinstance(layout.label, list):
        return None
    names = (*HEADINGS["worker"], PLURAL["worker"]) if layout.worker is None else (layout.worker,)
    worker = None if layout.worker is False else find_heading(table.headings, names)
    if worker is None and (layout.names_workers or table.find(layout.columns).get("worker")):
        return None
    maps = filter(None, dict.fromkeys(str(x).rpartition(".")[0] for x in table.headings))
    names = LISTED_LABELS if layout.label is None else (layout.label,)
    if (label := find_heading([*table.headings, *maps], names)) is None:
        return None
    said = [family(table.headings, f"{label}.")]
    if label in table.headings:
        said = sample(table, table.headings.index(label))
    keys = {key for cell in said if isinstance(cell, dict) for key in cell}
    if worker is None:
        if keys and (layout.label is not None or matches([label], [PLURAL["label"]])):
            return label, None
        is_joined = layout.label is not None and said and all("," in str(x) for x in said)
        return (label, False) if is_joined or any(isinstance(x, list) for x in said) else None

    people = sample(table, table.headings.index(worker))
    are_lists = any(isinstance(cell, list) for cell in people)
    may_be_joined = layout.worker is not None or matches([worker], [PLURAL["worker"]])
    sizes = np.array([[len(_parts(x)) for x in pair] for pair in zip(people, said, strict=False)])
    if not (len(sizes) and (are_lists or may_be_joined)):
        return None
    if keys:
        return (label, None) if keys.intersection(map(str, _parts(people[0]))) else None
    # "Lee, Ann" is one worker, and gave one answer.
    several = sizes[sizes[:, 0] > 1]
    are_like = 2 * np.sum(several[:, 0] == several[:, 1]) > len(several)
    return (label, worker) if are_lists or are_like else None


def _are_shares(lists: list[list[Any]]) -> bool:
    if not all(isinstance(x, int | float) for own in lists for x in own):
        return False
    has_fractions = any(0 < x < 1 for own in lists for x in own)
    return has_fractions and np.allclose(list(map(sum, lists)), 1, atol=MOST_ROUNDING)


def _paired(table: Table, label: Any, worker: Any) -> tuple[pd.Index, list[list], list[list]]:
    """The rows, and each one's workers and answers."""
    cells = _answer_cells(table, label)
    if worker is None:
        maps = list(map(parsed, cells))
        people = [list(x) if isinstance(x, dict) else [] for x in maps]
        said = [list(x.values()) if isinstance(x, dict) else members(x) for x in maps]
    else:
        said = list(map(_parts, cells))
        people = said if worker is False else list(map(_parts, _answer_cells(table, worker)))
    if (odd := np.not_equal(list(map(len, people)), list(map(len, said)))).any():
        at = int(odd.argmax())
        raise InputError(
            f"{row_at(cells.index, odd)} of {table.name} has {counted(len(people[at]), 'worker')} "
            f"and {counted(len(said[at]), 'answer')}. Mend the row."
        )
    if _are_shares(said[:50]):
        raise NotLabels(
            f"Column {label!r} of {table.name} holds shares that sum to 1, not workers' answers. "
            "See cp.read_distributions."
        )
    if not isinstance(table, Frame):  # a file's cells are text
        people, said = ([list(map(cell_text, x)) for x in lists] for lists in (people, said))
    return cells.index, people, said


def unfolded(table: Table, layout: Layout, label: Any, worker: Any) -> tuple[Table, Layout]:
    """A row for each answer that `lists_in` found."""
    rows, people, said = _paired(table, label, worker)
    taken = [label, *family(table.headings, f"{label}.").values()] + [worker] * (
        worker is not False
    )
    own = [at for at, heading in enumerate(table.headings) if heading in taken]
    item = naming_column(table, own) if layout.item is None else layout.item
    names = [*layout._replace(item=item).named, "question"]
    needed = sorted({at for name in names for at in matches(table.headings, [name])} - set(own))
    frame = table.cells(needed) if needed else pd.DataFrame(index=rows)
    frame = frame.set_axis([table.headings[at] for at in needed], axis=1)
    if item is None:
        has_names = isinstance(table, Frame) and not rows.equals(pd.RangeIndex(len(rows)))
        item = "index" if has_names else ROW_NUMBER
        frame[item] = rows if has_names else np.arange(len(rows))
    who = f"the keys of {label}" if worker is None else worker
    frame = unfold(frame, {label: said} if worker is False else {label: said, who: people})
    return Frame(frame, table.name), layout._replace(item=item, worker=who, label=label)
