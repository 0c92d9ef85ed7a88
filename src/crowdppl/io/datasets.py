"""Public data sets, downloaded once and checked by hash. See docs/datasets.md for credit."""

import csv
import os
from importlib import resources
from pathlib import Path
from typing import Any

from crowdppl.errors import InputError, choices
from crowdppl.io.readers.examples import read_distributions
from crowdppl.io.readers.single_labels import read, read_labels

__all__ = ["load", "names"]


def _registry() -> dict[str, dict[str, str]]:
    text = resources.files("crowdppl.io").joinpath("registry.csv").read_text()
    return {row["file"]: row for row in csv.DictReader(text.splitlines())}


def _tasks() -> dict[str, str]:
    return {
        file.split("/")[0].removesuffix(".mat"): "single-label" if "/" in file else "distribution"
        for file in _registry()
    }


def names(task: str = "single-label") -> list[str]:
    """The names that `load` takes, for `"single-label"` or `"distribution"` data."""
    if task not in (known := dict.fromkeys(_tasks().values())):
        raise InputError(f"There are no data sets of {task!r}. {choices(task, known)}")
    return [name for name, kind in _tasks().items() if kind == task]


def load(name: str) -> tuple[Any, Any]:
    """Return a public set's answers, and the true labels of the items that have one.

    For label distributions, the truth is the distributions, as items by labels.
    Files are cached in the folder `CROWDPPL_DATA`, or else in the user's cache folder.
    """
    name = next((known for known in _tasks() if known.lower() == str(name).lower()), name)
    if name not in _tasks():
        raise InputError(f"Unknown data set {name!r}. {choices(name, _tasks())}")
    if _tasks()[name] == "distribution":
        distributions = read_distributions(_fetch(f"{name}.mat"))
        return distributions, distributions.distributions
    data = read(_fetch(f"{name}/label.csv"))
    truth = read_labels(_fetch(f"{name}/truth.csv")).rename("label").rename_axis("item")
    return data, truth.reindex(data.items).dropna()


def _fetch(file: str) -> str:
    import pooch

    entry = _registry()[file]
    path = Path(os.environ.get("CROWDPPL_DATA") or pooch.os_cache("crowdppl"), file)
    try:
        return pooch.retrieve(entry["url"], f"sha256:{entry['sha256']}", path.name, path.parent)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot download {entry['url']} ({type(error).__name__}). "
            f"Check the connection, or save that file as {path}."
        ) from error
