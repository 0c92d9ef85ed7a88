"""Boxes and masks, from a crowd."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.regions import Boxes, Masks, Regions
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.regions import read_new_regions
from crowdppl.kinds.kind import Kind
from crowdppl.models.region.selected import Selected
from crowdppl.summaries import open_answers, regions
from crowdppl.truth.regions import MergedBoxes, MergedMasks


def _blank(container: type[Regions], crowd: Annotations, *_: object) -> Regions:
    axes, drawings = (
        replace(crowd.axes, classes=pd.Index([])),
        [container.NOTHING] * len(crowd.item),
    )
    gold = np.zeros(crowd.n_items, bool)
    return container.of(axes, drawings, gold, item=crowd.item, worker=crowd.worker)


def _kind(container: type[Regions], **own: Any) -> Kind:
    return Kind(
        name=container.task,
        container=container,
        reader=READERS[container.task],
        read_new=read_new_regions,
        blank=partial(_blank, container),
        wrappers={"open": Selected},  # type: ignore[dict-item]
        diagnoses=(open_answers.few_or_many, regions.without_gold),
        workers=lambda fit: open_answers.distance_columns(fit.data.whole_answers()),
        statistics=regions.statistics,
        score=regions.score,
        observation=("amount drawn", np.sum),
        sections=("drawings", "distances", "alpha", "data", "diagnosis"),
        **own,
    )


BOXES = _kind(Boxes, truth=MergedBoxes, defaults=("box-detection",), rivals=("box-vote",))
MASKS = _kind(Masks, truth=MergedMasks, defaults=("weighted-masks",), rivals=("staple",))
