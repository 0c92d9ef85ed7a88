"""Error-correcting output codes whose splits keep each candidate set whole."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.models.partial_label import binary
from crowdppl.models.partial_label.binary import Machines, fit_machines
from crowdppl.models.partial_label.method import DistanceMethod, as_shares

MOST_DRAWS = 20_000
DRAWS_AT_ONCE = 200


@dataclass(frozen=True, eq=False, repr=False)
class PLECOC(DistanceMethod):
    """Splits the classes in two at random, 10 log2(classes) times, and trains an SVM on each split.

    An item trains a split only if its set lies on one side, and a split needs the share `eligible`
    of the items. A class's score is minus its exponential loss over the splits, weighted by how
    well each does on that class. Zhang, Yu and Tang (2017); the loss is recalled. Where large sets
    leave too few such splits, those that keep the most items fill in.
    """

    name = "pl-ecoc"
    citation = "Zhang, Yu and Tang (2017)"
    reconstructed = True
    methods = ("svm",)
    most_items = binary.MAX_ITEMS
    POSITIVE = ("cost", "width")

    eligible: float = 0.1
    cost: float = 5.0
    width: float = 0.7

    def fit_svm(self, data: PartialLabels, run: Run) -> Posterior:
        sets = data.known_candidates
        code = draw_code(sets, self.eligible, np.random.default_rng(run.seed))
        machines = fit_machines(data.design, sides(sets, code), self.cost, self.width)
        positive = machines(data.design, data.design) > 0
        said_positive = sets.T @ positive.astype(float)
        agreed = np.where(code > 0, said_positive, sets.sum(axis=0)[:, None] - said_positive)
        return self.result({**machines._asdict(), "code": code, "trust": as_shares(agreed)}, data)

    def scores(self, fitted: Arrays, data: PartialLabels, design: np.ndarray) -> np.ndarray:
        values = Machines(fitted["width"], fitted["coefficients"])(data.design, design).astype(
            float
        )
        code, trust = fitted["code"], fitted["trust"]
        return -(np.exp(-values) @ (trust * (code > 0)).T + np.exp(values) @ (trust * (code < 0)).T)


def sides(sets: np.ndarray, code: np.ndarray) -> np.ndarray:
    """The side of each split on which each set lies, or 0 where it straddles."""
    balance = sets.astype(np.float32) @ code.astype(np.float32)
    return np.sign(balance) * (abs(balance) == sets.sum(axis=1, keepdims=True))


def draw_code(sets: np.ndarray, eligible: float, rng: np.random.Generator) -> np.ndarray:
    """Distinct splits as (class, split) signs."""
    k = sets.shape[1]
    wanted = min(int(np.ceil(10 * np.log2(k))), 2 ** min(k - 1, 20) - 1)
    kept: dict[tuple[int, ...], float] = {}
    for _ in range(MOST_DRAWS // DRAWS_AT_ONCE):
        code = rng.choice([-1, 1], (k, DRAWS_AT_ONCE))
        code *= code[0]  # c and -c are the same split
        side = sides(sets, code)
        usable = (side > 0).any(axis=0) & (side < 0).any(axis=0)
        share = np.minimum((side != 0).mean(axis=0), eligible)
        kept |= zip(map(tuple, code.T[usable]), share[usable], strict=True)
        if sum(x >= eligible for x in kept.values()) >= wanted:
            break
    if not kept:
        raise InputError(
            "pl-ecoc found no split of the classes with whole candidate sets on both sides: "
            "the sets are too large or too alike. Use the default model."
        )
    return np.array(sorted(kept, key=kept.__getitem__, reverse=True)[:wanted]).T
