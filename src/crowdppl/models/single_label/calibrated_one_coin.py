"""The default model of single labels where there are very many classes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import first_of_pair
from crowdppl.inference.conjugate.updates import Tables, log_predict
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.single_label import calibration
from crowdppl.models.single_label.calibration import Dependence
from crowdppl.models.single_label.dependence import correlation_of
from crowdppl.models.single_label.one_coin import OneCoin


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedOneCoin(OneCoin):
    """The default for very many classes: one ability for each worker, then tempering.

    `OneCoin`, tempered like `Calibrated`, for classes too many for a table a worker.

    It looks for neither copies nor varying repeats, and leaves abstentions out.
    """

    name = "calibrated-one-coin"
    citation = "crowdppl"
    methods = ("mean-field",)
    shared_methods = ()
    is_linear = True

    def prepared(self, data: Annotations) -> Annotations:
        return super().prepared(data).without_abstentions()

    def fit_mean_field(
        self, data: Annotations, run: Run, *, max_iter: int = 1000, tol: float = 1e-3
    ) -> Posterior:
        return calibration.recalibrated(partial(self._fit, max_iter, tol), data, run)

    def _fit(self, max_iter: int, tol: float, data: Annotations, run: Run) -> Posterior:
        fitted = self.engines["mean-field"](self, data, run, max_iter=max_iter, tol=tol)
        rho = error_correlation(data, self.truth(fitted, data), self._ability(fitted, data))
        fitted = replace(fitted, learned=Dependence(rho))
        return replace(fitted, probabilities=self.predict(fitted, data, data))

    def _ability(self, posterior: Posterior, data: Annotations) -> np.ndarray:
        """Read off the tables, which serve a fixed ability too."""
        tables = np.exp(posterior.tables["log_confusion"][:, :2, 0].astype(float))
        return tables[:, 0] / (tables[:, 0] + (data.n_classes - 1) * tables[:, 1])

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        new, k = new.hold_out(gold=True), data.n_classes
        skill = np.maximum(k * self._ability(posterior, data) - 1, 0) / (k - 1)
        logs = log_predict(Tables(**posterior.tables), self.readout(new), new)
        evidence = calibration.weigh(logs, new, skill, posterior.found(Dependence))
        return calibration.final_probabilities(evidence, posterior.found(Dependence))

    def findings(self, posterior: Posterior, data: Annotations) -> list[str]:
        rho = posterior.found(Dependence).error_correlation
        line = f"Each worker has one ability. Errors on one item correlate by {rho:.3f}."
        return [line, *calibration.gold_findings(posterior.found(Dependence), data)]


def error_correlation(data: Annotations, beliefs: np.ndarray, ability: np.ndarray) -> float:
    """`dependence.error_correlation` for one ability a worker, which spares a pass a class."""
    weight, expected = data.weight, data.weight * ability[data.worker]
    right = weight * beliefs[data.item, data.label]

    def squared_residuals(group: np.ndarray) -> float:
        """The expected square of each group's right answers less the usual number, summed."""
        _, same = np.unique(
            group.astype(np.int64) * data.n_classes + data.label, return_inverse=True
        )
        agreeing, usual = np.bincount(same, weight)[same], np.bincount(group, expected)
        return right @ (agreeing - 2 * usual[group]) + usual @ usual

    voter = np.cumsum(first_of_pair(data.item, data.worker)) - 1
    together, own = map(squared_residuals, (data.item, voter))
    n_own = np.sum(np.bincount(voter, weight) ** 2)
    return correlation_of(together, own, data.support()["item"], n_own)
