"""One label an answer, from a crowd."""

import warnings

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.features import read_features
from crowdppl.errors import DataWarning
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.new_items import read_like
from crowdppl.kinds.kind import OF_CROWDS, Kind
from crowdppl.models.single_label.majority_vote import MajorityVote
from crowdppl.summaries import crowds, statistics
from crowdppl.summaries.class_metrics import score_classes
from crowdppl.summaries.validation import against_gold
from crowdppl.summaries.workers import accuracy_columns
from crowdppl.truth.classes import VotedClasses


def _blank(crowd: Annotations, features: np.ndarray | None, votes: int | None) -> Annotations:
    return crowd if features is None else crowd.with_features(read_features(features, []), [])


def _vote_if_one_class(data: Annotations) -> MajorityVote | None:
    if data.n_classes > 1:
        return None
    warnings.warn(data.ONE_CLASS, DataWarning, stacklevel=3)
    return MajorityVote()


SINGLE_LABELS = Kind(
    name="single-label",
    container=Annotations,
    truth=VotedClasses,
    reader=READERS["single-label"],
    read_new=read_like,
    blank=_blank,
    defaults=("calibrated-features", "calibrated", "calibrated-one-coin"),
    need_features=("calibrated-features",),
    rivals=("one-coin", "dawid-skene"),
    stand_in=_vote_if_one_class,
    diagnoses=(*crowds.OF_VOTES, against_gold),
    workers=accuracy_columns,
    statistics=statistics.of_votes,
    observation=("votes for the leading response", np.max),
    score=score_classes,
    sections=OF_CROWDS,
)
