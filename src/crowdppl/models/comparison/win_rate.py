from dataclasses import dataclass

import numpy as np

from crowdppl.data.comparisons import TIE, Comparisons
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.truth.base import TRUTH


@dataclass(frozen=True, eq=False, repr=False)
class WinRate(Model[Comparisons]):
    """Each item's share of wins, whoever its opponents were.

    A tie is half a win. The score is the log odds, after half a win and half a loss are added.
    """

    name = "win-rate"
    task = "comparison"
    citation = "The usual baseline"
    methods = ("count",)

    def prepared(self, data: Comparisons) -> Comparisons:
        return data

    def fit_count(self, data: Comparisons, run: Run) -> Posterior:
        won, lost = data.wins.sum(axis=1) + 0.5, data.wins.sum(axis=0) + 0.5
        ties = np.average(data.label == TIE, weights=data.weight)
        estimates = {TRUTH: np.log(won / lost), "win_rate": won / (won + lost)}
        return Posterior(estimates=estimates | {"tie_rate": np.array(ties)})

    def truth(self, posterior: Posterior, data: Comparisons) -> np.ndarray:
        return posterior.estimates[TRUTH][:, None]

    def predict(self, posterior: Posterior, data: Comparisons, new: Comparisons) -> np.ndarray:
        """The chance of each outcome, as (pair, outcome)."""
        rate, tie = posterior.estimates["win_rate"], posterior.estimates["tie_rate"]
        odds = rate[new.left] * (1 - rate[new.right]), rate[new.right] * (1 - rate[new.left])
        decided = (1 - tie) * np.array(odds) / np.sum(odds, axis=0)
        return np.column_stack([*decided, np.full(new.n_answers, tie)])
