"""Finding the header among the first rows of a sheet or a text file, below any title."""

import re
from collections.abc import Sequence

from crowdppl.io.columns import Wanted, matches, numbered

SEARCHED_ROWS = 50

type Grid = Sequence[Sequence[str]]


def roles_named(row: Sequence[str], wanted: Wanted) -> int:
    return sum(bool(matches(row, names)) for names in wanted.values())


def row_naming_all(rows: Grid, wanted: Wanted) -> int | None:
    """The first row that names every wanted column. A title could name one by chance."""
    if len(wanted) > 1:
        for at, row in enumerate(rows):
            if all(matches(row, names) for names in wanted.values()):
                return at
    return None


def header_of(rows: Grid, wanted: Wanted, header: bool) -> tuple[list[str], int]:
    """The headings, and the position of the first row below them."""
    if header:
        return list(rows[at := _header_row(rows, wanted)]), at + 1
    # A title is a phrase on its own, where a lone answer or name is a word.
    is_data = [any(row[1:]) or bool(re.fullmatch(r"[^\s=]+", "".join(row))) for row in rows]
    first = is_data.index(True) if any(is_data) else 0
    return numbered(max(map(len, rows))), first


def _header_row(rows: Grid, wanted: Wanted) -> int:
    """The row that names every wanted column, or else the first that spans the table."""
    if (complete := row_naming_all(rows, wanted)) is not None:
        return complete
    # The heading above row names is often empty.
    filled = [sum(map(bool, row[1:])) + any(row) for row in rows]
    enough = max(min(max(filled), 3), 0.75 * max(filled))
    first, *later = [at for at, n_cells in enumerate(filled) if n_cells >= enough]
    # Export details or group names can span it too. Yet a class may be named "task" or "label",
    # so a later row must stand out in a second way.
    rivals = [at for at in later if not filled[at - 1] or roles_named(rows[at][:1], wanted)]
    return max([first, *rivals], key=lambda at: roles_named(rows[at], wanted))
