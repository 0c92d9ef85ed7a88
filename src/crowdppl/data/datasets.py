"""Public crowd data sets, downloaded once and checked by hash. See docs/datasets.md for credit."""

import csv
import os
from importlib import resources
from pathlib import Path

import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.reading import read, read_labels
from crowdppl.errors import InputError, choices

__all__ = ["load", "names"]


def _registry() -> dict[str, dict[str, str]]:
    text = resources.files("crowdppl.data").joinpath("registry.csv").read_text()
    return {row["file"]: row for row in csv.DictReader(text.splitlines())}


def names() -> list[str]:
    """The names that `load` takes."""
    return list(dict.fromkeys(file.split("/")[0] for file in _registry()))


def load(name: str) -> tuple[Annotations, pd.Series]:
    """Return a public set's answers, and the true labels of the items that have one.

    Files are cached in the folder `CROWDPPL_DATA`, or else in the user's cache folder.
    """
    if name not in names():
        raise InputError(f"Unknown data set {name!r}. {choices(name, names())}")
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
