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
READER_OPTIONS = ("item", "worker", "label", "gold", "classes", "abstain", "repeats")
SHOWN_ITEMS = 20


def fit(options: Namespace) -> None:
    _check_outputs(options, options.out, options.workers, options.save)
    data = _read(options)
    result = cp.fit(
        data,
        options.model,
        method=options.method,
        seed=options.seed,
        **_given(options, ENGINE_OPTIONS),
    )
    emit(data.result_table(result.posterior.probabilities), options.out, most=SHOWN_ITEMS)
    if options.workers:
        emit(result.workers.reset_index(), options.workers)
    if options.save:
        result.save(options.save)
    say("; ".join(result.summary()))
    if options.diagnose:
        say(result.diagnose())
    elif options.gold:
        say(next(filter(lambda finding: finding.topic == "gold", result.diagnose()), ""))


def compare(options: Namespace) -> None:
    _check_outputs(options, options.out)
    data = _read(options)
    fits = {}
    for entry in chain(*options.models) if options.models else ("one-coin", "dawid-skene", ""):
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
    data = cp.read(options.file, **_given(options, READER_OPTIONS))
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
    taken = {Path(path).expanduser().resolve() for path in (options.file, options.gold) if path}
    for output in filter(None, outputs):
        path = Path(output).expanduser().resolve()
        if path in taken:
            raise cp.InputError(
                f"{output} is also an input or another output. Choose another name."
            )
        if path.is_dir() or not path.parent.is_dir():
            raise cp.InputError(f"Cannot write {output}: name a file in a folder that exists.")
        taken.add(path)
