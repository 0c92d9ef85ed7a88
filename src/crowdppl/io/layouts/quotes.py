"""An export quotes each span's words, which show where its offsets are off."""

import re
from typing import Any, NamedTuple

from crowdppl.errors import counted

# JavaScript counts an emoji as two characters, and a browser may count CRLF as one.
MISCOUNTED = re.compile("[\U00010000-\U0010ffff\r]")


class Listed(NamedTuple):
    """A span as an export lists it."""

    start: Any
    end: Any
    label: Any
    quote: str = ""
    field: str = ""  # which of a task's texts it lies in


def at_their_quotes(
    spans: list[list[Listed]], texts: list[Any], notes: list[str]
) -> tuple[list[list[Listed]], list[Any]]:
    """Each row's spans and text. Texts that lack most quotes, such as links to files, are blank."""
    texts_of = [text if isinstance(text, str) else "" for text in texts]
    rows = list(zip(spans, texts_of, strict=True))
    is_found = [x.quote in text for own, text in rows for x in own if x.quote and text]
    if 2 * sum(is_found) < len(is_found):
        notes.append("Left out the texts, since they lack the words that the spans quote.")
        return spans, [""] * len(texts)
    moved = [[_moved(x, text) for x in own] for own, text in rows]
    pairs = (pair for both in zip(spans, moved, strict=True) for pair in zip(*both, strict=True))
    if count := sum(old is not new for old, new in pairs):
        notes.append(f"Moved {counted(count, 'span')} onto the words that the export quotes.")
    return moved, texts


def _moved(span: Listed, text: str) -> Listed:
    """To the nearest place of its quote, within what miscounting can explain."""
    if not (span.quote and isinstance(span.start, int) and isinstance(span.end, int)):
        return span
    if text[span.start : span.end].strip() == span.quote.strip():
        return span
    slack = len(MISCOUNTED.findall(text, 0, 2 * span.start))
    near = range(max(span.start - slack, 0), span.start + slack + 1)
    if not (found := [at for at in near if text.startswith(span.quote, at)]):
        return span
    start = min(found, key=lambda at: abs(at - span.start))
    return span._replace(start=start, end=start + len(span.quote))
