"""Scoring probabilities against the truth, and workers' agreement."""

import numpy as np
import pandas as pd

from crowdppl.data.agreement import counts_by_pair
from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.names import as_numbers
from crowdppl.errors import InputError, choices
from crowdppl.io.readers.single_labels import Labels
from crowdppl.results.fit import Fit
from crowdppl.summaries.class_metrics import calibration_error as calibration_error
from crowdppl.summaries.class_metrics import reliability, score_classes
from crowdppl.summaries.distribution_metrics import (
    ambiguity,
    entropy,
    kurtosis,
    laloss,
    score_distributions,
)
from crowdppl.summaries.tag_metrics import oracle_top_k, score_tags

__all__ = [
    "ambiguity",
    "entropy",
    "krippendorff_alpha",
    "kurtosis",
    "laloss",
    "oracle_top_k",
    "reliability",
    "score",
    "score_distributions",
    "score_tags",
]


def score(result: Fit | pd.DataFrame, truth: Labels) -> pd.Series:
    """Accuracy, macro F1, Brier score, log loss and expected calibration error.

    `result` is a fit, whose gold items are left out, or probabilities as items by classes. Tied
    classes share the credit. The calibration error is that of the top label, over ten equal bins.
    A fit of tags goes to `score_tags`, and one of distributions to `score_distributions`.
    Ratings get their `rmse`, `mae` and `pearson`, and the `coverage` of their intervals.
    """
    if isinstance(truth, LabelDistributions):
        return score_distributions(result, truth)
    return (result.kind.score if isinstance(result, Fit) else score_classes)(result, truth)


def krippendorff_alpha(data: Annotations, level: str = "nominal") -> float:
    """Agreement between workers: 1 is perfect, and 0 is chance. Abstentions are left out.

    For tags, each tag of each item is one unit.
    `level` is `"nominal"`, `"ordinal"` or `"interval"`.
    """
    if not isinstance(data, Discrete):
        raise InputError("Alpha takes classes or tags. Read numbers on a short scale with cp.read.")
    data = data.single_labels().without_abstentions()
    counts = data.vote_counts()
    # Pairs within one worker's repeats are no agreement between workers.
    own, pair_item = counts_by_pair(data)
    pairs = counts.sum(axis=1) ** 2 - np.bincount(pair_item, own.sum(axis=1) ** 2, data.n_items)
    scale = np.divide(counts.sum(axis=1), pairs, out=np.zeros(len(pairs)), where=pairs > 1e-4)
    coincidences = (counts.T * scale) @ counts - (own.T @ (own * scale[pair_item, None])).toarray()
    totals = coincidences.sum(axis=1)
    distance = _distance(data, totals, level)
    expected = totals @ distance @ totals
    if expected <= 0:
        raise InputError("Alpha needs items with two workers, and more than one class in use.")
    return float(1 - (totals.sum() - 1) * (coincidences * distance).sum() / expected)


def _distance(data: Annotations, totals: np.ndarray, level: str) -> np.ndarray:
    levels = ("nominal", "ordinal", "interval")
    if level not in levels:
        raise InputError(f"Unknown level {level!r}. {choices(level, levels)}")
    if level == "nominal":
        return 1 - np.eye(data.n_classes)
    data.require_order()
    position = totals.cumsum() - totals / 2 if level == "ordinal" else as_numbers(data.classes)
    if position is None:
        raise InputError("The interval level needs classes that are numbers.")
    return np.subtract.outer(position, position) ** 2
