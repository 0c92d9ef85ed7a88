"""Scoring tag probabilities against the truth."""

import numpy as np
import pandas as pd

from crowdppl.data.answers import TIE_TOLERANCE
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, examples
from crowdppl.io.readers.single_labels import Labels
from crowdppl.io.readers.tags import read_tag_sets
from crowdppl.summaries.fitted import Fitted


def score_tags(
    result: Fitted | pd.DataFrame, truth: Labels, labels: pd.DataFrame | None = None
) -> pd.Series:
    """Hamming loss, micro and macro F1, average precision, ranking loss, PR area and Brier score.

    `result` is a fit, whose gold is left out, or probabilities as items by tags. `labels` are the
    chosen tags, if not those above 1/2. Only known cells are scored. Average precision and ranking
    loss are means over the fully known items that have some tags but not all, with ties as errors;
    `pr_auc` pools all cells.
    """
    from sklearn import metrics

    items, scores, true = matched_tags(result, truth)
    chosen = scores > 0.5 + TIE_TOLERANCE if labels is None else labels.loc[items].to_numpy(bool)
    known = true != MISSING
    hits, sizes = (chosen & (true == 1)).sum(axis=0), ((chosen + 0 + true) * known).sum(axis=0)
    ranked = known.all(axis=1) & (np.ptp(true, axis=1) > 0)
    ranking = {
        "average_precision": metrics.label_ranking_average_precision_score,
        "ranking_loss": metrics.label_ranking_loss,
    }
    return pd.Series(
        {
            "hamming_loss": np.mean((chosen != true)[known]),
            "micro_f1": 2 * hits.sum() / max(sizes.sum(), 1),
            "macro_f1": np.mean(2 * hits / np.maximum(sizes, 1)),
            **{
                name: f(true[ranked], scores[ranked]) if ranked.any() else np.nan
                for name, f in ranking.items()
            },
            "pr_auc": metrics.average_precision_score(true[known], scores[known])
            if (true == 1).any()
            else np.nan,
            "brier": np.mean((scores - true)[known] ** 2),
        }
    )


def oracle_top_k(result: Fitted | pd.DataFrame, truth: Labels) -> pd.DataFrame:
    """Each item's best tags, as many as it truly has. An oracle: for comparing with papers only."""
    items, scores, true = matched_tags(result, truth)
    rank = np.argsort(
        np.argsort(-np.where(true == MISSING, -1, scores), axis=1, kind="stable"), axis=1
    )
    tags = result.probabilities.columns if isinstance(result, Fitted) else result.columns
    return pd.DataFrame(rank < (true == 1).sum(axis=1, keepdims=True), items, tags)


def matched_tags(
    result: Fitted | pd.DataFrame, truth: Labels
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """The scored items, their probabilities, and their true tags with -1 where unknown or gold."""
    table = result.probabilities if isinstance(result, Fitted) else result
    known = read_tag_sets(truth, table.columns)
    item = lookup(table.index, known.index)
    true, item = known.fillna(MISSING).to_numpy(int)[item != MISSING], item[item != MISSING]
    if isinstance(result, Fitted):
        true = np.where(result.data.gold[item] == MISSING, true, MISSING)
    if (true == MISSING).all():
        raise InputError(
            f"No item to score: the truth has {examples(known.index, 3)}, and the result, "
            f"gold aside, has {examples(table.index, 3)}."
        )
    return table.index[item], table.to_numpy(float)[item], true
