"""The steps that only one platform's records need."""

from functools import cache
from itertools import zip_longest
from typing import Any, NoReturn

import pandas as pd

from crowdppl.data.names import bare, spelling
from crowdppl.errors import InputError
from crowdppl.io.columns import is_filled
from crowdppl.io.labels import NotLabels
from crowdppl.io.layouts.steps import column_of, members, parsed, unpack


def _cells(frame: pd.DataFrame, *headings: str) -> pd.Series:
    """In each row, the first of those columns that is filled."""
    cells = pd.Series("", frame.index, object)
    for heading in filter(frame.__contains__, reversed(headings)):
        cells = cells.mask(is_filled(frame[heading]).to_numpy(), frame[heading].to_numpy(object))
    return cells


def label_studio_reviews(frame: pd.DataFrame) -> pd.DataFrame:
    """Where an annotation has no last action, its latest review decides."""

    def verdict(cell: Any) -> str:
        reviews = sorted(members(cell), key=lambda review: review.get("id") or 0)
        return "rejected" if reviews and reviews[-1].get("accepted") is False else ""

    frame = frame.assign(reviews=column_of(map(verdict, _cells(frame, "reviews"))))
    return frame.assign(last_action=_cells(frame, "last_action", "reviews").array)


def label_studio_regions(frame: pd.DataFrame) -> pd.DataFrame:
    """Several ticks are {"choices": [...]}. A bare list has a choice for each region or image."""

    def placed(cell: Any) -> Any:
        own = parsed(cell)
        is_bare = isinstance(own, list) and len(own) > 1 and any(isinstance(x, str) for x in own)
        return [{"ranges": own}] if is_bare else cell

    by_task = frame.filter(regex="(?i)^id$").iloc[:, 0].to_numpy()
    frame = frame.copy()
    for name, column in frame.items():
        texts = column.map(str)
        if texts.str.startswith("[").any() and (texts.groupby(by_task).nunique() > 1).any():
            frame[name] = column_of(map(placed, column))
    return frame


def prodigy(frame: pd.DataFrame) -> pd.DataFrame:
    """Each row gets its `question`, its `status`, and under `accept` its answer."""
    button, view = _cells(frame, "answer").map(cache(bare)), _cells(frame, "_view_id").map(str)
    has_options = is_filled(_cells(frame, "options", "accept"))
    asked = _cells(frame, "label", "question").map(cache(spelling))
    is_marking = view.str.contains("manual|relations|input") | ((view == "blocks") & (asked == ""))
    if (is_marking & ~has_options).any():
        raise NotLabels(
            f"Prodigy's {view[is_marking].iloc[0]!r} holds spans or texts, which are no labels. "
            "Read spans with cp.read_spans (--spans)."
        )
    offered = ["|".join(sorted(str(x["id"]) for x in members(y))) for y in _cells(frame, "options")]
    asked = asked.mask(asked == "", pd.Series(offered, dtype=object).array)
    # Each span of a text is an item of its own, if the worker judges it or there are several.
    text, task = _cells(frame, "_input_hash"), _cells(frame, "_task_hash", "_input_hash")
    has_span = _cells(frame, "spans").map(members).map(bool)
    tasks = pd.DataFrame({"text": text, "asked": asked, "task": task})[has_span].drop_duplicates()
    by_span = has_span & (~has_options | tasks.duplicated(["text", "asked"]).any())
    # In a binary interface, the button is the answer.
    return frame.assign(
        _input_hash=column_of(text.mask(by_span, task.array)),
        question=column_of(asked),
        status=column_of(button.mask(~has_options & (button == "reject"), "accept")),
        accept=column_of(_cells(frame, "accept").where(has_options, button.array)),
    )


def potato(frame: pd.DataFrame) -> pd.DataFrame:
    """A table's answers get the headings that they have in JSON."""
    answers = (x for x in frame if ":::" in str(x) and not x.startswith("span_annotation"))
    return frame.rename(columns={heading: f"label_annotations.{heading}" for heading in answers})


def argilla(frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each `question` and response, from records that are nested or flat."""
    responses = {}
    for heading in map(str, frame):
        if f"{heading}.users" in frame:
            ends = {"value": "", "user_id": ".users", "status": ".status"}
            lists = zip(
                *(map(members, _cells(frame, heading + x)) for x in ends.values()), strict=True
            )
            responses[heading.removesuffix(".responses")] = [
                [dict(zip(ends, x, strict=True)) for x in zip_longest(*row)] for row in lists
            ]
        elif heading.startswith("responses.") or f"{heading}-suggestion" in frame:
            responses[heading.removeprefix("responses.")] = list(map(members, frame[heading]))
    rest = frame.drop(columns=["status", "question", "value"], errors="ignore")
    parts = [rest.assign(question=x, response=column_of(own)) for x, own in responses.items()]
    return unpack(pd.concat(parts), "response", keys=("user_id", "value", "status"))


def doccano(frame: pd.DataFrame) -> pd.DataFrame:
    """Every member's file lists every example, so an empty answer is none."""
    said = map(members, _cells(frame, "label"))
    return frame.assign(status=column_of("" if own else "unlabelled" for own in said))


def manifest(frame: pd.DataFrame) -> NoReturn:
    raise InputError(
        "SageMaker's manifest holds consolidated labels, not the workers' answers. Pass the job's "
        "folder annotations/worker-response."
    )
