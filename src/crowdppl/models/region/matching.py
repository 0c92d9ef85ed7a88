"""Grouping the boxes that show one object, and the plain vote on each group."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.codes import MISSING, totals
from crowdppl.data.regions import Boxes, overlaps
from crowdppl.errors import require_share
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.truth.open_answers import decided

LEAST_IOU = 0.2  # on average, between the boxes of two groups that are joined
OTHER_CLASS = 0.7  # of their IoU counts, so that a rider and a bicycle stay apart


def matched(data: Boxes) -> dict[str, np.ndarray]:
    """Average linkage within each image, in which no group has two boxes of one worker.

    By box: `box`, `worker`, `group`. By group: `item`, `count`, the `median` box or else the gold
    one, and `known`, which is 1 with a gold box, -1 elsewhere on a gold image, and else 0.
    """
    live = np.flatnonzero(data.weight > 0)
    boxes, at = data.gathered(np.concatenate([data.said[live], data.gold]))
    item = np.concatenate([data.item[live], np.arange(data.n_items)])[at]
    worker = np.append(data.worker[live], np.full(data.n_items, MISSING))[at]
    order = np.lexsort((*boxes.T, item))  # so that no tie is broken by a worker's name
    boxes, item, worker = boxes[order], item[order], worker[order]
    group = np.arange(len(boxes))
    for start, end in pairwise(np.searchsorted(item, np.arange(data.n_items + 1))):
        if end - start > 1:
            group[start:end] = start + _linked(boxes[start:end], worker[start:end])
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    median = pd.DataFrame(boxes[:, :4]).groupby(group).median().to_numpy(copy=True)
    known, is_gold = -data.has_gold[item[first]].astype(int), worker == MISSING
    median[group[is_gold]], known[group[is_gold]] = boxes[is_gold, :4], 1
    by_box = {"box": boxes[~is_gold], "worker": worker[~is_gold], "group": group[~is_gold]}
    count = totals(by_box["group"], len(first))
    return by_box | {"item": item[first], "count": count, "median": median, "known": known}


def _linked(boxes: np.ndarray, worker: np.ndarray) -> np.ndarray:
    alike = overlaps(boxes, boxes)
    alike[boxes[:, 4, None] != boxes[:, 4]] *= OTHER_CLASS
    alike[worker[:, None] == worker] = -(len(boxes) ** 2)  # which no average can make up for
    distances = 1 - scipy.spatial.distance.squareform(alike, checks=False)
    tree = scipy.cluster.hierarchy.linkage(distances, "average")
    return scipy.cluster.hierarchy.fcluster(tree, 1 - LEAST_IOU, "distance") - 1


def chosen(
    data: Boxes,
    marks: dict[str, np.ndarray],
    corners: np.ndarray,
    probability: np.ndarray,
    is_kept: np.ndarray,
    trust: np.ndarray,
    unseen: np.ndarray | float = 0,
) -> np.ndarray:
    """Each item's kept groups, with a class voted under each box's `trust`.

    An item's confidence is the chance that every group was rightly kept or dropped, and that none
    of the expected `unseen` objects is there.
    """
    votes = pd.Series(trust).groupby([marks["group"], marks["box"][:, 4]]).sum()
    top = votes.sort_values(ascending=False, kind="stable").groupby(level=0).head(1)
    group, voted = top.index.get_level_values(0), np.zeros((2, len(corners)))
    voted[:, group] = (
        top.index.get_level_values(1),
        top / totals(marks["group"], len(corners), trust)[group],
    )
    item, size = marks["item"], data.n_items
    is_right = np.where(is_kept, probability * voted[1], 1 - probability)
    confidence = np.exp(totals(item, size, np.log(is_right.clip(1e-9))) - unseen)
    rows = np.column_stack([corners, voted[0], probability, voted[1]])[is_kept]
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0], item[is_kept]))]
    boxes = np.split(rows, totals(item[is_kept], size).cumsum()[:-1])
    return decided(np.fromiter(boxes, object), confidence * data.is_answered)


@dataclass(frozen=True, eq=False, repr=False)
class BoxVote(Model[Boxes]):
    """Match the boxes, keep the groups that a `share` of the workers drew, and take medians.

    Braylan and Lease (2021) give the scheme. A box's `probability` is its share of the workers.
    """

    name = "box-vote"
    task = "box"
    citation = "Braylan and Lease (2021)"
    methods = ("count",)

    share: float = 0.5

    def __post_init__(self) -> None:
        require_share("share", self.share, closed=True)

    def fit_count(self, data: Boxes, run: Run) -> Posterior:
        return Posterior()

    def predict(self, posterior: Posterior, data: Boxes, new: Boxes) -> np.ndarray:
        marks = matched(new)
        share = marks["count"] / totals(new.item, new.n_items, new.weight > 0)[marks["item"]].clip(
            1
        )
        trust = np.ones(len(marks["group"]))
        return chosen(new, marks, marks["median"], share, share >= self.share, trust)

    def decisions(self, posterior: Posterior, data: Boxes) -> list[str]:
        return ["probability and confidence are scores from the vote"]
