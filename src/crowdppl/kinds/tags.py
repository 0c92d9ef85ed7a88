"""Any number of tags an answer, from a crowd."""

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING
from crowdppl.data.tags import TagAnnotations
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.new_items import read_like
from crowdppl.kinds.kind import OF_CROWDS, Kind
from crowdppl.lazy import Imported
from crowdppl.summaries import crowds, statistics
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.tag_metrics import score_tags
from crowdppl.summaries.workers import accuracy_columns
from crowdppl.truth.tags import TagSets


def _blank(crowd: Annotations, features: None, votes: int | None) -> TagAnnotations:
    shape = crowd.n_answers, crowd.n_classes
    return TagAnnotations(
        crowd.axes,
        item=crowd.item,
        worker=crowd.worker,
        label=np.zeros(shape, np.int8),
        weight=crowd.weight,
        asked=np.ones(shape, np.float32),
        gold=np.full((crowd.n_items, shape[1]), MISSING, np.int8),
    )


def _workers(fit: Fitted[TagAnnotations]) -> dict[str, np.ndarray]:
    """With rare tags, accuracy mostly counts boxes rightly left empty."""
    right, total = np.einsum("wzz->zw", fit.outcomes), fit.outcomes.sum(axis=2).T
    specificity, sensitivity = right / (total + 1e-300)
    return accuracy_columns(fit) | {"sensitivity": sensitivity, "specificity": specificity}


TAGS = Kind(
    name="multi-label",
    container=TagAnnotations,
    truth=TagSets,
    reader=READERS["multi-label"],
    read_new=read_like,
    blank=_blank,
    defaults=("calibrated-tags",),
    rivals=("dawid-skene", "tag-mixture"),
    wrappers=Imported("crowdppl.models", {"single-label": "multi_label.per_tag:PerTag"}),
    diagnoses=(*crowds.OF_VOTES, crowds.random_tags),
    workers=_workers,
    statistics=statistics.of_votes,
    observation=("ticks", np.sum),
    score=score_tags,
    sections=OF_CROWDS,
)
