"""Spans in sequences, from a crowd or from rules."""

from dataclasses import replace

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING
from crowdppl.data.spans import Spans, spread
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.spans import read_new_spans
from crowdppl.kinds.kind import Kind
from crowdppl.summaries import spans
from crowdppl.truth.spans import ChosenSpans

SIMULATED_TOKENS = 20


def _blank(crowd: Annotations, features: np.ndarray | None, votes: int | None) -> Spans:
    """The classes are the types of span."""
    length = np.full(crowd.n_items, SIMULATED_TOKENS, np.int32)
    reading, position = spread(length[crowd.item])
    return Spans(
        replace(crowd.axes, reader={"by_token": True}),
        **{x: getattr(crowd, x)[reading] for x in ("item", "worker", "label", "weight")},
        position=position,
        length=length,
        bounds=spread(length)[1][:, None] + np.arange(2, dtype=np.int32),
        gold=np.full(length.sum(), MISSING, np.int32),
    )


SPANS = Kind(
    name="span",
    container=Spans,
    truth=ChosenSpans,
    reader=READERS["span"],
    read_new=read_new_spans,
    blank=_blank,
    defaults=("calibrated-spans",),
    rivals=("hmm-crowd", "bsc"),
    diagnoses=(spans.findings,),
    workers=spans.worker_columns,
    statistics=spans.statistics,
    score=spans.score,
    observation=("tokens marked", lambda tally, axis: tally[..., 1:].sum(axis)),
    sections=("spans", "markers", "overlap", "data", "diagnosis"),
)
