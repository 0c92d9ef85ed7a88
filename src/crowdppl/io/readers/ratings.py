"""`cp.read_ratings`: a table of numbers that workers gave to items becomes `Ratings`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.covariates import attach_covariates
from crowdppl.data.names import MISSING, encode
from crowdppl.data.rating_scales import Scale
from crowdppl.data.ratings import CRITERION, Ratings, grades_of
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.arrow import release_memory
from crowdppl.io.columns import TRUTH_HEADINGS, Table, find_heading
from crowdppl.io.formats.tables import Sources, file_names, is_table, load, several
from crowdppl.io.labels import listed
from crowdppl.io.layouts.batches import joined, tables_in, unusable
from crowdppl.io.layouts.choosing import work_in
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.readers.companions import companion
from crowdppl.io.readers.gold_weights import take_weights
from crowdppl.io.readers.single_labels import Labels, plain_options, read_labels, reported
from crowdppl.io.reals import GAPS, as_reals
from crowdppl.io.votes import Votes, check_repeats, weighed
from crowdppl.io.work import QUESTION_HEADINGS, Work, check_answered, encode_items, kept_columns

RATING_HEADINGS = ("rating", "score", "value", "grade", "stars")
CRITERION_HEADINGS = (CRITERION, "criteria", *QUESTION_HEADINGS[:-1])
REREAD = ("item", "worker", "rating", CRITERION, "scale", "question", "wide", "header", "encoding")


def read_ratings(
    source: Sources | np.ndarray,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    rating: Hashable | list[Hashable] | None = None,
    gold: Labels | None = None,
    criterion: Hashable | None = None,
    scale: Sequence[float] | None = None,
    log: bool | None = None,
    repeats: str | None = None,
    covariates: Sequence[str] = (),
    question: Hashable | None = None,
    wide: bool | Sequence[Hashable] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
) -> Ratings:
    """Read numbers on any scale, from the layouts and exports that `cp.read` takes.

    Args:
        source, item, worker, repeats, covariates, question, wide, header, encoding, keep:
            As in `cp.read`.
        rating: Its column, or a list of columns that each hold one criterion.
        gold: Known values by item: a Series, a mapping, or a table with `item` and `value`.
            With criteria, a table laid out as the ratings are, or a Series by item and criterion.
        criterion: The column that says what each row rates, such as fluency or accuracy.
        scale: The lowest and the highest possible rating. Any other is an error. Left out, an
            extreme at which ratings pile up is taken for an end.
        log: Whether the ratings are amounts, whose errors are in proportion. Left out, they
            are if they span orders of magnitude.
    """
    check_repeats(repeats or "share")
    ends, notes = _ends(scale), list[str]()
    extra = {f"covariate {name}": name for name in listed(covariates)}
    given: dict[str, Any] = {"item": item, "worker": worker, "question": question, "wide": wide}
    given |= {"header": header, "encoding": encoding, "keep": listed(keep)}
    layout = Layout.of(given | {"further": {role: (name,) for role, name in extra.items()}})
    work = _work(source, layout, rating, criterion, notes)
    table, work = work.rows, work._replace(rows=pd.DataFrame())

    item_code, items = encode_items(table["item"], work.items, layout.levels)
    if CRITERION in table and criterion is None and not isinstance(rating, list):
        pairs = pd.DataFrame({"item": item_code, CRITERION: encode(table[CRITERION])[0]})
        if pairs.drop_duplicates()["item"].duplicated().any():
            criterion = work.roles[CRITERION][0]
        else:  # such as each item's own question
            table = table.drop(columns=CRITERION)
    roles = {role: x for role, x in work.roles.items() if role != CRITERION}
    work = work._replace(roles=roles | {"item": [*roles.get("item", ()), *listed(criterion)]})
    kept = {} if work.kept is None else kept_columns(work.kept, items, notes)
    if CRITERION in table:
        item_code, items, subject = _by_criterion(item_code, items, table[CRITERION])
        kept = {name: cells[subject] for name, cells in kept.items()}
    worker_code, workers = encode(table["worker"])
    label, values = _coded_numbers(table["label"], ends)
    check_answered(table.index, item_code, worker_code, is_rated := label != MISSING, notes)
    votes = Votes(item_code, worker_code, label, row=np.arange(len(table)) if extra else None)
    table = table[list(extra)]
    release_memory(len(label))
    rule = "keep" if "unnamed" in work.reader else repeats or "share"
    votes, weight = weighed(
        votes if is_rated.all() else votes.take(is_rated), rule, found := list[str]()
    )
    if found and repeats is None and 2 * np.count_nonzero(weight < 1) > len(weight):
        for check in work.repeat_checks:
            check()
    notes += [] if "unnamed" in work.reader else found

    asked = {"rating": rating, CRITERION: criterion, "scale": ends and list(ends)}
    options = plain_options(**given | asked | {**work.reader}, columns=work.summary())
    data = Ratings.of(
        Axes(items, workers, reader=options),
        [Scale()] * (items.levshape[-1] if CRITERION in items.names else 1),
        item=votes.item,
        worker=votes.worker,
        label=values[votes.label],
        weight=weight,
        gold=np.full(len(items), np.nan),
        kept=kept,
        repeats=rule,
        sources=file_names(source),
    )
    if extra:
        data = attach_covariates(data, table.iloc[votes.row].rename(columns=extra))
    if gold is not None:
        data = _with_gold(data, gold, notes)
    return reported(_measured(data, ends, log), notes)


def read_new_ratings(fitted: Ratings, source: Any, features: Any = None) -> Ratings:
    """Read new ratings in the way that the fitted ones were read."""
    if features is not None or (isinstance(source, Data) and not isinstance(source, Ratings)):
        raise InputError("A fit of ratings predicts from new ratings alone.")
    if isinstance(source, Ratings):
        return source
    options = {name: x for name, x in fitted.axes.reader.items() if name in REREAD}
    parts = [load(x, options.get("encoding")) if is_table(x) else x for x in several(source)]
    table = tables_in(parts, Layout.of({"header": options.get("header", True)}))[0][0]
    for name in ("item", "worker", "rating", CRITERION):
        if name in options and unusable(table, {"item": options[name]}):
            del options[name]  # the usual heading may stand in
    return read_ratings(parts, repeats=fitted.repeats, covariates=[*fitted.covariates], **options)


def _with_gold(data: Ratings, gold: Labels, notes: list[str]) -> Ratings:
    if CRITERION not in data.items.names:
        item = data.axes.reader.get("columns", {}).get("item")
        data, gold = take_weights(data, companion(gold, Layout.of(data.axes.reader), "label"), item)
    return replace(data, gold=known_values(gold, data, "gold", notes))


def known_values(source: Labels, data: Ratings, what: str, notes: list[str] | None) -> np.ndarray:
    """Gold or true values for each of the items, with NaN for the unknown."""
    roles = data.axes.reader.get("columns", {})
    if CRITERION in data.items.names and is_table(source):
        given = _by_item_and_criterion(source, data)
    else:
        layout = Layout.of(data.axes.reader)
        headings = [*roles.get("label", ()), *RATING_HEADINGS]
        given = read_labels(companion(source, layout, "label"), roles.get("item"), headings)
    code, values = _coded_numbers(given, None)
    item = data.match_items(given.index, what, notes)
    is_used = (item != MISSING) & (code != MISSING)
    known = np.full(data.n_items, np.nan)
    known[item[is_used]] = values[code[is_used]]
    if (is_torn := known[item[is_used]] != values[code[is_used]]).any():
        names = examples(given.index[is_used][is_torn])
        raise InputError(f"There are two {what} values for {names}. Keep one.")
    return known


def _by_item_and_criterion(source: Any, data: Ratings) -> pd.Series:
    """From a table with a column a criterion, or with a row a criterion."""
    options = data.axes.reader
    layout = Layout.of({"item": options.get("item"), "worker": False})
    source = load(source, options.get("encoding"))
    table = tables_in(source, layout)[0][0]
    if unusable(table, {"item": layout.item or False}):
        layout = layout._replace(item=None)
    columns = [x for x in data.criteria if find_heading(table.headings, [x]) is not None]
    usual = (*TRUTH_HEADINGS, *listed(options.get("rating")), *RATING_HEADINGS)
    criterion = find_heading(table.headings, (*listed(options.get(CRITERION)), *CRITERION_HEADINGS))
    if criterion is None and not columns:
        raise InputError(
            f"{table.name} needs a column 'criterion', or one for each of "
            f"{examples(data.criteria)}."
        )
    rating = columns if criterion is None else find_heading(table.headings, usual)
    rows = _work(source, layout, rating, criterion, []).rows
    code, items, _ = _by_criterion(
        *encode_items(rows["item"], None, layout.levels), rows[CRITERION]
    )
    return rows["label"].set_axis(items[code])[code != MISSING]


def _work(source: Any, layout: Layout, rating: Any, criterion: Any, notes: list[str]) -> Work:
    """A row a rating, with a column `criterion` if there are several."""
    if isinstance(rating, list) and criterion is not None:
        raise InputError("Give either a list of rating columns or a criterion column.")
    first = rating[0] if isinstance(rating, list) and rating else rating
    parts, tables, n_numbered = [], [], 0
    for table, own in tables_in(source, layout._replace(label=first)):
        for column in rating if isinstance(rating, list) else [own.label]:
            at = _located(table, own, column, criterion, isinstance(rating, list))
            part = work_in(table, at, n_numbered, notes)
            part = part._replace(roles={**part.roles, CRITERION: [*at.further.get(CRITERION, ())]})
            if "share" in part.rows:
                raise InputError(f"{table.name} has no column of ratings. Name it with rating=.")
            if isinstance(rating, list):
                rows = part.rows.assign(criterion=column)
                part = part._replace(rows=rows, roles={**part.roles, "label": rating})
            parts.append(part)
            tables.append(table)
        if part.items is not None and part.reader.get("numbered"):
            n_numbered += len(part.items)
    return joined(parts, tables)


def _located(
    table: Table, layout: Layout, rating: Any, criterion: Any, has_criteria: bool
) -> Layout:
    """The layout, with the columns of ratings and criteria that have a usual heading."""
    others = [x for x in table.headings if x not in layout.named]
    if layout.question is None and not layout.wide:
        rating = find_heading(others, RATING_HEADINGS) if rating is None else rating
        if criterion is None and not has_criteria and all(table.find(layout.keys).values()):
            criterion = find_heading(others, CRITERION_HEADINGS)
    further = {} if criterion is None else {CRITERION: (criterion,)}
    return layout._replace(label=rating, further={**layout.further, **further})


def _by_criterion(
    subject: np.ndarray, subjects: pd.Index, column: pd.Series
) -> tuple[np.ndarray, pd.Index, np.ndarray]:
    """Each row's code among the pairs of a subject and a criterion, those, and their subjects."""
    criterion, criteria = encode(column)
    if (is_blank := (criterion == MISSING) & (subject != MISSING)).any():
        raise InputError(f"Row {column.index[is_blank][0]} has no criterion. Fill it in.")
    pair = pd.Series(subject * np.int64(len(criteria)) + criterion)
    code, pairs = encode(pair.astype("Int64").where(subject != MISSING))
    subject, criterion = np.divmod(pairs.to_numpy(np.int64), len(criteria))
    names = (
        subjects if subjects.nlevels > 1 else pd.MultiIndex.from_arrays([subjects], names=["item"])
    )
    codes = [*(x[subject] for x in names.codes), criterion]
    items = pd.MultiIndex([*names.levels, criteria], codes, names=[*names.names, CRITERION])
    return code, items, subject


def _coded_numbers(
    column: pd.Series, ends: tuple[float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's position among the distinct finite numbers, which follow. A gap has none."""
    code, names = (column.factorize() if column.dtype.kind == "f" else encode(column))[:2]
    cells = pd.Series(names, name="rating")
    if cells.dtype.kind not in "fiub":  # so that a message can name a row
        row = np.zeros(len(cells) + 1, int)
        row[code] = np.arange(len(code))
        cells.index = column.index[row[:-1]]
    numbers = as_reals(cells)
    if numbers is None or np.isinf(numbers).any():
        is_number = np.isfinite(pd.to_numeric(cells, errors="coerce").astype(float))
        odd = cells[~is_number & ~cells.map(str).str.lower().isin(GAPS)]
        raise InputError(
            f"Ratings must be finite numbers, not {examples(odd, 3)}. For grades in words, use "
            "cp.read with classes= and ordered=True."
        )
    if ends and (is_outside := (numbers < ends[0]) | (numbers > ends[1])).any():
        raise InputError(
            f"The scale is from {ends[0]:g} to {ends[1]:g}, but "
            f"{counted(np.isin(code, np.flatnonzero(is_outside)).sum(), 'rating')} lie outside it: "
            f"{examples(numbers[is_outside], 3)}. Mend them, or empty their cells."
        )
    values, rank = np.unique(numbers, return_inverse=True)
    rank = np.append(np.where(np.isnan(numbers), MISSING, rank), MISSING).astype(np.int32)
    return rank[code], values


def _ends(scale: Sequence[float] | None) -> tuple[float, float] | None:
    if scale is None:
        return None
    ends = pd.to_numeric(pd.Series(listed(scale), dtype=object), errors="coerce").astype(float)
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise InputError(f"scale takes the lowest and the highest rating, not {scale!r}.")
    return float(ends[0]), float(ends[1])


def _measured(data: Ratings, ends: tuple[float, float] | None, log: bool | None) -> Ratings:
    """The data with the scale of each criterion, and any grades."""
    scales, rated = [], data.criterion[data.item]
    for criterion in range(data.n_criteria):
        own = data.label[rated == criterion]
        gold = data.gold[data.has_gold & (data.criterion == criterion)]
        if ends and ((gold < ends[0]) | (gold > ends[1])).any():
            raise InputError(f"Some gold lies outside the scale from {ends[0]:g} to {ends[1]:g}.")
        scales.append(Scale.of(own if len(own) else data.label, gold, ends, log))
    axes = replace(data.axes, classes=grades_of(data.label, scales, ends))
    return replace(data, axes=axes, scales=np.array(scales, float)).anchored()
