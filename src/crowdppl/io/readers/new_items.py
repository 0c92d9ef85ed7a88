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
from crowdppl.io.layouts.batches import unusable
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import SHEET, platform_of
from crowdppl.io.readers.any_kind import has_headings, loaded
from crowdppl.io.readers.single_labels import read
from crowdppl.io.readers.tags import read_tags

# What a reader found in the fitted answers, which is no option for new ones.
FINDINGS = ("numbered", "ordered", "columns", "unnamed")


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
    keys = Layout.of(options).keys
    files = [x for part in several(source) if has_headings(part) for x in documents(part)]
    tables = [
        x.opened(keys, options.get("header") is not False)
        for x in files
        if not isinstance(x, Workbook) or options.get("worker") != SHEET
    ]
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
    if beside is not None and options.get("worker") and len(tables) == 1:  # a row a worker
        names = [tables[0].headings[at] for at in tables[0].named_columns()]
        options["wide"] = [name for name in names if str(name) not in beside]
    if len(tables) == 1 and "worker" not in options and not unusable(tables[0], {"wide": True}):
        names = [tables[0].headings[at] for at in tables[0].named_columns()]
        if (lookup(fitted.workers, names) != MISSING).any():
            item = find_heading(names, (options.get("item"), *HEADINGS["item"]))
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
