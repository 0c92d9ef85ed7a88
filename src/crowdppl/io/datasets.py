"""Public data sets, downloaded once from a fixed commit. See docs/reference.md for credit."""

import csv
import os
from importlib import resources
from pathlib import Path
from typing import Any

from crowdppl.errors import InputError, choices
from crowdppl.io.dataset_files import LAYOUTS, Published

__all__ = ["load", "names"]


def _registry() -> dict[str, dict[str, str]]:
    text = resources.files("crowdppl.io").joinpath("registry.csv").read_text()
    return {row["file"]: row for row in csv.DictReader(text.splitlines())}


def _sets() -> dict[str, tuple[Published, list[str]]]:
    """Each set's layout and files. It is named after its folder, or its only file."""
    sets: dict[str, tuple[Published, list[str]]] = {}
    for file, row in _registry().items():
        name = Path(file.split("/")[0]).stem
        sets.setdefault(name, (LAYOUTS[row["layout"]], []))[1].append(file)
    return sets


def names(task: str = "single-label") -> list[str]:
    """The names that `load` takes, for a task such as `"distribution"` or `"rating"`."""
    tasks = {name: layout.task for name, (layout, _) in _sets().items()}
    if task not in (known := dict.fromkeys(tasks.values())):
        raise InputError(f"There are no data sets of {task!r}. {choices(task, known)}")
    return [name for name, own in tasks.items() if own == task]


def load(name: str) -> tuple[Any, Any]:
    """Return a public set's answers, and the truth of the items that have one.

    For label distributions, the truth is the distributions, as items by labels.
    Files are cached in the folder `CROWDPPL_DATA`, or else in the user's cache folder.
    """
    sets = _sets()
    name = next((known for known in sets if known.lower() == str(name).lower()), name)
    if name not in sets:
        raise InputError(f"Unknown data set {name!r}. {choices(name, sets)}")
    layout, files = sets[name]
    return layout.read(*map(_fetch, files))


def _fetch(file: str) -> str:
    import pooch

    entry = _registry()[file]
    path = Path(os.environ.get("CROWDPPL_DATA") or pooch.os_cache("crowdppl"), file)
    try:
        known = f"sha256:{entry['sha256']}" if entry["sha256"] else None
        return pooch.retrieve(entry["url"], known, path.name, path.parent)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot download {entry['url']} ({type(error).__name__}). "
            f"Check the connection, or save that file as {path}."
        ) from error
