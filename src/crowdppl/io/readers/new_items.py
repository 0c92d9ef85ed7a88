"""Reading new answers, or new items' features, in the way that the fitted ones were read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.base import Data
from crowdppl.data.features import Features, encode_features, indexed_by_item, read_features
from crowdppl.data.names import MISSING, bare, lookup
from crowdppl.errors import InputError
from crowdppl.io.columns import HEADINGS, Table, find_heading, matches, roles
from crowdppl.io.formats.tables import documents, several
from crowdppl.io.formats.workbooks import Workbook
from crowdppl.io.labels import listed
from crowdppl.io.layouts.batches import unusable
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import SHEET, platform_of
from crowdppl.io.readers.any_kind import has_headings, loaded
from crowdppl.io.readers.companions import companion
from crowdppl.io.readers.single_labels import read
from crowdppl.io.readers.tags import read_tags

# What a reader found in the fitted answers, which is no option for new ones.
FINDINGS = ("numbered", "ordered", "columns", "unnamed", "idle", "dated")


def read_like(fitted: Any, source: Any, features: Any = None) -> Any:
    """Read new answers in the way that the fitted ones were read, or else new features."""
    if features is not None:
        if fitted.features is None or not fitted.n_workers:
            raise InputError("features= is for new answers, in a fit of a crowd with features.")
        return read_like(fitted, source).with_features(_new_features(fitted, features), [])
    if isinstance(source, Data):
        source = fitted.converted(source)
        if source.task != fitted.task:
            raise InputError(
                f"This fit is of {fitted.task} data, and cannot read {source.task} data."
            )
        return source
    options = {name: x for name, x in fitted.axes.reader.items() if name not in FINDINGS}
    source = loaded(source, options.get("encoding"))
    files = [x for part in several(source) if has_headings(part) for x in documents(part)]
    files = [x for x in files if not isinstance(x, Workbook) or options.get("worker") != SHEET]
    usual = roles(item=None, worker=None)
    if options.get("header") is False and any(
        all(x.opened(usual).find(usual).values()) for x in files
    ):
        del options["header"]
    layout = Layout.of(options)
    tables = [x.opened(layout.keys, layout.header is not False) for x in files]
    if fitted.features is not None and not any(_has_workers(x, fitted) for x in tables):
        return fitted.unanswered(_new_features(fitted, source))
    if fitted.features is not None and (beside := _features_beside(tables, fitted)) is not None:
        return _read_answers(fitted, source, tables, options).with_features(beside, [])
    return _read_answers(fitted, source, tables, options)


def _new_features(fitted: Any, source: Any) -> Features:
    """A fitted column is a feature, even if a reader would take its heading for something else."""
    layout = Layout.of(fitted.axes.reader)
    names, item = fitted.axes.features, None if layout.levels else layout.item
    source = companion(source, layout)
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
    keys = Layout.of(fitted.axes.reader).items
    wanted = dict(keys)
    wanted |= {f"feature {name}": (name,) for name in fitted.axes.features}
    if not tables or not all(
        matches(x.headings, names) for x in tables for names in wanted.values()
    ):
        return None
    rows = pd.concat([table.select(wanted) for table in tables]).drop_duplicates()
    return encode_features(rows.set_index(list(keys)).set_axis(fitted.axes.features, axis=1), [])


def _read_answers(fitted: Any, source: Any, tables: list[Table], options: dict[str, Any]) -> Any:
    for name in set.intersection(*(unusable(x, options) for x in tables)) if tables else ():
        del options[name]  # the usual heading may stand in
    options["repeats"] = fitted.repeats
    options["keep"] = [
        x for x in options.get("keep", ()) if not any(unusable(y, {"item": x}) for y in tables)
    ]
    if isinstance(fitted, Annotations):
        new = read(source, **_label_options(fitted, tables, options))
        if "time" in fitted.axes.reader and "time" not in options:  # which predictions do not need
            new = replace(
                new, covariates={**new.covariates, "time": np.full(new.n_answers, np.nan)}
            )
        return new
    is_listed = options.pop("listed", False) or "unknown" in options
    tags = fitted.axes.classes if is_listed else None
    return fitted.converted(read_tags(source, tags=tags, **{"unknown": "keep", **options}))


def _label_options(fitted: Annotations, tables: list[Table], options: dict[str, Any]) -> dict:
    """A few new answers cannot show what is a class, or a worker's column. The fit knows."""
    beside, is_soft = options.pop("beside_workers", None), options.pop("probabilities", False)
    is_found = options.pop("wide", False)  # whether a survey's items were found, not listed
    may_be_wide = len(tables) == 1 and not unusable(tables[0], {"wide": True})
    if beside is not None and "worker" in options and options["worker"] is not False:
        names = [tables[0].headings[at] for at in tables[0].named_columns()] if may_be_wide else []
        options["wide"] = (
            (is_found or [x for x in names if str(x) not in beside]) if names else None
        )
    elif may_be_wide and options.get("worker", False) is False:
        names = [tables[0].headings[at] for at in tables[0].named_columns()]
        is_unnamed = beside is not None and fitted.is_anonymous
        if is_unnamed or (lookup(fitted.workers, names) != MISSING).any():
            item = find_heading(names, (*listed(options.get("item")), *HEADINGS["item"]))
            options["wide"] = beside is None or [
                name for name in names if name != item and str(name) not in beside
            ]
    if is_soft or not tables or "unknown" in options or fitted.classes.map(bare).has_duplicates:
        options["classes"] = fitted.classes
    covariates = [x for x in fitted.covariates if x != "time" or "time" not in fitted.axes.reader]
    return {"unknown": "keep", "covariates": covariates, **options}


def _has_workers(table: Table, fitted: Answers) -> bool:
    """Whether a table holds answers, in any layout, and not features."""
    names = (fitted.axes.reader.get("worker"), *HEADINGS["worker"])
    is_wide = "beside_workers" in fitted.axes.reader and bool(
        (lookup(fitted.workers, table.headings) != MISSING).any()
    )
    is_long = find_heading(table.headings, names) is not None
    return bool(fitted.n_workers) and (is_wide or is_long or platform_of(table) is not None)
