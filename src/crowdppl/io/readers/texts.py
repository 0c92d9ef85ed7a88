"""`cp.read_texts`: a table of what workers wrote becomes `Texts`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.base import Data
from crowdppl.data.names import spelling
from crowdppl.data.open_answers import Embedding
from crowdppl.data.texts import Texts
from crowdppl.data.words import Words
from crowdppl.errors import InputError, counted
from crowdppl.io.formats.tables import Sources, load, several
from crowdppl.io.readers.open_answers import options_for_new, read_whole
from crowdppl.io.readers.single_labels import Labels, reported

LONGEST = 100_000  # characters in one answer. To align two takes the product of their lengths.


def read_texts(
    source: Sources,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    answer: Hashable | None = None,
    gold: Labels | None = None,
    embedding: Embedding | Hashable | None = None,
    repeats: str = "share",
    encoding: str | None = None,
    keep: Sequence[Hashable] = (),
) -> Texts:
    """Read transcriptions, translations or other texts, from a row an answer or from an export.

    An empty cell is an answer, which says that there is nothing to write.

    Args:
        source, item, worker, repeats, encoding, keep: As in `cp.read`.
        answer: Its column, if that is not `answer`, `output`, `transcript`, `text` or the like.
            In an export, the question.
        gold: Known texts by item: a Series, a mapping, or a table with `item` and `answer`.
        embedding: For `rasa` and `hrrasa`: a function from a list of texts to a matrix with a row
            for each, or a column of vectors.
    """
    given: dict[str, Any] = {"item": item, "worker": worker, "encoding": encoding, "keep": keep}
    found, notes = read_whole(
        source, coded_texts, embedding, answer=answer, gold=gold, repeats=repeats, **given
    )
    if n_empty := np.sum(found["values"][found["said"]] == ""):
        notes.append(f"Kept {counted(n_empty, 'empty answer')}. Remove any that are mere skips.")
    functions = {"embedding": embedding}
    return reported(Texts.of(distance=Words(found["values"]), functions=functions, **found), notes)


def coded_texts(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's position among the distinct texts, which follow, sorted."""
    texts = np.fromiter(map(_text, cells.tolist()), object, len(cells))
    for at in (at for at, text in enumerate(texts) if len(text) > LONGEST):
        raise InputError(
            f"The answer in row {cells.index[at]} has {len(texts[at]):,} characters, and the most "
            f"is {LONGEST:,}. Cut long items into parts."
        )
    return pd.factorize(texts, sort=True)


def _text(cell: Any) -> str:
    """A list holds a text's words or lines, and Label Studio puts those under `value.text`."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple | np.ndarray):
        return " ".join(filter(None, map(_text, cell)))
    if isinstance(cell, dict):
        if not (keys := {"text", "value"} & cell.keys()):
            raise InputError(f"An answer is not a text, but {cell!r:.80}. Name it with answer=.")
        return _text(cell[min(keys)])
    return "" if pd.isna(cell) else spelling(cell)


def read_new_texts(fitted: Texts, source: Any, features: Any = None) -> Texts:
    """Read new texts in the way that the fitted ones were read."""
    if features is not None or (isinstance(source, Data) and not isinstance(source, Texts)):
        raise InputError("A fit of texts predicts from new texts alone.")
    if isinstance(source, Texts):
        return source
    parts = [load(x, fitted.axes.reader.get("encoding")) for x in several(source)]
    return read_texts(parts, **fitted.functions, **options_for_new(fitted, parts))
