"""The commands, each a few calls of the public names."""

from argparse import Namespace
from itertools import chain

import crowdppl as cp
from crowdppl.cli.inputs import check_outputs, given, keep_compiled_code, read_data
from crowdppl.cli.output import emit
from crowdppl.cli.parser import say

ENGINE_OPTIONS = ("max_iter", "tol", "draws", "warmup", "chains")
RIVALS = {
    "single-label": ("one-coin", "dawid-skene"),
    "multi-label": ("dawid-skene", "tag-mixture"),
    "partial-label": ("pl-em", "latent-truth"),
    "distribution": ("sa-bfgs", "dirichlet-regression"),
}
SHOWN_ITEMS = 20


def fit(options: Namespace) -> None:
    outputs = options.out, options.workers, options.save, options.correlation, options.changes
    check_outputs(options, *outputs)
    data = read_data(options)
    earlier = cp.load(options.init) if options.init else None
    result = cp.fit(
        data,
        options.model,
        method=options.method,
        seed=options.seed,
        init=earlier,
        **given(options, ENGINE_OPTIONS),
    )
    labels = result.tuned_labels() if options.tune_threshold else result.labels
    # Every table is made before any is written, so a refusal leaves nothing half done.
    wanted = {options.workers: "workers", options.correlation: "tag_correlation"}
    tables = {path: getattr(result, name) for path, name in wanted.items() if path}
    if options.changes:
        tables[options.changes] = result.changes(earlier)
    table = result.data.result_table(result.posterior.probabilities, labels)
    emit(table, options.out, most=SHOWN_ITEMS)
    for path, table in tables.items():
        emit(table.reset_index(allow_duplicates=True), path)
    if options.save:
        result.save(options.save)
    say("; ".join(result.summary()))
    if options.diagnose:
        say(result.diagnose())
    elif options.gold:
        from crowdppl.results.diagnosis import against_gold

        for finding in against_gold(result):
            say(finding)


def predict(options: Namespace) -> None:
    check_outputs(options, options.out)
    keep_compiled_code()
    new, probabilities = cp.load(options.saved).apply_to(options.file)
    emit(new.result_table(probabilities, new.decide(probabilities)), options.out, most=SHOWN_ITEMS)


def compare(options: Namespace) -> None:
    check_outputs(options, options.out)
    data = read_data(options)
    fits = {}
    for entry in chain(*options.models) if options.models else (*RIVALS[data.task], ""):
        name, _, method = entry.partition(":")
        result = cp.fit(data, name or None, method=method or None, seed=options.seed)
        fits[entry or result.model.name] = result
    table = cp.compare(fits)
    # A terminal shows only the first columns.
    leading = table.filter(["elpd", "elpd_diff", "diff_se", "labels_differ", "gold_accuracy"])
    emit(leading.join(table.drop(columns=leading.columns)).reset_index(), options.out)
    say("elpd ranks how well models predict answers, which is not how well they find the truth.")


def models(options: Namespace) -> None:
    table = cp.zoo().reset_index()
    emit(table.assign(methods=table["methods"].str.join(" ")), None)
