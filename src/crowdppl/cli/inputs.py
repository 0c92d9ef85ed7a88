"""From a command's options to a call of the right reader."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from crowdppl.errors import InputError
from crowdppl.io.readers.any_kind import READERS, loaded, task_of
from crowdppl.io.readers.questions import read_questions

ALL_QUESTIONS = "all"

# By task: the options that show it, and the others that its reader takes.
TELLING = {
    "single-label": ("label", "abstain", "count", "probabilities", "ordered", "time"),
    "multi-label": ("tags", "tag", "value", "seen"),
    "partial-label": ("candidates",),
    "distribution": ("distribution",),
}
OF_CROWDS: tuple[str, ...] = (
    "item",
    "worker",
    "gold",
    "repeats",
    "wide",
    "question",
    "map",
    "unknown",
)
OF_CROWDS += ("header", "encoding", "keep")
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
    source, arguments = loaded(options.file, options.encoding), _arguments(options)
    told = [task for task, names in TELLING.items() if arguments.keys() & names]
    task = (
        told[0]
        if told
        else "single-label"
        if options.wide
        else task_of(source, **_for_reader(arguments))
    )
    for name in sorted(arguments.keys() - {*TELLING[task], *TAKEN[task]}):
        reason = f"--{min(arguments.keys() & TELLING[task])}" if told else "the file"
        raise InputError(f"--{name} is not for {task} data, which {reason} points to.")
    return READERS[task](source, **_for_reader(arguments))


def read_by_question(options: Namespace) -> dict[Any, Any]:
    """With `--question all`, each question's data. Otherwise the only data, under None."""
    if options.question != ALL_QUESTIONS:
        return {None: read_data(options)}
    arguments = _arguments(options)
    refuse_all_questions(options, "candidates", "distribution", "label", "tag")
    del arguments["question"]
    return read_questions(options.file, **_for_reader(arguments))


def refuse_all_questions(options: Namespace, *names: str) -> None:
    """For the command, or those of its options, that take one fit."""
    for name in given(options, names) if options.question == ALL_QUESTIONS else ():
        what = options.command if name == "command" else f"--{name}"
        raise InputError(f"{what} takes one question. Name it with --question.")


def _arguments(options: Namespace) -> dict[str, Any]:
    arguments = given(options, {x for names in (*TELLING.values(), *TAKEN.values()) for x in names})
    if {"label", "probabilities"} <= arguments.keys():
        raise InputError("Give either --label or --probabilities.")
    if "label" in arguments and arguments.keys() & {"tags", "tag"}:
        arguments.setdefault("tag", arguments.pop("label"))
    if "map" in arguments:
        arguments["map"] = dict(arguments["map"])
    for name in ("item", "candidates"):
        if len(arguments.get(name, ())) == 1:
            arguments[name] = arguments[name][0]
    return arguments


def _for_reader(arguments: dict[str, Any]) -> dict[str, Any]:
    return {READER_NAMES.get(name, name): x for name, x in arguments.items() if x != []}
