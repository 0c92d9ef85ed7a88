"""`cp.read_questions`: a form with several questions becomes data for each."""

import inspect
import warnings
from collections.abc import Hashable, Iterable, Mapping
from itertools import compress
from typing import Any

from crowdppl.data.base import Data
from crowdppl.data.names import MISSING, encode, lookup
from crowdppl.errors import DataWarning, InputError, examples
from crowdppl.io.columns import Frame, Table
from crowdppl.io.formats.tables import Sources, is_table, several
from crowdppl.io.labels import NotLabels, listed
from crowdppl.io.layouts.batches import tables_in
from crowdppl.io.layouts.choosing import arranged
from crowdppl.io.layouts.forms import Form
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import PLAIN
from crowdppl.io.readers.any_kind import READERS, loaded, task_of
from crowdppl.io.readers.companions import questions_of
from crowdppl.io.work import question_columns


def read_questions(
    source: Sources, questions: Iterable[Hashable] | None = None, **options: Any
) -> dict[Any, Data]:
    """Read each question of a form, as single labels or, if any answer has several, as tags.

    Args:
        source: As in `cp.read`, with a column a question, or a column `question`.
        questions: Those to read. Left out, all whose answers are labels; the others are reported.
        **options: Those of `cp.read` and `cp.read_tags`. `gold` has a column a question, or a
            column `question`, or is a dict by question.
    """
    known = {name for task in ("single-label", "multi-label") for name in _parameters(task)}
    for name in sorted(options.keys() - (known - {"question", "source"})):
        raise TypeError(f"read_questions() got an unexpected keyword argument {name!r}")
    source, layout = loaded(source, options.get("encoding")), Layout.of(options)
    notes: list[str] = []
    names = listed(questions) or list(
        dict.fromkeys(x for part in tables_in(source, layout) for x in _questions(*part, notes))
    )
    gold, found = _gold_by_question(options.pop("gold", None), names, layout), {}
    for name in names:
        own = options | {"question": name, "gold": gold.get(name)}
        try:
            task = "multi-label" if "tag" in own or "tags" in own else task_of(source, **own)
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                found[name] = READERS[task].read(
                    source, **{x: own[x] for x in own.keys() & _parameters(task)}
                )
        except NotLabels as error:
            if questions is not None:
                raise
            notes.append(f"Left out the question {name!r}. {error}")
        else:
            notes += [note if name is None else f"{name}: {note}" for note in found[name].notes]
    if not found:
        raise InputError(" ".join(["Found no question whose answers are labels.", *notes]))
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return found


def _parameters(task: str) -> set[str]:
    return set(inspect.signature(READERS[task].read).parameters)


def _questions(table: Table, layout: Layout, notes: list[str]) -> list[Any]:
    form = arranged(table, layout, [])
    if isinstance(form, Form) and not form.has_question_rows:
        return list(form.questions(notes))
    rows, layout = (Frame(form.frame), form.layout) if isinstance(form, Form) else form
    found = rows.find(layout.columns)
    for at in question_columns(rows, [at for own in found.values() for at in own[:1]])[:1]:
        if names := encode(rows.column(at))[1].tolist():
            return names
    has_one = all(found.values()) and len(rows.named_columns()) == len(found)
    if isinstance(form, Form) or layout.wide or has_one:
        return [None]
    return list(Form(rows, PLAIN, layout).questions(notes))


def _gold_by_question(gold: Any, names: list[Any], layout: Layout) -> Mapping[Any, Any]:
    if gold is None or (isinstance(gold, Mapping) and set(gold) <= set(names)):
        return gold or {}
    if len(names) == 1:
        return {names[0]: gold}
    by_question: dict[Any, list[Any]] = {}
    for part in filter(is_table, several(loaded(gold, layout.encoding))):
        is_there = lookup(questions_of(part, layout), names, any_case=True) != MISSING
        for name in compress(names, is_there):
            by_question.setdefault(name, []).append(part)
    if not by_question:
        raise InputError(
            f"The gold does not say which of the questions {examples(names)} it answers. Give it "
            "a column for each, or a column 'question'."
        )
    return by_question
