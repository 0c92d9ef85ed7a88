"""`cp.read_tags`: the four usual layouts of ticked boxes become `TagAnnotations`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.names import MISSING, encode, lookup
from crowdppl.data.tags import TagAnnotations
from crowdppl.data.text import is_str
from crowdppl.errors import InputError, counted, examples
from crowdppl.io.columns import HEADINGS, Table, find_heading, is_filled, roles
from crowdppl.io.formats.tables import Source, Sources, file_names, open_table, several
from crowdppl.io.labels import Rules, listed
from crowdppl.io.layouts.batches import joined, meant_for_others, tables_in
from crowdppl.io.layouts.choosing import arranged
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.long import long_work
from crowdppl.io.layouts.proposals import located
from crowdppl.io.layouts.tags import Cells, parse_cells, refuse_possible_values, tag_columns
from crowdppl.io.layouts.wide import wide_work
from crowdppl.io.readers.companions import companion
from crowdppl.io.readers.gold_weights import take_weights
from crowdppl.io.readers.single_labels import Labels, plain_options, reported
from crowdppl.io.times import in_order_of_time
from crowdppl.io.votes import REPEATS, check_repeats
from crowdppl.io.work import Work, check_answered, encode_items, kept_columns, question_columns

MAX_CELLS = 5 * 10**8  # answers x tags


def read_tags(
    source: Sources,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    tag: Hashable | None = None,
    value: Hashable | None = None,
    gold: Labels | None = None,
    tags: Iterable[Any] | None = None,
    separator: str | None = None,
    seen: Source | None = None,
    repeats: str | None = None,
    question: Hashable | None = None,
    wide: bool | Sequence[Hashable] = False,
    mapping: Mapping[Any, Any] | None = None,
    unknown: str = "error",
    header: bool | None = None,
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
    time: Hashable | None = None,
) -> TagAnnotations:
    """Read who ticked which tags on which item.

    The table has `item`, `worker` and one of:

    - `tag` and a 0/1 `value`. A tag without a row, or with an empty value, was not asked.
    - `tag` alone, a row for each tick. A row with an empty tag says that nothing applied.
    - `tags`, a cell that lists the ticks, which may be empty.
    - one 0/1 column a tag. An empty cell was not asked.

    Args:
        source: As in `cp.read`: a file, a frame or a platform's export, or a list of them.
        item, worker, tag, value: The columns, where they have other names.
        gold: Known tags: a table in any of those layouts without `worker`, items by tags, or a
            mapping from items to their tags.
        tags: All the tags, in order. Any other is unknown.
        separator: What separates the tags in a cell, if not one of `|`, `;` and `,`.
        seen: For rows of ticks: a table of `item` and `worker` that says who saw what, `"all"` if
            everyone saw every item, or `"ticked"` if workers saw only the items they ticked.
        repeats: As in `cp.read`, for a tag that a worker judged more than once on an item.
        wide: Whether each column is a worker, whose cells list tags, or the columns that are.
        mapping, unknown: As in `cp.read`. A tag that is dropped leaves its answer.
        question, header, encoding, keep, time: As in `cp.read`.
    """
    check_repeats(rule := repeats or "share")
    rules, notes = Rules(mapping, unknown), list[str]()
    tags = None if tags is None else listed(tags)
    given: dict[str, Any] = {"item": item, "worker": worker, "question": question}
    given |= {"wide": wide or None, "header": header, "encoding": encoding, "keep": listed(keep)}
    said = {"label": tag, "tags": tags, "mapping": mapping, "has_tags": True}
    layout = Layout.of(given | said | {"further": {} if time is None else {"time": (time,)}})
    keys = roles(item=None if layout.levels else item, worker=worker)
    tables, layouts = zip(*tables_in(source, layout), strict=True)
    unset = meant_for_others(tables, {"value": value})
    parts = [
        _work_in(table, own, None if others else value, notes)
        for table, own, others in zip(tables, layouts, unset, strict=True)
    ]
    if sum(bool(part.reader.get("numbered")) for part in parts) > 1:
        raise InputError(
            "Several wide tables of tags need a column 'item' to tell their rows apart."
        )
    if len(parts) > 1:
        parts = _in_one_layout(parts, tables)
    work = joined(parts, tables)
    if "unnamed" in work.reader:
        raise InputError(
            "Tags need to know who ticked them. Name the workers' column with worker=."
        )
    table, times, is_dated = work.rows, None, False
    if time is not None:
        table, is_dated = in_order_of_time(table, is_filled(table["worker"]).to_numpy(), time)
        times = table.pop("time").to_numpy()
    pairs = _with_seen(table.iloc[:, :2], work.items, seen, keys)
    item_code, items = encode_items(pairs["item"], work.items, layout.levels)
    worker_code, workers = encode(pairs["worker"])
    voters = item_code[: len(table)], worker_code[: len(table)]
    tag_column, value_column = work.headings["tag"][0], work.headings["value"][0]
    cells = parse_cells(
        table.iloc[:, 2:], tag_column, value_column, tags, separator, notes, rules, voters
    )
    if tag_column is None:
        work = work._replace(roles={**work.roles, "label": list(cells.tags)})
    if tags is None and work.gold is not None and cells.ticks_only:
        cells = _with_tags_of(work.gold.iloc[:, 0], cells, rules)
    if separator is None and cells.separator:
        notes.append(f"Read {cells.separator!r} in column {tag_column!r} as separating tags.")
    if wide and seen is None and len(table) < len(items) * len(workers):
        notes.append(
            "Read an empty cell as an item that the worker did not see. Where nothing applies, "
            "write [], or pass seen='all' (--seen all)."
        )
    _check_seen(cells, (voters[0] != MISSING) & (voters[1] != MISSING), seen)

    answered = (item_code != MISSING) & (worker_code != MISSING) & cells.ticks_only
    answered[cells.row], answered[cells.void] = True, False
    is_void = np.isin(np.arange(len(answered)), cells.void)
    check_answered(pairs.index, item_code, worker_code, answered, notes, is_void)
    rows = np.flatnonzero(answered)
    if not len(cells.tags):
        raise InputError(
            "Nobody ticked any tag. Check the tag column, or list the tags with tags=."
        )
    pair = item_code.astype(np.int64) * len(workers) + worker_code
    answer_pairs, label, asked = _arrange(cells, pair, rows, len(table), rule, notes)
    for check in (
        work.repeat_checks if repeats is None and (np.diff(answer_pairs) == 0).any() else ()
    ):
        check()
    keyword = seen if isinstance(seen, str) and seen in {"all", "ticked"} else None
    options = plain_options(
        **given,
        **rules.plain(),
        tag=tag,
        value=value,
        columns=work.summary(),
        separator=separator,
        seen=keyword,
        listed=cells.ticks_only,
        time=time,
        dated=is_dated or None,
    )
    if len(unasked := cells.tags[~asked.any(axis=0)]):
        notes.append(f"Nobody was asked about the tag {examples(unasked)}.")
    data = TagAnnotations(
        Axes(
            items,
            workers,
            cells.tags,
            partial=not asked.all(),
            ticks_only=cells.ticks_only and tags is None,
            reader=options,
        ),
        item=(answer_pairs // len(workers)).astype(np.int32),
        worker=(answer_pairs % len(workers)).astype(np.int32),
        label=label,
        weight=np.ones(len(label), np.float32),
        gold=np.full((len(items), len(cells.tags)), MISSING, np.int8),
        asked=asked,
        repeats=rule,
        sources=file_names(source),
    )
    if times is not None:
        given_rows = rows[rows < len(table)]
        by_pair = pd.Series(times[given_rows]).groupby(pair[given_rows]).max()
        data = replace(data, covariates={"time": _answer_times(by_pair, answer_pairs, data.item)})
    if work.kept is not None:
        data = replace(data, kept=kept_columns(work.kept, items, notes))
    data, gold = take_weights(data, companion(gold, layout, "tags"), work.headings["item"])
    controls = None if work.gold is None or work.gold.empty else work.gold.rename_axis("item")
    for sets in (controls, gold):  # the user's gold overrules the platform's
        if sets is not None:
            known = read_tag_sets(
                sets, data.tags, work.headings["item"], tag, value, separator, rules
            )
            position = data.match_items(known.index, "gold", notes)
            data.gold[position[position != MISSING]] = known[position != MISSING].fillna(MISSING)
    return reported(data, notes)


def _answer_times(by_pair: pd.Series, pairs: np.ndarray, item: np.ndarray) -> np.ndarray:
    """An answer that only `seen` lists has its item's latest time, or else the job's."""
    times = by_pair.reindex(pairs).reset_index(drop=True)
    return times.fillna(times.groupby(item).transform("max")).fillna(times.max()).to_numpy()


def _work_in(table: Table, layout: Layout, value: Hashable | None, notes: list[str]) -> Work:
    """`item`, `worker` and the other columns of one table."""
    columns: tuple[Any, Any] = "tags", None
    if isinstance(found := arranged(table, layout, notes), Form):
        work = found.work(notes)
        if work.rows.shape[1] > 3 + len(layout.further):  # a box a question
            columns = None, None
        else:
            gold = None if work.gold is None else work.gold.set_axis(["tags"], axis=1)
            work = work._replace(
                rows=work.rows.set_axis(["item", "worker", *layout.further, "tags"], axis=1),
                gold=gold,
            )
    elif found[1].wide and (wide := wide_work(*found, 0, notes)):
        work = wide._replace(rows=wide.rows.rename(columns={"label": "tags"}))
    else:
        table, layout = found
        rest = table.named_columns(
            [*located(table, layout.keys, layout), *table.locate({**layout.kept, **layout.further})]
        )
        headings = [table.headings[at] for at in rest]
        columns = tag_columns(headings, layout.label, value)
        if columns[0] is not None:
            said = [rest[headings.index(name)] for name in columns if name is not None]
            others = [at for at in rest if at not in said] if columns[1] is None else []
            refuse_possible_values(map(table.column, others))
        else:  # "question" may be a tag
            said = [
                at
                for at in rest
                if layout.question is None or at not in question_columns(table, [])
            ]
        work, _ = long_work(table, layout, notes, said)
        work = work._replace(roles={**work.roles, "label": [table.headings[at] for at in said]})
    return work._replace(headings={**work.headings, "tag": columns[:1], "value": columns[1:]})


def _with_tags_of(controls: pd.Series, cells: Cells, rules: Rules) -> Cells:
    """A tag that only a platform's control answers have is a tag too."""
    more = rules.mapped(*encode(controls.explode().infer_objects()), [])[1]
    more = more[lookup(cells.tags, more, any_case=True) == MISSING]
    tags = encode(cells.tags.append(more).to_series())[1] if len(more) else cells.tags
    return cells._replace(tag=lookup(tags, cells.tags)[cells.tag], tags=tags)


def _in_one_layout(parts: list[Work], tables: Sequence[Table]) -> list[Work]:
    """The parts under the headings of the first."""
    columns = [[*part.headings["tag"], *part.headings["value"]] for part in parts]
    for table, own in zip(tables, columns, strict=True):
        if [name is None for name in own] != [name is None for name in columns[0]]:
            raise InputError(
                f"{tables[0].name} and {table.name} lay out their tags in different ways. Give "
                "them one layout, such as that of cp.read_tags(path).to_frame()."
            )
    return [
        part._replace(rows=part.rows.rename(columns=dict(zip(own, columns[0], strict=True))))
        for part, own in zip(parts, columns, strict=True)
    ]


def read_tag_sets(
    source: Labels,
    tags: pd.Index,
    item: Any = None,
    tag: Hashable | None = None,
    value: Hashable | None = None,
    separator: str | None = None,
    rules: Rules | None = None,
) -> pd.DataFrame:
    """Read each item's true tags as items by `tags`: 1, 0, or NaN where unknown."""
    keys = {"item": (*listed(item), *HEADINGS["item"])}
    if isinstance(source, pd.Series | Mapping):
        given = {
            name: x for name, x in source.items() if pd.api.types.is_list_like(x) or pd.notna(x)
        }
        if any(isinstance(x, Mapping) for x in given.values()):
            source = pd.DataFrame.from_dict(given, orient="index").rename_axis("item").reset_index()
            source = source.melt("item", var_name="tag")
        else:
            source = pd.DataFrame({"item": list(given), "tags": list(given.values())})
    elif (
        isinstance(source, pd.DataFrame)
        and find_heading(list(source.columns), keys["item"]) is None
    ):
        source = source.rename_axis("item")
    table = pd.concat(open_table(x, keys).select(keys, others=True) for x in several(source))
    tag, value = (find_heading(list(table.columns), (name,)) for name in (tag, value))
    cells = parse_cells(table.iloc[:, 1:], tag, value, tags, separator, [], rules)
    code, items = encode(table["item"])
    if (code[cells.row] == MISSING).any():
        raise InputError("A row of the known tags has no item. Fill it in or remove the row.")
    known = np.full((len(items), len(tags)), 0 if cells.ticks_only else np.nan)
    known[code[cells.row], cells.tag] = cells.value
    if (torn := known[code[cells.row], cells.tag] != cells.value).any():
        raise InputError(f"The known tags disagree on {examples(items[code[cells.row[torn]]])}.")
    return pd.DataFrame(known, items, tags)


def _check_seen(cells: Cells, is_named: np.ndarray, seen: Source | None) -> None:
    is_ticked = np.bincount(cells.row, minlength=len(is_named)) > 0
    if seen is None and cells.layout == "ticks" and not (is_named & ~is_ticked).any():
        raise InputError(
            "Rows of ticks cannot show that a worker saw an item and that nothing applies, "
            "which is a large share of real answers. Add a row with an empty tag for each such "
            "answer, or pass seen= (--seen): a table of who saw which item, 'all' if everyone "
            "saw every item, or 'ticked' if workers saw only the items that they ticked."
        )
    if not (cells.ticks_only or _adds_nothing(seen)):
        raise InputError("This table already shows what was asked, so leave seen= out.")


def _adds_nothing(seen: Source | None) -> bool:
    return seen is None or (isinstance(seen, str) and seen == "ticked")


def _with_seen(
    pairs: pd.DataFrame, items: pd.Series | None, seen: Any, keys: Mapping
) -> pd.DataFrame:
    """Add rows for the items that workers saw without ticking anything."""
    if _adds_nothing(seen):
        return pairs
    if isinstance(seen, str) and seen == "all":
        names = [encode_items(pairs["item"], items)[1], encode(pairs["worker"])[1]]
        _check_size(len(names[0]) * len(names[1]), 1)
        return pd.concat([pairs, pd.MultiIndex.from_product(names).to_frame(name=list(pairs))])
    wanted = {role: (*keys[role], *HEADINGS[role]) for role in pairs}
    further = open_table(seen, wanted).select(wanted)
    for role in pairs:
        names = encode(pairs[role])[1]
        position = lookup(names, further[role])
        if (position == MISSING).all():
            raise InputError(
                f"seen has the {role}s {examples(further[role].unique(), 3)}, "
                f"and the table has {examples(names, 3)}."
            )
        spelled = np.where(
            position == MISSING, further[role].to_numpy(object), names.to_numpy(object)[position]
        )
        further[role] = (
            pd.Series(spelled, further.index)
            .astype(names.dtype if is_str(names) else object)
            .infer_objects()
        )
    return pd.concat([pairs, further])


def _check_size(n_answers: int, n_tags: int) -> None:
    if n_answers * n_tags > MAX_CELLS:
        raise InputError(
            f"{n_answers:,} answers of {counted(n_tags, 'tag')} pass the limit of {MAX_CELLS:,} "
            "cells. Check the tag column, or fit the tags in groups."
        )


def _arrange(
    cells: Cells, pair: np.ndarray, rows: np.ndarray, n_given: int, repeats: str, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each answer's (item, worker) key, ticks and asked tags. Repeats make further answers."""
    n_tags = len(cells.tags)
    pairs, at_pair = np.unique(pair[rows], return_inverse=True)
    _check_size(len(pairs), n_tags)
    position = np.full(len(pair), MISSING, np.int32)
    position[rows] = at_pair
    cell = position[cells.row].astype(np.int64) * n_tags + cells.tag

    def tally(chosen: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return (
            np.bincount(chosen, weights, len(pairs) * n_tags).astype(np.int32).reshape(-1, n_tags)
        )

    if cells.layout == "ticks":  # a tick listed twice is still one tick
        ticks, times = tally(cell).clip(max=1), np.ones((len(pairs), n_tags), int)
        n_repeats = len(cell) - ticks.sum()
    elif cells.layout == "lists":
        given = rows[rows < n_given]
        n_repeats = len(given) - len(np.unique(position[given]))
        if repeats == "last":
            given = given[~pd.Index(position[given]).duplicated(keep="last")]
        once = ~pd.Index(cells.row * n_tags + cells.tag).duplicated() & np.isin(cells.row, given)
        ticks = tally(cell[once])
        times = (
            np.bincount(position[given], minlength=len(pairs))
            .clip(min=1)[:, None]
            .repeat(n_tags, 1)
        )
    else:
        times = tally(cell)
        n_repeats = len(cell) - np.count_nonzero(times)
        kept = (
            ~pd.Index(cell).duplicated(keep="last")
            if n_repeats and repeats == "last"
            else slice(None)
        )
        ticks, times = (
            tally(cell[kept], cells.value[kept]),
            times.clip(max=1 if repeats == "last" else None),
        )
    if n_repeats:
        rule = "a tick counts once" if cells.layout == "ticks" else REPEATS[repeats]
        notes.append(
            f"Found {counted(n_repeats, 'repeat')} by the same worker on the same item: {rule}."
        )

    # A pair's n-th answer holds each tag's n-th judgement, ticks first, whatever the row order.
    copies = times.max(axis=1)
    _check_size(int(copies.sum()), n_tags)
    source = np.arange(len(pairs)).repeat(copies)
    copy = (np.arange(len(source)) - (copies.cumsum() - copies)[source])[:, None]
    asked = (copy < times[source]).astype(np.float32)
    if repeats == "share" and n_repeats:
        asked /= times[source].clip(min=1)
    return pairs[source], (copy < ticks[source]).astype(np.int8), asked
