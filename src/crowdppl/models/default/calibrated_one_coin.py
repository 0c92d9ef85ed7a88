"""The default model of single labels where there are very many classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.error_correlation import error_correlation
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.default import dependence, gold_regression
from crowdppl.models.default.calibrated import Calibrated
from crowdppl.models.default.dependence import COPYING, Pairs, find_links
from crowdppl.models.default.weighing import Weighing
from crowdppl.models.priors import Prior
from crowdppl.models.single_label.one_coin import OneCoin


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedOneCoin(Calibrated):
    """The default for very many classes: one ability for each worker, then tempering.

    `Calibrated` with `OneCoin` as its only member, for classes too many for a table a worker.
    A coin cannot tell a habit from skill, so a worker who keeps to few classes counts for less.
    It allows for copies and repeats, but not for queues, and leaves abstentions out.
    """

    name = "calibrated-one-coin"
    methods = ("mean-field",)
    keeps_tables = False

    ability: Prior = None
    prevalence: Prior = None

    def parts(self) -> dict[str, Any]:
        return {"plain": OneCoin(self.ability, self.prevalence)}

    def suits(self, data: Annotations) -> bool:
        return True

    def prepared(self, data: Annotations) -> Annotations:
        return super().prepared(data).without_abstentions()

    def adapted(self, data: Annotations, run: Run) -> "CalibratedOneCoin":
        return replace(self, by_gold=not gold_regression.unfairness(data))

    def fit_members(
        self, data: Annotations, method: str, run: Run, options: dict[str, Any]
    ) -> tuple[dict[str, Posterior], Weighing]:
        variety, k = _variety(data), data.n_classes
        repeats = dependence.repeat_correlation(data)
        worth = variety[data.worker] * dependence.repeat_worth(data, repeats)

        def fit_to(answers: Annotations, run: Run, **options: Any) -> Posterior:
            return self.parts()["plain"].fit(answers.scaled(worth), method, run, **options)

        def briefly(discounted: Annotations) -> np.ndarray:
            start = Run(progress=False, beliefs=discounted.vote_shares())
            return np.asarray(fit_to(discounted, start, max_iter=5, tol=0).probabilities)

        # A clique would pass for flawless, so no first fit is asked to clear it.
        links = find_links(data, Pairs.of(data), None, briefly, COPYING, Pairs.agreement_by_coins)
        own = links.worth(data)
        counted = data.scaled(own[data.worker])
        fitted = fit_to(counted, run, **options)
        log_tables = fitted.tables["log_confusion"][:, :2, 0].astype(float)
        skill = log_tables[:, 0] - log_tables[:, 1]
        accuracy = np.broadcast_to(1 / (1 + (k - 1) * np.exp(-skill))[:, None], (len(skill), k))
        rho = error_correlation(counted, np.asarray(fitted.probabilities), accuracy)
        weighing = Weighing.of(data, rho, rho, skill, variety * own)
        group = links.groups(data.n_workers)
        return {"plain": fitted}, replace(weighing, repeat_correlation=repeats, group=group)

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        return ["Each worker has one ability.", *super().findings(posterior, data)]


def _variety(data: Annotations) -> np.ndarray:
    """How often two of a worker's answers differ, against the most varied workers, squared."""
    counts = dependence.said_by_worker(data)
    answers = counts.sum(axis=1)
    pairs = answers * (answers - 1).clip(0)
    differing = np.minimum(answers**2 - (counts**2).sum(axis=1), pairs)
    usual = (differing.sum() + 1) / (pairs.sum() + 1)
    variety = (differing + 100 * usual) / (pairs + 100)  # ten answers' worth of the crowd's
    return np.minimum(variety / np.quantile(variety, 0.75) + 0.05, 1) ** 2
