"""Rows become a tag for each token that a worker saw. `known` has the rows of gold."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.codes import first_of_pair, order_by, totals
from crowdppl.data.names import MISSING, encode, spelling
from crowdppl.data.spans import OUTSIDE, Runs, Spans, spread
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.layouts.spans import TAG
from crowdppl.io.spans.cells import checked, coded_types, item_texts, sentences, whole_numbers
from crowdppl.io.spans.tokens import places, tokens_for
from crowdppl.io.work import row_at

WORD_LENGTH = 6  # characters, with the space


def from_tags(
    rows: pd.DataFrame, known: pd.DataFrame | None, axes: Axes, documents: Any, notes: list[str]
) -> Spans:
    if documents is not None:
        raise InputError("documents= is for offsets. Beside BIO tags, add a column 'token'.")
    position, (code, tags) = whole_numbers(rows["position"]), encode(rows["label"])
    item, worker = rows["item"].to_numpy(), rows["worker"].to_numpy()
    if (lost := (position == MISSING) & (code != MISSING)).any():
        raise InputError(f"{row_at(rows.index, lost)} has a tag but no position. Fill it in.")
    is_placed, place = (item != MISSING) & (position != MISSING), places(item, position)
    token, seen = pd.factorize(place)
    tokens = np.sort(seen[totals(token, len(seen), is_placed) > 0])
    bare = np.flatnonzero(totals(tokens >> 32, len(axes.items)) == 0)
    tokens = np.sort(np.append(tokens, bare << 32))
    token = np.searchsorted(tokens, seen).astype(np.int32)[token]
    del place

    silent = {*map(spelling, axes.reader.get("abstain", ()))} - {OUTSIDE}
    tags = [x if x in silent else _capitalised(x) for x in map(spelling, tags)]
    # Workers who abstain more than they say O are rules, whatever their silence is called.
    uses = pd.Series(totals(code, len(tags)), tags)
    n_outside, n_silent = (uses[uses.index.isin(x)].sum() for x in ({OUTSIDE}, silent))
    if is_rules := n_silent > n_outside:
        if n_outside:
            notes.append(f"These workers mostly abstain, as rules do, so {OUTSIDE} is silence too.")
        axes = replace(axes, reader={**axes.reader, "abstain": [*silent, OUTSIDE]})
    tags = [(OUTSIDE if is_rules else None) if x in silent else x for x in tags]
    found = [TAG.fullmatch(x or OUTSIDE) for x in tags]
    is_plain = np.array([x is None for x in found] + [False])  # such as PER, for I-PER
    if is_plain.any() and any(x and x[2] for x in found):
        raise InputError(
            f"{row_at(rows.index, is_plain[code])} has {tags[is_plain.argmax()]!r}, which is no "
            "BIO tag. Mend it, or if it is no answer, pass "
            f"{advice(abstain=tags[is_plain.argmax()])}."
        )
    role = np.array([(x[1] or x[2]) if x else "I" for x in found])
    names = [
        x if y is None else y[2] and (y[3] or "span") for x, y in zip(tags, found, strict=True)
    ]
    gold = None if known is None else checked(known, None, axes.reader, notes)
    own = pd.Series([*names, *(() if gold is None else gold["label"])], dtype=object)
    kinds, types = coded_types(own, axes.reader, notes)

    answer = np.flatnonzero(np.array([x is not None for x in tags] + [False])[code])
    answer = answer[order_by(item[answer], worker[answer], position[answer])]
    is_again = np.append(False, (np.diff(token[answer]) == 0) & (np.diff(worker[answer]) == 0))[
        : len(answer)
    ]
    if (is_torn := is_again & (code[answer] != np.roll(code[answer], 1))).any():
        raise InputError(
            f"{row_at(rows.index[answer], is_torn)} gives a worker's token a second tag."
        )
    if is_again.any():
        notes.append(f"Dropped {counted(is_again.sum(), 'row')} that repeat another.")
    answer = answer[~is_again]
    data = _of_tokens(axes, types, np.column_stack([tokens, tokens + 1]), gold, kinds[len(names) :])
    code, item = code[answer], item[answer]
    data = replace(
        data,
        item=item,
        worker=worker[answer],
        position=token[answer] - data.first_token[item],
        weight=np.ones(len(answer), np.float32),
        text=sentences(rows[is_placed], token[is_placed], data) if "word" in rows else None,
    )
    kind = kinds[code]
    is_open = np.roll(np.isin(role, [*"BI"])[code], 1) & np.isin(role, [*"IEL"])[code]
    goes_on = is_open & data.follows & (kind == np.roll(kind, 1))
    if gold is not None and "reach" in gold:
        is_short = (
            gold["reach"].to_numpy(float) < data.bounds[data.length.cumsum() - 1, 1][gold["item"]]
        )
        if is_short.any():
            raise InputError(
                f"The gold of {examples(data.items[gold['item'][is_short].unique()])} stops "
                "before the last token."
            )
    return replace(data, label=((2 * kind - ~goes_on) * (kind > 0)).astype(np.int32))


def _capitalised(tag: str) -> str:
    """`b-per` is `B-per`."""
    return tag[0].upper() + tag[1:] if re.fullmatch("o|[bieslu]-.+", tag) else tag


def from_offsets(
    rows: pd.DataFrame, known: pd.DataFrame | None, axes: Axes, documents: Any, notes: list[str]
) -> Spans:
    texts = item_texts(rows[rows["item"] != MISSING], documents, axes.items)
    rows = rows if "turn" in rows else rows.assign(turn=0)
    rows = rows[(rows["item"] != MISSING) & (rows["worker"] != MISSING) & rows["turn"].notna()]
    readings = (
        rows[["item", "worker", "turn"]].drop_duplicates().sort_values(["item", "worker", "turn"])
    )
    marks = checked(rows, texts, axes.reader, notes)
    marks = marks[marks["start"] != MISSING]
    gold = None if known is None else checked(known, texts, axes.reader, notes)
    every = pd.concat([marks, gold], ignore_index=True)
    kinds, types = coded_types(every["label"], axes.reader, notes)
    every = every[every["start"] != MISSING]
    edges = np.concatenate(
        [places(every["item"].to_numpy(), every[x].to_numpy()) for x in ("start", "end")]
    )
    # Without a text, offsets may count characters or tokens.
    shortest = (every["end"] - every["start"]).quantile(0.25) if len(every) else 1
    step = axes.reader.get("step") or int(min(shortest, WORD_LENGTH))
    tokens = tokens_for(edges, texts, step)
    axes = replace(axes, reader={**axes.reader, "step": step})
    data = _of_tokens(axes, types, tokens, gold, kinds[len(marks) :])

    item, worker = (readings[x].to_numpy(np.int32) for x in ("item", "worker"))
    reading, position = spread(data.length[item])
    vote = np.cumsum(first_of_pair(item, worker)) - 1
    weight = np.ones(len(vote)) if axes.reader["unnamed"] else 1 / np.bincount(vote)[vote]
    if n_repeats := np.count_nonzero(np.diff(vote)[weight[1:] < 1] == 0):
        notes.append(
            f"Found {counted(n_repeats, 'repeated answer')} by the same worker on the same "
            "item: they share that worker's one vote."
        )
    own = pd.MultiIndex.from_frame(readings).get_indexer(
        pd.MultiIndex.from_frame(marks[[*readings]])
    )
    shift = np.searchsorted(reading, own) - data.first_token[marks["item"]]
    spans, label = _runs(marks, kinds[: len(marks)], tokens), np.zeros(len(reading), np.int32)
    answers, tags = Runs(spans.first + shift, spans.stop + shift, spans.type).covered()
    label[answers] = tags
    return replace(
        data,
        item=item[reading],
        worker=worker[reading],
        position=position,
        label=label,
        weight=weight.astype(np.float32)[reading],
        text=texts if texts.any() else None,
    )


def _of_tokens(
    axes: Axes, types: pd.Index, tokens: np.ndarray, gold: pd.DataFrame | None, kinds: np.ndarray
) -> Spans:
    """The data without their answers."""
    tags, none = np.full(len(tokens), MISSING, np.int32), np.zeros(0, np.int32)
    if gold is not None:
        tags[np.isin(tokens[:, 0] >> 32, gold["item"])] = 0
        is_span = (gold["start"] != MISSING).to_numpy()
        at, own = _runs(gold[is_span], kinds[is_span], tokens).covered()
        tags[at] = own
    return Spans(
        replace(axes, classes=types),
        **dict.fromkeys(("item", "worker", "position", "label", "weight"), none),
        length=np.bincount(tokens[:, 0] >> 32, minlength=len(axes.items)).astype(np.int32),
        bounds=(tokens & (2**32 - 1)).astype(np.int32),
        gold=tags,
    )


def _runs(marks: pd.DataFrame, kinds: np.ndarray, tokens: np.ndarray) -> Runs:
    start, end = (places(marks["item"].to_numpy(), marks[x].to_numpy()) for x in ("start", "end"))
    first, last = (
        np.searchsorted(tokens[:, at], x).clip(max=len(tokens) - 1)
        for at, x in enumerate([start, end])
    )
    if (is_off := (tokens[first, 0] != start) | (tokens[last, 1] != end)).any():
        raise InputError(f"{row_at(marks.index, is_off)} has a span outside its item's tokens.")
    return Runs(first, last + 1, kinds)
