"""The commands, each a few calls of the public names."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import crowdppl as cp
from crowdppl.cli.inputs import (
    given,
    read_by_question,
    read_data,
    read_groups,
    refuse_all_questions,
)
from crowdppl.cli.output import check_outputs, emit
from crowdppl.cli.parser import data_arguments
from crowdppl.cli.running import printing, say
from crowdppl.data.account import account, as_read
from crowdppl.errors import InputError, counted, examples
from crowdppl.files import STANDARD_STREAM, replacing
from crowdppl.truth.tags import joined
from crowdppl.truth.values import Values

ENGINE_OPTIONS = ("max_iter", "tol", "draws", "warmup", "chains")
SHOWN_ITEMS, SHOWN_RANKS, SHOWN_LABELS = 20, 100, 5


def fit(options: Namespace) -> None:
    outputs = options.out, options.workers, options.save, options.correlation, options.changes
    check_outputs(options, *outputs, options.coco)
    refuse_all_questions(options, "save", "init", "coco")
    by_question = read_by_question(options)
    earlier = cp.load(options.init) if options.init else None
    fits = _fit_each(by_question, options, init=earlier, **given(options, ENGINE_OPTIONS))

    def labels(result: "cp.Fit") -> pd.DataFrame:
        table = result.truth.for_file()
        return table.assign(tags=joined(result.tuned_labels())) if options.tune_threshold else table

    further: dict[str, Callable[[cp.Fit], pd.DataFrame]] = {
        options.workers: lambda result: result.workers,
        options.correlation: lambda result: result.tag_correlation,
        options.changes: lambda result: result.changes(earlier),
    }
    tables = {x: _stacked({y: of(fits[y]) for y in fits}) for x, of in further.items() if x}
    table = _stacked({question: labels(result) for question, result in fits.items()})
    # No file takes its place until all are written, so a refusal leaves nothing half done.
    with ExitStack() as stack:

        def staged(path: str | None) -> Any:
            is_file = path not in {None, STANDARD_STREAM}
            return str(stack.enter_context(replacing(str(path)))) if is_file else path

        if options.save:
            fits[None].save(staged(options.save))
        if options.coco:
            cp.write_coco(fits[None], staged(options.coco))
        for path, other in tables.items():
            emit(other, staged(path))
        emit(table, staged(options.out), most=SHOWN_ITEMS)
    for question, result in fits.items():
        for line in (*as_read(result.data), *result.summary(), *_findings(result, options)):
            say(_about(question, line))
    if options.out not in {None, STANDARD_STREAM}:
        tally = _tally(table) if None in fits else ""  # questions have classes of their own
        say(f"wrote {counted(len(table), 'row')} to {options.out}{tally}")


def _tally(table: pd.DataFrame) -> str:
    """The commonest labels and their counts, where the table has labels."""
    if list(table.columns).count("label") != 1:
        return ""
    counts = table["label"].value_counts()
    shown = [f"{examples([x])} ({n:,})" for x, n in counts.iloc[:SHOWN_LABELS].items()]
    return f": {', '.join(shown + ['...'] * (len(counts) > SHOWN_LABELS))}" if shown else ""


def fit_share(options: Namespace) -> None:
    from crowdppl.cli import hosts

    hosts.run(options)


def _findings(result: "cp.Fit", options: Namespace) -> list[object]:
    from crowdppl.summaries.validation import against_gold

    if options.diagnose:
        return [result.diagnose()]
    return [*against_gold(result)] if options.gold and against_gold in result.kind.diagnoses else []


def predict(options: Namespace) -> None:
    check_outputs(options, options.out)
    saved = cp.load(options.saved)
    if saved.kind.predict:
        table = saved.predict(options.file, options.features)
    else:
        table = saved.kind.truth(*saved.apply_to(options.file, options.features)).for_file()
    emit(table.reset_index(allow_duplicates=True), options.out, most=SHOWN_ITEMS)


def compare(options: Namespace) -> None:
    from crowdppl.kinds import kind_of, model_for

    check_outputs(options, options.out)
    refuse_all_questions(options, "command")
    data = read_data(options)
    fits = {}
    rivals = [name for name in kind_of(data).rivals if not model_for(name, data).refusal(data)]
    for entry in chain(*options.models) if options.models else (*rivals, ""):
        name, _, method = entry.partition(":")
        result = cp.fit(data, name or None, method=method or None, seed=options.seed)
        fits[entry or result.model.name] = result
    table = cp.compare(fits, unit=options.unit, folds=options.folds).drop(columns="dse")
    # A terminal shows only the first columns.
    leading = table.filter(["elpd", "elpd_diff", "diff_se", "labels_differ", "gold_accuracy"])
    emit(leading.join(table.drop(columns=leading.columns)).reset_index(), options.out)
    for line in as_read(data):
        say(line)
    say(
        f"Scored by {table['estimator'].iloc[0]}, holding out by {table['unit'].iloc[0]}. elpd "
        "ranks how well models predict answers, which is not how well they find the truth."
    )


def inspect(options: Namespace) -> None:
    with warnings.catch_warnings(record=True) as caught:
        by_question = read_by_question(options)
    lines = []
    for question, data in by_question.items():
        lines += [] if question is None else [f"question {examples([question])}"]
        lines += [("" if question is None else "  ") + line for line in account(data)]
    noted = tuple(note for data in by_question.values() for note in data.notes)
    lines += [text for x in caught if not (text := str(x.message)).endswith(noted)]
    with printing():
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())


def agreement(options: Namespace) -> None:
    _measure(options, partial(cp.agreement, **given(options, ["by", "weights", "coverage"])))


def stand_in(options: Namespace) -> None:
    more = given(options, ["against", "margin", "weights", "coverage"])
    _measure(options, partial(cp.stand_in, worker=options.test, **more))


def _measure(options: Namespace, table_of: Callable[[Any], pd.DataFrame]) -> None:
    """Write a table that needs the answers and no fit."""
    check_outputs(options, options.out)
    by_question = read_by_question(options)
    tables = {question: table_of(data) for question, data in by_question.items()}
    emit(_stacked(tables), options.out, most=5 * SHOWN_ITEMS)
    for question, data in by_question.items():
        for line in (*as_read(data), data.size(), tables[question].attrs["note"]):
            say(_about(question, line))


def models(options: Namespace) -> None:
    table = cp.zoo().reset_index()
    emit(table.assign(methods=table["methods"].str.join(" ")), None)


def explain(options: Namespace) -> None:
    _decide(options, lambda fit: cp.explain(fit, options.items), most=None)


def review(options: Namespace) -> None:
    _decide(
        options,
        lambda fit: cp.review(fit, **given(options, ["below"])),
        lambda table: f"{counted(len(table), 'label')} to review.",
    )


def audit(options: Namespace) -> None:
    _decide(
        options,
        lambda fit: cp.audit(fit, **given(options, ["certainty"])),
        _verdicts,
    )


def _verdicts(table: pd.DataFrame) -> str:
    return ", ".join(f"{n:,} {x}" for x, n in table["verdict"].value_counts().items())


def _note(table: pd.DataFrame) -> str:
    return table.attrs["note"]


def drift(options: Namespace) -> None:
    _decide(options, cp.drift, _note)


def quality(options: Namespace) -> None:
    _decide(
        options,
        lambda fit: cp.quality(fit, **given(options, ["bar", "of", "certainty"])),
        _verdicts,
    )


def classes(options: Namespace) -> None:
    _decide(options, lambda fit: cp.class_accuracy(fit, options.by), _note)


def decide(options: Namespace) -> None:
    precision, costs = dict(options.precision or ()), dict(options.cost or ())
    if None in costs or (None in precision and len(precision) > 1):
        raise InputError("Name the class of each amount, as in --cost toxic=10.")
    rules = {"precision": precision.get(None, precision or None), "costs": costs or None}
    _decide(options, lambda fit: cp.decide(fit, review_cost=options.review_cost, **rules), _note)


def plan(options: Namespace) -> None:
    wishes = given(options, ["accuracy", "items", "price", "most"])
    _decide(options, lambda fit: cp.plan(fit, **wishes), _note, most=None)


def leaderboard(options: Namespace) -> None:
    def table_of(fit: "cp.Fit") -> pd.DataFrame:
        if options.chances:
            return cp.win_chances(fit, of=options.chances)
        return cp.leaderboard(fit, **given(options, ["elo", "coverage"]))

    _decide(options, table_of, lambda _: "Intervals are about the crowd's view.", most=SHOWN_RANKS)


def next(options: Namespace) -> None:
    from crowdppl.decisions.labels.allocation import outcome_of

    limits, rules = given(options, ["n", "min_gain"]), given(options, ["by", "per_worker"])

    def table_of(fit: "cp.Fit") -> pd.DataFrame:
        if fit.data.task != "comparison":
            return cp.next_labels(fit, workers=options.among, **limits, **rules)
        for name in given(options, ["by", "per_worker", "among", "min_gain"]):
            raise InputError(f"--{name.replace('_', '-')} is not for comparisons.")
        return cp.next_pairs(fit, **limits).set_index(["left", "right"])

    def outcome(table: pd.DataFrame) -> str:
        is_pairs = table.index.names == ["left", "right"]
        return f"{counted(len(table), 'pair')} to ask." if is_pairs else outcome_of(table, **limits)

    _decide(options, table_of, outcome)


def shares(options: Namespace) -> None:
    groups, more = read_groups(options), given(options, ["coverage", "population"])

    def table_of(fit: "cp.Fit") -> pd.DataFrame:
        is_mean = options.of == "mean" or isinstance(fit.truth, Values)
        table = (cp.mean_grades if is_mean else cp.class_shares)(fit, **groups, **more)
        return table.assign(about=table.columns.name)

    _decide(options, table_of, lambda table: table.attrs["note"], most=None)


def contrasts(options: Namespace) -> None:
    groups, more = read_groups(options), given(options, ["of", "coverage", "population"])

    def table_of(fit: "cp.Fit") -> pd.DataFrame:
        table = cp.contrasts(fit, **groups, **more)
        return table.assign(about=table.columns.name).set_index("first")

    _decide(options, table_of, lambda table: table.attrs["note"], most=None)


def gold(options: Namespace) -> None:
    more = read_groups(options) | given(options, ["n", "width", "of", "coverage", "seed"])
    _decide(options, partial(cp.next_gold, **more), lambda table: table.attrs["note"])


def report(options: Namespace) -> None:
    refuse_all_questions(options, "command")
    groups = read_groups(options)
    cp.report(fit := _fitted(options)[None], options.out, title=options.title, **groups)
    for line in [] if options.load else as_read(fit.data):
        say(line)


def _decide(
    options: Namespace,
    table_of: Callable[["cp.Fit"], pd.DataFrame],
    outcome_of: Callable[[pd.DataFrame], str] | None = None,
    most: int | None = SHOWN_ITEMS,
) -> None:
    """Write one table for all the questions, and say how each was read and came out."""
    fits = _fitted(options)
    tables = {question: table_of(fit) for question, fit in fits.items()}
    emit(_stacked(tables), options.out, most=most)
    for question, table in tables.items():
        lines = [] if options.load else [*as_read(fits[question].data), fits[question].data.size()]
        for line in lines + ([outcome_of(table)] if outcome_of else []):
            say(_about(question, line))


def _fitted(options: Namespace) -> dict[Any, "cp.Fit"]:
    """The fits that a decision starts from: new ones, or with --load a saved one."""
    check_outputs(options, options.out)
    if not options.load:
        by_question = read_by_question(options)
        return _fit_each(by_question, options)
    unset = vars(data_arguments().parse_args(["FILE"])) | {"model": None, "method": None}
    for name in sorted(unset.keys() - {"file", "out"}):
        if getattr(options, name) != unset[name]:
            raise InputError(f"--{name} cannot change a saved fit. Drop it, or drop --load.")
    path, *others = np.ravel(options.file).tolist()
    if others:
        raise InputError("--load takes one saved fit.")
    return {None: cp.load(path)}


def _fit_each(by_question: dict[Any, Any], options: Namespace, **more: Any) -> dict[Any, "cp.Fit"]:
    chosen = {"model": options.model, "method": options.method, "seed": options.seed}
    return {question: cp.fit(data, **chosen, **more) for question, data in by_question.items()}


def _stacked(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """The only table, or else all of them after a column `question`."""
    flat = {question: x.reset_index(allow_duplicates=True) for question, x in tables.items()}
    if None in flat:
        return flat[None]
    return pd.concat(flat, names=["question"]).reset_index(0, allow_duplicates=True)


def _about(question: object, line: object) -> str:
    return f"{line}" if question is None else f"{examples([question])}: {line}"
