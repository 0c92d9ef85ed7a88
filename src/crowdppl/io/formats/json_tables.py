"""JSON and JSON Lines as tables: a record a row, and a column for each key."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from crowdppl.errors import InputError
from crowdppl.io.arrow import TEXT
from crowdppl.io.columns import HEADINGS, PLURAL, Rows, Table, cell_text, matches

MAX_DEPTH = 100
# An object, or a list of them. A title such as "[draft]" above a CSV header is neither.
JSON_START = re.compile(rb"\s*(\{\s*[\"}]|\[\s*(\{|\]\s*$))")
GAP = re.compile(r"\s*")
NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
MOST_INNER_KEYS = 100  # that become columns; an object with more is a map, as of workers
# By these keys, the objects under each item's name are records, not maps from workers to labels.
RECORD_KEYS = (*HEADINGS["label"], PLURAL["worker"], PLURAL["label"], "text", "data")

type Record = dict[str, Any]


def json_table(name: str, content: bytes) -> Table:
    with suppress(ValueError, TypeError, pa.ArrowException):
        if len(lines := _uniform_lines(name, content)) > 1:
            return Rows(name, list(map(cell_text, lines.column_names)), lines.columns)
    check_depth(name, content)
    values = _values(name, content.decode())
    records = _records(values[0]) if len(values) == 1 else values
    if not records:
        raise InputError(f"{name} is empty. It needs one record an answer.")
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise InputError(f"Record {number} of {name} is not an object: {str(record)[:60]}")
    columns = dict(flattened(records))
    return Rows(name, list(map(cell_text, columns)), list(columns.values()))


def _uniform_lines(name: str, content: bytes) -> pa.Table:
    """JSON Lines by Arrow's faster parser. It raises unless all are shaped like the first."""
    line = content[: content.index(b"\n")]
    check_depth(name, line)
    first = json.loads(line)
    if not isinstance(first, dict):
        raise TypeError("These are not plain records.")
    if b"\nnull" in content:
        raise TypeError("PyArrow 19 takes this for a record without values.")
    schema = pa.schema(_arrow_type(first))
    table = arrow_json.read_json(
        pa.py_buffer(content),
        arrow_json.ReadOptions(block_size=2**24),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="error"),
    )
    table.validate(full=True)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _arrow_type(value: Any) -> pa.DataType:
    if isinstance(value, list) or (isinstance(value, dict) and len(value) > MOST_INNER_KEYS):
        raise TypeError("Lists and maps stay Python's.")
    if isinstance(value, dict):
        return pa.struct({key: _arrow_type(member) for key, member in value.items()})
    return {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}.get(type(value), TEXT)


def check_depth(name: str, content: bytes) -> None:
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, NOT_MARKS), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]  # outside strings
    if np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0) > MAX_DEPTH:
        raise InputError(f"{name} nests lists and objects past the limit of {MAX_DEPTH} levels.")


def _values(name: str, text: str) -> list[Any]:
    """The one value of a JSON file, or one a line."""
    decoder, values, at = json.JSONDecoder(strict=False), [], 0
    try:
        while (at := GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except ValueError as error:
        at = getattr(error, "pos", at)
        near = text[max(at - 20, 0) : at + 20].strip()
        cause = "" if text.rstrip()[-1] in "}]" else " The file may have been cut off."
        raise InputError(f"{name} is not valid JSON near {near!r}. {error}.{cause}") from error
    return values


def _records(value: Any) -> list[Any]:
    """The records of a file that is one value."""
    if not isinstance(value, dict):
        return value
    if {"images", "annotations"} <= value.keys():  # COCO, whose lists do not pair up
        return [value]
    keys, members = list(value), list(value.values())
    are_objects = all(isinstance(member, dict) for member in members)
    are_lists = all(isinstance(member, list) for member in members)
    if matches(
        keys, (*HEADINGS["item"], *HEADINGS["worker"], "annotations", "_input_hash", "Comments")
    ):
        if are_objects:  # by column, as pandas writes it
            return [{key: value[key].get(row) for key in keys} for row in members[0]]
        if len(keys) > 1 and are_lists and len(set(map(len, members))) == 1:
            return [dict(zip(keys, row, strict=True)) for row in zip(*members, strict=True)]
        if not (len(keys) == 1 and isinstance(members[0], list)):
            return [value]
    inner = [key for member in members[:50] for key in member] if are_objects else []
    if matches(inner, RECORD_KEYS):
        return [{"item": item, **record} for item, record in value.items()]
    if are_objects:  # peerannot's answers by item and worker
        return [
            {"item": item, "worker": worker, "label": label}
            for item, answers in value.items()
            for worker, label in answers.items() or [(None, None)]
        ]
    lists = [x for x in members if isinstance(x, list) and x and isinstance(x[0], dict)]
    if len(lists) == 1:  # records in an envelope
        return lists[0]
    return [{"item": x, "labels" if are_lists else "label": y} for x, y in value.items()]


def flattened(
    records: list[Record], prefix: str = "", keys: Collection[str] | None = None
) -> Iterator[tuple[str, list[Any]]]:
    """A column for each key, or for each of `keys`, with inner objects' as `outer.inner`."""
    present = dict.fromkeys(chain.from_iterable(records))
    for key in present if keys is None else filter(present.__contains__, keys):
        cells = [record.get(key) for record in records]
        are_objects = set(map(type, cells)) - {type(None)} == {dict}
        if are_objects and 0 < len(set().union(*filter(None, cells))) <= MOST_INNER_KEYS:
            yield from flattened([cell or {} for cell in cells], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", cells
