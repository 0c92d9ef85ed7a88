"""Tables, exports and CoNLL files as rows of `item`, `worker`, `label`, and where that lies.

That is `start` and `end`, which are empty if the worker marked nothing, or else a tag's `position`.
"""

import re
from collections.abc import Hashable
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import of_one_kind
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.columns import HEADINGS, Frame, Table, find_heading, is_filled, matches
from crowdppl.io.formats.delimited import Text
from crowdppl.io.formats.tables import Sources, documents
from crowdppl.io.layouts import records
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import UNNAMED_WORKER, Layout
from crowdppl.io.layouts.platforms import (
    ANNOTATION_KEYS,
    DOCCANO,
    DROPPED,
    FILE,
    Platform,
    platform_of,
)
from crowdppl.io.layouts.quotes import Listed, at_their_quotes
from crowdppl.io.layouts.steps import column_of, members, unfold, unpack
from crowdppl.io.work import as_tuples, row_at

TAG = re.compile(r"(O)|([BIESLU])(?:[-_](.+))?")
UNSEEN = ("?", "_", "-")  # in a CoNLL file, for a token that a worker did not see
NAMES = {
    "start": ("start", "start_offset", "start_char", "begin"),
    "end": ("end", "end_offset", "end_char"),
    "position": ("position", "token_index", "token_id"),
    "label": ("label", "labels", "tag", "type", "entity_type"),
    "text": ("text", "data.text", "document", "sentence"),
    "word": ("token", "word", "text"),
}
# What differs when a platform's export is read for its spans.
EXPORTS: dict[str, dict[str, Any]] = {
    "id annotations data*": {
        "steps": [
            partial(unpack, column="annotations", keys=ANNOTATION_KEYS),
            records.label_studio_reviews,
        ]
    },
    "id annotator annotation_id lead_time": {"steps": []},
    "_input_hash answer": {"steps": [], "status": "answer"},
    DOCCANO.marks: {"steps": [], "status": None},
}
SPAN_LISTS = ("result", "spans", "entities", "label")  # the usual headings of a list of spans
JUDGING_VIEWS = ("ner", "spans", "pos", "choice", "classification")  # of Prodigy


def span_rows(
    source: Sources, layout: Layout, given: dict[str, Hashable | None], notes: list[str]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows of all the tables, and what the last one's columns were read as.

    `given` has the user's headings for the roles of `NAMES`. Rows may also have the item's `text`
    or their `word`, a `turn` that tells repeats apart, `is_gold`, and columns `kept <name>`.
    """
    files, parts = documents(source, layout.encoding), dict[str, pd.DataFrame]()
    roles: dict[str, Any]
    for at, document in enumerate(files):
        stem = _stem(document.name)
        if isinstance(document, Text) and _is_conll(document, layout):
            is_own = len(files) > 1 or layout.worker is False
            rows, roles = _conll(document, stem if is_own else None), {"layout": "CoNLL"}
            roles["worker"] = [FILE] if is_own else rows["worker"].unique().tolist()
        else:
            rows, roles = _table_rows(document.opened(layout.items), layout, given, stem, notes)
        if "turn" in rows:
            rows["turn"] += at << 32
        if FILE in roles.get("worker", ()) and stem in map(_stem, parts):
            raise InputError(f"Each file is a worker's, and two are named {stem!r}. Rename one.")
        parts[f"{document.name} {at + 1}" if document.name in parts else document.name] = rows
    if len({"position" in rows for rows in parts.values()}) > 1:
        raise InputError("Some files hold BIO tags and others offsets. Read them separately.")
    if len(parts) > 1:
        rows = pd.concat(parts)
        rows = rows.assign(**{x: of_one_kind(rows[x]) for x in ("item", "worker", "label")})
    return rows, roles


def holds_spans(table: Table) -> bool:
    """Whether the table can hold nothing else. A start and an end may also be times."""
    position, label = (matches(table.headings, NAMES[x])[:1] for x in ("position", "label"))
    if position and label:
        tags = table.head(label).iloc[:, 0].map(str)
        return bool(tags.str.fullmatch(r"O|[BIESLU]-.+").all())
    edges = [at for name in ("start", "end") for at in matches(table.headings, NAMES[name])[:1]]
    item, worker = (matches(table.headings, HEADINGS[x])[:1] for x in ("item", "worker"))
    if len(edges) < 2 or len(table.headings) > 6 or not worker:
        return False
    offsets = table.head(edges).map(str).stack(future_stack=True)
    if not offsets.str.fullmatch(r"\d{1,6}(\.0)?|nan|<NA>|None|").all():
        return False
    # One label from each worker, beside a clip's start and end, is a job of single labels.
    is_labelled = matches(table.headings, HEADINGS["label"]) and offsets.str.match(r"\d").all()
    return not is_labelled or bool(table.head(item + worker).duplicated().any())


def has_offsets(table: Table) -> bool:
    return all(matches(table.headings, NAMES[name]) for name in ("start", "end"))


def _stem(name: str) -> str:
    return PurePath(name.removesuffix(".gz")).stem


def _table_rows(
    table: Table, layout: Layout, given: dict[str, Hashable | None], stem: str, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    wanted = {role: NAMES[role] if given.get(role) is None else (given[role],) for role in NAMES}
    wanted["word"] = wanted["word" if given.get("text") is None else "text"]
    named = [role for role, name in given.items() if name is not None and role != "label"]
    table.locate({role: wanted[role] for role in named})  # which refuses those that are not there
    found = {role: names for role, names in wanted.items() if matches(table.headings, names)}
    where = ["start", "end"] if "start" in found and given.get("position") is None else ["position"]
    is_flat, platform = where[0] in found, _platform(table)
    shown = [at for at, x in enumerate(table.headings) if str(x).startswith("data.")]
    text = matches(table.headings, wanted["text"]) or shown * (len(shown) == 1)
    texts = table.verbatim(text[0]) if text and not (is_flat and len(where) == 1) else None
    if not is_flat:
        table, layout = _listed_spans(
            table, texts, platform, layout, given.get("label"), stem, notes
        )
        where, found = ["start", "end"], {"label": ("label",)}
        wanted = {name: (name,) for name in ("start", "end", "label")}
    is_by_file = layout.worker == FILE and not matches(table.headings, [FILE])
    roles = layout.items if is_by_file else layout.keys
    roles |= {x: wanted[x] for x in where}
    if "label" in found or where == ["position"] or given.get("label") is not None:
        roles["label"] = wanted["label"]
    roles |= {"word": wanted["word"]} if where == ["position"] and "word" in found else {}
    roles |= {x: (x,) for x in ("text", "turn", "is_gold") if x in table.headings and not is_flat}
    used = table.locate(roles)
    rows = table.cells(used, names=used if is_flat else ()).set_axis(list(roles), axis=1)
    headings = {role: [table.headings[at]] for role, at in zip(roles, used, strict=True)}
    for role, at in zip(layout.kept, table.locate(layout.kept), strict=True):
        rows[role] = table.column(at).array
    if is_flat and texts is not None:
        rows["text"] = texts.array
    if layout.levels:
        rows["item"], headings["item"] = as_tuples(rows[list(layout.items)]).array, layout.levels
    if "worker" not in rows:
        rows["worker"], headings["worker"] = (stem, [FILE]) if is_by_file else (UNNAMED_WORKER, [])
    if "label" not in rows:
        rows["label"] = np.where(is_filled(rows["start"]), "span", "")
    read = {x: list(map(str, headings[x])) for x in ("item", "worker", *where) if x in headings}
    return rows, {"layout": f"spans of {platform.name}" if platform else "columns", **read}


def _platform(table: Table) -> Platform | None:
    is_doccano = {"id", "text", "entities"} <= {*table.headings} or [*table.headings] == [
        "id",
        "text",
        "label",
    ]
    found = platform_of(table)
    if found is None and is_doccano and not matches(table.headings, HEADINGS["worker"]):
        found = DOCCANO
    return found and found._replace(marks=f"spans {found.marks}", **EXPORTS.get(found.marks, {}))


def _listed_spans(
    table: Table,
    texts: pd.Series | None,
    platform: Platform | None,
    layout: Layout,
    column: Hashable | None,
    stem: str,
    notes: list[str],
) -> tuple[Table, Layout]:
    """A table whose rows each list a worker's spans gets a row a span."""
    frame = table.whole().drop(columns="text", errors="ignore")
    frame = frame if texts is None else frame.assign(text=texts.array)
    frame["is_gold"] = False
    if platform is not None:
        if len(views := {*frame.get("_view_id", ())}.intersection(JUDGING_VIEWS)):
            raise InputError(f"In Prodigy's {views.pop()!r}, workers judge spans and mark none.")
        form = Form(Frame(frame.assign(**{FILE: stem}), table.name), platform, layout)
        status = form.status(form.frame)
        frame = form.frame.assign(is_gold=(status == "gold").to_numpy())
        layout = form.layout._replace(worker=False) if layout.worker is False else form.layout
        for word, count in status[status.isin(DROPPED)].value_counts().sort_index().items():
            notes.append(f"Dropped {counted(count, 'answer')} that {platform.name} marks {word!r}.")
        frame = frame.assign(is_dropped=status.isin(DROPPED).to_numpy())
    lists = {x: [_spans_in(cell) for cell in frame[x]] for x in frame if x != "text"}
    holding = [x for x, own in lists.items() if any(own) and "prediction" not in str(x)]
    usual = find_heading(holding or list(frame), SPAN_LISTS)
    chosen = find_heading(list(frame), [column]) if column else usual or next(iter(holding), None)
    if chosen is None or (not any(lists[chosen]) and any(map(members, frame[chosen]))):
        raise InputError(
            f"{table.name} has no spans: it needs the columns 'start' and 'end', a column "
            "'position' beside BIO tags, or a column of lists of spans."
        )
    is_dropped = frame.get("is_dropped", pd.Series(False, frame.index)).to_numpy()
    spans = [[] if gone else own for own, gone in zip(lists[chosen], is_dropped, strict=True)]
    if platform and platform.name == DOCCANO.name and (n_empty := spans.count([])):
        notes.append(
            f"Took {counted(n_empty, 'example')} without spans in {table.name} as read. doccano "
            "also lists those that a member never opened, unless only approved ones are exported."
        )
    if len(fields := sorted({span.field for own in spans for span in own} - {""})) > 1:
        raise InputError(
            f"The spans in {table.name} lie in several texts of a task: {examples(fields)}. "
            "Give a table in which each text is an item."
        )
    if "text" in frame:
        spans, frame["text"] = at_their_quotes(spans, frame["text"].tolist(), notes)
    # An answer that does not count keeps its item, and has no turn.
    turn = np.where(is_dropped, np.nan, np.arange(len(frame)))
    frame = unfold(frame.assign(turn=turn), {"span": spans})
    edges = {
        x: column_of(own and own[at] for own in frame["span"])
        for at, x in enumerate(["start", "end", "label"])
    }
    return Frame(frame.assign(**edges), table.name), layout


def _spans_in(cell: Any) -> list[Listed]:
    """Those of a list of `[start, end, label]`, or of objects."""
    spans = []
    for member in members(cell) if isinstance(cell, str | list | np.ndarray) else ():
        if isinstance(member, list | tuple | np.ndarray) and len(member) == 3:
            spans.append(Listed(*member))
        elif isinstance(member, dict) and isinstance(own := member.get("value", member), dict):
            start, end, labels = (
                next((own[x] for x in NAMES[role] if x in own), None)
                for role in ("start", "end", "label")
            )
            if "startOffset" in own:
                raise InputError("Spans of HTML or of paragraphs have no offsets in one text.")
            # Label Studio repeats a region's offsets in each choice or remark about it.
            if start is not None and (labels is not None or own is member):
                told = own.get("text"), member.get("to_name")
                quote, field = (x if isinstance(x, str) else "" for x in told)
                spans += [Listed(start, end, x, quote, field) for x in members(labels) or ["span"]]
    return spans


def _is_conll(document: Text, layout: Layout) -> bool:
    first, *lines = [
        x.split() for x in document.content[:4096].decode(errors="ignore").strip().splitlines()
    ]
    if all(matches(first, names) for names in layout.items.values()) and not TAG.fullmatch(
        first[-1]
    ):
        return False
    if len(first) == 1 and re.search("[,;|]", first[0]):  # the header of a table
        return False
    ends = [x[-1] for x in [first, *lines] if len(x) > 1]
    return 2 * sum(bool(TAG.fullmatch(x)) or x in UNSEEN for x in ends) >= max(len(ends), 1)


def _conll(document: Text, worker: str | None) -> pd.DataFrame:
    """A line a token, which comes first. Sentences are numbered from 0.

    The last column is the `worker`'s. Without one, each of the last columns of tags is a worker's.
    """
    lines, item, position = dict[int, tuple](), 0, 0
    for row, line in enumerate(document.content.splitlines(), start=1):
        cells = [
            x.decode()
            for x in (line.strip().split(b"\t") if b"\t" in line.strip() else line.split())
        ]
        is_tagged = bool(cells) and bool(TAG.fullmatch(cells[-1]) or cells[-1] in UNSEEN)
        if not cells or cells[0] == "-DOCSTART-":
            item, position = item + (position > 0), 0
        elif is_tagged or not cells[0].startswith("#"):
            is_header = not lines and not is_tagged
            lines[row], position = (item, position, *cells), position + (not is_header)
    widths = np.array([*map(len, lines.values())])
    if (is_odd := widths != np.bincount(widths).argmax()).any():
        raise InputError(
            f"{row_at(pd.Index(lines), is_odd)} of {document.name} has more or fewer columns "
            "than most."
        )
    table = pd.DataFrame.from_dict(lines, orient="index")
    names, last = [str(x) for x in range(-1, table.shape[1] - 1)], table.iloc[0, -1]
    if not (TAG.fullmatch(last) or last in UNSEEN):
        names, table = table.iloc[0].tolist(), table[1:]
    parts: list[pd.DataFrame] = []
    for at in range(table.shape[1] - 1, 2, -1):
        tags = table[at].mask(table[at].isin(UNSEEN), "")
        if parts and (worker or tags[tags != ""].str.fullmatch(TAG.pattern).mean() < 0.5):
            break
        columns = {"item": table[0], "position": table[1], "word": table[2], "label": tags}
        parts.append(pd.DataFrame(columns).assign(worker=worker or names[at]))
    return pd.concat(parts[::-1])
