"""`cp.audit` for comparisons: each worker's votes, judged by the fitted scores."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp, softmax

from crowdppl.data.codes import totals
from crowdppl.data.comparisons import LEFT, TIE, Comparisons
from crowdppl.summaries.fitted import Fitted

# Each sort of worker: its usual share, and the gains and leans in logit = gain x gap + lean.
SORTS = {
    "sound": (0.88, (0.4, 0.7, 1, 1.5, 2.5), (-0.6, -0.3, 0, 0.3, 0.6)),
    "spammer": (0.06, (0,), (-4, -2, -1, -0.4, 0, 0.4, 1, 2, 4)),
    "adversary": (0.02, (-0.5, -1, -2), (-0.5, 0, 0.5)),
    "biased": (0.04, (0.5, 1, 2), (-2.5, -1.4, 1.4, 2.5)),
}


def audit(fit: Fitted[Comparisons], certainty: float) -> pd.DataFrame:
    """`biased` is a lean to one side at odds of about 3 to 1 or more. Copies are not sought."""
    data, score = fit.data, np.nan_to_num(fit.truth.labels.to_numpy())
    gap, weight = score[data.left] - score[data.right], data.weight * (data.label != TIE)
    side = np.where(data.label == LEFT, 1, -1)

    def evidence(share: float, gains: tuple, leans: tuple) -> np.ndarray:
        if not data.has_sides and share == SORTS["biased"][0]:
            return np.full(data.n_workers, -np.inf)
        forms = [
            totals(data.worker, data.n_workers, weight * log_expit(side * (gain * gap + lean)))
            for gain, lean in product(gains, leans if data.has_sides else [0])
        ]
        return np.log(share / len(forms)) + logsumexp(forms, axis=0)

    logs = np.column_stack([evidence(*sort) for sort in SORTS.values()])
    chances = pd.DataFrame(softmax(logs, axis=1), data.workers, list(SORTS))
    sureness = chances.max(axis=1)
    is_clear = (sureness >= certainty) & (totals(data.worker, data.n_workers, weight) > 0)
    verdict = chances.idxmax(axis=1).where(is_clear, "unclear")
    leans_to = np.where(totals(data.worker, data.n_workers, weight * side) > 0, "left", "right")
    table = pd.DataFrame(
        {
            "verdict": verdict,
            "certainty": sureness.where(is_clear),
            "labels": data.answers_by_worker(),
            "leans_to": np.where(verdict == "biased", leans_to, np.array(None)),
            **chances.drop(columns="sound").add_prefix("p_"),
        }
    )
    is_cleared = verdict.isin(["sound", "unclear"])
    return table.iloc[np.lexsort((-table["labels"], chances["sound"].round(3), is_cleared))]
