"""What labelling platforms export: who answered, which work counts, and the control answers."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.names import bare
from crowdppl.data.text import as_str, is_str
from crowdppl.errors import InputError, counted
from crowdppl.io.columns import Table, Wanted, is_filled, matches
from crowdppl.io.layouts.tags import tick_values
from crowdppl.io.work import Work, pick_one, rows_of_question


class Platform(NamedTuple):
    """The headings of an export. One that ends in "." or ":" begins any number of them."""

    name: str
    item: str
    worker: str
    answers: str
    status: str
    gold: str | None = None
    separator: str | None = None  # between several choices
    subject: str | None = None  # what an item shows, if its id is unique only within a project


PLATFORMS = (
    Platform("MTurk", "HITId", "WorkerId", "Answer.", "AssignmentStatus", separator="|"),
    Platform("Toloka", "INPUT:", "ASSIGNMENT:worker_id", "OUTPUT:", "ASSIGNMENT:status", "GOLDEN:"),
    # These two as `json_tables` flattens them.
    Platform("Label Studio", "id", "completed_by", "result.", "status", subject="data."),
    Platform("Prodigy", "_input_hash", "_annotator_id", "accept", "status"),
)
KEPT = {"", "approved", "accepted", "accept", "submitted"}
DROPPED = {"rejected", "reject", "ignore", "skipped", "expired", "active"}
LISTED = re.compile(r'\[\s*".*"\s*,\s*".*"\s*\]')  # a JSON list of several texts


class Export(NamedTuple):
    table: Table
    platform: Platform

    def questions(self) -> pd.DataFrame:
        """A column for each question that anyone answered. Several choices are a list."""
        positions, mark = _family(self.table, self.platform.answers), self.platform.separator
        cells = self.table.cells(list(positions.values())).set_axis(list(positions), axis=1)
        for name, column in cells.items():
            if mark and as_str(column).str.contains(mark, regex=False).any():
                cells[name] = column.str.split(mark, regex=False)
        answered = is_filled(cells).any()
        return cells.loc[:, answered] if answered.any() else cells.iloc[:, :1]

    def question(self, chosen: Hashable | None) -> pd.DataFrame:
        """The column of the chosen question, or of the only one."""
        questions = self.questions()
        headings = [self.platform.answers + name for name in questions]
        if len(headings) == 1 and (chosen is None or list(questions) == [""]):
            return questions
        found = matches(list(questions), [chosen]) or matches(headings, [chosen])
        if chosen is None or not found:
            raise pick_one(self.table.name, headings, chosen)
        return questions.iloc[:, found[:1]]

    def has_several_choices(self, chosen: Hashable | None) -> bool:
        """Whether the answers are tags."""
        questions = self.questions()
        if chosen is None and are_boxes(questions):
            raise InputError(
                f"{pick_one(self.table.name, list(questions), None)} If each is a box to tick, "
                "read them all with cp.read_tags (--tags)."
            )
        cells = self.question(chosen).iloc[:, 0]
        return any(
            len(cell) > 1 if isinstance(cell, list) else bool(LISTED.fullmatch(str(cell)))
            for cell in cells
        )

    def work(
        self, said: pd.DataFrame, chosen: Hashable | None, wanted: Wanted, notes: list[str]
    ) -> Work:
        """The rows of `said` that count. `wanted` names columns beside, or in place of, ours."""
        table, platform = self.table, self.platform
        inputs = _family(table, platform.item)
        usual = {"item": (table.headings[min(inputs.values())],), "worker": (platform.worker,)}
        wanted = {**usual, **wanted}
        rows = table.select(wanted)
        if wanted["item"] is usual["item"] and len(inputs) > 1:
            parts = table.cells(list(inputs.values())).apply(as_str).fillna("")
            rows["item"] = [" | ".join(x) if any(x) else "" for x in parts.itertuples(index=False)]

        # Without a column a question, each row names its own.
        asked = np.ones(len(rows), bool)
        if list(said) == [""]:
            asked = rows_of_question(table, rows["item"], chosen, table.locate(wanted))
        status = self._status(rows.index).where(asked)
        for word, count in status[status.isin(DROPPED)].value_counts().sort_index().items():
            notes.append(f"Dropped {counted(count, 'answer')} that {platform.name} marks {word!r}.")
        counts = status.isin(KEPT) & (is_filled(rows["worker"]) | is_filled(said).any(axis=1))

        known, is_gold = said, status == "gold"
        controls = _family(table, platform.gold) if platform.gold else {}
        if set(said) <= set(controls):
            known = table.cells([controls[name] for name in said]).set_axis(said.columns, axis=1)
            is_gold = is_filled(known).any(axis=1)
        families = [
            prefix for prefix in ("", platform.answers, platform.gold) if prefix is not None
        ]
        subjects = None
        if platform.subject and wanted["item"] is usual["item"]:
            shown = _family(table, platform.subject).values()
            subjects = table.cells(list(shown)).set_axis(
                [table.headings[at] for at in shown], axis=1
            )
            subjects = subjects.reindex(rows.index).set_axis(pd.Index(rows["item"]))
        return Work(
            pd.concat([rows, said], axis=1)[counts],
            items=rows["item"][asked],
            gold=known.set_axis(pd.Index(rows["item"]))[is_gold.to_numpy()],
            headings={
                "item": (*wanted["item"], *filter(None, inputs)),
                "label": tuple(prefix + name for prefix in families for name in said if name),
            },
            subjects=subjects,
        )

    def _status(self, index: pd.Index) -> pd.Series:
        found = matches(self.table.headings, [self.platform.status])
        if not found:
            return pd.Series("", index)
        status = as_str(self.table.column(found[0])).fillna("")
        status = status.map({word: bare(word) for word in status.unique()})
        if len(odd := status[~status.isin(KEPT | DROPPED | {"gold"})]):
            raise InputError(
                f"Row {odd.index[0]} of {self.table.name} has the status {odd.iloc[0]!r}, which "
                f"{self.platform.name} does not give. Mend or remove the row."
            )
        return status


def are_boxes(questions: pd.DataFrame) -> bool:
    """Whether several questions are all answered by a tick or none."""
    columns = [column for _, column in questions.items()]
    return len(columns) > 1 and all(
        (is_str(x) or x.dtype != object) and tick_values(x) for x in columns
    )


def _family(table: Table, prefix: str) -> dict[str, int]:
    """The positions of the columns that `prefix` names or begins, by the rest of their headings."""
    if prefix[-1] not in ".:":
        return dict(zip([""], matches(table.headings, [prefix]), strict=False))
    return {
        str(name)[len(prefix) :]: at
        for at, name in enumerate(table.headings)
        if str(name).casefold().startswith(prefix.casefold())
    }


def export_in(table: Table) -> Export | None:
    """The table as a platform's export, if it has that platform's headings."""
    for platform in PLATFORMS:
        if all(_family(table, x) for x in (platform.worker, platform.item, platform.answers)):
            return Export(table, platform)
    return None
