"""A number an answer, from a crowd."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.rating_scales import Scale
from crowdppl.data.ratings import Ratings
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.ratings import read_new_ratings
from crowdppl.kinds.kind import Kind
from crowdppl.summaries import raters
from crowdppl.summaries.crowds import separate_parts
from crowdppl.summaries.rater_audit import audit_raters
from crowdppl.truth.rated import RatedValues


def _blank(crowd: Annotations, features: np.ndarray | None, votes: int | None) -> Ratings:
    """On the standard scale. Models of grades give one of 1, 2, ... for each class."""
    return Ratings.of(
        replace(crowd.axes, classes=pd.Index(np.arange(1.0, crowd.n_classes + 1))),
        [Scale()],
        item=crowd.item,
        worker=crowd.worker,
        label=np.ones(crowd.n_answers),
        weight=crowd.weight,
        gold=np.full(crowd.n_items, np.nan),
    )


RATINGS = Kind(
    name="rating",
    container=Ratings,
    truth=RatedValues,
    reader=READERS["rating"],
    read_new=read_new_ratings,
    blank=_blank,
    defaults=("calibrated-ratings",),
    rivals=("congeneric", "graded-response"),
    diagnoses=(raters.scale_and_anchor, separate_parts, raters.constant_raters),
    audit=audit_raters,
    statistics=raters.of_ratings,
    score=raters.score_ratings,
    sections=("values", "raters", "intraclass", "data", "diagnosis"),
)
