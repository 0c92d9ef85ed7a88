"""Using gold labels to judge a fit: out of fold, and only where they stand for the other items."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.errors import counted

FOLDS = 5
FEWEST_EFFECTIVE = 15  # gold labels, after weighting
DIFFICULTY_BANDS = 4
NOTABLE_SHARE = 0.1  # of the items; a group this large must have gold in it
FEWEST_IN_GROUP = 2


class Sample(NamedTuple):
    """The gold items as a sample of all items."""

    weights: np.ndarray  # (gold item,) summing to the effective sample size
    objection: str | None = None  # why they cannot serve as one


def weigh_gold(data: Annotations) -> Sample:
    """Weight gold items to match the rest in the vote's margin and the vote's class.

    Control questions tend to be easy, so their raw accuracy flatters. Weights mend that only if
    every kind of item has some gold.
    """
    known = data.gold >= 0
    weights = np.ones(known.sum())
    if len(weights) < FEWEST_EFFECTIVE:
        return Sample(weights, f"there are only {len(weights)}, and {FEWEST_EFFECTIVE} are needed")
    if data.gold_weight is not None:  # each stands for itself, and for its part of the others
        given = np.nan_to_num(data.gold_weight[known], nan=1)
        weights += given * np.sum(~known) / max(given.sum(), 1e-9)
    counts = data.vote_counts()
    ranked = np.sort(counts, axis=1)
    margin = np.round((ranked[:, -1] - ranked[:, -2]) / np.sqrt(counts.sum(axis=1) + 1e-9), 4)
    # Equal margins share a band, at the middle of their ranks.
    _, level, size = np.unique(margin, return_inverse=True, return_counts=True)
    rank = ((size.cumsum() - size / 2) / len(margin))[level]

    def bands(n: int) -> np.ndarray:
        return np.eye(n)[(rank * n).astype(int)]

    groupings = {
        "agreement": bands(DIFFICULTY_BANDS),
        "class": data.hold_out(gold=True).vote_shares(),
    }
    for kind, members in groupings.items():
        share, found = members.mean(axis=0), members[known].sum(axis=0)
        lacking = (share >= NOTABLE_SHARE) & (found < FEWEST_IN_GROUP)
        if lacking.any():
            return Sample(weights, _objection(data, kind, lacking, share[lacking].sum()))
    # Difficulty varies within a band too, so more gold is weighted in finer ones.
    groupings["finer"] = bands(DIFFICULTY_BANDS * min(1 + len(weights) // 60, 5))
    for _ in range(20):  # raking
        for members in groupings.values():
            weights *= members[known] @ (members.mean(axis=0) / (weights @ members[known] + 1e-12))
    effective = weights.sum() ** 2 / (weights**2).sum()
    weights *= effective / weights.sum()
    if effective < max(FEWEST_EFFECTIVE, len(weights) / 5):
        worth = counted(int(effective), "label")
        return Sample(
            weights, f"they are so unlike the other items that they are worth only {worth}"
        )
    return Sample(weights)


def _objection(data: Annotations, kind: str, lacking: np.ndarray, share: float) -> str:
    if kind == "class":
        where = f"the votes for {data.classes[lacking.argmax()]!r}"
    else:
        end = "least" if lacking.argmax() < DIFFICULTY_BANDS / 2 else "most"
        where = f"the {share:.0%} of items on which workers agree {end}"
    return f"they are not a fair sample: almost none is among {where}"


def out_of_fold[Container: Data](
    fit: Callable[[Container], Any], data: Container, seed: int
) -> np.ndarray:
    """Each gold item's probabilities from a fit that did not know its gold label."""
    known = np.flatnonzero(data.has_gold)
    fold = np.random.default_rng(seed).permutation(len(known)) % FOLDS
    probabilities = np.empty((len(known), len(data.axes.classes)))
    for held in np.unique(fold):
        hidden = np.isin(np.arange(data.n_items), known[fold == held])
        probabilities[fold == held] = fit(data.hold_out(gold=hidden))[hidden]
    return probabilities
