"""Candidate sets: one an item, or one from each of several workers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.partial import CrowdCandidates, PartialLabels
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.new_items import read_like
from crowdppl.kinds.kind import OF_CROWDS, OF_LABELS, Kind
from crowdppl.summaries import crowds, statistics
from crowdppl.summaries.class_metrics import score_classes
from crowdppl.summaries.diagnosis import inseparable_classes
from crowdppl.summaries.workers import accuracy_columns
from crowdppl.truth.classes import Classes


def _blank(crowd: Annotations, features: np.ndarray, votes: int | None) -> PartialLabels:
    return PartialLabels(features, pd.DataFrame(1, crowd.items, crowd.classes))


CANDIDATES = Kind(
    name="partial-label",
    container=PartialLabels,
    truth=Classes,
    reader=READERS["partial-label"],
    read_new=read_like,
    blank=_blank,
    defaults=("pl-stack", "latent-truth"),
    rivals=("pl-em", "pl-knn"),
    diagnoses=(inseparable_classes,),
    statistics=statistics.of_sets,
    observation=("candidates", np.sum),
    score=score_classes,
    sections=OF_LABELS,
)
CROWD_CANDIDATES = replace(
    CANDIDATES,
    name="crowd-partial-label",
    container=CrowdCandidates,
    diagnoses=crowds.OF_VOTES,
    workers=accuracy_columns,
    sections=OF_CROWDS,
)
