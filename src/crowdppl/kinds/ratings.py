"""A number an answer, from a crowd."""

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING
from crowdppl.data.ratings import Ratings
from crowdppl.io.readers.any_kind import Reader
from crowdppl.io.readers.ratings import numbers_in, read_ratings
from crowdppl.io.readers.single_labels import Labels, read_labels
from crowdppl.kinds.kind import Kind
from crowdppl.summaries.crowds import separate_parts
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import QUANTILES, Statistics, named_rows
from crowdppl.truth.values import Values


def _statistics(data: Ratings) -> Statistics:
    def measure(ratings: np.ndarray) -> np.ndarray:
        means = data.by_item(ratings) / np.maximum(data.support()["item"], 1e-9)
        return np.append(np.quantile(ratings, QUANTILES), np.std(ratings - means[data.item]))

    levels = (f"{level:.0%}" for level in QUANTILES)
    return named_rows({"quantile": levels, "spread": ["within items"]}), measure


def _score(fit: Fitted[Ratings], truth: Labels) -> pd.Series:
    known = read_labels(truth)
    item = fit.data.match_items(known.index, "true", None)
    true, found = (
        numbers_in(known)[item != MISSING],
        fit.truth.columns().iloc[item[item != MISSING]],
    )
    error = found["value"] - true
    scores = {"rmse": np.sqrt(np.mean(error**2)), "mae": np.mean(abs(error))}
    if "low" in found:
        scores["coverage"] = np.mean((found["low"] <= true) & (true <= found["high"]))
    return pd.Series(scores)


RATINGS = Kind(
    name="rating",
    container=Ratings,
    truth=Values,
    reader=Reader(read_ratings, "cp.read_ratings"),
    diagnoses=(separate_parts,),
    statistics=_statistics,
    score=_score,
)
