"""A table with a row a response and a column a question: a platform's export, or anyone's form."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import bare, encode, is_mixed, spelling
from crowdppl.data.text import as_str
from crowdppl.errors import InputError, counted
from crowdppl.io.columns import (
    HEADINGS,
    TRUTH_HEADINGS,
    Frame,
    Table,
    comparable,
    find_heading,
    has_word,
    is_filled,
    matches,
)
from crowdppl.io.labels import NotLabels, listed
from crowdppl.io.layouts.choices import CHOICE_KEYS, choices_in
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.lists import nested_columns
from crowdppl.io.layouts.long import long_work
from crowdppl.io.layouts.platforms import DROPPED, FILE, KEPT, PLAIN, Platform, fits
from crowdppl.io.layouts.proposals import located
from crowdppl.io.layouts.steps import SLOT_COLUMN, column_of, family
from crowdppl.io.layouts.tags import tick_values
from crowdppl.io.work import Work, by_item, pick_one

REMARKS = "comment feedback note remark timestamp second duration"


def _after_steps(table: Table, platform: Platform) -> pd.DataFrame:
    frame = table.whole()
    try:
        for step in platform.steps:
            frame = step(frame)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{table.name} resembles an export of {platform.name}, but has a record of another "
            f"shape ({type(error).__name__}: {error}). Export it again."
        ) from error
    return frame


OTHER_READERS = {
    "spans": " Read spans with cp.read_spans (--spans).",
    "regions": " Read regions with cp.read_boxes (--boxes) or cp.read_masks (--masks).",
    "free text": " Read texts with cp.read_texts (--texts).",
}


class Form:
    """A table after its platform's steps, with the layout that finds its items and workers."""

    def __init__(self, table: Table, platform: Platform, layout: Layout) -> None:
        self.platform, self.name, self.reshaped = platform, table.name, table.reshaped
        self.chosen = layout.label if layout.question is None else layout.question
        if platform.marks not in table.reshaped:
            table.reshaped[platform.marks] = _after_steps(table, platform)
        self.frame = table.reshaped[platform.marks]
        if self.heading(self.frame) is None and self.chosen is not None:
            if set(matches(table.headings, [self.chosen])[:1]) & set(nested_columns(table)):
                self.chosen = None  # the cell that holds all the questions
            elif self.heading(table.headings) is not None:
                self.frame = table.whole()  # one button, or one slot, of several
        self.item_headings, self.is_by_id = listed(layout.item), layout.item is None
        self.layout = layout if platform is PLAIN else self._with_keys(layout)

    def _with_keys(self, layout: Layout) -> Layout:
        platform, frame = self.platform, self.frame
        if layout.worker is None:
            usual = (find_heading(list(frame), [name]) for name in platform.worker)
            worker = next((x for x in usual if x is not None and is_filled(frame[x]).any()), False)
            # One file without sessions may hold the work of several people.
            is_lone = worker == FILE and len(platform.worker) > 1 and frame[FILE].nunique() == 1
            layout = layout._replace(worker=False if is_lone else worker)
        if layout.item is not None:
            return layout
        pattern = platform.slots if SLOT_COLUMN in frame and platform.slots else platform.item
        self.item_headings = [heading for heading in frame if fits(heading, pattern)]
        if len(self.item_headings) == 1:
            return layout._replace(item=self.item_headings[0])
        parts = frame[self.item_headings].apply(as_str).fillna("").itertuples(index=False)
        self.frame = frame.assign(item=[" | ".join(x) if any(x) else "" for x in parts])
        return layout._replace(item="item")

    @cached_property
    def _keys(self) -> list[Any]:
        """The headings of the item, and then of the worker."""
        table = Frame(self.frame, self.name)
        return [table.headings[at] for at in located(table, self.layout.keys, self.layout)]

    @property
    def has_question_rows(self) -> bool:
        """Whether one column has all the answers, and each row names its own question."""
        return not (self.platform.answers or "*").endswith("*")

    def _columns(self, headings: Iterable[Any]) -> dict[Any, Any]:
        """The headings that may hold answers, by question."""
        if (answers := self.platform.answers) is None or self.has_question_rows:
            columns = {x: x for x in headings if answers is None or fits(x, answers)}
        else:
            columns = family(headings, answers[:-1])

        def shortened(name: Any) -> Any:
            question, _, key = str(name).rpartition(".")
            return question if key in CHOICE_KEYS and question not in {"", *columns} else name

        return {shortened(name): heading for name, heading in columns.items()}

    def heading(self, headings: Iterable[Any]) -> Any:
        """Of the chosen question, which may be named with or without the platform's prefix."""
        columns, prefix = self._columns(headings), (self.platform.answers or "").rstrip("*")
        if self.chosen is None:
            return None
        if (name := find_heading(list(columns), [self.chosen])) is not None:
            return columns[name]
        return find_heading(list(columns.values()), [self.chosen, f"{prefix}{self.chosen}"])

    def _control(self, question: Any) -> Any:
        """The heading of a question's control answers, if it has any."""
        if self.platform.gold is None:
            return None
        return find_heading(list(self.frame), [self.platform.gold.replace("*", str(question))])

    def questions(self, notes: list[str]) -> dict[Any, Any]:
        """The headings of the questions that anyone answered with labels."""
        columns = self._columns(self.frame)
        asked = {x: y for x, y in columns.items() if is_filled(self.frame[y]).any()}
        if self.platform.answers is None:
            differing = self._differing(list(asked.values()))
            asked = {x: y for x, y in asked.items() if y in differing}
        asked = {x: y for x, y in asked.items() if not has_word(x, REMARKS)} or asked
        faults = {}
        for name, heading in asked.items() if len(asked) > 1 else ():
            try:
                self._choices(self.frame[heading], name)
            except NotLabels as error:
                faults[str(name).partition(".")[0]] = error  # with the rest of that widget
        sound = {x: y for x, y in asked.items() if str(x).partition(".")[0] not in faults}
        if faults and not sound:
            raise next(iter(faults.values()))
        notes += [f"{error} They are left out." for error in faults.values()]
        return sound

    def _differing(self, headings: list[Any]) -> list[Any]:
        """What an item shows is the same for all its workers, and their answers are not."""
        used = [*self._keys, FILE, *self.layout.keep, *(x for (x,) in self.layout.further.values())]
        own = [*self.platform.records.split(), *TRUTH_HEADINGS]
        rest = [x for x in headings if x not in used and not any(fits(x, y) for y in own)]
        codes = pd.DataFrame({x: encode(comparable(self.frame[x]))[0] for x in rest})
        codes = codes.mask(codes < 0)

        def varying(keys: list[Any]) -> list[Any]:
            groups = codes.groupby([encode(self.frame[key])[0] for key in keys])
            return [x for x in rest if groups[x].nunique().max() > 1] if rest else []

        differing = varying(self._keys[: len(self.layout.items)]) if rest else []
        if len(differing) > 1 and self.layout.worker is not False:
            # What never varies within a worker, such as their age, is about them.
            differing = [x for x in varying(self._keys[-1:]) if x in differing] or differing
        differing += [x for x in rest if self._control(x) is not None]
        # With one worker an item, only texts that never repeat can be ruled out.
        repeated = [x for x in rest if is_mixed(self.frame[x]) or not codes[x].dropna().is_unique]
        return differing or (repeated if len(repeated) > 1 else rest)

    def _choices(self, cells: pd.Series, question: Any) -> pd.Series:
        try:
            return choices_in(cells, self.platform.separator, self.layout.declared)
        except NotLabels as error:
            raise NotLabels(
                f"The answers to {question!r} in {self.name} are {error}, which are no labels."
                + "".join(how for word, how in OTHER_READERS.items() if word in str(error))
            ) from None

    def _picked(self, notes: list[str]) -> dict[Any, Any]:
        """The chosen question, or the only one. For tags, several may each be a box to tick."""
        columns = self._columns(self.frame)
        if self.has_question_rows:
            return columns
        if (heading := self.heading(self.frame)) is not None:
            return {name: own for name, own in columns.items() if own == heading}
        questions = self.questions(notes)
        if self.chosen is not None or not questions:
            raise pick_one(self.name, list(questions), self.chosen)
        if self.platform.answers is None and not self.layout.has_tags:
            usual = [list(questions)[at] for at in matches(list(questions), HEADINGS["label"])]
            questions = {name: questions[name] for name in usual} or questions
        cells = [self.frame[heading] for heading in questions.values()]
        are_boxes = all(not is_mixed(column) and tick_values(column) for column in cells)
        if len(questions) == 1 or (are_boxes and self.layout.has_tags):
            return questions
        hint = " If each is a box to tick, read them with cp.read_tags (--tags)." * are_boxes
        raise InputError(f"{pick_one(self.name, list(questions), None)}{hint}")

    def work(self, notes: list[str]) -> Work:
        """The responses that count. The last columns of their rows are the answers."""
        platform, picked = self.platform, self._picked(notes)
        frame, layout = self._by_part(list(picked.values()))
        table = Frame(frame, self.name)
        layout = layout if self.has_question_rows else layout._replace(question=None)
        said = [table.headings.index(heading) for heading in picked.values()]
        work, taken = long_work(table, layout, notes, said)
        frame, rows = frame.iloc[taken], work.rows.iloc[:, : -len(said)]

        def parsed(headings: dict[Any, Any]) -> pd.DataFrame:
            key = (
                platform.marks,
                *headings.values(),
                layout.question,
                layout.count,
                *layout.declared,
            )
            if key not in self.reshaped:
                own = {
                    x: self._choices(frame[y], layout.question or x) for x, y in headings.items()
                }
                self.reshaped[key] = pd.DataFrame({x: y.array for x, y in own.items()})
            return self.reshaped[key].set_axis(rows.index)

        answers, status = parsed(picked), self.status(frame)
        for word, count in status[status.isin(DROPPED)].value_counts().sort_index().items():
            notes.append(f"Dropped {counted(count, 'answer')} that {platform.name} marks {word!r}.")
        is_response = is_filled(rows["worker"]) | is_filled(answers).any(axis=1)
        known, is_gold = answers, status == "gold"
        if None not in (controls := {name: self._control(name) for name in picked}).values():
            known, is_gold = parsed(controls), is_filled(frame[list(controls.values())]).any(axis=1)
        shown = list(family(frame, platform.subject).values()) if platform.subject else []
        items = self.item_headings or work.roles["item"]
        return work._replace(
            rows=pd.concat([rows, answers], axis=1)[
                status.isin(KEPT).to_numpy() & is_response.to_numpy()
            ],
            items=rows["item"],
            gold=by_item(known, rows["item"])[is_gold.to_numpy()] if is_gold.any() else None,
            headings={
                "item": (*items, *(str(x).partition(":")[2] or x for x in items)),
                "label": (*picked, *picked.values(), *filter(None, controls.values())),
            },
            subjects=by_item(frame[shown], rows["item"]) if self.is_by_id else None,
            roles={**work.roles, "item": items, "label": list(picked)},
            layout=work.layout if platform is PLAIN else f"columns of {platform.name}",
            question=None if self.has_question_rows else (platform.name, next(iter(picked))),
        )

    def _by_part(self, said: list[Any]) -> tuple[pd.DataFrame, Layout]:
        """A question about each image of a task, and not the whole, has items such as `7#0`."""
        frame, layout, part = self.frame, self.layout, self.platform.part
        if part not in frame:
            return frame, layout
        is_part = is_filled(frame[part]).to_numpy()
        if not (is_part & is_filled(frame[said]).any(axis=1).to_numpy()).any():
            return frame[~is_part], layout
        frame = frame[is_part]
        if layout.levels:
            return frame, layout._replace(item=[*layout.levels, part])
        names = zip(map(spelling, frame[self._keys[0]]), frame[part], strict=True)
        return frame.assign(item=column_of(map("#".join, names))), layout._replace(item="item")

    def status(self, frame: pd.DataFrame) -> pd.Series:
        """Of each row: one of `KEPT` or `DROPPED`, or "gold"."""

        def words(heading: str | None) -> pd.Series:
            found = find_heading(list(frame), [heading])
            codes, names = encode(frame[found]) if found else (np.full(len(frame), -1), [])
            return pd.Series(np.array([*map(bare, names), ""], object)[codes], frame.index)

        status = words(self.platform.status)
        if len(odd := status[~status.isin(KEPT | DROPPED)]):
            raise InputError(
                f"Row {odd.index[0]} of {self.name} has the status {odd.iloc[0]!r}, which "
                f"{self.platform.name} does not give. Mend or remove the row."
            )
        for heading, meaning in self.platform.flags.items():
            is_set = ~words(heading).isin(["", "false", "0"]) & ~status.isin(DROPPED)
            status = status.mask(is_set.to_numpy(), meaning)
        return status
