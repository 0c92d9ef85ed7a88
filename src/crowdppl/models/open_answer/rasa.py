"""Selecting the answer that is nearest to a weighted mean of their vectors."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from crowdppl.data.codes import MISSING, totals
from crowdppl.data.open_answers import Compared
from crowdppl.data.texts import Texts
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.open_answer.medoid import Choice, Selector, confidence_in
from crowdppl.models.open_answer.rates import for_all

UPPER_TAIL = 0.025
FLOOR = 1e-3  # of the mean distance squared. A worker who is the mean would get all the weight.


@dataclass(frozen=True, eq=False, repr=False)
class RASA(Selector):
    """Workers count by how near their vectors lie to the items' means, which they make in turn.

        mean[i]  = the mean of item i's vectors, weighted by trust; or its gold's
        trust[j] = χ²(0.975; j's answers) / the sum of j's squared distances to the means

    Li and Fukumoto (2019). Distances to a mean follow from those between the answers, so any
    distance serves. The answer nearest the mean is chosen, where they take the cosine, which
    is the same for vectors of length 1. Texts without an `embedding` get one of their characters.
    """

    name = "rasa"
    citation = "Li and Fukumoto (2019)"
    methods = ("count",)

    def local_trust(self, data: Compared) -> np.ndarray:
        """In each answer, beside its worker's."""
        return np.ones(data.n_answers)

    def fit_count(
        self, data: Compared, run: Run, *, max_iter: int = 500, tol: float = 1e-3
    ) -> Posterior:
        data = data.embedded()
        local, trust = self.local_trust(data), np.ones(data.n_workers)
        weight = data.weight * (data.has_gold | (data.overlap() > 1))[data.item]
        count = totals(data.worker, data.n_workers, weight)
        n_iter, change = 0, np.inf
        while n_iter < max_iter and change >= tol:
            squares = _to_means(data, local * trust[data.worker]) + FLOOR * data.unit**2
            total = totals(data.worker, data.n_workers, weight * squares / local)
            new = chdtri(count[count > 0], UPPER_TAIL) / total[count > 0]
            new /= np.median(new) if len(new) else 1
            change = np.abs(np.log(new / trust[count > 0])).max(initial=0)
            trust[count > 0], n_iter = new, n_iter + 1
        return Posterior(estimates={"trust": trust}, n_iter=n_iter, converged=bool(change < tol))

    def choice(self, posterior: Posterior, data: Compared) -> Choice:
        embedded, trust = data.embedded(), for_all(posterior.estimates["trust"], data)
        chosen = data.least(_to_means(embedded, self.local_trust(embedded) * trust[data.worker]))
        return chosen, confidence_in(data, chosen)


@dataclass(frozen=True, eq=False, repr=False)
class HRRASA(RASA):
    """RASA, in which an answer also counts by its likeness to the others on its item.

        local[n] = the mean over those of (exp(-‖u - v‖² / (‖u‖² ‖v‖²)) + GLEU) / 2

    Li (2020), with u and v the two vectors.
    """

    name = "hrrasa"
    task = "text"
    citation = "Li (2020)"

    def local_trust(self, data: Texts) -> np.ndarray:  # type: ignore[override]
        others, partner = data.of_others(), data.seats()[data.item]
        answer, place = np.nonzero((others > 0) & (partner != MISSING))
        own, other = data.said[answer], data.said[partner[answer, place]]
        squares = np.ones(len(data.values)) if data.vectors is None else (data.vectors**2).sum(1)
        near = np.exp(-(data.label[answer, place] ** 2) / (squares[own] * squares[other] + 1e-12))
        likeness = others[answer, place] * (near + data.words.gleu(own, other)) / 2
        return (totals(answer, data.n_answers, likeness) + 1e-9) / (others.sum(axis=1) + 1e-9)


def _to_means(data: Compared, trust: np.ndarray) -> np.ndarray:
    """‖v - mean‖² = Σ p ‖v - u‖² - ½ Σ Σ p p ‖u - u'‖², for the shares p of an item's vectors u."""
    weight = data.weight * trust * (data.place < data.label.shape[1])
    share = weight / totals(data.item, data.n_items, weight).clip(1e-300)[data.item]
    squares = np.einsum("ap,ap->a", data.by_place(share), data.label**2, dtype=float)
    spread = totals(data.item, data.n_items, share * squares) / 2
    to_mean = (squares - spread[data.item]).clip(0)
    return np.where(data.has_gold[data.item], data.from_gold**2, to_mean)
