"""A text an answer, from a crowd. Any model of open answers serves them too."""

from dataclasses import replace

from crowdppl.data.texts import Texts
from crowdppl.io.readers.any_kind import READERS
from crowdppl.io.readers.texts import read_new_texts
from crowdppl.kinds.kind import lacking
from crowdppl.kinds.open_answers import OPEN_ANSWERS
from crowdppl.summaries.texts import score

TEXTS = replace(
    OPEN_ANSWERS,
    name="text",
    container=Texts,  # type: ignore[arg-type]
    reader=READERS["text"],
    read_new=read_new_texts,  # type: ignore[arg-type]
    blank=lacking("design. Simulate 'mas'"),
    defaults=("calibrated-texts",),
    rivals=("mas",),
    wrappers={"open": lambda model: model},
    score=score,  # type: ignore[arg-type]
)
