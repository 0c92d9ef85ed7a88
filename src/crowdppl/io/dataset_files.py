"""Each layout in which public data sets are published. A function returns data and truth."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.base import Data
from crowdppl.io.readers.comparisons import read_comparisons
from crowdppl.io.readers.examples import read_distributions
from crowdppl.io.readers.ratings import read_ratings
from crowdppl.io.readers.single_labels import read, read_labels

type Loaded = tuple[Data, pd.Series | pd.DataFrame]

NO_RATING = 999999999  # in the matrix of Rodrigues and colleagues


class Published(NamedTuple):
    task: str
    read: Callable[..., Loaded]  # of a set's files, in the order of the registry


def _labels(answers: str, truths: str) -> Loaded:
    data, truth = read(answers), read_labels(truths).rename("label").rename_axis("item")
    return data, truth.reindex(data.items).dropna()


def _distributions(path: str) -> Loaded:
    data = read_distributions(path)
    return data, data.distributions


def _snow(*paths: str) -> Loaded:
    """A file a criterion, each row of which repeats its item's truth."""
    tables = {Path(path).stem: pd.read_csv(path, sep="\t") for path in paths}
    rows = pd.concat(tables, names=["criterion"]).reset_index(0)
    rows = rows.rename(
        columns={"orig_id": "item", "!amt_worker_ids": "worker", "response": "rating"}
    )
    keys = ["item", "criterion"][: len(paths)]
    data = read_ratings(rows[[*keys, "worker", "rating"]].reset_index(drop=True))
    return data, rows.groupby(keys)["gold"].first().astype(float).rename("value")


def _rating_matrix(answers: str, truths: str) -> Loaded:
    """Items by workers, and a truth a line."""
    ratings = np.loadtxt(answers)
    item, worker = np.nonzero(ratings != NO_RATING)
    rows = pd.DataFrame({"item": item, "worker": worker, "rating": ratings[item, worker]})
    return read_ratings(rows), pd.Series(np.loadtxt(truths), name="value").rename_axis("item")


def _llmfao(*paths: str) -> Loaded:
    """A crowd's votes, or a file for each LLM judge. No true scores are known."""
    tables = {Path(path).stem: pd.read_csv(path) for path in paths}
    named = [x if "worker" in x else x.assign(worker=judge) for judge, x in tables.items()]
    return read_comparisons(named), pd.Series(name="score", dtype=float).rename_axis("item")


LAYOUTS = {
    "labels": Published("single-label", _labels),
    "distributions": Published("distribution", _distributions),
    "snow": Published("rating", _snow),
    "rating matrix": Published("rating", _rating_matrix),
    "llmfao": Published("comparison", _llmfao),
}
