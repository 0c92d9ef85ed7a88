"""Selecting the answer that is nearest to its item's others."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.codes import recode
from crowdppl.data.open_answers import Compared
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.models.open_answer.rates import Record, for_all
from crowdppl.truth.open_answers import decided

SHARPNESS = 4  # the power by which trust falls with a worker's distances
IS_SCORE = "confidence is a score that ranks the items, and no probability"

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
        return [IS_SCORE]

    def worker_columns(self, posterior: Posterior, data: Compared) -> dict[str, np.ndarray]:
        return dict(posterior.estimates)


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
        return choose(data, for_all(posterior.estimates["trust"], data))


def choose(data: Compared, trust: np.ndarray | None = None) -> Choice:
    """Each item's medoid, under the `trust` in each worker. Without answers it is `MISSING`."""
    weight = data.weight if trust is None else data.weight * trust[data.worker]
    chosen = data.least(np.einsum("ap,ap->a", data.by_place(weight), data.label))
    return chosen, confidence_in(data, chosen, trust)


def confidence_in(
    data: Compared, chosen: np.ndarray, trust: np.ndarray | None = None
) -> np.ndarray:
    """2 ** -d², for the mean distance d to the item's answers, weighted by the root of `trust`.

    d is in units of the mean distance, and an answer is taken to be 1 / its weight from itself. So
    a typical worker's lone answer scores 1/2.
    """
    say = np.ones(data.n_answers) if trust is None else np.sqrt(trust)[data.worker]
    weights = data.of_others() * data.by_place(say)
    total = np.einsum("ap,ap->a", weights, data.label) / data.unit
    doubt = (total + 1) / (weights.sum(axis=1) + say)
    return np.pad(2 ** -(doubt**2), (0, 1))[chosen]


def selected(data: Compared, choice: Choice) -> np.ndarray:
    return decided(data.named(recode(choice[0], data.said)), choice[1])


def trust_in(data: Compared) -> np.ndarray:
    return Record.of_distances(data).ratio() ** -SHARPNESS
