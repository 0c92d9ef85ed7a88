"""How a notebook shows data, fits and diagnoses. Every text is escaped."""

from collections.abc import Iterable
from html import escape

import pandas as pd

ROWS, COLUMNS, LONGEST_TEXT = 5, 10, 60
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # or a notebook would typeset what lies between two $


def card(
    title: str, lines: Iterable[str | tuple[str, str]], table: pd.DataFrame | None = None
) -> str:
    """A title, a list, and a table's first rows. A line that is a pair has a part in bold."""

    def entry(line: str | tuple[str, str]) -> str:
        bold, text = ("", line) if isinstance(line, str) else line
        return f"<li>{f'<b>{escape(bold)}</b> ' * bool(bold)}{escape(text)}</li>"

    parts = [f"<b>{escape(title)}</b>", f"<ul>{''.join(map(entry, lines))}</ul>"]
    if table is not None:
        head = table.head(ROWS).map(_shortened)
        parts.append(head.to_html(max_cols=COLUMNS, float_format="{:.3f}".format, border=0))
    return f'<div class="{NO_MATHS}">{"".join(parts)}</div>'


def _shortened(cell: object) -> object:
    is_long = isinstance(cell, str) and len(cell) > LONGEST_TEXT
    return f"{str(cell)[:LONGEST_TEXT]}…" if is_long else cell
