"""A table whose answers are taken whole, such as texts, on its way to a container."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.names import MISSING, encode, lookup
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.columns import HEADINGS, Table, find_heading, is_filled
from crowdppl.io.formats.tables import file_names
from crowdppl.io.labels import listed
from crowdppl.io.layouts.batches import joined, tables_in
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.long import long_work
from crowdppl.io.layouts.platforms import platform_of
from crowdppl.io.readers.companions import companion
from crowdppl.io.readers.single_labels import Labels, plain_options, read_labels
from crowdppl.io.votes import Votes, check_repeats, weighed
from crowdppl.io.work import Work, check_answered, encode_items, kept_columns

# `text` is late, since it may as well be what the workers were shown.
ANSWER_HEADINGS = (
    *("answer", "output", "transcript", "transcription", "translation", "response"),
    *HEADINGS["label"],
    "text",
)
REREAD = ("item", "worker", "answer", "encoding")

# From cells to each one's code, or `MISSING` for no answer, and the answers by code.
type Coder = Callable[[pd.Series], tuple[np.ndarray, np.ndarray]]


def objects(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell is an answer of its own, since only the distance knows which are alike."""
    is_given = cells.notna().to_numpy()
    values = np.fromiter(cells[is_given].tolist(), object, is_given.sum())
    return np.where(is_given, is_given.cumsum() - 1, MISSING), values


class WholeForm(Form):
    """A platform's export, whose answers are not cut into choices."""

    def _choices(self, cells: pd.Series, question: Any) -> pd.Series:
        return cells


def read_whole(
    source: Any,
    coder: Coder,
    embedding: Callable[[list[Any]], Any] | Hashable | None,
    *,
    answer: Hashable | None,
    gold: Labels | None,
    repeats: str,
    **given: Any,
) -> tuple[dict[str, Any], list[str]]:
    """The arguments of `Compared.of` but its distance, and notes on what was dropped."""
    check_repeats(repeats)
    column = {} if embedding is None or callable(embedding) else {"embedding": (embedding,)}
    given["keep"], notes = listed(given["keep"]), list[str]()
    layout = Layout.of(given | {"label": answer, "further": column})
    tables = tables_in(source, layout)
    work = joined([_work(*part, notes) for part in tables], [table for table, _ in tables])
    rows = work.rows
    item, items = encode_items(rows["item"], work.items, layout.levels)
    worker, workers = encode(rows["worker"])
    said, _ = coder(rows["answer"])
    is_answer = (said != MISSING) & ((worker != MISSING) | is_filled(rows["answer"]).to_numpy())
    check_answered(rows.index, item, worker, is_answer, notes)
    rule = "keep" if "unnamed" in work.reader else repeats
    votes = Votes(item, worker, said, row=np.arange(len(rows))).take(is_answer)
    votes, weight = weighed(votes, rule, [] if "unnamed" in work.reader else notes)

    options = plain_options(**given, answer=answer, **work.reader, columns=work.summary())
    axes = Axes(items, workers, reader=options)
    known = _gold(gold, work, axes, notes)
    # Coded again, so that codes follow the sorted answers and not the rows.
    said, values = coder(pd.concat([rows["answer"].iloc[votes.row].astype(object), known]))
    gold_code = np.full(len(items), MISSING, np.int32)
    gold_code[known.index] = said[len(weight) :]
    vectors = None
    if column and len(known):
        raise InputError("Gold has no vectors. Give embedding= as a function of the answers.")
    if column:
        first = np.unique(said, return_index=True)[1]
        vectors = _matrix(rows["embedding"].iloc[votes.row].iloc[first].tolist(), len(values))
    elif callable(embedding):
        vectors = _matrix(embedding(values.tolist()), len(values))
    return {
        "axes": axes,
        "item": votes.item,
        "worker": votes.worker,
        "weight": weight,
        "said": said[: len(weight)].astype(np.int32),
        "gold": gold_code,
        "values": values,
        "vectors": vectors,
        "kept": {} if work.kept is None else kept_columns(work.kept, items, notes),
        "repeats": rule,
        "sources": file_names(source),
    }, notes


def _work(table: Table, layout: Layout, notes: list[str]) -> Work:
    """Rows whose last column is `answer`."""
    if platform := platform_of(table):
        work = WholeForm(table, platform, layout).work(notes)
    else:
        rest = [x for x in table.headings if x not in layout.named]
        names = ANSWER_HEADINGS if layout.label is None else (layout.label,)
        heading = find_heading(rest if layout.label is None else table.headings, names)
        at = table.locate({"answer": names if heading is None else (heading,)})
        work, _ = long_work(table, layout, notes, at)
        work = work._replace(roles={**work.roles, "label": [heading]})
        if layout.label is None and find_heading([heading], ["text"]) is not None:
            _refuse_prompts(table, work, heading)
    return work._replace(rows=work.rows.set_axis([*work.rows.columns[:-1], "answer"], axis=1))


def _refuse_prompts(table: Table, work: Work, heading: Hashable) -> None:
    """A `text` that is the same for all of an item's workers is what they were shown."""
    used = {x for own in work.roles.values() if isinstance(own, list) for x in own}
    others, rows = [x for x in table.headings if x not in used], work.rows
    n_texts = rows.iloc[:, -1].map(str).groupby(rows["item"].to_numpy()).nunique()
    if others and len(n_texts) < len(rows) and (n_texts == 1).all():
        raise InputError(
            f"Each item has one {heading!r} in all its rows, so that may be what the workers were "
            f"shown. Name the column of answers, as in {advice(answer=others[-1])}."
        )


def _gold(gold: Labels | None, work: Work, axes: Axes, notes: list[str]) -> pd.Series:
    """By the item's position: what was given, and else the platform's control answers."""
    known = pd.Series(index=pd.Index([], int), dtype=object)
    if gold is not None:
        known = known_answers(gold, axes, "gold", notes)
    if work.gold is not None:
        controls = work.gold.iloc[:, 0].astype(object)
        known = pd.concat([known, controls.set_axis(lookup(axes.items, controls.index))])
    return known[~known.index.duplicated()].sort_index()


def known_answers(source: Labels, axes: Axes, what: str, notes: list[str]) -> pd.Series:
    """Gold or true answers, by the position of their item."""
    roles = axes.reader.get("columns", {})
    headings = [*roles.get("label", ()), *ANSWER_HEADINGS]
    source = companion(source, Layout.of(axes.reader), "label")
    given = read_labels(source, roles.get("item"), headings).astype(object)
    item = lookup(axes.items, given.index)
    if len(absent := given.index[item == MISSING]) == len(given) > 0:
        raise InputError(
            f"No {what} item is in the table. The {what} items are {examples(absent, 3)}; "
            f"the table has {examples(axes.items, 3)}."
        )
    if len(absent):
        notes.append(
            f"Dropped the {what} of {counted(len(absent), 'item')} not in the table: "
            f"{examples(absent, 3)}."
        )
    known = given.set_axis(item)[item != MISSING]
    known = known[~pd.DataFrame({"item": known.index, "as": known.map(repr)}).duplicated().values]
    if len(torn := known.index[known.index.duplicated()]):
        names = examples(axes.items[torn])
        raise InputError(f"There are two {what} answers for {names}. Keep one.")
    return known


def _matrix(vectors: Any, n_answers: int) -> np.ndarray:
    problem = InputError("An embedding must give each answer equally many finite numbers.")
    try:
        matrix = np.asarray(vectors.toarray() if hasattr(vectors, "toarray") else vectors, float)
    except (TypeError, ValueError) as error:
        raise problem from error
    if matrix.shape[:1] != (n_answers,) or not np.isfinite(matrix).all():
        raise problem
    return matrix.reshape(n_answers, -1)


def options_for_new(fitted: Data, source: Any) -> dict[str, Any]:
    """How the fitted answers were read, as far as the new table has those columns."""
    options = {name: x for name, x in fitted.axes.reader.items() if name in REREAD}
    table = tables_in(source, Layout(encoding=options.get("encoding")))[0][0]
    for name in {"item", "worker", "answer"} & options.keys() if not platform_of(table) else ():
        if options[name] and find_heading(table.headings, listed(options[name])) is None:
            del options[name]  # the usual heading may stand in
    return options | {"repeats": fitted.repeats}
