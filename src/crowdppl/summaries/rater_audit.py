"""`cp.audit` of ratings."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from crowdppl.data.codes import first_of_pair
from crowdppl.data.rating_scales import Scale
from crowdppl.data.ratings import Ratings
from crowdppl.inference.posterior import Run
from crowdppl.models.rating.calibrated import CalibratedRatings
from crowdppl.summaries.fitted import Fitted

FAULTS = ("spammer", "adversary", "biased", "copy")
LEAST_CONSISTENCY = 0.3  # or half the median worker's, where all find the task hard
MOST_BIAS = 1.0  # standard deviation of the ratings
# The chance of repeating another worker's stray rating: for a copy, and at most for anyone else.
COPIED, COINCIDES = 0.9, 0.4
USUAL_COPIES = 0.02


def audit_raters(fit: Fitted[Ratings], certainty: float) -> pd.DataFrame:
    """The default model judges, whichever was fitted: the others pool too little or too much."""
    data, draws = fit.data, fit.posterior.draws
    if not (isinstance(fit.model, CalibratedRatings) and draws):
        draws = CalibratedRatings().adapted(data, Run()).fit_ep(data, Run()).draws
    consistency, harshness = (
        draws[x].reshape(-1, data.n_workers) for x in ("consistency", "harshness")
    )
    least = np.clip(np.median(consistency.mean(axis=0)) / 2, 0, LEAST_CONSISTENCY)
    follows = consistency > least
    is_far = abs(harshness) > MOST_BIAS * Scale(*data.scales.T).spread.mean()
    copy, original = _copies(data)
    chances = pd.DataFrame(
        {
            "sound": (follows & ~is_far).mean(axis=0) * (1 - copy),
            "spammer": (abs(consistency) <= least).mean(axis=0),
            "adversary": (consistency < -least).mean(axis=0),
            "biased": (follows & is_far).mean(axis=0),
            "copy": copy,
        }
    )
    verdict = chances.idxmax(axis=1).mask(copy >= certainty, "copy")
    sureness = chances.max(axis=1).mask(verdict == "copy", copy)
    is_judged = (
        np.bincount(data.worker, ((data.overlap() > 1) | data.has_gold)[data.item], data.n_workers)
        > 0
    )
    verdict = verdict.where((sureness >= certainty) & is_judged, "unclear")
    table = pd.DataFrame(
        {
            "verdict": verdict,
            "certainty": sureness.where(verdict != "unclear"),
            "labels": data.answers_by_worker(),
            "harshness": harshness.mean(axis=0),
            "consistency": consistency.mean(axis=0),
            "copy_of": pd.Series(data.workers[original], dtype=object).where(verdict == "copy"),
            **chances[list(FAULTS)].add_prefix("p_"),
        }
    )
    order = np.lexsort((-table["labels"], chances["sound"].round(3), ~verdict.isin(FAULTS)))
    return table.set_axis(data.workers).iloc[order]


def _copies(data: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """Each worker's greatest chance of being one of a copying pair, and the other of that pair.

    Only strays are evidence: ratings away from the item's median that no third worker gave.
    """
    data = data.take(first_of_pair(data.item, data.worker) & (data.overlap() > 3)[data.item])
    rows = pd.DataFrame({"item": data.item, "rating": data.label})
    away = abs(rows["rating"] - rows.groupby("item")["rating"].transform("median")).to_numpy()
    is_away = away > data.scale_of(data.item).step / 2
    cell = rows.groupby(["item", "rating"]).ngroup().to_numpy()
    givers, size = np.bincount(cell)[cell], data.n_workers

    def by_worker(chosen: np.ndarray, column: np.ndarray) -> sparse.csr_array:
        entries = np.ones(chosen.sum()), (data.worker[chosen], column[chosen])
        return sparse.csr_array(entries, (size, max(data.n_items, len(cell))))

    twins = by_worker(is_away & (givers == 2), cell)
    matches = sparse.triu(twins @ twins.T, 1).tocoo()
    first, second, matched = (x[matches.data > 2] for x in (matches.row, matches.col, matches.data))
    strays, rated = by_worker(is_away & (givers <= 2), data.item), by_worker(givers > 0, data.item)
    chances = np.maximum(
        *((strays[a] * rated[b]).sum(axis=1) for a, b in [(first, second), (second, first)])
    )
    log_odds = matched * np.log(COPIED / COINCIDES) + np.log(USUAL_COPIES / size)
    log_odds += (chances - matched) * np.log((1 - COPIED) / (1 - COINCIDES))
    pairs = sparse.csr_array((expit(log_odds), (first, second)), (size, size))
    pairs += pairs.T
    return pairs.max(axis=1).toarray(), pairs.argmax(axis=1)
