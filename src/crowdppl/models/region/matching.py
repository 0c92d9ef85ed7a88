"""Grouping the boxes that show one object, and the plain vote on each group."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from crowdppl.data.codes import MISSING, blocks, totals
from crowdppl.data.regions import Boxes, overlaps
from crowdppl.errors import require_share
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.truth.open_answers import decided

LEAST_IOU = 0.2  # on average, between the boxes of two groups that are joined
OTHER_CLASS = 0.7  # of their IoU counts, so that a rider and a bicycle stay apart
BLOCK_PAIRS = 2**22  # of boxes, in the images that are matched together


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
    for rows, is_box in _batches(totals(item, data.n_items)):
        alike = _alike(boxes[rows], worker[rows], is_box)
        group[rows[is_box]] = (rows[:, :1] + _linked(alike))[is_box]
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    median = pd.DataFrame(boxes[:, :4]).groupby(group).median().to_numpy(copy=True)
    known, is_gold = -data.has_gold[item[first]].astype(int), worker == MISSING
    median[group[is_gold]], known[group[is_gold]] = boxes[is_gold, :4], 1
    by_side = np.asfortranarray(boxes[~is_gold])  # the sweeps read one side at a time
    by_box = {"box": by_side, "worker": worker[~is_gold], "group": group[~is_gold]}
    count = totals(by_box["group"], len(first))
    return by_box | {"item": item[first], "count": count, "median": median, "known": known}


def _batches(counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For images of about one size, the rows of their boxes as (image, box), and which are real."""
    first, crowded = counts.cumsum() - counts, np.flatnonzero(counts > 1)
    scale = np.ceil(2 * np.log2(counts[crowded]))
    for images in (crowded[scale == x] for x in np.unique(scale)):
        place = np.arange(counts[images].max())
        for block in blocks(len(images), len(place) ** 2, BLOCK_PAIRS):
            at = images[block, None]
            yield first[at] + np.minimum(place, counts[at] - 1), place < counts[at]


def _alike(boxes: np.ndarray, worker: np.ndarray, is_box: np.ndarray) -> np.ndarray:
    """As (image, box, box), with minus infinity where two may never be in one group."""
    alike = overlaps(boxes, boxes)
    alike[boxes[:, :, None, 4] != boxes[:, None, :, 4]] *= OTHER_CLASS
    are_boxes = is_box[:, :, None] & is_box[:, None]
    alike[(worker[:, :, None] == worker[:, None]) | ~are_boxes] = -np.inf
    return alike


def _linked(alike: np.ndarray) -> np.ndarray:
    """Each box's group, by the nearest-neighbour chain (Müllner, 2011) in all images at once.

    A chain steps to its top's most alike group, until two prefer each other and are joined.
    """
    size, is_open = np.ones(alike.shape[:2]), alike.max(axis=2) >= LEAST_IOU
    group, below = np.indices(size.shape)[1], np.full(size.shape, MISSING)
    top = np.full(len(alike), MISSING)
    while len(at := np.flatnonzero(is_open.any(axis=1))):
        fresh = at[top[at] == MISSING]
        top[fresh] = is_open[fresh].argmax(axis=1)
        below[fresh, top[fresh]] = MISSING
        own = top[at]
        last, nearest = below[at, own], alike[at, own].argmax(axis=1)
        best = alike[at, own, nearest]
        is_near = best >= LEAST_IOU
        is_pair = is_near & (last != MISSING) & (alike[at, own, last] == best)
        steps = is_near & ~is_pair
        below[at[steps], nearest[steps]] = own[steps]
        top[at] = np.where(steps, nearest, np.where(is_pair, below[at, last], MISSING))
        is_open[at[~is_near], own[~is_near]] = False

        at, pair = at[is_pair], (own[is_pair], last[is_pair])
        gone, kept = np.minimum(*pair), np.maximum(*pair)
        summed = sum(size[at, x, None] * alike[at, x] for x in pair)
        size[at, kept] += size[at, gone]
        alike[at, kept] = alike[at, :, kept] = summed / size[at, kept, None]
        alike[at, gone] = alike[at, :, gone] = -np.inf
        group[at] = np.where(group[at] == gone[:, None], kept[:, None], group[at])
        is_open[at, gone] = False
    return group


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
    edges = [0, *totals(item[is_kept], size).cumsum().tolist()]
    boxes = (rows[start:end] for start, end in pairwise(edges))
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
