"""Diagnoses, checks and metrics of a fit of ratings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from crowdppl.data.codes import totals
from crowdppl.data.ratings import Ratings
from crowdppl.errors import counted, examples
from crowdppl.io.readers.ratings import known_values
from crowdppl.io.readers.single_labels import Labels
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import QUANTILES, Statistics, named_rows

BUSIEST_WORKERS = 100
FEWEST_CONSTANT = 10  # equal ratings that are no coincidence
FEWEST_KNOWN = 20


def scale_and_anchor(fit: Fitted[Ratings]) -> Iterator[Finding]:
    data, n_known = fit.data, int(fit.data.has_gold.sum())
    if data.scale_of().knee.any():
        text = "The ratings are taken for amounts, whose errors are in proportion to their size."
        yield Finding("scale", text)
    if data.overlap().max() < 2:
        yield Finding(
            "identification",
            "No two workers share an item, so noise cannot be told from real differences.",
            "Have several workers rate the same items.",
        )
    if not n_known:
        text = (
            "No value is known, so intervals are about the crowd's view, and miss any bias that "
            f"all the workers share. About {FEWEST_KNOWN} known values (gold=) would measure it."
        )
    else:
        text = f"The values of {counted(n_known, 'item')} are known."
        if (stretch := fit.posterior.estimates.get("known_stretch")) is not None:
            text += (
                f" They spread {stretch:.2f} times as far as the crowd's view, which is corrected."
            )
    yield Finding("gold", text)


def constant_raters(fit: Fitted[Ratings]) -> Iterator[Finding]:
    data = fit.data
    own = pd.Series(data.label).groupby(data.worker).agg(["min", "max", "size"])
    is_constant = (own["min"] == own["max"]) & (own["size"] >= FEWEST_CONSTANT)
    if is_constant.any():
        names = data.workers[own.index[is_constant]]
        text = f"{counted(len(names), 'worker')} always gave one rating: {examples(names)}."
        yield Finding("constant raters", text)


def of_ratings(data: Ratings) -> Statistics:
    """The ratings' quantiles, their spread within items, and each busy worker's mean and spread."""
    support, scale = data.support(), data.scale_of(data.item)
    busiest = np.sort(np.argsort(-support["worker"], kind="stable")[:BUSIEST_WORKERS])

    def by_worker(values: np.ndarray) -> np.ndarray:
        sums = totals(data.worker, data.n_workers, data.weight * values)
        return (sums / np.maximum(support["worker"], 1e-9))[busiest]

    def measure(ratings: np.ndarray) -> np.ndarray:
        ratings = np.where(scale.knee > 0, scale.standard(ratings), ratings)
        means, own = data.by_item(ratings) / np.maximum(support["item"], 1e-9), by_worker(ratings)
        spreads = np.sqrt(np.maximum(by_worker(ratings**2) - own**2, 0))
        within = np.std(ratings - means[data.item])
        return np.concatenate([np.quantile(ratings, QUANTILES), [within], own, spreads])

    rows = {"quantile": [f"{level:.0%}" for level in QUANTILES], "spread": ["within items"]}
    names = data.workers[busiest]
    return named_rows({**rows, "worker mean": names, "worker spread": names}), measure


def score_ratings(fit: Fitted[Ratings], truth: Labels) -> pd.Series:
    """Over the items whose value the fit did not know."""
    true = known_values(truth, fit.data, "true", None)
    is_scored = ~np.isnan(true) & ~fit.data.has_gold
    true, found = true[is_scored], fit.truth.columns()[is_scored].reset_index(drop=True)
    error = found["value"] - true
    scores = {"rmse": np.sqrt((error**2).mean()), "mae": error.abs().mean()}
    with np.errstate(invalid="ignore", divide="ignore"):
        scores["pearson"] = found["value"].corr(pd.Series(true), min_periods=2)
    if "low" in found:
        scores["coverage"] = ((found["low"] <= true) & (true <= found["high"])).mean()
    return pd.Series(scores)
