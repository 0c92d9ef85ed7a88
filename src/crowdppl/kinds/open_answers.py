"""Any answer with a distance, from a crowd."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.data.open_answers import OpenAnswers
from crowdppl.errors import InputError
from crowdppl.io.readers.any_kind import Reader, loaded
from crowdppl.io.readers.open_answers import options_for_new
from crowdppl.kinds.kind import Kind
from crowdppl.summaries import open_answers
from crowdppl.truth.open_answers import Decided


def _read_new(fitted: OpenAnswers, source: Any, features: Any) -> OpenAnswers:
    if isinstance(source, OpenAnswers) and features is None:
        return source
    if isinstance(source, Data) or features is not None or not fitted.functions:
        raise InputError("Pass the new answers alone, as cp.OpenAnswers(table, distance=...).")
    source = loaded(source)
    return OpenAnswers(source, **fitted.functions, **options_for_new(fitted, source))


def _blank(crowd: Annotations, features: Any, votes: int | None) -> OpenAnswers:
    """A simulation draws only distances, so each answer is a number that names it."""
    data = OpenAnswers.of(
        replace(crowd.axes, classes=pd.Index([])),
        item=crowd.item,
        worker=crowd.worker,
        weight=crowd.weight,
        said=np.arange(crowd.n_answers, dtype=np.int32),
        distance=np.not_equal,
    )
    return replace(data, between=None)


OPEN_ANSWERS = Kind(
    name="open",
    container=OpenAnswers,
    truth=Decided,
    reader=Reader(OpenAnswers, "cp.OpenAnswers or cp.read_texts (--texts)"),
    read_new=_read_new,
    blank=_blank,
    defaults=("weighted-medoid",),
    diagnoses=(open_answers.few_or_many,),
    workers=open_answers.worker_columns,
    statistics=open_answers.statistics,
    observation=("sum of the distances", np.sum),
    score=open_answers.score,
    sections=("answers", "distances", "alpha", "data", "diagnosis"),
)
