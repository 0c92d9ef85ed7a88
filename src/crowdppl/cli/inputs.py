"""The options that say how to read a file, and the reading itself."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crowdppl.errors import InputError

# By task: the options that show it, and the others that its reader takes.
TELLING = {
    "single-label": ("label", "abstain"),
    "multi-label": ("tags", "tag", "value", "seen"),
    "partial-label": ("candidates",),
    "distribution": ("distribution",),
}
TAKEN = {
    "single-label": ("item", "worker", "gold", "repeats", "classes", "features"),
    "multi-label": ("item", "worker", "gold", "repeats", "separator"),
    "partial-label": ("item", "worker", "gold", "classes", "features", "separator"),
    "distribution": ("item", "features"),
}
INPUT_FILES = ("file", "gold", "seen", "features", "saved")


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def data_arguments() -> Any:
    parser = ArgumentParser(add_help=False)
    parser.add_argument("file", metavar="FILE", help="a CSV table with one row an answer")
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
    parser.add_argument("--out", metavar="FILE", help="write CSV here, not to standard output")
    return parser


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: x for name in names if (x := getattr(options, name, None)) is not None}


def read_data(options: Namespace) -> Any:
    """The data that the options of `data_arguments` describe."""
    from crowdppl.data.any_kind import READERS, task_of

    told = [task for task, names in TELLING.items() if given(options, names)]
    task = told[0] if told else task_of(options.file)
    arguments = given(options, {x for names in (*TELLING.values(), *TAKEN.values()) for x in names})
    for name in sorted(arguments.keys() - {*TELLING[task], *TAKEN[task]}):
        reason = f"--{min(given(options, TELLING[task]))}" if told else "the file"
        raise InputError(f"--{name} is not for {task} data, which {reason} points to.")
    if "distribution" in arguments:
        arguments["labels"] = arguments.pop("distribution")
    if len(arguments.get("candidates", ())) == 1:
        arguments["candidates"] = arguments["candidates"][0]
    data = READERS[task](options.file, **{name: x for name, x in arguments.items() if x != []})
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
    taken = {Path(path).expanduser().resolve() for path in given(options, INPUT_FILES).values()}
    for output in filter(None, outputs):
        path = Path(output).expanduser().resolve()
        if path in taken:
            raise InputError(f"{output} is also an input or another output. Choose another name.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {output}: name a file in a folder that exists.")
        taken.add(path)
