"""Diagnoses, checks and metrics of a fit of boxes or masks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from crowdppl.data.regions import Boxes, Regions, paired
from crowdppl.errors import InputError
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.readers.regions import Known, read_regions
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import QUANTILES, Statistics, named_rows


def without_gold(fit: Fitted[Regions]) -> Iterator[Finding]:
    if not fit.data.has_gold.any():
        text = "No image is known, so what all the workers miss, or mistake alike, cannot show."
        yield Finding("gold", text)


def statistics(data: Regions) -> Statistics:
    """How many boxes or pixels an answer has, and how far that differs within an item."""
    count = data.support()["item"].clip(1e-9)

    def measure(amounts: np.ndarray) -> np.ndarray:
        within = np.std(amounts - (data.by_item(amounts) / count)[data.item])
        return np.append(np.quantile(amounts, QUANTILES), [within, np.mean(amounts == 0)])

    levels = [f"{level:.0%} quantile" for level in QUANTILES]
    return named_rows({"amount drawn": [*levels, "spread within items", "nothing"]}), measure


def score(fit: Fitted[Regions], truth: Known) -> pd.Series:
    """The mean `iou`, and for boxes `f1` at an IoU of 1/2, over the true items without gold."""
    data, found = fit.data, fit.truth.table
    if data.has_gold.all():
        raise InputError("The truth has no item that is not gold.")
    found = found.drop(data.items[data.has_gold]).reset_index().assign(worker="fit")
    layout = Layout.of(data.axes.reader)._replace(worker="worker", keep=())
    both = read_regions(type(data), found, layout, truth, like=data, is_sized=False)[0]
    known = both.has_gold[both.item]
    pairs = [
        *zip(both.named(both.said[known]), both.named(both.gold[both.item][known]), strict=True)
    ]
    if not pairs:
        raise InputError("The truth has no item that is not gold.")
    scores = {"iou": np.mean([data.iou(*pair) for pair in pairs])}
    if isinstance(data, Boxes):
        sizes = np.array([len(first) + len(second) for first, second in pairs])
        hits = np.array([np.sum(paired(*pair) >= 0.5) for pair in pairs])
        scores["f1"] = np.where(sizes, 2 * hits / sizes.clip(1), 1).mean()
    return pd.Series(scores)
