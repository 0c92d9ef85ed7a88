"""`cp.read_comparisons`: a table of preferences becomes `Comparisons`."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.codes import MISSING, recode, sort_together
from crowdppl.data.comparisons import LEFT, OUTCOMES, RIGHT, TIE, Comparisons
from crowdppl.data.names import bare, encode, lookup, of_one_kind, spelling
from crowdppl.data.styles import style_columns, with_styles
from crowdppl.errors import DataWarning, InputError, counted, examples
from crowdppl.io.columns import FILLERS, HEADINGS, Table, find_heading, is_filled
from crowdppl.io.formats.tables import Sources, documents, file_names, is_table, open_table
from crowdppl.io.labels import listed
from crowdppl.io.layouts.layout import UNNAMED_WORKER
from crowdppl.io.layouts.pairs import SIDES, USUAL, WINNERS, Given, pairs_in
from crowdppl.io.readers.single_labels import Labels, plain_options, read_labels
from crowdppl.io.reals import as_reals

TIES = "tie tied draw equal same both neither tie(bothbad) bothbad bothgood nopreference = a=b 0.5"
WORDS = {
    **{x.translate(FILLERS): side for names in SIDES for side, x in enumerate(names)},
    **{"l": LEFT, "r": RIGHT, "a>b": LEFT, "b>a": RIGHT, "a>>b": LEFT, "b>>a": RIGHT},
    **{"1": LEFT, "2": RIGHT},
    **dict.fromkeys([x.translate(FILLERS) for x in TIES.split()], TIE),
}
UNREAD = -2
LIKELY_COLUMNS = {"left": [x for x, _ in SIDES], "right": [x for _, x in SIDES], "winner": WINNERS}


def read_comparisons(
    source: Sources,
    *,
    left: Hashable | None = None,
    right: Hashable | None = None,
    winner: Hashable | None = None,
    worker: Hashable | None = None,
    covariates: Sequence[str] = (),
    prompt: Hashable | None = None,
    ranking: Hashable | None = None,
    gold: Labels | None = None,
    mapping: Mapping[Any, Any] | None = None,
    encoding: str | None = None,
) -> Comparisons:
    """Read votes on pairs, or rankings, top-k lists or best-worst choices.

    Args:
        source: A path, an open file or a frame, or a list of them. Arena's files and Label Studio's
            pairwise control need no options.
        left, right: The columns of the two items, where they have unusual names.
        winner: The column that holds the better item, its side, or a tie.
        worker: The column of the judges. Without one, or with False, they are unnamed.
        covariates: Styles to set apart from the scores. `"length"` is a column that already sets
            left against right, or stands for two such as `left_length` and `right_length`.
        prompt: The column of what both items answered, or False to ignore one.
        ranking: The column that is the same for the rows of one ranking, or that lists it.
        gold: Known values of some items, by item. Only their order counts.
        mapping: From cells of `winner` to "left", "right", "tie", or None for no vote.
        encoding: Of the files that are not UTF-8, such as `"cp1251"`.

    Whatever is dropped is warned of, and listed in the result's `notes`.
    """
    given = {"left": left, "right": right, "winner": winner, "worker": worker}
    given |= {"prompt": prompt, "ranking": ranking}
    tables, notes = _tables(source, given, encoding), list[str]()
    prompts = (prompt, *USUAL["prompt"])  # which group votes, and are no style
    styles = style_columns(tables[0].headings, [x for x in listed(covariates) if x not in prompts])
    further = [x for pair in styles.values() for x in pair]
    rows = _joined([pairs_in(table, given, further, notes) for table in tables])
    data = _coded(rows, further)
    label = _outcomes(rows, data, mapping or {})
    is_kept = _check_votes(rows, data, label, notes)
    data = replace(data, label=label)
    data = _sorted(data if is_kept.all() else data.take(is_kept))
    facts = plain_options(
        **{role: rows.attrs.get(role) for role in ("left", "right", "worker", "prompt")},
        unnamed="worker" not in rows or None,
        sides="of_worst" not in rows and _shows_sides(data),
    )
    outcomes = pd.Index(OUTCOMES[: max(data.label.max() + 1, TIE)])
    data = replace(data, axes=replace(data.axes, classes=outcomes, reader=facts))
    data = with_styles(_weighed(data), styles)
    if gold is not None:
        data = replace(data, gold=known_values(data, gold, "gold", notes))
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return replace(data, notes=tuple(notes), sources=file_names(source))


def read_pairs(fitted: Comparisons, source: Any) -> tuple[Comparisons, pd.Index]:
    """Pairs without votes, in the given order and the fitted data's terms, and their index."""
    if isinstance(source, Comparisons):
        source = source.to_frame()
    elif isinstance(source, list) and not any(map(is_table, source)):
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in source):
            raise InputError("Give pairs as a table, or as a list of (left, right).")
        source = pd.DataFrame(source, columns=["left", "right"])
    reader, parts = fitted.axes.reader, []
    for table in _tables(source, {}, None):
        given = {x: find_heading(table.headings, [reader.get(x)]) for x in (*USUAL, *OUTCOMES[:2])}
        columns = [x for pair in reader.get("styles", {}).values() for x in pair]
        further = [x for x in columns if find_heading(table.headings, [x]) is not None]
        parts.append(pairs_in(table, given | {"ranking": False}, further, [], voted=False))
    new = _coded(rows := _joined(parts), further)
    if (is_lacking := (new.left == MISSING) | (new.right == MISSING)).any():
        raise InputError(f"Row {rows.index[is_lacking][0]} lacks an item. Fill it in or remove it.")
    index = (
        source.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(len(rows), name="pair")
    )
    return with_styles(fitted.align(new)), index


def known_values(data: Comparisons, given: Any, what: str, notes: list[str] | None) -> np.ndarray:
    """A number an item, or NaN, from a Series, a mapping or a table with `item` and `score`."""
    known = read_labels(given, None, ["score", "value"])
    if (numbers := as_reals(known)) is None:
        raise InputError(f"The {what} values must be numbers, not {examples(known.unique(), 3)}.")
    item, values = data.match_items(known.index, what, notes), np.full(data.n_items + 1, np.nan)
    values[item] = numbers
    if (is_torn := (item != MISSING) & (abs(values[item] - numbers) > 0)).any():
        raise InputError(f"{examples(known.index[is_torn], 3)} has two {what} values. Keep one.")
    return values[:-1]


def _tables(source: Sources, given: Given, encoding: str | None) -> list[Table]:
    named = {role: (name,) for role, name in given.items() if name not in (None, False)}
    wanted = LIKELY_COLUMNS | {"worker": HEADINGS["worker"]} | named
    return [open_table(document, wanted) for document in documents(source, encoding)]


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    if odd := set().union(*parts) - set.intersection(*map(set, parts)):
        raise InputError(f"Only some of the tables have a column for {examples(sorted(odd))}.")
    for number, part in enumerate(parts):
        if "ranking" in part:  # each table numbers its own
            codes = encode(part["ranking"])[0]
            part["ranking"] = np.where(codes == MISSING, np.nan, codes * len(parts) + number)
    rows = pd.concat([x.astype(object) for x in parts], ignore_index=True).apply(of_one_kind)
    rows.attrs = parts[0].attrs
    return rows


def _coded(rows: pd.DataFrame, further: Sequence[str]) -> Comparisons:
    """The pairs as they stand, with every label 0."""
    (left, lefts), (right, rights) = encode(rows["left"]), encode(rows["right"])
    item, items = encode(of_one_kind(pd.Series(lefts.append(rights), dtype=object)))
    absent = np.full(len(rows), MISSING, np.int32), pd.Index([])
    (worker, workers), (prompt, prompts), (ballot, _) = (
        encode(rows[role]) if role in rows else absent for role in USUAL
    )
    if "worker" not in rows:
        worker, workers = np.zeros(len(rows), np.int32), pd.Index([UNNAMED_WORKER])
    levels = {"prompt": list(map(spelling, prompts))} if len(prompts) else {}
    return Comparisons(
        Axes(items, workers, levels=levels),
        left=recode(left, item[: len(lefts)]),
        right=recode(right, item[len(lefts) :]),
        worker=worker,
        prompt=prompt,
        ballot=ballot,
        label=np.zeros(len(rows), np.int32),
        weight=np.ones(len(rows), np.float32),
        of_worst=rows["of_worst"].to_numpy(bool)
        if "of_worst" in rows
        else np.zeros(len(rows), bool),
        style=np.zeros((len(rows), 0), np.float32),
        gold=np.full(len(items), np.nan),
        covariates={name: _numbers(rows[f"covariate {name}"].rename(name)) for name in further},
        repeats="keep",
    )


def _numbers(column: pd.Series) -> np.ndarray:
    if (numbers := as_reals(column)) is None or np.isinf(numbers).any():
        raise InputError(
            f"The covariate {column.name!r} must hold finite numbers, not "
            f"{examples(column[is_filled(column)].unique(), 3)}. Write a category as 0 and 1."
        )
    return numbers


def _outcomes(rows: pd.DataFrame, data: Comparisons, mapping: Mapping[Any, Any]) -> np.ndarray:
    """Each row's outcome. The column is read as items if it can be, or else as sides."""
    cell, cells = encode(rows["side" if "side" in rows else "winner"])
    own = {bare(rows.attrs.get(x, x)).translate(FILLERS): at for at, x in enumerate(OUTCOMES[:2])}
    words = WORDS | own
    meaning = np.array([words.get(bare(x).translate(FILLERS), UNREAD) for x in cells], int)
    if "side" in rows:
        return recode(cell, meaning)
    if odd := [x for x in mapping.values() if x not in (*OUTCOMES, None)]:
        raise InputError(f"mapping leads to 'left', 'right', 'tie' or None, not {examples(odd)}.")
    told = [MISSING if x is None else OUTCOMES.index(x) for x in mapping.values()]
    mapped = lookup(pd.Index(list(mapping), dtype=object), cells, any_case=True)
    meaning = np.where(mapped == MISSING, meaning, recode(mapped, np.array(told, int)))
    item = np.where(mapped == MISSING, lookup(data.items, cells, any_case=True), MISSING)

    as_side, named = recode(cell, meaning), recode(cell, np.where(item == MISSING, UNREAD, item))
    # A word that is also an item's name, or a number among numbered items, is that or a slip.
    is_word = (item == MISSING) & (~cells.map(spelling).isin(["1", "2"]) | (mapped != MISSING))
    label = recode(cell, np.where(is_word | (meaning == TIE), meaning, UNREAD))
    label[named == data.left], label[named == data.right] = LEFT, RIGHT
    label[cell == MISSING] = MISSING
    is_whole = (data.left != MISSING) & (data.right != MISSING)
    for reading in (label, as_side):
        if not ((reading == UNREAD) & is_whole).any():
            return reading
    is_odd = is_whole & (min(label, as_side, key=lambda x: np.sum(x == UNREAD)) == UNREAD)
    at = is_odd.argmax()
    raise InputError(
        f"In row {rows.index[at]}, the winner {examples([cells[cell[at]]])} is neither of "
        f"{examples(data.items[[data.left[at], data.right[at]]])}, nor a side or a tie "
        f"({counted(is_odd.sum(), 'row')} in all). Mend it, or say what each value means, as in "
        "mapping={1: 'left', 0: 'right'} (--map 1=left --map 0=right)."
    )


def _check_votes(
    rows: pd.DataFrame, data: Comparisons, label: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Mark the rows that hold a vote. Each needs its items, its worker and its covariates."""
    is_voted = label != MISSING
    gaps = {"left item": data.left, "right item": data.right, "worker": data.worker}
    gaps = {role: codes == MISSING for role, codes in gaps.items()}
    for role, is_gap in (gaps | {repr(x): np.isnan(y) for x, y in data.covariates.items()}).items():
        if (is_gap := is_gap & is_voted).any():
            raise InputError(
                f"Row {rows.index[is_gap.argmax()]} has a winner but no {role} "
                f"({counted(is_gap.sum(), 'row')} in all). Fill it in or remove the row."
            )
    is_same = is_voted & (data.left == data.right)
    if n_blank := np.count_nonzero(~is_voted & ~(gaps["left item"] & gaps["right item"])):
        notes.append(f"Dropped {counted(n_blank, 'row')} without a winner.")
    if is_same.any():
        notes.append(f"Dropped {counted(is_same.sum(), 'comparison')} of an item with itself.")
    if not (is_kept := is_voted & ~is_same).any():
        raise InputError("The table is empty of votes between two items. Give one row a vote.")
    return is_kept


def _sorted(data: Comparisons) -> Comparisons:
    if data.covariates or (data.prompt != MISSING).any() or (data.ballot != MISSING).any():
        return data.in_order()
    sort_together(data.left, data.right, data.worker, data.label)  # no other array varies
    return data


def _shows_sides(data: Comparisons) -> bool:
    """Whether each side wins some vote, and some item stands on each."""
    wins = np.bincount(data.label, minlength=TIE)[:TIE]
    left, right = (np.bincount(x, minlength=data.n_items) > 0 for x in (data.left, data.right))
    return bool(wins.all() and (left & right).any())


def _weighed(data: Comparisons) -> Comparisons:
    """A pair from a ranking of k counts 3 / (k + 1): then wins vary as independent ones would."""
    if (data.ballot == MISSING).all():
        return data
    # Workers may each number their own rankings.
    keys = np.unique([data.ballot, data.worker, data.prompt], axis=1, return_inverse=True)[1]
    data = replace(data, ballot=np.where(data.ballot == MISSING, MISSING, keys.ravel()))
    ballot = data.ballots()
    n_ranked = (1 + np.sqrt(1 + 8 * np.bincount(ballot)[ballot])) / 2  # as many as give its pairs
    worth = (3 / (n_ranked + 1)).astype(np.float32)
    return replace(data, ballot=data.ballot.astype(np.int32), weight=worth)
