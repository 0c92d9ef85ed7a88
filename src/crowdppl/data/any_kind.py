"""Reading a source without being told its kind, or in the way that fitted data were read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from crowdppl.data import array_files
from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.batches import unusable
from crowdppl.data.columns import HEADINGS, Table, find_heading, matches, roles
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.example_reading import (
    CANDIDATE_HEADINGS,
    holds_candidates,
    holds_degrees,
    read_distributions,
    read_partial,
)
from crowdppl.data.exports import export_in
from crowdppl.data.features import Features, encode_features, indexed_by_item, read_features
from crowdppl.data.names import MISSING, bare, lookup
from crowdppl.data.partial import PartialLabels
from crowdppl.data.reading import read
from crowdppl.data.tables import is_table, load, open_table, several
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


def loaded(source: Any) -> Any:
    """The source in memory, for `task_of` and then a reader: a pipe can be read only once."""
    parts = [load(x) if _has_headings(x) else x for x in several(source)]
    return parts if len(parts) > 1 else parts[0]


def read_any(source: Any) -> Answers:
    """Read a source with the defaults of the reader that suits it."""
    source = loaded(source)
    return READERS[task_of(source)](source)


def _has_headings(source: Any) -> bool:
    return is_table(source) and not array_files.is_array_file(source)


def task_of(source: Any, question: Any = None, worker: Any = None) -> str:
    """The kind of data that a table's headings, or an array file's names, point to."""
    tasks = [_task_of_one(part, question, worker) for part in several(source)]
    # In one batch of a tagging job, nobody may have ticked more than one.
    return "multi-label" if "multi-label" in tasks else tasks[0]


def _task_of_one(source: Any, question: Any, worker: Any) -> str:
    if not _has_headings(source):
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


def read_like(fitted: Any, source: Any, features: Any = None) -> Any:
    """Read new answers in the way that the fitted ones were read, or else new features."""
    if features is not None:
        if fitted.features is None or not fitted.n_workers:
            raise InputError("features= is for new answers, in a fit of a crowd with features.")
        return read_like(fitted, source).with_features(_new_features(fitted, features), [])
    if isinstance(source, Answers):
        source = as_task(source, fitted.task)
        if source.task != fitted.task:
            raise InputError(
                f"This fit is of {fitted.task} data, and cannot read {source.task} data."
            )
        return source
    options, source = dict(fitted.axes.reader), loaded(source)
    keys = roles(item=options.get("item"), worker=options.get("worker"))
    tables = [open_table(part, keys) for part in several(source) if _has_headings(part)]
    if fitted.features is not None and not any(_has_workers(x, fitted) for x in tables):
        return fitted.unanswered(_new_features(fitted, source))
    if fitted.features is not None and (beside := _features_beside(tables, fitted)) is not None:
        return _read_answers(fitted, source, tables, options).with_features(beside, [])
    return _read_answers(fitted, source, tables, options)


def _new_features(fitted: Any, source: Any) -> Features:
    """A fitted column is a feature, even if a reader would take its heading for something else."""
    names, item = fitted.axes.features, fitted.axes.reader.get("item")
    if isinstance(source, Mapping) and names.isin(list(source)).all():
        source = pd.DataFrame(source)
    if isinstance(source, list) and isinstance(source[0], Mapping):
        source = pd.DataFrame(source)
    frame = getattr(source, "frame", source)
    if not isinstance(frame, pd.DataFrame) or not names.isin(frame.columns).all():
        return read_features(source, [], item)
    rest = frame.drop(columns=names)
    items = indexed_by_item(rest, item).index if rest.shape[1] else frame.index
    return encode_features(frame[names].reset_index(drop=True), [])._replace(items=items)


def _features_beside(tables: list[Table], fitted: Any) -> Features | None:
    """The fitted features, where a table of answers has them all as further columns."""
    wanted: dict[str, Any] = roles(item=fitted.axes.reader.get("item"))
    wanted |= {f"feature {name}": (name,) for name in fitted.axes.features}
    if not tables or not all(
        matches(x.headings, names) for x in tables for names in wanted.values()
    ):
        return None
    rows = pd.concat([table.select(wanted) for table in tables]).drop_duplicates()
    return encode_features(rows.set_index("item").set_axis(fitted.axes.features, axis=1), [])


def _read_answers(fitted: Any, source: Any, tables: list[Table], options: dict[str, Any]) -> Any:
    for name in set.intersection(*(unusable(x, options) for x in tables)) if tables else ():
        del options[name]  # the usual heading may stand in
    options["repeats"] = fitted.repeats
    if isinstance(fitted, Annotations):
        return read(source, **_label_options(fitted, tables, options))
    is_listed = options.pop("listed", False) or "unknown" in options
    tags = fitted.axes.classes if is_listed else None
    return as_task(read_tags(source, tags=tags, **{"unknown": "keep", **options}), fitted.task)


def _label_options(fitted: Annotations, tables: list[Table], options: dict[str, Any]) -> dict:
    """A few new answers cannot show what is a class, or a worker's column. The fit knows."""
    beside, is_soft = options.pop("beside_workers", None), options.pop("probabilities", False)
    options.pop("numbered", None)
    if len(tables) == 1 and "worker" not in options and not unusable(tables[0], {"wide": True}):
        names = [tables[0].headings[at] for at in tables[0].named_columns()]
        if (lookup(fitted.workers, names) != MISSING).any():
            item = find_heading(names, (options.get("item"), *HEADINGS["item"]))
            options["wide"] = beside is None or [
                name for name in names if name != item and str(name) not in beside
            ]
    if is_soft or not tables or "unknown" in options or fitted.classes.map(bare).has_duplicates:
        options["classes"] = fitted.classes
    return {"unknown": "keep", "covariates": list(fitted.covariates), **options}


def _has_workers(table: Table, fitted: Answers) -> bool:
    """Whether a table holds answers, in any layout, and not features."""
    names = (fitted.axes.reader.get("worker"), *HEADINGS["worker"])
    is_wide = "beside_workers" in fitted.axes.reader and bool(
        (lookup(fitted.workers, table.headings) != MISSING).any()
    )
    is_long = find_heading(table.headings, names) is not None
    return bool(fitted.n_workers) and (is_wide or is_long or export_in(table) is not None)
