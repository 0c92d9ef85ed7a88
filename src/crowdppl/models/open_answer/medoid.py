"""Selecting the answer that is nearest to its item's others."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.codes import recode, totals
from crowdppl.data.open_answers import Compared
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.truth.open_answers import decided

TYPICAL_ANSWERS = 2  # that every worker is taken to have given beside their own
SHARPNESS = 4  # the power by which trust falls with a worker's distances

type Choice = tuple[np.ndarray, np.ndarray]  # by item: an answer's position, and a confidence


@dataclass(frozen=True, eq=False, repr=False)
class Selector(Model[Compared]):
    """A method that picks one of each item's answers."""

    task = "open"

    def prepared(self, data: Compared) -> Compared:
        return data

    def choice(self, posterior: Posterior, data: Compared) -> Choice:
        """For the fitted data, or for new data that are aligned to them."""
        raise NotImplementedError

    def predict(self, posterior: Posterior, data: Compared, new: Compared) -> np.ndarray:
        return selected(new, self.choice(posterior, new))

    def decisions(self, posterior: Posterior, data: Compared) -> list[str]:
        return ["confidence is a score that ranks the items, and no probability"]


@dataclass(frozen=True, eq=False, repr=False)
class Medoid(Selector):
    """An item's answer is the one with the least total distance to its others.

    It is SAD in Braylan and Lease (2020).
    """

    name = "medoid"
    citation = "Braylan and Lease (2020)"
    methods = ("count",)

    def fit_count(self, data: Compared, run: Run) -> Posterior:
        return Posterior()

    def choice(self, posterior: Posterior, data: Compared) -> Choice:
        return choose(data)


@dataclass(frozen=True, eq=False, repr=False)
class WeightedMedoid(Selector):
    """The medoid, in which workers count by how near their answers are to others' and to gold.

        trust[j] = (worker j's distances / those of all who answered the same items) ** -4

    Both totals include two typical answers.
    """

    name = "weighted-medoid"
    citation = "crowdppl"
    methods = ("count",)

    def fit_count(self, data: Compared, run: Run) -> Posterior:
        return Posterior(estimates={"trust": trust_in(data)})

    def choice(self, posterior: Posterior, data: Compared) -> Choice:
        return choose(data, for_all(posterior.estimates["trust"], data, 1))

    def worker_columns(self, posterior: Posterior, data: Compared) -> dict[str, np.ndarray]:
        return dict(posterior.estimates)


def choose(data: Compared, trust: np.ndarray | None = None) -> Choice:
    """Each item's medoid, under the `trust` in each worker. Without answers it is `MISSING`."""
    weight = data.weight if trust is None else data.weight * trust[data.worker]
    chosen = data.least(np.einsum("ap,ap->a", data.by_place(weight), data.label))
    return chosen, confidence_in(data, chosen)


def confidence_in(data: Compared, chosen: np.ndarray) -> np.ndarray:
    """2 ** -d², for the mean distance d to the other workers' answers and to one typical one.

    d is in units of the mean distance, so a lone answer scores 1/2.
    """
    apart, others = data.apart()
    doubt = (others * apart / data.unit + 1) / (others + 1)
    return np.pad(2 ** -(doubt**2), (0, 1))[chosen]


def selected(data: Compared, choice: Choice) -> np.ndarray:
    return decided(data.named(recode(choice[0], data.said)), choice[1])


def against_typical(data: Compared) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each answer's distance from gold or else from the others, its item's mean, and its weight.

    An answer that has nothing to be compared with has no weight.
    """
    (apart, others), known = data.apart(), data.has_gold[data.item]
    distance = np.where(known, data.from_gold, apart)
    # One typical answer joins those of a gold item, so that a lone answer to it tells something.
    total = data.by_item(distance) + data.has_gold * data.unit / 2
    mean = total / (data.support()["item"] + data.has_gold).clip(1e-9)
    return distance, mean[data.item], data.weight * (known | (others > 0))


def trust_in(data: Compared) -> np.ndarray:
    distance, typical, weight = against_typical(data)
    own, usual = (
        totals(data.worker, data.n_workers, weight * x) + TYPICAL_ANSWERS * data.unit
        for x in (distance, typical)
    )
    return (usual / own) ** SHARPNESS


def for_all(by_worker: np.ndarray, data: Compared, typical: float) -> np.ndarray:
    """The fitted workers' values, and the typical one for each who is new in `data`."""
    return np.append(by_worker, np.full(data.n_workers - len(by_worker), typical))
