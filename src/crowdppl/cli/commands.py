"""The commands, each a few calls of the public names."""

import os
from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any

import platformdirs

import crowdppl as cp
from crowdppl.cli.output import emit
from crowdppl.cli.parser import say

ENGINE_OPTIONS = ("max_iter", "tol", "draws", "warmup", "chains")
READER_OPTIONS = ("item", "worker", "gold", "repeats")
LABEL_OPTIONS = ("label", "classes", "abstain")
TAG_OPTIONS = ("tags", "tag", "value", "separator", "seen")
RIVALS = {
    "single-label": ("one-coin", "dawid-skene"),
    "multi-label": ("dawid-skene", "tag-mixture"),
}
SHOWN_ITEMS = 20


def fit(options: Namespace) -> None:
    _check_outputs(options, options.out, options.workers, options.save, options.correlation)
    data = _read(options)
    result = cp.fit(
        data,
        options.model,
        method=options.method,
        seed=options.seed,
        **_given(options, ENGINE_OPTIONS),
    )
    labels = result.tuned_labels() if options.tune_threshold else result.labels
    # Every table is made before any is written, so a refusal leaves nothing half done.
    wanted = {options.workers: "workers", options.correlation: "tag_correlation"}
    tables = {path: getattr(result, name) for path, name in wanted.items() if path}
    emit(data.result_table(result.posterior.probabilities, labels), options.out, most=SHOWN_ITEMS)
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


def compare(options: Namespace) -> None:
    _check_outputs(options, options.out)
    data = _read(options)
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


def _given(options: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _read(options: Namespace) -> Any:
    from crowdppl.data.tag_reading import holds_tags

    common, for_labels, for_tags = (
        _given(options, x) for x in (READER_OPTIONS, LABEL_OPTIONS, TAG_OPTIONS)
    )
    if for_labels and for_tags:
        raise cp.InputError(
            f"--{min(for_labels)} is for single labels and --{min(for_tags)} for tags, not both."
        )
    data: Any
    if for_tags or (not for_labels and holds_tags(options.file)):
        for_tags["tags"] = options.tags or None
        data = cp.read_tags(options.file, **common, **for_tags)
    else:
        data = cp.read(options.file, **common, **for_labels)
    _keep_compiled_code()
    return data


def _keep_compiled_code() -> None:
    """A library must leave JAX's settings alone, but the command owns its process."""
    import jax

    folder = platformdirs.user_cache_path("crowdppl") / "compiled"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:  # a read-only home only costs time
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _check_outputs(options: Namespace, *outputs: str | None) -> None:
    """Refuse before the work starts, so that neither an input nor the work is lost."""
    taken = {
        Path(path).expanduser().resolve()
        for path in (options.file, options.gold, options.seen)
        if path
    }
    for output in filter(None, outputs):
        path = Path(output).expanduser().resolve()
        if path in taken:
            raise cp.InputError(
                f"{output} is also an input or another output. Choose another name."
            )
        if path.is_dir() or not path.parent.is_dir():
            raise cp.InputError(f"Cannot write {output}: name a file in a folder that exists.")
        taken.add(path)
