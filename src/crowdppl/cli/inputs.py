"""From a command's options to a call of the right reader."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from crowdppl.cli.cache import keep_compiled_code
from crowdppl.errors import InputError
from crowdppl.io.readers.any_kind import READERS, loaded, task_of

# By task: the options that show it, and the others that its reader takes.
TELLING = {
    "single-label": ("label", "abstain", "count", "probabilities", "ordered"),
    "multi-label": ("tags", "tag", "value", "seen"),
    "partial-label": ("candidates",),
    "distribution": ("distribution",),
}
OF_CROWDS = ("item", "worker", "gold", "repeats", "wide", "question", "map", "unknown")
TAKEN = {
    "single-label": (*OF_CROWDS, "classes", "features"),
    "multi-label": (*OF_CROWDS, "separator"),
    "partial-label": ("item", "worker", "gold", "classes", "features", "separator"),
    "distribution": ("item", "features"),
}
READER_NAMES = {"distribution": "labels", "probabilities": "label", "map": "mapping"}


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: x for name in names if (x := getattr(options, name, None)) is not None}


def read_data(options: Namespace) -> Any:
    """The data that the options of `data_arguments` describe."""
    source = loaded(options.file)
    told = [task for task, names in TELLING.items() if given(options, names)]
    task = (
        told[0]
        if told
        else "single-label"
        if options.wide
        else task_of(source, options.question, options.worker)
    )
    arguments = given(options, {x for names in (*TELLING.values(), *TAKEN.values()) for x in names})
    for name in sorted(arguments.keys() - {*TELLING[task], *TAKEN[task]}):
        reason = f"--{min(given(options, TELLING[task]))}" if told else "the file"
        raise InputError(f"--{name} is not for {task} data, which {reason} points to.")
    if {"label", "probabilities"} <= arguments.keys():
        raise InputError("Give either --label or --probabilities.")
    if "map" in arguments:
        arguments["map"] = dict(arguments["map"])
    if len(arguments.get("candidates", ())) == 1:
        arguments["candidates"] = arguments["candidates"][0]
    data = READERS[task](
        source, **{READER_NAMES.get(name, name): x for name, x in arguments.items() if x != []}
    )
    keep_compiled_code()
    return data
