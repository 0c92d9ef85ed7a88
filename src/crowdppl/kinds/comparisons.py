"""Which of two items is better, from a crowd."""

from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.comparisons import OUTCOMES, Comparisons
from crowdppl.errors import InputError
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.comparisons import read_comparisons
from crowdppl.kinds.kind import Kind
from crowdppl.summaries import comparisons, judges
from crowdppl.truth.scores import Scores


def _blank(crowd: Annotations, features: Any, votes: int | None) -> Comparisons:
    """Each answer of the design pits its item against another. Three classes allow ties."""
    if crowd.n_items < 2 or crowd.n_classes > len(OUTCOMES):
        raise InputError("Comparisons need two items or more, and classes=2, or 3 for ties.")
    rng = np.random.default_rng(crowd.worker[:100])
    other = (crowd.item + rng.integers(1, crowd.n_items, crowd.n_answers)) % crowd.n_items
    winner = np.resize(OUTCOMES[: crowd.n_classes], crowd.n_answers)
    columns = {"worker": crowd.worker, "left": crowd.item, "right": other, "winner": winner}
    return read_comparisons(pd.DataFrame(columns))


COMPARISONS = Kind(
    name="comparison",
    container=Comparisons,
    truth=Scores,
    reader=READERS["comparison"],
    predict=comparisons.predict,
    blank=_blank,
    defaults=("calibrated-comparisons",),
    rivals=("bradley-terry", "davidson"),
    diagnoses=(comparisons.of_the_graph, comparisons.of_biases),
    workers=comparisons.worker_columns,
    audit=judges.audit,
    statistics=comparisons.statistics,
    score=comparisons.score,
    sections=("leaderboard", "judges", "pairs", "data", "diagnosis"),
)
