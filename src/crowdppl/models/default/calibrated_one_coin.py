"""The default model of single labels where there are very many classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.error_correlation import error_correlation
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.default import gold_regression
from crowdppl.models.default.calibrated import Calibrated
from crowdppl.models.default.weighing import Weighing
from crowdppl.models.priors import Prior
from crowdppl.models.single_label.one_coin import OneCoin


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedOneCoin(Calibrated):
    """The default for very many classes: one ability for each worker, then tempering.

    `Calibrated` with `OneCoin` as its only member, for classes too many for a table a worker.
    A coin cannot tell a habit from skill, so a worker who keeps to few classes counts for less.
    It looks for neither copies, queues nor varying repeats, and leaves abstentions out.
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
        worth, k = _variety(data), data.n_classes
        fitted = self.parts()["plain"].fit(data.scaled(worth[data.worker]), method, run, **options)
        log_tables = fitted.tables["log_confusion"][:, :2, 0].astype(float)
        skill = log_tables[:, 0] - log_tables[:, 1]
        accuracy = np.broadcast_to(1 / (1 + (k - 1) * np.exp(-skill))[:, None], (len(skill), k))
        rho = error_correlation(data, np.asarray(fitted.probabilities), accuracy)
        return {"plain": fitted}, Weighing.of(data, rho, rho, skill, worth)

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        return ["Each worker has one ability.", *super().findings(posterior, data)]


def _variety(data: Annotations) -> np.ndarray:
    """How often two of a worker's answers differ, against the most varied workers, squared."""
    counts = sparse.csr_array((data.weight, (data.worker, data.label)), dtype=float)
    counts.resize(data.n_workers, data.n_classes)
    counts = data.hosts.sparse_total(counts)
    answers = counts.sum(axis=1)
    pairs = answers * (answers - 1).clip(0)
    differing = np.minimum(answers**2 - (counts**2).sum(axis=1), pairs)
    usual = (differing.sum() + 1) / (pairs.sum() + 1)
    variety = (differing + 100 * usual) / (pairs + 100)  # ten answers' worth of the crowd's
    return np.minimum(variety / np.quantile(variety, 0.75) + 0.05, 1) ** 2
