"""The commands, each a few calls of the public names."""

import sys
import warnings
from argparse import Namespace
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import crowdppl as cp
from crowdppl.cli.cache import keep_compiled_code
from crowdppl.cli.inputs import given, read_by_question, read_data
from crowdppl.cli.output import check_outputs, emit
from crowdppl.cli.parser import data_arguments
from crowdppl.cli.running import printing, say
from crowdppl.errors import InputError, counted, examples
from crowdppl.files import STANDARD_STREAM, replacing
from crowdppl.io.account import account
from crowdppl.truth.tags import joined

ENGINE_OPTIONS = ("max_iter", "tol", "draws", "warmup", "chains")
SHOWN_ITEMS = 20


def fit(options: Namespace) -> None:
    outputs = options.out, options.workers, options.save, options.correlation, options.changes
    check_outputs(options, *outputs)
    data = read_data(options)
    keep_compiled_code()
    earlier = cp.load(options.init) if options.init else None
    result = cp.fit(
        data,
        options.model,
        method=options.method,
        seed=options.seed,
        init=earlier,
        **given(options, ENGINE_OPTIONS),
    )
    table = result.to_frame()
    if options.tune_threshold:
        table["tags"] = joined(result.tuned_labels())
    wanted = {options.workers: "workers", options.correlation: "tag_correlation"}
    tables = {path: getattr(result, name) for path, name in wanted.items() if path}
    if options.changes:
        tables[options.changes] = result.changes(earlier)
    # No file takes its place until all are written, so a refusal leaves nothing half done.
    with ExitStack() as stack:

        def staged(path: str | None) -> Any:
            is_file = path not in {None, STANDARD_STREAM}
            return str(stack.enter_context(replacing(str(path)))) if is_file else path

        if options.save:
            result.save(staged(options.save))
        for path, further in tables.items():
            emit(further.reset_index(allow_duplicates=True), staged(path))
        emit(table.reset_index(allow_duplicates=True), staged(options.out), most=SHOWN_ITEMS)
    say("; ".join(result.summary()))
    if options.diagnose:
        say(result.diagnose())
    elif options.gold:
        from crowdppl.summaries.validation import against_gold

        for finding in against_gold(result) if against_gold in result.kind.diagnoses else ():
            say(finding)


def predict(options: Namespace) -> None:
    check_outputs(options, options.out)
    keep_compiled_code()
    saved = cp.load(options.saved)
    table = saved.kind.truth(*saved.apply_to(options.file, options.features)).to_frame()
    emit(table.reset_index(allow_duplicates=True), options.out, most=SHOWN_ITEMS)


def compare(options: Namespace) -> None:
    from crowdppl.kinds import kind_of, model_for

    check_outputs(options, options.out)
    data = read_data(options)
    keep_compiled_code()
    fits = {}
    rivals = [name for name in kind_of(data).rivals if not model_for(name, data).refusal(data)]
    for entry in chain(*options.models) if options.models else (*rivals, ""):
        name, _, method = entry.partition(":")
        result = cp.fit(data, name or None, method=method or None, seed=options.seed)
        fits[entry or result.model.name] = result
    table = cp.compare(fits)
    # A terminal shows only the first columns.
    leading = table.filter(["elpd", "elpd_diff", "diff_se", "labels_differ", "gold_accuracy"])
    emit(leading.join(table.drop(columns=leading.columns)).reset_index(), options.out)
    say(
        f"Scored by {table['estimator'].iloc[0]} on {table['unit'].iloc[0]}s. elpd ranks how well "
        "models predict answers, which is not how well they find the truth."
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


def models(options: Namespace) -> None:
    table = cp.zoo().reset_index()
    emit(table.assign(methods=table["methods"].str.join(" ")), None)


def explain(options: Namespace) -> None:
    _emit_decision(cp.explain(_fitted(options), options.items), options, most=None)


def review(options: Namespace) -> None:
    table = cp.review(_fitted(options), **given(options, ["below"]))
    _emit_decision(table, options)
    say(f"{counted(len(table), 'label')} to review.")


def audit(options: Namespace) -> None:
    table = cp.audit(_fitted(options), **given(options, ["certainty"]))
    _emit_decision(table, options)
    say(", ".join(f"{n:,} {verdict}" for verdict, n in table["verdict"].value_counts().items()))


def next(options: Namespace) -> None:
    from crowdppl.decisions.allocation import outcome_of

    limits, rules = given(options, ["n", "min_gain"]), given(options, ["by", "per_worker"])
    table = cp.next_labels(_fitted(options), workers=options.among, **limits, **rules)
    _emit_decision(table, options)
    say(outcome_of(table, **limits))


def shares(options: Namespace) -> None:
    table = cp.class_shares(_fitted(options), **given(options, ["coverage", "population"]))
    _emit_decision(table.assign(about=table.columns.name), options, most=None)
    say(table.attrs["note"])


def report(options: Namespace) -> None:
    cp.report(_fitted(options), options.out, **given(options, ["title"]))


def _fitted(options: Namespace) -> "cp.Fit":
    """The fit that a decision starts from: a new one, or with --load a saved one."""
    check_outputs(options, options.out)
    if not options.load:
        data = read_data(options)
        keep_compiled_code()
        return cp.fit(data, options.model, method=options.method, seed=options.seed)
    unset = vars(data_arguments().parse_args(["FILE"])) | {"model": None, "method": None}
    for name in sorted(unset.keys() - {"file", "out"}):
        if getattr(options, name) != unset[name]:
            raise InputError(f"--{name} cannot change a saved fit. Drop it, or drop --load.")
    path, *others = np.ravel(options.file).tolist()
    if others:
        raise InputError("--load takes one saved fit.")
    keep_compiled_code()
    return cp.load(path)


def _emit_decision(table: pd.DataFrame, options: Namespace, most: int | None = SHOWN_ITEMS) -> None:
    emit(table.reset_index(), options.out, most=most)
