"""Reading a source without being told its kind."""

from typing import Any

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.partial import PartialLabels
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.io.columns import find_heading, matches, roles
from crowdppl.io.formats import array_files
from crowdppl.io.formats.tables import is_table, load, open_table, several
from crowdppl.io.layouts.exports import export_in
from crowdppl.io.layouts.tags import TAG_HEADINGS
from crowdppl.io.readers.examples import (
    CANDIDATE_HEADINGS,
    holds_candidates,
    holds_degrees,
    read_distributions,
    read_partial,
)
from crowdppl.io.readers.single_labels import read
from crowdppl.io.readers.tags import read_tags

CONTAINERS = {x.task: x for x in (Annotations, TagAnnotations, PartialLabels, LabelDistributions)}
READERS: dict[str, Any] = {
    "single-label": read,
    "multi-label": read_tags,
    "partial-label": read_partial,
    "distribution": read_distributions,
}


def loaded(source: Any) -> Any:
    """The source in memory, for `task_of` and then a reader: a pipe can be read only once."""
    parts = [load(x) if has_headings(x) else x for x in several(source)]
    return parts if len(parts) > 1 else parts[0]


def read_any(source: Any) -> Answers:
    """Read a source with the defaults of the reader that suits it."""
    source = loaded(source)
    return READERS[task_of(source)](source)


def has_headings(source: Any) -> bool:
    return is_table(source) and not array_files.is_array_file(source)


def task_of(source: Any, question: Any = None, worker: Any = None) -> str:
    """The kind of data that a table's headings, or an array file's names, point to."""
    tasks = [_task_of_one(part, question, worker) for part in several(source)]
    # In one batch of a tagging job, nobody may have ticked more than one.
    return "multi-label" if "multi-label" in tasks else tasks[0]


def _task_of_one(source: Any, question: Any, worker: Any) -> str:
    if not has_headings(source):
        return array_files.task_of(source) if array_files.is_array_file(source) else "single-label"
    keys = roles(item=None, worker=worker)
    table = open_table(source, keys)
    if export := export_in(table):
        return "multi-label" if export.has_several_choices(question) else "single-label"
    label, tag = (find_heading(table.headings, names) for names in (["label"], TAG_HEADINGS))
    has_workers = bool(matches(table.headings, keys["worker"]))
    if matches(table.headings, CANDIDATE_HEADINGS) and not (has_workers and label is not None):
        return "partial-label"
    if not has_workers and (holds_candidates(table) or holds_degrees(table)):
        return "partial-label" if holds_candidates(table) else "distribution"
    if label is not None and tag is not None:
        raise InputError(
            f"The table has both {label!r} and {tag!r}. Read it with cp.read_tags (--tags) if it "
            f"holds tags, or with cp.read (--label {label}) if it holds single labels."
        )
    return "single-label" if tag is None else "multi-label"


def as_task(data: Answers, task: str | None) -> Answers:
    """The same data as a model of another task needs them, where they can be."""
    if isinstance(data, TagAnnotations) and task == "partial-label":
        return PartialLabels.from_tags(data)
    if isinstance(data, Annotations) and task == "distribution":
        return LabelDistributions.from_annotations(data)
    return data
