"""Reading a source without being told its kind."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from crowdppl.data.base import Data
from crowdppl.data.names import is_mixed
from crowdppl.errors import DataWarning, InputError, advice
from crowdppl.io.columns import HEADINGS, Table, find_heading, matches, roles
from crowdppl.io.formats import array_files
from crowdppl.io.formats.tables import is_table, load, several
from crowdppl.io.layouts.batches import tables_in
from crowdppl.io.layouts.choosing import arranged
from crowdppl.io.layouts.drawings import corner_headings, holds_boxes, holds_masks, is_coco
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.pairs import holds_comparisons
from crowdppl.io.layouts.spans import has_offsets, holds_spans
from crowdppl.io.layouts.tags import TAG_HEADINGS
from crowdppl.io.readers.comparisons import read_comparisons
from crowdppl.io.readers.examples import (
    CANDIDATE_HEADINGS,
    holds_candidates,
    holds_degrees,
    read_distributions,
    read_partial,
)
from crowdppl.io.readers.ratings import read_ratings
from crowdppl.io.readers.regions import read_boxes, read_masks
from crowdppl.io.readers.single_labels import read
from crowdppl.io.readers.spans import read_spans
from crowdppl.io.readers.tags import read_tags


class Reader(NamedTuple):
    """How one kind of data is read. It is the part of a `Kind` that needs no JAX."""

    read: Callable[..., Data]
    how: str  # for messages
    telling: tuple[str, ...] = ()  # the command's options that show this kind
    taken: tuple[str, ...] = ()  # its other options for this kind
    recognises: Callable[[Table], bool] = lambda table: False  # if it can be no other kind


def _read_texts(source: Any, **options: Any) -> Data:
    from crowdppl.io.readers.texts import read_texts  # whose libraries other kinds need not load

    return read_texts(source, **options)


OF_TABLES = ("item", "encoding", "keep")
OF_SETS = (*OF_TABLES, "worker", "gold")
OF_CROWDS = (*OF_SETS, "header", "repeats", "wide", "question", "map", "unknown", "time")
# The kinds that `task_of` and the command line can tell apart.
READERS = {
    "single-label": Reader(
        read,
        "cp.read",
        ("label", "abstain", "count", "probabilities", "ordered"),
        (*OF_CROWDS, "classes", "features"),
    ),
    "multi-label": Reader(
        read_tags,
        "cp.read_tags (--tags)",
        ("tags", "tag", "value", "seen"),
        (*OF_CROWDS, "separator"),
    ),
    "partial-label": Reader(
        read_partial,
        "cp.read_partial (--candidates)",
        ("candidates",),
        (*OF_SETS, "classes", "features", "separator"),
    ),
    "distribution": Reader(
        read_distributions,
        "cp.read_distributions (--distribution)",
        ("distribution",),
        (*OF_TABLES, "features"),
    ),
    "comparison": Reader(
        read_comparisons,
        "cp.read_comparisons (--comparisons)",
        ("comparisons", "left", "right", "winner", "ranking"),
        ("worker", "gold", "covariates", "prompt", "map", "encoding"),
        holds_comparisons,
    ),
    "box": Reader(
        read_boxes, "cp.read_boxes (--boxes)", ("boxes",), (*OF_SETS, "label"), holds_boxes
    ),
    "mask": Reader(
        read_masks, "cp.read_masks (--masks)", ("masks",), (*OF_SETS, "label", "size"), holds_masks
    ),
    "span": Reader(
        read_spans,
        "cp.read_spans (--spans)",
        ("spans", "start", "end", "position", "documents", "types", "overlaps"),
        (*OF_SETS, "label", "abstain", "text"),
        holds_spans,
    ),
    "rating": Reader(
        read_ratings,
        "cp.read_ratings (--ratings)",
        ("ratings", "rating", "criterion", "scale", "log"),
        (*OF_SETS, "header", "repeats", "wide", "question"),
    ),
    "text": Reader(
        _read_texts, "cp.read_texts (--texts)", ("texts", "answer"), (*OF_SETS, "repeats")
    ),
}


def loaded(source: Any, encoding: str | None = None) -> Any:
    """The source in memory, for `task_of` and then a reader: a pipe can be read only once."""
    parts = [load(x, encoding) if has_headings(x) else x for x in several(source)]
    return parts if len(parts) > 1 else parts[0]


def read_any(source: Any) -> Data:
    """Read a source with the defaults of the reader that suits it."""
    source = loaded(source)
    return READERS[task_of(source)].read(source)


def has_headings(source: Any) -> bool:
    return is_table(source) and not array_files.is_array_file(source)


def task_of(source: Any, **options: Any) -> str:
    """The kind of data that a table's headings, or an array file's names, point to.

    `options` are a reader's.
    """
    if not all(map(has_headings, parts := several(source))):
        is_array = array_files.is_array_file(parts[0])
        return array_files.task_of(parts[0]) if is_array else "single-label"
    layout = Layout.of({**options, "header": options.get("header") is not False})
    if (time := options.get("time")) is not None:
        layout = layout._replace(further={"time": (time,)})
    tasks = [_task_of_one(*part) for part in tables_in(source, layout)]
    # In one batch of a tagging job, nobody may have ticked more than one.
    return "multi-label" if "multi-label" in tasks else tasks[0]


def _task_of_one(table: Table, layout: Layout) -> str:
    if layout.item is None and (own := [x for x in READERS if READERS[x].recognises(table)]):
        return own[0]
    if is_coco(table):
        how = " or ".join(READERS[x].how for x in ("box", "mask"))
        raise InputError(f"{table.name} is a COCO file. Read it with {how}.")
    has_workers = bool(matches(table.headings, roles(worker=layout.worker)["worker"]))
    is_sets = matches(table.headings, CANDIDATE_HEADINGS) or holds_candidates(table)
    if isinstance(found := (table, layout) if is_sets else arranged(table, layout, []), Form):
        cells = found.work([]).rows.iloc[:, -1]
        is_several = is_mixed(cells) and any(isinstance(x, list) and len(x) > 1 for x in cells)
        return "multi-label" if is_several else "single-label"
    if found[0] is not table:
        if found[1].worker is False and (layout.worker, layout.label) == (None, None):
            raise InputError(
                f"{table.name} names no workers, and {found[1].label!r} holds lists. If those are "
                f"several workers' answers, pass {advice(label=found[1].label)}."
            )
        return "single-label"
    label, tag = (find_heading(table.headings, names) for names in (["label"], TAG_HEADINGS))
    if matches(table.headings, CANDIDATE_HEADINGS) and not (has_workers and label is not None):
        return "partial-label"
    if not has_workers and (holds_candidates(table) or holds_degrees(table)):
        return "partial-label" if holds_candidates(table) else "distribution"
    if label is not None and tag is not None:
        raise InputError(
            f"The table has both {label!r} and {tag!r}. Read it with cp.read_tags (--tags) if it "
            f"holds tags, or with cp.read (--label {label}) if it holds single labels."
        )
    if layout.label is None:
        _mention_places(table)
    return "single-label" if tag is None else "multi-label"


def _mention_places(table: Table) -> None:
    """Several labels from a worker on an item, each with a place, are likely boxes or spans."""
    who = [at for x in ("item", "worker") for at in matches(table.headings, HEADINGS[x])[:1]]
    for task, what, has in (("box", "corners", corner_headings), ("span", "offsets", has_offsets)):
        if has(table) and who and table.head(who).duplicated().any():
            text = f"{table.name} is read without its {what}. For those, use {READERS[task].how}."
            warnings.warn(text, DataWarning, stacklevel=2)
