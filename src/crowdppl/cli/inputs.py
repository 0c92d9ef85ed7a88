"""From a command's options to a call of the right reader."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from crowdppl.data.names import folded
from crowdppl.data.spans import OUTSIDE
from crowdppl.errors import InputError
from crowdppl.io.columns import HEADINGS
from crowdppl.io.formats.tables import load
from crowdppl.io.readers.any_kind import READERS, loaded, task_of
from crowdppl.io.readers.questions import read_questions

ALL_QUESTIONS = "all"
READER_NAMES = {"distribution": "labels", "probabilities": "label", "map": "mapping"}


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: x for name in names if (x := getattr(options, name, None)) is not None}


def read_data(options: Namespace) -> Any:
    """The data that the options of `data_arguments` describe."""
    source, arguments = loaded(options.file, options.encoding), _arguments(options)
    told = [task for task, reader in READERS.items() if arguments.keys() & reader.telling]
    told.sort(key=lambda x: not arguments.keys() <= {*READERS[x].telling, *READERS[x].taken})
    if told == ["single-label"] and OUTSIDE in arguments.get("abstain", ()):
        told = []  # which is also how rules' spans are read
    task = (
        told[0]
        if told
        else "single-label"
        if options.wide
        else task_of(source, **_for_reader(arguments))
    )
    reader = READERS[task]
    for name in sorted(arguments.keys() - {*reader.telling, *reader.taken}):
        reason = f"--{min(arguments.keys() & reader.telling)}" if told else "the file"
        raise InputError(f"--{name} is not for {task} data, which {reason} points to.")
    return reader.read(source, **_for_reader(arguments))


def read_by_question(options: Namespace) -> dict[Any, Any]:
    """With `--question all`, each question's data. Otherwise the only data, under None."""
    if options.question != ALL_QUESTIONS:
        return {None: read_data(options)}
    arguments = _arguments(options)
    other_kinds = "candidates", "distribution", "ratings", "spans", "boxes", "masks", "texts"
    refuse_all_questions(options, "label", "tag", *other_kinds)
    del arguments["question"]
    return read_questions(options.file, **_for_reader(arguments))


def read_groups(options: Namespace) -> dict[str, Any]:
    """`by` and `within`, from `--groups`. Without it, `options` now keep those columns."""
    columns = given(options, ["by", "within"])
    if options.groups:
        keys = {"item": (*(options.item or ()), *HEADINGS["item"])}
        if not columns or len(options.item or ()) > 1:
            raise InputError("--groups needs --by, and items that one column names.")
        wanted = keys | {role: (name,) for role, name in columns.items()}
        table = load(options.groups, options.encoding).opened(wanted).select(wanted)
        return {role: table.set_index("item")[role].rename(x) for role, x in columns.items()}
    if not options.load:
        have = {folded(x) for x in (*(options.keep or ()), *(options.item or ()))}
        wanting = [x for x in dict.fromkeys(columns.values()) if folded(x) not in have]
        options.keep = [*(options.keep or ()), *wanting] or None
    return columns


def refuse_all_questions(options: Namespace, *names: str) -> None:
    """For the command, or those of its options, that take one fit."""
    for name in given(options, names) if options.question == ALL_QUESTIONS else ():
        what = options.command if name == "command" else f"--{name}"
        raise InputError(f"{what} takes one question. Name it with --question.")


def _arguments(options: Namespace) -> dict[str, Any]:
    arguments = given(
        options, {x for reader in READERS.values() for x in reader.telling + reader.taken}
    )
    if {"label", "probabilities"} <= arguments.keys():
        raise InputError("Give either --label or --probabilities.")
    if "label" in arguments and arguments.keys() & {"tags", "tag"}:
        arguments.setdefault("tag", arguments.pop("label"))
    if "label" in arguments and arguments.keys() & READERS["rating"].telling:
        arguments.setdefault("rating", [arguments.pop("label")])
    if "label" in arguments and "texts" in arguments:
        arguments.setdefault("answer", arguments.pop("label"))
    if "map" in arguments:
        arguments["map"] = dict(arguments["map"])
    for name in ("item", "candidates", "rating"):
        if len(arguments.get(name, ())) == 1:
            arguments[name] = arguments[name][0]
    return arguments


def _for_reader(arguments: dict[str, Any]) -> dict[str, Any]:
    return {READER_NAMES.get(name, name): x for name, x in arguments.items() if x != []}
