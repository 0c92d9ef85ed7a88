"""One against one, on the items whose sets hold just one of the two classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.models.partial_label import binary
from crowdppl.models.partial_label.binary import Machines, fit_machines
from crowdppl.models.partial_label.method import DistanceMethod

MAX_ENTRIES = 5 * 10**7  # items x pairs of classes


@dataclass(frozen=True, eq=False, repr=False)
class PALOC(DistanceMethod):
    """An SVM for each pair of classes votes, and a set that holds the winner shrinks to it.

    One-against-rest SVMs then learn those sets from the features and the pairs' outputs, and
    each that accepts an item adds `stacking` votes to its class. Wu and Zhang (2018).
    """

    name = "paloc"
    citation = "Wu and Zhang (2018)"
    methods = ("svm",)
    most_items = binary.MAX_ITEMS
    POSITIVE = ("cost", "width")

    stacking: float = 10.0
    cost: float = 5.0
    width: float = 0.7

    def refusal(self, data: PartialLabels) -> str | None:
        if data.n_items * data.n_classes * (data.n_classes - 1) // 2 > MAX_ENTRIES:
            return (
                f"paloc takes at most {MAX_ENTRIES:,} items x pairs of classes, and there are "
                f"{data.n_items:,} items of {data.n_classes:,} classes. Use the default model."
            )
        return super().refusal(data)

    def fit_svm(self, data: PartialLabels, run: Run) -> Posterior:
        sets = data.known_candidates
        first, second = np.triu_indices(data.n_classes, 1)
        pairs = fit_machines(
            data.design, sets[:, first].astype(np.int8) - sets[:, second], self.cost, self.width
        )
        votes, widened = _duels(pairs, data, data.design)
        winner = votes.argmax(axis=1)[:, None] == np.arange(data.n_classes)
        refined = np.where((winner & sets).any(axis=1, keepdims=True), winner, sets)
        rest = fit_machines(
            widened, np.where(refined, 1, -1), self.cost, self.width, balanced=False
        )
        fitted = pairs._asdict() | {f"rest_{name}": x for name, x in rest._asdict().items()}
        return self.result(fitted, data)

    def scores(self, fitted: Arrays, data: PartialLabels, design: np.ndarray) -> np.ndarray:
        pairs, rest = (
            Machines(*(fitted[prefix + name] for name in Machines._fields))
            for prefix in ("", "rest_")
        )
        votes, widened = _duels(pairs, data, design)
        items = widened if design is data.design else _duels(pairs, data, data.design)[1]
        return votes + self.stacking * (rest(items, widened) > 0)


def _duels(
    pairs: Machines, data: PartialLabels, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's votes, and the design widened by the pairs' outputs."""
    values, k = pairs(data.design, design), data.n_classes
    first, second = (sparse.eye_array(k, format="csr")[side] for side in np.triu_indices(k, 1))
    return (values > 0) @ first + (values < 0) @ second, np.hstack([design, values])
