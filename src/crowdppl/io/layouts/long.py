"""A table with a row an answer. Every layout but the wide one ends here."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from crowdppl.io.columns import Table, is_filled
from crowdppl.io.layouts.layout import UNNAMED_WORKER, Layout
from crowdppl.io.layouts.long_checks import check_long, refuse_pooled_items
from crowdppl.io.layouts.proposals import located
from crowdppl.io.layouts.wide import counts_in
from crowdppl.io.layouts.wide_columns import COUNT_HEADINGS
from crowdppl.io.work import Work, as_tuples, by_item, rows_of_question


def long_work(
    table: Table, layout: Layout, notes: list[str], said: Sequence[int] | None = None
) -> tuple[Work, np.ndarray | slice]:
    """The answers, and which of the table's rows they are.

    The rows end in the columns `said`. Without those, they have a column `label`.
    """
    columns = layout.columns if said is None else layout.keys
    wanted = {**columns, **layout.further}
    if layout.count is not None:
        wanted["count"] = (layout.count,)
    elif said is None and len(rest := table.named_columns(located(table, wanted, layout))) == 1:
        # Beside further columns, a count may be of anything.
        wanted |= (
            {"count": COUNT_HEADINGS}
            if table.find({"count": COUNT_HEADINGS})["count"] == rest
            else {}
        )
    used = located(table, wanted, layout)
    headings = dict(zip(wanted, (table.headings[at] for at in used), strict=True))
    names = [*wanted, *(table.headings[at] for at in said or ())]
    rows = table.cells([*used, *(said or ())], names=used[: len(columns)]).set_axis(names, axis=1)
    if n_levels := len(layout.levels):
        items, rows = as_tuples(rows.iloc[:, :n_levels]), rows.iloc[:, n_levels:].copy(deep=False)
        rows.insert(0, "item", items.array)
    if layout.worker is False:
        rows.insert(1, "worker", UNNAMED_WORKER)
    check_long(table, rows, dict(zip(wanted, used, strict=True)), columns, notes)

    used += said or ()
    is_asked = rows_of_question(table, rows.iloc[:, 0], layout.question, used)
    taken = slice(None) if is_asked.all() else np.flatnonzero(is_asked)
    if "count" in wanted:
        taken = np.flatnonzero(is_asked & is_filled(rows).any(axis=1).to_numpy())
        counts = rows.pop("count").rename(headings["count"])
        taken = taken.repeat(counts_in(counts.iloc[taken], 1, notes))
    rows = rows if isinstance(taken, slice) else rows.iloc[taken]
    kept = None
    if layout.keep:
        at = table.locate(layout.kept)
        kept = table.cells(at).set_axis([table.headings[x] for x in at], axis=1).iloc[taken]
    roles = {"item": [headings[role] for role in layout.items]}
    roles |= {role: [headings[role]] for role in ("worker", "label") if role in headings}
    may_pool = layout.worker is not False and "count" not in wanted and table.named_columns(used)
    work = Work(
        rows,
        headings=roles,
        reader={"unnamed": True} if layout.worker is False else {},
        kept=None if kept is None else by_item(kept, rows.iloc[:, 0]),
        roles=roles,
        repeat_checks=[partial(refuse_pooled_items, table, used, len(layout.items), taken)]
        if may_pool
        else [],
    )
    return work, taken
