"""Reading a source without being told its kind, or in the way that fitted data were read."""

import os
from typing import Any

from crowdppl.data import array_files
from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.example_reading import (
    CANDIDATE_HEADINGS,
    CANDIDATE_PREFIX,
    DEGREE_PREFIX,
    read_distributions,
    read_partial,
)
from crowdppl.data.features import read_features
from crowdppl.data.partial import PartialLabels
from crowdppl.data.reading import read
from crowdppl.data.tables import HEADINGS, find_heading, headings_of
from crowdppl.data.tag_layouts import TAG_HEADINGS
from crowdppl.data.tag_reading import read_tags
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError

CONTAINERS = {x.task: x for x in (Annotations, TagAnnotations, PartialLabels, LabelDistributions)}
READERS: dict[str, Any] = {
    "single-label": read,
    "multi-label": read_tags,
    "partial-label": read_partial,
    "distribution": read_distributions,
}


def task_of(source: Any) -> str:
    """The kind of data that a table's headings, or an array file's names, point to."""
    if array_files.is_array_file(source):
        has_sets = array_files.holds(source, array_files.CANDIDATES)
        return "partial-label" if has_sets else "distribution"
    headings = headings_of(source, {role: HEADINGS[role] for role in ("item", "worker")})
    label, tag = find_heading(headings, HEADINGS["label"]), find_heading(headings, TAG_HEADINGS)
    has_workers = find_heading(headings, HEADINGS["worker"]) is not None
    if not (has_workers and label is not None):
        if find_heading(headings, CANDIDATE_HEADINGS) is not None:
            return "partial-label"
        for task, prefix in {
            "partial-label": CANDIDATE_PREFIX,
            "distribution": DEGREE_PREFIX,
        }.items():
            if not has_workers and sum(bool(prefix.match(str(name))) for name in headings) > 1:
                return task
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


def read_like(fitted: Any, source: Any) -> Any:
    """Read new answers in the way that the fitted ones were read, or else new features."""
    if isinstance(source, Answers):
        source = as_task(source, fitted.task)
        if source.task != fitted.task:
            raise InputError(
                f"This fit is of {fitted.task} data, and cannot read {source.task} data."
            )
        return source
    options = dict(fitted.axes.reader)
    if fitted.features is not None and not (fitted.n_workers and _has_workers(source, options)):
        return fitted.unanswered(read_features(source, [], options.get("item")))
    columns = {
        role: (options[role],)
        for role in ("item", "worker", "label", "tag", "value")
        if role in options
    }
    headings = headings_of(source, columns) if columns else []
    for role, names in columns.items():
        if find_heading(headings, names) is None:  # the usual heading may stand in
            del options[role]
    if isinstance(fitted, Annotations):
        return read(source, repeats=fitted.repeats, covariates=list(fitted.covariates), **options)
    tags = fitted.axes.classes if options.pop("listed", False) else None
    return as_task(read_tags(source, repeats=fitted.repeats, tags=tags, **options), fitted.task)


def _has_workers(source: Any, options: dict[str, Any]) -> bool:
    names = (options.get("worker", "worker"), *HEADINGS["worker"])
    is_table = isinstance(source, str | os.PathLike) or hasattr(source, "columns")
    if not is_table or array_files.is_array_file(source):
        return False
    return find_heading(headings_of(source, {"worker": names}), names) is not None
