"""Scoring probabilities against the truth, and workers' agreement."""

import numpy as np
import pandas as pd

from crowdppl.data.agreement import counts_by_pair
from crowdppl.data.annotations import Annotations
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.names import MISSING, as_numbers, lookup
from crowdppl.data.one_class import credit, top_classes
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError, choices, examples
from crowdppl.io.readers.single_labels import Labels, read_labels
from crowdppl.results.fit import Fit
from crowdppl.workflow.distribution_metrics import (
    ambiguity,
    entropy,
    kurtosis,
    laloss,
    score_distributions,
)
from crowdppl.workflow.tag_metrics import matched_tags, oracle_top_k, score_tags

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

BINS = 10
SMALLEST_PROBABILITY = 1e-6


def score(result: Fit | pd.DataFrame, truth: Labels) -> pd.Series:
    """Accuracy, macro F1, Brier score, log loss and expected calibration error.

    `result` is a fit, whose gold items are left out, or probabilities as items by classes. Tied
    classes share the credit. The calibration error is that of the top label, over ten equal bins.
    A fit of tags goes to `score_tags`, and one of distributions to `score_distributions`.
    """
    if any(isinstance(x, LabelDistributions) for x in (getattr(result, "data", None), truth)):
        return score_distributions(result, truth)
    if isinstance(result, Fit) and isinstance(result.data, TagAnnotations):
        return score_tags(result, truth)
    probabilities, true = _matched(result, truth)
    is_true = true[:, None] == np.arange(probabilities.shape[1])
    chosen = top_classes(probabilities)
    chosen = chosen / chosen.sum(axis=1, keepdims=True)
    sizes = chosen.sum(axis=0) + is_true.sum(axis=0)
    return pd.Series(
        {
            "accuracy": credit(probabilities, true).mean(),
            "f1": np.mean(2 * (chosen * is_true).sum(axis=0)[sizes > 0] / sizes[sizes > 0]),
            "brier": ((probabilities - is_true) ** 2).sum(axis=1).mean(),
            "log_loss": -np.log(probabilities[is_true].clip(SMALLEST_PROBABILITY)).mean(),
            "ece": calibration_error(_bins(probabilities, true)),
        }
    )


def reliability(result: Fit | pd.DataFrame, truth: Labels) -> pd.DataFrame:
    """For each tenth of confidence that occurs: its `items`, mean `confidence` and `accuracy`."""
    return _bins(*_matched(result, truth))


def calibration_error(bins: pd.DataFrame) -> float:
    """The mean gap between accuracy and confidence in a `reliability` table."""
    return float(np.average(abs(bins["accuracy"] - bins["confidence"]), weights=bins["items"]))


def _bins(probabilities: np.ndarray, true: np.ndarray) -> pd.DataFrame:
    confidence = probabilities.max(axis=1)
    table = pd.DataFrame({"confidence": confidence, "accuracy": credit(probabilities, true)})
    groups = table.groupby(np.minimum(confidence * BINS + 1e-9, BINS - 1).astype(int) / BINS)
    return groups.mean().assign(items=groups.size()).rename_axis("from")


def _matched(result: Fit | pd.DataFrame, truth: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and true classes of the scored items. A class the fit lacks gets zeros."""
    if isinstance(result, Fit) and isinstance(result.data, TagAnnotations):
        _, scores, known = matched_tags(result, truth)
        return result.data.single_probabilities(scores[known >= 0]), known[known >= 0].astype(int)
    table = result.probabilities[result.data.gold == MISSING] if isinstance(result, Fit) else result
    labels = read_labels(truth)
    item = lookup(table.index, labels.index)
    if (item == MISSING).all():
        raise InputError(
            f"No item to score: the truth has {examples(labels.index, 3)}, and the result, "
            f"gold items aside, has {examples(table.index, 3)}."
        )
    labels, item = labels[item != MISSING], item[item != MISSING]
    true = lookup(table.columns, labels, any_case=True)
    if (unknown := true == MISSING).all():
        raise InputError(
            f"No true label ({examples(labels.unique())}) is among {examples(table.columns)}."
        )
    codes, extra = pd.factorize(labels[unknown])
    true[unknown] = table.shape[1] + codes
    return np.pad(table.to_numpy(float)[item], ((0, 0), (0, len(extra)))), true


def krippendorff_alpha(data: Annotations, level: str = "nominal") -> float:
    """Agreement between workers: 1 is perfect, and 0 is chance. Abstentions are left out.

    For tags, each tag of each item is one unit.
    `level` is `"nominal"`, `"ordinal"` or `"interval"`.
    """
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
