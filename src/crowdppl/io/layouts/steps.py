"""Steps that bring nested and scattered answers into plain rows and columns.

Each takes a frame and returns another, and does nothing to a frame that lacks its column.
"""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import folded, spelling
from crowdppl.io.columns import cell_text, find_heading, is_filled
from crowdppl.io.formats.json_tables import MAX_DEPTH, check_depth, flattened
from crowdppl.io.layouts.tags import WORDS, tick_values

type Step = Callable[[pd.DataFrame], pd.DataFrame]

SLOT_COLUMN = "slot"
NESTED = re.compile(r"\[.*\]|\{.*:.*\}", re.DOTALL)
SLOT = re.compile(r"(.*?[^\W\d_].*?)[ _.-]?(\d+)(\.\D+)?")  # as in colour_2, or colour2.label


def parsed(cell: Any) -> Any:
    """The list or the object in a cell, as JSON, Python or NumPy wrote it, or else the cell."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if not (isinstance(cell, str) and NESTED.fullmatch(cell)):
        return cell
    if cell.count("[") + cell.count("{") > MAX_DEPTH:
        check_depth("A cell", cell.encode())
    with suppress(ValueError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(re.sub(r"(?<=')\s+(?=')", ", ", cell))
    return cell


def members(cell: Any) -> list[Any]:
    """The members of a list. Any other cell is its own member, unless it is empty."""
    if isinstance(cell, list) or isinstance(cell := parsed(cell), list):
        return cell
    return [] if cell is pd.NA or cell_text(cell) == "" else [cell]


def column_of(cells: Iterable[Any]) -> Any:
    """Cells as a column that pandas will not align, nor take for several."""
    return pd.Series(list(cells), dtype=object).infer_objects().array


def family(headings: Iterable[Any], prefix: str) -> dict[str, Any]:
    """The headings that begin with `prefix`, by what follows it."""
    own = (x for x in headings if str(x).casefold().startswith(prefix.casefold()))
    return {str(heading)[len(prefix) :]: heading for heading in own}


def unfold(frame: pd.DataFrame, lists: Mapping[Any, Sequence[list[Any]]]) -> pd.DataFrame:
    """A row for each member of some columns of lists that pair up. An empty list keeps its row."""
    sizes = [max(len(cell), 1) for cell in next(iter(lists.values()))]
    frame = frame.iloc[np.arange(len(frame)).repeat(sizes)].copy(deep=False)
    for name, column in lists.items():
        frame[name] = column_of(member for cell in column for member in cell or [None])
    return frame


def unpack(
    frame: pd.DataFrame, column: Any, prefix: str = "", keys: Collection[str] | None = None
) -> pd.DataFrame:
    """Objects become a column a key, and a list of objects a row each."""
    if (column := find_heading(list(frame), [column])) is None:
        return frame
    frame = unfold(frame, {column: list(map(members, frame[column]))})
    records = [cell if isinstance(cell, dict) else {} for cell in frame[column]]
    inner = {name: column_of(map(cell_text, x)) for name, x in flattened(records, prefix, keys)}
    rest = frame.drop(columns=[column, *inner], errors="ignore")
    return pd.concat([rest, pd.DataFrame(inner, frame.index)], axis=1)


def split(frame: pd.DataFrame, column: str, key: str) -> pd.DataFrame:
    """A list of objects becomes a row for each value of their `key`, which becomes a column."""
    records = (x for cell in frame.get(column, ()) for x in members(cell))
    if not any(key in record for record in records if isinstance(record, dict)):
        return frame
    groups = [_grouped(cell, key) for cell in frame[column]]
    parts: dict[str, list] = {
        key: [list(x) for x in groups],
        column: [list(x.values()) for x in groups],
    }
    return unfold(frame, parts)


def spread(frame: pd.DataFrame, column: Any, key: str, within: Any = None) -> pd.DataFrame:
    """A list of objects becomes a column for each value of their `key`.

    Where the column `within` varies, each of its values has columns of its own.
    """
    column, within = (find_heading(list(frame), [name]) for name in (column, within))
    if column is None:
        return frame
    groups = [_grouped(cell, key) for cell in frame[column]]
    if within is not None and frame[within][is_filled(frame[within])].nunique() > 1:
        scopes = zip(map(spelling, frame[within]), groups, strict=True)
        groups = [{f"{scope}:{x}": own for x, own in group.items()} for scope, group in scopes]
    inner = {f"{column}.{x}": column_of(y or "" for y in own) for x, own in flattened(groups)}
    return pd.concat([frame.drop(columns=column), pd.DataFrame(inner, frame.index)], axis=1)


def _grouped(cell: Any, key: str) -> dict[str, list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {}
    for record in members(cell):
        if isinstance(record, dict):
            groups.setdefault(cell_text(record.get(key)), []).append(record)
    return groups


def buttons(
    frame: pd.DataFrame, prefix: str = "", mark: str = ".", any_word: bool = False
) -> pd.DataFrame:
    """Columns such as `shape.round` and `shape.oval` become one, which lists those ticked.

    With `any_word`, a column is ticked by the one value that it ever holds.
    """
    groups: dict[str, dict[str, Any]] = {}
    for name, heading in family(frame, prefix).items():
        question, _, choice = name.partition(mark)
        if choice and _is_button(frame[heading], any_word):
            groups.setdefault(question, {})[choice] = heading
    # Buttons without a group, as in `round.on` and `oval.on`, belong together if one is ever on.
    lone = {
        x: own[y]
        for x, own in groups.items()
        for y in own
        if len(own) == 1 and folded(y) in {"on", folded(x)}
    }
    if len(lone) > 1 and (_ticked(frame, lone, any_word).sum(axis=1) <= 1).all():
        groups["choice"] = lone
    for question, own in groups.items():
        if len(own) > 1 or any_word:
            names, ticks = np.array(list(own), object), _ticked(frame, own, any_word)
            frame = frame.drop(columns=list(own.values()))
            frame[prefix + question] = column_of(names[row].tolist() or "" for row in ticks)
    return frame


def _is_button(column: pd.Series, any_word: bool) -> bool:
    filled = column[is_filled(column)]
    if any(isinstance(parsed(cell), list | dict) for cell in filled[:1]):
        return False
    return filled.empty or bool(tick_values(filled)) or (any_word and filled.nunique() == 1)


def _ticked(frame: pd.DataFrame, columns: Mapping[str, Any], any_word: bool) -> np.ndarray:
    """As (row, column)."""
    cells = frame[list(columns.values())]
    if any_word:  # which may be "0"
        return is_filled(cells).to_numpy() & ~cells.isin([False, "false", "False"]).to_numpy()
    ticks = [[x for x in own.dropna().unique() if WORDS.get(folded(x))] for _, own in cells.items()]
    return np.column_stack([cells.iloc[:, at].isin(own) for at, own in enumerate(ticks)])


def melt_slots(frame: pd.DataFrame, inputs: str, answers: str) -> pd.DataFrame:
    """Several items a row, as in `text_1`, `text_2`, `answer_1` and `answer_2`, get a row each.

    The column `slot` then says where in its row an item was.
    """
    shown, said = slots(frame, inputs), slots(frame, answers)
    offered = [set(own) for own in shown.values()]
    said = {stem: own for stem, own in said.items() if len(own) > 1 and set(own) in offered}
    numbers = sorted({number for own in said.values() for number in own})
    shown = {stem: own for stem, own in shown.items() if sorted(own) == numbers}
    if not shown:
        return frame
    stems = shown | said
    rest = frame.drop(columns=[heading for own in stems.values() for heading in own.values()])
    columns = ({x: frame[own[n]] for x, own in stems.items() if n in own} for n in numbers)
    parts = [
        rest.assign(**own, **{SLOT_COLUMN: n}) for n, own in zip(numbers, columns, strict=True)
    ]
    long = pd.concat(parts).iloc[np.argsort(np.tile(range(len(frame)), len(parts)), kind="stable")]
    return long[is_filled(long[list(stems)]).any(axis=1).to_numpy()]  # a last row may have fewer


def slots(headings: Iterable[Any], prefix: str) -> dict[str, dict[int, Any]]:
    """The numbered headings that begin with `prefix`, by their stem and number."""
    stems: dict[str, dict[int, Any]] = {}
    for name, heading in family(headings, prefix).items():
        # "Answer.1" is a question, and no slot of one.
        if (found := SLOT.fullmatch(str(heading))) and not (name.isdigit() and "." in prefix):
            stems.setdefault(found[1] + (found[3] or ""), {})[int(found[2])] = heading
    return stems
