"""The offsets, types and texts in rows of spans, checked. Items and workers are codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.codes import recode
from crowdppl.data.names import MISSING, encode, lookup, merge_spellings, of_one_kind, spelling
from crowdppl.data.spans import OUTSIDE, Spans
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.columns import HEADINGS, is_filled
from crowdppl.io.formats.tables import load
from crowdppl.io.layouts.spans import NAMES
from crowdppl.io.reals import GAPS
from crowdppl.io.spans.tokens import places
from crowdppl.io.work import row_at

MOST_TYPES = 200


def checked(
    rows: pd.DataFrame, texts: np.ndarray | None, options: Mapping[str, Any], notes: list[str]
) -> pd.DataFrame:
    """With whole offsets, and without spaces at the edges. What is no span has no `start`."""
    start, end = whole_numbers(rows["start"]), whole_numbers(rows["end"])
    labels = rows["label"].astype(object).where(is_filled(rows["label"]), "")
    words = labels.map(spelling)
    is_blank = (start == MISSING) & (end == MISSING)
    is_none = words.isin([OUTSIDE, *map(spelling, options.get("abstain", ()))]).to_numpy()
    is_span, item = ~is_blank & ~is_none, rows["item"].to_numpy()
    size = np.zeros(len(rows), int) if texts is None else np.fromiter(map(len, texts), int)[item]
    faults = {
        "has a label but no offsets": is_blank
        & ~is_none
        & ~words.str.lower().isin(GAPS).to_numpy(),
        "needs both a start and an end": is_span & (np.minimum(start, end) == MISSING),
        "has offsets but no label": is_span & (words == "").to_numpy(),
        "has an empty span: its end, which is excluded, must be past its start": is_span
        & (end <= start),
        "has a span that goes past the end of its text": is_span & (size > 0) & (end > size),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise InputError(
                f"{row_at(rows.index, is_faulty)} {fault} "
                f"({counted(is_faulty.sum(), 'row')} in all)."
            )
    for at in np.flatnonzero(is_span & (size > 0)):
        marked = texts[item[at]][start[at] : end[at]]  # type: ignore[index]
        start[at] += len(marked) - len(marked.lstrip())
        end[at] = start[at] + len(marked.strip())
    if n_spaces := np.count_nonzero(is_span & (end == start)):
        notes.append(f"Dropped {counted(n_spaces, 'span')} of nothing but spaces.")
    is_span &= end > start
    if options.get("types"):
        is_span &= lookup(pd.Index(options["types"]), labels, any_case=True) != MISSING
    rows = rows.assign(start=start, end=end, label=labels.where(is_span).array)
    reading = (
        rows.groupby([x for x in ("item", "worker", "turn") if x in rows], dropna=False)
        .ngroup()
        .to_numpy()
    )
    is_again = (
        is_span & rows[["start", "end", "label"]].assign(reading=reading).duplicated().to_numpy()
    )
    if is_again.any():
        notes.append(f"Dropped {counted(is_again.sum(), 'span')} that a worker gave twice.")
    is_span &= ~is_again
    is_hidden = _overlapped(places(reading, start), places(reading, end), np.flatnonzero(is_span))
    if is_hidden.any():
        if options.get("overlaps") != "longest":
            raise InputError(
                f"{row_at(rows.index, is_hidden)} has a span that overlaps another of the same "
                f"worker ({counted(is_hidden.sum(), 'span')} in all). Keep the longer with "
                f"{advice(overlaps='longest')}, or fit some types at a time with types= (--types)."
            )
        notes.append(
            f"Dropped {counted(is_hidden.sum(), 'span')} under a longer one of the same worker."
        )
    is_span &= ~is_hidden
    return rows.assign(start=np.where(is_span, start, MISSING), label=labels.where(is_span).array)


def _overlapped(start: np.ndarray, end: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Mark those of the rows that overlap a longer one which is kept."""
    rows, is_hidden = rows[np.argsort(start[rows], kind="stable")], np.zeros(len(start), bool)
    is_first = np.append(True, start[rows][1:] >= np.maximum.accumulate(end[rows])[:-1])[
        : len(rows)
    ]
    cluster = np.cumsum(is_first)
    is_crowded = np.bincount(cluster)[cluster] > 1
    for own in np.split(rows[is_crowded], np.flatnonzero(is_first[is_crowded])[1:]):
        own = own[np.argsort(start[own] - end[own], kind="stable")]
        for rank, at in enumerate(own):
            longer = own[:rank][~is_hidden[own[:rank]]]
            is_hidden[at] = ((start[longer] < end[at]) & (start[at] < end[longer])).any()
    return is_hidden


def coded_types(
    labels: pd.Series, options: Mapping[str, Any], notes: list[str]
) -> tuple[np.ndarray, pd.Index]:
    """Each label's type from 1 up, or 0 for none; and the types."""
    code, names = encode(of_one_kind(labels.astype(object)))
    if options.get("types"):
        types = pd.Index(options["types"]).unique()
        return recode(code, lookup(types, names, any_case=True)) + 1, types
    if len(names) > MOST_TYPES:
        raise InputError(
            f"The spans have {len(names):,} labels, such as {examples(names, 3)}, and the limit is "
            f"{MOST_TYPES}. Name the column of their types with label= (--label)."
        )
    if names.dtype.kind == "f" and (names % 1 == 0).all():  # as a column with gaps holds codes
        names = names.astype(int)
    if len(names):
        code, names, merged = merge_spellings(code, names)
        notes += merged
    return code + 1, names


def whole_numbers(column: pd.Series) -> np.ndarray:
    """Offsets or positions, with `MISSING` for a gap."""
    code, names = encode(of_one_kind(column))
    cells = pd.Series(names, dtype=object)
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    is_whole = (numbers >= 0) & (numbers < 2**31 - 1) & (numbers == np.floor(numbers))
    is_odd = np.append(
        ~is_whole & ~cells.map(lambda x: str(x).lower() in GAPS).to_numpy(bool), False
    )[code]
    if is_odd.any():
        raise InputError(
            f"{row_at(column.index, is_odd)} has the {column.name} {examples(column[is_odd], 1)}, "
            "which is not a whole number from 0 to two billion."
        )
    return recode(code, np.where(is_whole, numbers, MISSING))


def item_texts(rows: pd.DataFrame, documents: Any, items: pd.Index) -> np.ndarray:
    """Each item's text, which is empty if it is not known."""
    texts = np.full(len(items), "", object)
    if documents is not None:
        if not isinstance(documents, pd.Series | Mapping):
            wanted = {"item": (*HEADINGS["item"], "id"), "text": NAMES["text"]}
            table = load(documents).opened(wanted)
            names, own = table.locate(wanted)
            documents = table.verbatim(own).set_axis(table.column(names))
        documents = pd.Series(documents)
        rows = pd.DataFrame(
            {"item": lookup(items, documents.index), "text": documents.array}, documents.index
        )
        if (rows := rows[rows["item"] != MISSING]).empty:
            raise InputError(
                f"No document is of an item. They are of {examples(documents.index, 3)}."
            )
    elif "text" not in rows:
        return texts
    rows = rows[is_filled(rows["text"])].astype({"text": str})
    if "start" in rows and "turn" not in rows:
        start, end = whole_numbers(rows["start"]), whole_numbers(rows["end"])
        if 2 * np.sum(rows["text"].str.len() == end - start) > np.sum(start != MISSING):
            return texts  # the column quotes each span
    rows = rows[~rows.duplicated(["item", "text"]).to_numpy()]
    if (is_other := rows.duplicated("item").to_numpy()).any():
        raise InputError(
            f"{row_at(rows.index, is_other)} gives the item "
            f"{examples(items[rows['item'][is_other]], 1)} a second text."
        )
    texts[rows["item"]] = rows["text"]
    return texts


def sentences(rows: pd.DataFrame, token: np.ndarray, data: Spans) -> np.ndarray:
    """Each item's words, joined by the only plain spaces in it."""
    code, words = encode(rows["word"])
    own = np.full(data.n_tokens, MISSING)
    own[token[code != MISSING][::-1]] = code[code != MISSING][::-1]
    if (is_other := (code != MISSING) & (own[token] != code)).any():
        raise InputError(
            f"{row_at(rows.index, is_other)} has the token {examples(rows['word'][is_other], 1)}, "
            "where another worker has a different one. All must tag the same tokens."
        )
    words = np.array([*(str(x).replace(" ", "\xa0") for x in words), ""], object)[own]
    return np.array([" ".join(x) for x in np.split(words, data.first_token[1:])], object)
