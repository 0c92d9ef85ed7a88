"""`cp.read`: a table of answers becomes `Annotations`."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.axes import Axes
from crowdppl.data.covariates import attach_covariates
from crowdppl.data.features import Features, read_features
from crowdppl.data.names import MISSING, encode, lookup, spelling
from crowdppl.errors import DataWarning, InputError, counted, examples
from crowdppl.io.arrow import release_memory
from crowdppl.io.columns import HEADINGS, TRUTH_HEADINGS, Names, is_filled
from crowdppl.io.formats import array_files
from crowdppl.io.formats.tables import Sources, file_names, is_file, open_table, several
from crowdppl.io.labels import Rules, encode_labels, listed
from crowdppl.io.layouts.batches import joined, tables_in
from crowdppl.io.layouts.choosing import work_in
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.matrices import is_matrix, refuse_minus_one, snorkel_abstention
from crowdppl.io.readers.companions import companion
from crowdppl.io.readers.gold_weights import take_weights
from crowdppl.io.times import in_order_of_time
from crowdppl.io.votes import Votes, check_repeats, weighed
from crowdppl.io.work import Work, check_answered, encode_items, kept_columns

type Labels = Sources | pd.Series | Mapping[Any, Any]


def read(
    source: Sources | np.ndarray,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    label: Hashable | list[Hashable] | None = None,
    gold: Labels | None = None,
    classes: Iterable[Any] | None = None,
    ordered: bool | None = None,
    features: Any = None,
    abstain: Any = None,
    repeats: str | None = None,
    covariates: Sequence[str] = (),
    question: Hashable | None = None,
    wide: bool | Sequence[Hashable] | None = None,
    count: Hashable | None = None,
    mapping: Mapping[Any, Any] | None = None,
    unknown: str = "error",
    header: bool | None = None,
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
    time: Hashable | None = None,
) -> Annotations:
    """Read single labels from a table in any of the usual layouts, or a platform's export.

    Args:
        source: A path (`"-"` is standard input), an open file, a pandas or polars frame, or a
            list of them. Text from a file stays text. A matrix is items by workers, and its -1
            is an abstention, as in Snorkel.
        item: Its column, if that has an unusual name, or a list of those that together name it.
        worker: Its column. `"file"`, `"folder"` or `"sheet"` is the name of that, unless a column
            has it. False says that the workers are unnamed.
        label: Its column, whose cells may list or map several workers' answers. A list names
            columns of probabilities, one a class.
        gold: Known labels by item: a Series, a mapping, or a table with `item` and `label`.
            They join an export's control answers, and overrule them.
        classes: The classes, in order. Any other label is unknown.
        ordered: Whether the classes are grades. Left out, the default model judges from the
            answers. Grades that are words need `classes`.
        features: Numbers and categories that describe the items: a DataFrame indexed by item,
            or a file. Columns named after the classes are a classifier's probabilities.
        abstain: A response, or a list of them, that is never a true class.
        repeats: What several answers by one worker on one item count for: `"share"` one vote,
            `"keep"` a vote each, or only the `"last"`. Left out, they share one, unless another
            column shows them to be about different items.
        covariates: Further columns, for a model of your own.
        question: Which question to read, where there are several.
        wide: Whether each column is a worker, or a list of the columns that are. Beside
            `worker`, each row is a worker and these columns are items.
        count: The column that says how many rows each row stands for.
        mapping: From labels to the classes that they mean, or to None for no answer.
        unknown: For a label outside `classes`, or without those, one that looks like an error or
            a near-copy of a class: `"error"`, `"drop"` the answer, or `"keep"` it as a class.
        header: False if the first row is data. The columns are then named "1", "2" and so on.
        encoding: Of the files that are not UTF-8, such as `"cp1251"`.
        keep: Columns that describe the items, such as their text, for every table of results.
        time: The column that says when each answer was given, as a date or a number.

    Whatever is dropped or merged is warned of, and listed in the result's `notes`.
    """
    check_repeats(repeats or "share")
    rules, notes = Rules(mapping, unknown), list[str]()
    classes = None if classes is None else listed(classes)
    extra = {f"covariate {name}": name for name in listed(covariates)}
    further = {role: (name,) for role, name in (extra | {"time": time}).items() if name is not None}
    given: dict[str, Any] = {
        "item": item,
        "worker": worker,
        "label": label,
        "question": question,
        "count": count,
    }
    given |= {"header": header, "encoding": encoding, "keep": listed(keep)}
    said = {"classes": classes, "abstain": abstain, "mapping": mapping}
    layout = Layout.of(given | said | {"wide": wide, "further": further})
    sources = [
        array_files.matrix_in(x) if array_files.is_array_file(x) else x for x in several(source)
    ]
    work = _work(sources, layout, notes)
    if time is not None:
        timed, is_dated = in_order_of_time(
            work.rows, is_filled(work.rows["label"]).to_numpy(), time
        )
        work = work._replace(rows=timed, reader={**work.reader, "dated": is_dated or None})
        del timed
        extra["time"] = "time"
    table = work.rows
    if abstain is None and any(map(is_matrix, sources)):
        abstain = snorkel_abstention(table["label"], classes, rules, notes)

    item_code, items = encode_items(table["item"], work.items, layout.levels)
    worker_code, workers = encode(table["worker"])
    is_soft = "share" in table
    # Classes that come from headings need no vetting.
    vetting = replace(rules, unknown="keep") if is_soft and unknown == "error" else rules
    controls = None if work.gold is None else _controls(work.gold["label"], notes)
    voters = item_code, worker_code
    labels = encode_labels(table["label"], classes, abstain, notes, vetting, voters, controls)
    if classes is None and "beside_workers" in work.reader and "-1" not in layout.declared:
        refuse_minus_one(labels.classes)
    answered = labels.codes != MISSING
    explained = ~answered & is_filled(table["label"]).to_numpy() if not answered.all() else False
    share = table["share"].fillna(1).to_numpy(copy=True) if is_soft else None
    if share is not None:
        answered, explained = answered & (share > 0), explained | (share == 0)
    check_answered(table.index, item_code, worker_code, answered, notes, explained)
    turn = np.cumsum(table["follows"].ne(True).to_numpy()) if is_soft else None
    row = np.arange(len(table)) if extra else None
    votes = Votes(item_code, worker_code, labels.codes, share, turn, row)
    # What is no longer needed makes room for the sort.
    table, work = table[list(extra)], work._replace(rows=pd.DataFrame())
    release_memory(len(table))
    is_unnamed = "unnamed" in work.reader
    rule = "keep" if is_unnamed else repeats or "share"
    votes = votes if answered.all() else votes.take(answered)
    votes, weight = weighed(votes, rule, found := list[str]())
    release_memory(len(table))
    if found and repeats is None and 2 * np.count_nonzero(weight < 1) > len(weight):
        for check in work.repeat_checks:
            check()
    notes += [] if is_unnamed else found

    options = plain_options(
        **{**given, **work.reader},
        time=time,
        abstain=[spelling(name) for name in listed(abstain)],
        probabilities=is_soft or None,
        ordered=None if ordered is None else bool(ordered),
        **rules.plain(),
        columns=work.summary(),
    )
    data = Annotations(
        Axes(items, workers, labels.classes, labels.abstentions, labels.ordered, reader=options),
        item=votes.item,
        worker=votes.worker,
        label=votes.label,
        weight=weight,
        gold=np.full(len(items), MISSING, np.int32),
        repeats=rule,
        sources=file_names(source),
    )
    if ordered:
        data.require_order()
    if extra:
        data = attach_covariates(data, table.iloc[votes.row].rename(columns=extra))
    if work.kept is not None:
        data = replace(data, kept=kept_columns(work.kept, items, notes))
    if features is not None:
        data = data.with_features(_features(companion(features, layout), items, work, notes), notes)
    if gold is not None or controls is not None:
        data, gold = take_weights(data, companion(gold, layout, "label"), work.headings["item"])
        data = data.with_gold(_gold(gold, controls, work, rules, notes), notes)
    return reported(data, notes)


def _work(sources: list[Any], layout: Layout, notes: list[str]) -> Work:
    tables = tables_in(sources if len(sources) > 1 else sources[0], layout)
    parts, n_numbered = [], 0
    for table, own in tables:
        parts.append(part := work_in(table, own, n_numbered, notes))
        if part.items is not None and part.reader.get("numbered"):
            n_numbered += len(part.items)
    return joined(parts, [table for table, _ in tables])


def _controls(cells: pd.Series, notes: list[str]) -> pd.Series:
    """A platform's control answers, by item. One that accepts several labels is no known label."""
    pairs = cells.explode().rename("label").rename_axis("item").reset_index()
    pairs = pairs[is_filled(pairs["label"])].drop_duplicates()
    if (is_torn := pairs["item"].duplicated(keep=False)).any():
        n_items = pairs["item"][is_torn].nunique()
        notes.append(f"Did not use the control answers of {counted(n_items, 'item')} with several.")
    return pairs[~is_torn].set_index("item")["label"].infer_objects()


def _features(source: Any, items: pd.Index, work: Work, notes: list[str]) -> Features:
    features = read_features(source, notes, work.headings["item"])
    is_numbered = isinstance(features.items, pd.RangeIndex) and features.items.name is None
    if is_file(source) and is_numbered:
        row = lookup(features.items, items)
        # Items numbered from 1 would each get their neighbour's features.
        if MISSING in row or 0 not in row:
            raise InputError(
                "The features have no item column, and their rows, counted from 0, are not the "
                f"items {examples(items, 3)}. Add a column 'item'."
            )
    return features


def _gold(
    given: Labels | None, controls: pd.Series | None, work: Work, rules: Rules, notes: list[str]
) -> pd.Series:
    """The given labels, and the control answers of other items."""
    parts = (
        [] if given is None else [read_labels(given, *map(work.headings.get, ("item", "label")))]
    )
    if parts and parts[0].empty:
        notes.append("The gold is empty, so no given label is known.")
    if controls is not None:
        overruled = parts[0].index.unique() if parts else pd.Index([])
        parts.append(controls[lookup(overruled, controls.index) == MISSING])
    gold = pd.concat(parts)
    codes, names = rules.mapped(*encode(gold.rename("gold label")), [])
    return pd.Series(names[codes[codes != MISSING]], gold.index[codes != MISSING])


def read_labels(source: Labels, item: Any = None, label: Any = None) -> pd.Series:
    """Read one label an item, such as gold or truth. Empty labels are left out.

    `item` and `label` are further headings that the columns may have.
    """
    if len(parts := several(source)) > 1:
        return pd.concat([read_labels(part, item, label) for part in parts])
    source = parts[0]
    if array_files.is_array_file(source):
        return array_files.truth_in(source)
    if isinstance(source, pd.DataFrame) and source.shape[1] == 1:
        source = source.iloc[:, 0]
    if isinstance(source, pd.Series | Mapping):
        labels = pd.Series(source)
    else:
        columns: dict[str, Names] = {
            "item column": (*listed(item), *HEADINGS["item"]),
            "label column": (*TRUTH_HEADINGS, "label", *listed(label), *HEADINGS["label"]),
        }
        table = open_table(source, columns).select(columns)
        labels = table.set_index("item column")["label column"]
    return labels[is_filled(labels)]


def plain_options(**options: Any) -> dict[str, Any]:
    """The options that were given and that a saved fit can hold."""
    plain = str | int | list | dict
    return {name: x for name, x in options.items() if isinstance(x, plain) and x not in ([], {})}


def reported[Data: Answers](data: Data, notes: list[str]) -> Data:
    """Warn of what a reader dropped or merged, and keep the notes with the data."""
    if n_silent := np.count_nonzero(~data.is_answered):
        notes.append(f"Kept {counted(n_silent, 'item')} without any answer.")
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)
    return replace(data, notes=tuple(notes))
