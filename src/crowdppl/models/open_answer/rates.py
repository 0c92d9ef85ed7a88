"""How often, or how far, each worker errs beside those who answered the same items."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv

from crowdppl.data.base import Data
from crowdppl.data.codes import totals
from crowdppl.data.open_answers import Compared
from crowdppl.truth.values import INTERVAL

TYPICAL_ANSWERS = 2  # that every worker is taken to have given beside their own


class Record(NamedTuple):
    """Each answer's errors, beside a typical worker's on that item."""

    data: Compared
    observed: np.ndarray
    typical: np.ndarray
    weight: np.ndarray
    prior: float  # errors that every worker is taken to have made at the typical rate

    @classmethod
    def of_distances(cls, data: Compared) -> Self:
        """From gold, or else from the other answers. One that has neither has no weight."""
        (apart, others), known = data.apart(), data.has_gold[data.item]
        distance, unit = np.where(known, data.from_gold, apart), float(data.unit[0])
        # A typical answer joins those of a gold item, so that a lone answer to it tells something.
        total = data.by_item(distance) + data.has_gold * unit / 2
        mean = total / (data.support()["item"] + data.has_gold).clip(1e-9)
        weight = data.weight * (known | (others > 0))
        return cls(data, distance, mean[data.item], weight, TYPICAL_ANSWERS * unit)

    def _total(self, values: np.ndarray) -> np.ndarray:
        return totals(self.data.worker, self.data.n_workers, self.weight * values) + self.prior

    def ratio(self) -> np.ndarray:
        """By worker: 1 is typical."""
        return self._total(self.observed) / self._total(self.typical)

    def columns(
        self, name: str, usual: float, least_dispersion: float = 0
    ) -> dict[str, np.ndarray]:
        """The ratio times the `usual` rate, with the 90% interval of a quasi-Poisson rate."""
        ratio, errors = self.ratio(), self._total(self.observed)
        expected = ratio[self.data.worker] * self.typical
        squares = self.weight @ (self.observed - expected) ** 2 + self.prior**2
        dispersion = max(squares / (self.weight @ expected + self.prior), least_dispersion)
        ends = gammaincinv(errors / dispersion, np.array(INTERVAL)[:, None]) * dispersion / errors
        low, high = ends * ratio * usual
        return {name: ratio * usual, f"{name}_low": low, f"{name}_high": high}


def for_all(by_worker: np.ndarray, data: Data) -> np.ndarray:
    """The fitted workers' values, and the typical 1 for each who is new in `data`."""
    return np.pad(by_worker, (0, data.n_workers - len(by_worker)), constant_values=1)
