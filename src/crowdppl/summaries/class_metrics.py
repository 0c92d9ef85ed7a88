"""Scoring class probabilities against the truth."""

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, lookup
from crowdppl.data.one_class import credit, top_classes
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError, examples
from crowdppl.io.readers.single_labels import Labels, read_labels
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.tag_metrics import matched_tags

BINS = 10
SMALLEST_PROBABILITY = 1e-6


def score_classes(result: Fitted | pd.DataFrame, truth: Labels) -> pd.Series:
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


def reliability(result: Fitted | pd.DataFrame, truth: Labels) -> pd.DataFrame:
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


def _matched(result: Fitted | pd.DataFrame, truth: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and true classes of the scored items. A class the fit lacks gets zeros."""
    if isinstance(result, Fitted) and isinstance(result.data, TagAnnotations):
        _, scores, known = matched_tags(result, truth)
        return result.data.single_probabilities(scores[known >= 0]), known[known >= 0].astype(int)
    table = (
        result.probabilities[result.data.gold == MISSING] if isinstance(result, Fitted) else result
    )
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
