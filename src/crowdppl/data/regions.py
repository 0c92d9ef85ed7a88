"""Boxes and masks from a crowd. An answer is all that one worker drew on one image."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy

from crowdppl.data import runs
from crowdppl.data.answers import Answers
from crowdppl.data.axes import Axes
from crowdppl.data.base import Columns, Data, array
from crowdppl.data.codes import MISSING
from crowdppl.data.open_answers import OpenAnswers
from crowdppl.errors import counted

CORNERS = ["x0", "y0", "x1", "y1"]
CLASS = "label"  # a column of boxes; the items' last level, where masks are of several classes


@dataclass(frozen=True, eq=False, repr=False)
class Regions(Answers):
    """`said` and `gold` are the numbers of drawings, and `label` says how much was drawn."""

    UNITS = ("item",)  # an image's answers are matched together, so none can be left out alone
    OBSERVABLE = False
    NOTHING: ClassVar[np.ndarray]  # an empty drawing

    said: np.ndarray = array("answer")
    parts: np.ndarray = array("part", fill=None, default=None)  # all the drawings, end to end
    ends: np.ndarray = array("drawing", fill=None, default=None)  # of each in `parts`, after a 0
    image_size: np.ndarray = array("item", "side")  # height and width, or 0 where not given
    marks: Columns = array("mark", default_factory=dict)  # as a model's `prepared` matched them

    @classmethod
    def of(
        cls, axes: Axes, drawings: Sequence[np.ndarray], gold: np.ndarray, **arrays: Any
    ) -> Self:
        """From a drawing for each sorted `item` and `worker`, followed by those of the `gold`."""
        count = len(arrays["item"])
        return cls(
            axes,
            said=np.arange(count, dtype=np.int32),
            label=np.array([*map(cls.amount, drawings[:count])], float),
            weight=np.ones(count, np.float32),
            gold=np.where(gold, count + gold.cumsum() - 1, MISSING).astype(np.int32),
            parts=np.concatenate([cls.NOTHING, *drawings]),
            ends=np.cumsum([0, *map(len, drawings)]),
            **{"image_size": np.zeros((len(gold), 2), np.int32), **arrays},
        )

    def redrawn(self, drawings: Sequence[np.ndarray], side: int) -> Self:
        """The same design with other answers on square images, and no gold."""
        arrays = {name: getattr(self, name) for name in ("item", "worker", "kept")}
        arrays["image_size"] = np.full((self.n_items, 2), side, np.int32)
        return self.of(self.axes, drawings, np.zeros(self.n_items, bool), **arrays)

    @staticmethod
    @abstractmethod
    def amount(drawing: np.ndarray) -> int:
        """Its boxes, or its pixels."""

    @staticmethod
    @abstractmethod
    def iou(first: np.ndarray, second: np.ndarray) -> float:
        """How alike two drawings are. It is 1 if both are empty."""

    @abstractmethod
    def table(self, item: np.ndarray, drawings: Sequence[np.ndarray]) -> pd.DataFrame:
        """Drawings on the items at these positions, indexed by their own position."""

    def __repr__(self) -> str:
        return "\n  ".join([f"{type(self).__name__}: {self.size()}", *self.notes])

    def size(self) -> str:
        sizes = self.n_answers, self.n_items, self.n_workers
        return ", ".join(map(counted, sizes, ("answer", "item", "worker")))

    def drawing(self, code: int) -> np.ndarray:
        return self.parts[self.ends[code] : self.ends[code + 1]] if code >= 0 else self.NOTHING

    def named(self, codes: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self.drawing, codes), object, len(codes))

    def gathered(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parts of these drawings, and each part's position in `codes`."""
        length = np.where(codes == MISSING, 0, self.ends[codes + 1] - self.ends[codes])
        parts = self.parts[runs.ranges(self.ends[codes], length)]
        return parts, np.arange(len(codes)).repeat(length)

    def to_frame(self) -> pd.DataFrame:
        """The answers in long form, which their reader takes back."""
        table = self.table(self.item, self.named(self.said))
        item, worker = self.item[table.index], self.workers[self.worker[table.index]]
        names = pd.DataFrame({**self.item_columns(item), "worker": worker})
        return names.join(table.reset_index(drop=True))

    def same_answers(self, other: Data) -> bool:
        is_alike = isinstance(other, Regions) and np.array_equal(self.parts, other.parts)
        return is_alike and super().same_answers(other)

    def whole_answers(self) -> OpenAnswers:
        """The answers under the distance 1 - IoU."""
        return self._compared

    @cached_property
    def _compared(self) -> OpenAnswers:
        def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return 1 - np.fromiter(map(self.iou, self.named(first), self.named(second)), float)

        arrays = {name: getattr(self, name) for name in ("item", "worker", "weight", "said")}
        axes = replace(self.axes, classes=pd.Index([]))
        return OpenAnswers.of(axes, distance=distance, gold=self.gold, **arrays)

    @cached_property
    def incidence(self) -> "scipy.sparse.csr_array":
        """The `marks` as a matrix of groups by workers."""
        cells = self.marks["group"], self.marks["worker"]
        shape = len(self.marks["item"]), self.n_workers
        return scipy.sparse.csr_array((np.ones(len(cells[0])), cells), shape)

    @cached_property
    def seen(self) -> "scipy.sparse.csr_array":
        """The answers' weights as a matrix of items by workers."""
        cells, shape = (self.item, self.worker), (self.n_items, self.n_workers)
        return scipy.sparse.csr_array((self.weight.astype(float), cells), shape)


@dataclass(frozen=True, eq=False, repr=False)
class Boxes(Regions):
    """Who drew which boxes on which image. Build one with `cp.read_boxes`.

    `label` holds each answer's number of boxes.
    """

    task = "box"
    NOTHING = np.zeros((0, 5))  # a row a box: its corners, and the code of any class

    amount = staticmethod(len)  # type: ignore[assignment]

    @staticmethod
    def iou(first: np.ndarray, second: np.ndarray) -> float:
        """The total over the best pairing, divided by the size of the larger set."""
        most = max(len(first), len(second))
        return paired(first, second).sum() / most if most else 1.0

    def in_words(self, at: int) -> str:
        count = int(self.label[at])
        return "1 box" if count == 1 else f"{count:,} boxes"

    def table(self, item: np.ndarray, drawings: Sequence[np.ndarray]) -> pd.DataFrame:
        """A row a box, and a blank row for no box. Merged boxes have two more columns."""
        blank = np.full((1, drawings[0].shape[1] if len(item) else 5), np.nan)
        rows = [boxes if len(boxes) else blank for boxes in drawings]
        table = pd.DataFrame(
            np.concatenate([blank[:0], *rows]),
            np.arange(len(rows)).repeat([*map(len, rows)]),
            [*CORNERS, CLASS, "probability", "label_share"][: blank.size],
        )
        if self.axes.classes.empty:
            return table.drop(columns=[CLASS, "label_share"], errors="ignore")
        names = np.append(self.axes.classes.to_numpy(object), None)
        return table.assign(label=names[table[CLASS].fillna(MISSING).astype(int)])

    def align(self, new: Self) -> Self:
        """New boxes keep their own classes, of which a fit learns nothing."""
        aligned = super().align(new)
        return replace(aligned, axes=replace(aligned.axes, classes=new.axes.classes))


@dataclass(frozen=True, eq=False, repr=False)
class Masks(Regions):
    """Who marked which pixels of which image. Build one with `cp.read_masks`.

    `label` holds each answer's area. With several classes, an item is one class in one image.
    """

    task = "mask"
    NOTHING = runs.EMPTY

    amount = staticmethod(runs.area)  # type: ignore[assignment]
    iou = staticmethod(runs.iou)

    def in_words(self, at: int) -> str:
        return counted(self.label[at], "pixel")

    @property
    def images(self) -> pd.Index:
        """The image of each item."""
        return self.items.droplevel(-1) if self.items.names[-1] == CLASS else self.items

    @cached_property
    def canvas(self) -> np.ndarray:
        """Each item's `image_size`; failing that, the least that holds all that was drawn there."""
        (image, _), size = self.images.factorize(), np.ones((self.n_items, 2), int)
        for item, codes in ((self.item, self.said), (np.arange(self.n_items), self.gold)):
            is_open = self.image_size[item, 0] == 0
            flips, at = self.gathered(codes[is_open])
            for side, reach in enumerate([flips % runs.SIDE, flips // runs.SIDE + 1]):
                np.maximum.at(size[:, side], image[item[is_open]][at], reach.astype(int))
        return np.where(self.image_size > 0, self.image_size, size[image])

    def table(self, item: np.ndarray, drawings: Sequence[np.ndarray]) -> pd.DataFrame:
        """A row a mask: its `area`, and its `segmentation` in COCO's run-length encoding."""
        encoded = map(runs.to_coco, drawings, self.canvas[item])
        return pd.DataFrame(
            {"area": [*map(runs.area, drawings)], "segmentation": [*map(json.dumps, encoded)]}
        )


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each of the first boxes with each of the second. Leading axes are a batch."""
    first, second, shared = first[..., :, None, :], second[..., None, :, :], 1.0
    for low, high in ((0, 2), (1, 3)):
        side = np.minimum(first[..., high], second[..., high])
        side -= np.maximum(first[..., low], second[..., low])
        shared = shared * np.maximum(side, 0, out=side)
    areas = [(x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (first, second)]
    return shared / (areas[0] + areas[1] - shared)


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoUs of the best one-to-one pairing. Boxes of different classes have none."""
    gain = overlaps(first, second) * np.equal.outer(first[:, 4], second[:, 4])
    return gain[scipy.optimize.linear_sum_assignment(gain, maximize=True)]
