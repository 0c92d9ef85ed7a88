"""A distribution over labels for each item."""

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.distributions import LabelDistributions
from crowdppl.errors import require_whole
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.new_items import read_like
from crowdppl.kinds.kind import Kind
from crowdppl.summaries import statistics
from crowdppl.summaries.diagnosis import inseparable_classes
from crowdppl.summaries.distribution_metrics import score_distributions
from crowdppl.truth.classes import Degrees


def _blank(crowd: Annotations, features: np.ndarray, votes: int | None) -> LabelDistributions:
    require_whole("votes", 1 if votes is None else votes, 1)
    table = pd.DataFrame(0, crowd.items, crowd.classes)
    table.iloc[:, 0] = votes or 1
    return LabelDistributions(features, table, counts=votes is not None)


DISTRIBUTIONS = Kind(
    name="distribution",
    container=LabelDistributions,
    truth=Degrees,
    reader=READERS["distribution"],
    read_new=read_like,
    blank=_blank,
    defaults=("ldl-stack",),
    rivals=("sa-bfgs", "aa-knn"),
    diagnoses=(inseparable_classes,),
    statistics=statistics.of_distributions,
    observation=("top degree", np.max),
    score=score_distributions,
)
