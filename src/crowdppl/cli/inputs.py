"""The options that say how to read a file, and the reading itself."""

import csv
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crowdppl.errors import InputError
from crowdppl.files import STANDARD_STREAM, check_format, file_and_sheet

# By task: the options that show it, and the others that its reader takes.
TELLING = {
    "single-label": ("label", "abstain", "count", "probabilities"),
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
STANDARD_INPUT = "/dev/stdin"  # which the shell may have tied to a file
INPUT_FILES = ("file", "gold", "seen", "features", "saved")


def listed(text: str) -> list[str]:
    """Names between commas. One that has a comma goes in quotation marks."""
    return [part.strip() for part in next(csv.reader([text], skipinitialspace=True))]


def mapped(text: str) -> tuple[str, str | None]:
    old, sign, new = text.rpartition("=")
    if not (sign and old.strip()):
        raise ArgumentTypeError(f"write FROM=TO, or FROM= to drop that label, not {text!r}")
    return old.strip(), new.strip() or None


def data_arguments() -> Any:
    parser = ArgumentParser(add_help=False)
    parser.add_argument(
        "file",
        nargs="+",
        metavar="FILE",
        help="the answers: CSV, TSV, Excel, Parquet, JSON Lines or an export; - is standard input; "
        "several are read as one",
    )
    reading = parser.add_argument_group("reading")
    for role in ("item", "worker", "label"):
        reading.add_argument(f"--{role}", metavar="COLUMN", help=f"the {role} column")
    reading.add_argument("--gold", metavar="FILE", help="known labels, with columns item and label")
    reading.add_argument("--features", metavar="FILE", help="items' features, with a column item")
    reading.add_argument("--classes", type=listed, metavar="A,B,C", help="the classes, in order")
    reading.add_argument(
        "--abstain", type=listed, metavar="A,B", help="responses that are never a true class"
    )
    reading.add_argument(
        "--repeats",
        choices=["share", "keep", "last"],
        help="a worker's repeats on an item share a vote (default), each count, or the last does",
    )
    reading.add_argument("--question", metavar="NAME", help="which question, of several")
    reading.add_argument(
        "--wide",
        type=listed,
        nargs="?",
        const=True,
        metavar="A,B,C",
        help="the table has a column a worker; these, if listed",
    )
    reading.add_argument("--count", metavar="COLUMN", help="how many rows each row stands for")
    reading.add_argument(
        "--probabilities",
        type=listed,
        metavar="A,B,C",
        help="columns of probabilities, one a class",
    )
    reading.add_argument(
        "--map",
        type=mapped,
        action="append",
        metavar="FROM=TO",
        help="read one label as another, or with FROM= as no answer; may be repeated",
    )
    reading.add_argument(
        "--unknown",
        choices=["error", "drop", "keep"],
        help="for labels outside --classes, or like errors or near-copies (default: error)",
    )
    tags = parser.add_argument_group("tags (a table with a tag or tags column needs none of these)")
    tags.add_argument(
        "--tags",
        type=listed,
        nargs="?",
        const=[],
        metavar="A,B,C",
        help="the table holds tags; these, if listed",
    )
    tags.add_argument("--tag", metavar="COLUMN", help="the column that names or lists tags")
    tags.add_argument("--value", metavar="COLUMN", help="the 0/1 column that says if a tag applies")
    tags.add_argument("--separator", metavar="MARK", help="what separates the tags in a cell")
    tags.add_argument("--seen", metavar="FILE", help="who saw which item; or 'all', or 'ticked'")
    rows = parser.add_argument_group("a row an item, with features (.mat and .npz need neither)")
    rows.add_argument(
        "--candidates",
        type=listed,
        nargs="?",
        const=[],
        metavar="COLUMN",
        help="the table holds candidate sets: in this column, or these 0/1 columns",
    )
    rows.add_argument(
        "--distribution",
        type=listed,
        nargs="?",
        const=[],
        metavar="A,B,C",
        help="the table holds label distributions or vote counts, in these columns",
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes every random choice")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write here, not to standard output: .csv, .tsv, .xlsx, .parquet or .jsonl, and .gz",
    )
    return parser


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: x for name in names if (x := getattr(options, name, None)) is not None}


def read_data(options: Namespace) -> Any:
    """The data that the options of `data_arguments` describe."""
    from crowdppl.data.any_kind import READERS, loaded, task_of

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


def keep_compiled_code() -> None:
    """A library must leave JAX's settings alone, but the command owns its process."""
    import jax
    import platformdirs

    folder = platformdirs.user_cache_path("crowdppl") / "compiled"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:  # a read-only home only costs time
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def check_outputs(options: Namespace, *outputs: str | None) -> None:
    """Refuse before the work starts, so that neither an input nor the work is lost."""
    inputs = []
    for paths in given(options, INPUT_FILES).values():
        inputs += paths if isinstance(paths, list) else [paths]
    if inputs.count(STANDARD_STREAM) > 1:
        raise InputError("Only one input can be standard input (-).")
    taken = [
        _identity(STANDARD_INPUT if x == STANDARD_STREAM else file_and_sheet(x)[0]) for x in inputs
    ]
    earlier, saved = (getattr(options, name, None) for name in ("init", "save"))
    # Today's fit may take the place of yesterday's. Any other output of that name is still refused.
    if earlier and not (saved and _identity(saved) == _identity(earlier)):
        taken.append(_identity(earlier))
    for output in outputs:
        if not output or output == STANDARD_STREAM:
            continue
        path = Path(output).expanduser()
        if _identity(path) in taken and not path.is_char_device():
            raise InputError(f"{output} is also an input or another output. Choose another name.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {output}: name a file in a folder that exists.")
        check_format(output)
        taken.append(_identity(path))


def _identity(path: str | Path) -> tuple[int, int] | Path:
    """What all the names of one file share: links, or letter cases where those do not count."""
    whole = Path(path).expanduser()
    try:
        status = whole.stat()
    except OSError:
        return whole.resolve()
    return status.st_dev, status.st_ino
