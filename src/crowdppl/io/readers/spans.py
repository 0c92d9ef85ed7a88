"""`cp.read_spans`: spans by their offsets, or BIO tags, become `Spans`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.names import MISSING, encode, lookup
from crowdppl.data.spans import Spans
from crowdppl.errors import InputError, choices, counted, examples
from crowdppl.io.columns import is_filled
from crowdppl.io.formats.tables import Source, Sources, file_names, load, several
from crowdppl.io.formats.tables import documents as files_of
from crowdppl.io.labels import listed
from crowdppl.io.layouts.batches import unusable
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.spans import span_rows
from crowdppl.io.readers.single_labels import plain_options, reported
from crowdppl.io.spans.answers import from_offsets, from_tags
from crowdppl.io.spans.cells import checked
from crowdppl.io.work import by_item, encode_items, kept_columns, row_at

type Known = Sources | pd.Series | Mapping[Any, Any]

OVERLAPS = ("error", "longest")
HEADED = ("start", "end", "position", "label", "text")


def read_spans(
    source: Sources,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    label: Hashable | None = None,
    start: Hashable | None = None,
    end: Hashable | None = None,
    position: Hashable | None = None,
    text: Hashable | None = None,
    documents: Source | pd.Series | Mapping[Any, str] | None = None,
    gold: Known | None = None,
    abstain: str | Sequence[str] = (),
    types: Sequence[Any] | None = None,
    overlaps: str = "error",
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
) -> Spans:
    """Read the spans that workers marked: as offsets, as BIO tags, or from a tool's export.

    A table has `item, worker, start, end, label`, with the end excluded, or `item, position,
    worker, label` with BIO tags. A worker who saw an item and marked nothing has a row with no
    offsets. CoNLL files have a column a worker, or a file a worker. Exports are those of Label
    Studio, Prodigy and doccano.

    Args:
        source, item, worker, encoding, keep: As in `cp.read`.
        label, start, end, position: Their columns. `label` may hold lists of spans.
        text: The column with each item's text, or beside BIO tags with each token.
        documents: The texts apart: a Series or a mapping by item, or a table of `item, text`.
        gold: The true spans of some items: a table or file without workers, or lists of
            `(start, end, label)` by item. An item that it names is known in full.
        abstain: Tags that are no answer. `"O"` says that the workers are rules, which mark what
            they are sure of and are silent elsewhere.
        types: Read only the spans with these labels.
        overlaps: Where a worker's own spans overlap, `"longest"` keeps the longest.
    """
    options = {"item": item, "worker": worker, "encoding": encoding, "keep": listed(keep)}
    options |= {"label": label, "start": start, "end": end, "position": position, "text": text}
    options |= {"abstain": listed(abstain), "types": listed(types), "overlaps": overlaps}
    return reported(*_read(source, options, documents, gold))


def read_new_spans(fitted: Spans, source: Any, features: Any = None) -> Spans:
    """Read new spans in the way that the fitted ones were read."""
    if features is not None or (isinstance(source, Data) and not isinstance(source, Spans)):
        raise InputError("A fit of spans predicts from new spans alone.")
    if isinstance(source, Spans):
        return source
    source, options = _usable(source, fitted.axes.reader)
    return reported(*_read(source, options | {"keep": [], "are_new": True}))


def _usable(source: Any, options: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The loaded source, and the options without the headings that it lacks: the usual may do."""
    parts = [load(x, options.get("encoding")) for x in several(source)]
    named = {x: options[x] for x in ("item", "worker", *HEADED) if options.get(x)}
    table = files_of(parts)[0].opened({}) if named else None
    lacking = [x for x in named if table and unusable(table, {"item": named[x]})]
    return parts, {name: x for name, x in options.items() if name not in lacking}


def true_spans(source: Known, data: Spans) -> pd.DataFrame:
    """Rows of offsets for scoring, with the items as codes. One without spans has no `start`."""
    options = {**data.axes.reader, "overlaps": "longest"}
    return checked(
        _matched(_known(source, options), data.items, "truth", []), data.text, options, []
    )


def _matched(known: pd.DataFrame, items: pd.Index, what: str, notes: list[str]) -> pd.DataFrame:
    names = pd.Index(known["item"], tupleize_cols=False)
    if ((found := lookup(items, names)) == MISSING).all():
        given = examples(names.unique(), 3) or "none"
        raise InputError(f"No {what} item is in the table. The {what} names {given}.")
    if len(absent := names[found == MISSING].unique()):
        notes.append(
            f"Dropped the {what} of {counted(len(absent), 'item')} not in the table: "
            f"{examples(absent, 3)}."
        )
    known = known.assign(item=found, worker=MISSING)[found != MISSING]
    return known.set_axis(
        pd.MultiIndex.from_product([[f"the {what}"], known.index.to_flat_index()])
    )


def _known(source: Known, options: Mapping[str, Any]) -> pd.DataFrame:
    """Gold or true spans, as rows of offsets. From BIO tags they also have their `reach`."""
    if isinstance(source, pd.Series | Mapping):
        if not len(source):
            raise InputError("The true spans name no item. Give each a list, which may be empty.")
        source = pd.DataFrame({"item": list(dict(source)), "spans": list(dict(source).values())})
        options = {}
    source, own = _usable(source, options)
    own = {name: own.get(name) for name in ("item", "encoding", *HEADED)} | {"worker": False}
    rows, _ = span_rows(
        source, Layout.of(own | {"label": None}), {x: own.get(x) for x in HEADED}, []
    )
    if "position" not in rows:
        return rows.drop(columns=["text", "turn"], errors="ignore")
    tagged = _read(source, own)[0]
    reach = pd.Series(tagged.bounds[tagged.length.cumsum() - 1, 1], tagged.items)
    rows = tagged.to_frame()
    items = pd.Index(rows.set_index(list(tagged.items.names)).index, tupleize_cols=False)
    return rows.assign(item=list(items), reach=reach[items].to_numpy())


def _read(
    source: Any, options: Mapping[str, Any], documents: Any = None, gold: Known | None = None
) -> tuple[Spans, list[str]]:
    if options.get("overlaps", "error") not in OVERLAPS:
        raise InputError(f"Unknown overlaps. {choices(options['overlaps'], OVERLAPS)}")
    notes, layout = list[str](), Layout.of({**options, "label": None})
    rows, roles = span_rows(source, layout, {x: options.get(x) for x in HEADED}, notes)
    item, items = encode_items(rows["item"], None, layout.levels)
    if items.empty:
        raise InputError("The table is empty of answers. Give a row a span, or BIO tags.")
    is_bio, is_gold = "position" in rows, rows.get("is_gold", pd.Series(False, rows.index))
    is_gold = is_gold.eq(True).to_numpy()
    worker, workers = encode(rows["worker"].mask(is_gold) if is_gold.any() else rows["worker"])
    is_said = is_filled(rows["label"]).to_numpy()
    for role, codes in (("item", item), ("worker", worker)):
        if (nameless := is_said & (codes == MISSING) & ~is_gold).any():
            raise InputError(
                f"{row_at(rows.index, nameless)} has a label but no {role}. Fill it in."
            )
    reader = {**options, "columns": roles, "by_token": is_bio, "unnamed": not roles.get("worker")}
    known = (
        rows[is_gold].assign(item=items[item[is_gold]].to_flat_index()) if is_gold.any() else None
    )
    if gold is not None:
        given = _known(gold, options)
        if "reach" in given and not is_bio:
            raise InputError(
                "The gold has BIO tags, and the answers have offsets. Give it offsets."
            )
        known = (
            given
            if known is None
            else pd.concat([known[~known["item"].isin(given["item"])], given])
        )
    build = from_tags if is_bio else from_offsets
    rows = rows.assign(item=item, worker=worker)
    if known is not None:
        known = _matched(known, items, "gold", notes)
    data = build(rows, known, Axes(items, workers, reader=reader), documents, notes)
    if not data.n_answers:
        raise InputError("The table is empty of answers. Give a row a span, or BIO tags.")
    if not (data.n_types or options.get("are_new")):
        notes.append("Nobody marked any span.")
        data = replace(data, axes=replace(data.axes, classes=pd.Index(["span"])))
    kept = rows[list(layout.kept)].set_axis(list(layout.keep), axis=1)[item != MISSING]
    kept = (
        by_item(kept, pd.Series(items[item[item != MISSING]].to_flat_index()))
        if layout.keep
        else None
    )
    axes = replace(data.axes, reader=plain_options(**data.axes.reader))
    return replace(
        data,
        axes=axes,
        kept={} if kept is None else kept_columns(kept, items, notes),
        sources=file_names(source),
        repeats="keep" if reader["unnamed"] else "share",
    ), notes
