"""Labelling platforms' exports, as data: their headings, and the steps that make them plain."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import NamedTuple

from crowdppl.io.columns import HEADINGS, Table, matches
from crowdppl.io.layouts import records
from crowdppl.io.layouts.steps import Step, buttons, melt_slots, split, spread, unpack

FILE, FOLDER, SHEET = "file", "folder", "sheet"  # columns that a table's own name can stand for


class Platform(NamedTuple):
    """An export that has, after its `steps`, a row for each worker's response to an item."""

    name: str
    marks: str  # the headings by which it is known, in which * is any text
    item: str  # a heading, or with * the columns that together name the item
    worker: Sequence[str]  # the first that is filled; with none, the workers are unnamed
    answers: str | None  # a heading; with *, one a question; None, any that workers differ in
    steps: Sequence[Step] = ()
    status: str | None = None  # a column of the words in `KEPT` and `DROPPED`
    flags: Mapping[str, str] = {}  # the status that a row has if that column is set
    gold: str | None = None  # the heading of a control answer, where * is its question
    separator: str | None = None  # between several choices
    part: str | None = None  # which of a task's several things a row is about
    slots: str | None = None  # what names the item where a row had several
    subject: str | None = None  # what an item shows, if its id is unique only within a project
    records: str = ""  # the headings that are the platform's own, and so no questions


KEPT = {"", "approved", "accepted", "accept", "submitted", "updated", "imported", "prediction"}
KEPT |= {"propagated_annotation", "fixed_and_accepted", "deleted_review"}
DROPPED = {"rejected", "reject", "ignore", "skipped", "expired", "active", "tainted"}
DROPPED |= {"draft", "discarded", "unlabelled"}
ANNOTATION_KEYS = (
    "completed_by",
    "result",
    "was_cancelled",
    "ground_truth",
    "last_action",
    "reviews",
    "lead_time",
    "created_at",
)

PLATFORMS = (
    Platform(
        "MTurk",
        "HITId WorkerId Answer.*",
        "HITId",
        ["WorkerId"],
        "Answer.*",
        [
            partial(unpack, column="Answer.taskAnswers", prefix="Answer."),
            partial(buttons, prefix="Answer."),
            partial(melt_slots, inputs="Input.", answers="Answer."),
        ],
        status="AssignmentStatus",
        flags={"Reject": "rejected"},
        separator="|",
        slots="Input.*",
    ),
    Platform(
        "Toloka",
        "INPUT:* OUTPUT:* ASSIGNMENT:worker_id",
        "INPUT:*",
        ["ASSIGNMENT:worker_id"],
        "OUTPUT:*",
        status="ASSIGNMENT:status",
        gold="GOLDEN:*",
        separator=",",
    ),
    APPEN := Platform(
        "Appen",
        "_unit_id _worker_id",
        "_unit_id",
        ["_worker_id"],
        None,
        flags={"_tainted": "tainted"},
        gold="*_gold",
        separator="\n",
        records="_* *_gold *_gold_reason",
    ),
    # As R's and pandas' tools for tidy headings leave it.
    APPEN._replace(marks="unit_id worker_id tainted", item="unit_id"),
    Platform(
        "Label Studio",
        "id annotations data*",
        "id",
        ["completed_by", "completed_by.id", "completed_by.email"],
        "result.*",
        [
            partial(unpack, column="annotations", keys=ANNOTATION_KEYS),
            records.label_studio_reviews,
            partial(split, column="result", key="item_index"),
            partial(spread, column="result", key="from_name"),
        ],
        status="last_action",
        flags={"ground_truth": "gold", "was_cancelled": "skipped"},
        part="item_index",
        subject="data.",
    ),
    Platform(
        "Label Studio",  # as CSV and JSON-MIN
        "id annotator annotation_id lead_time",
        "id",
        ["annotator"],
        None,
        [records.label_studio_regions],
        records="annotation_id created_at updated_at lead_time agreement history",
    ),
    Platform(
        "Prodigy",
        "_input_hash answer",
        "_input_hash",
        ["_annotator_id", "_session_id", FILE],
        "accept",
        [records.prodigy],
        status="status",
    ),
    Platform(
        "Zooniverse",
        "classification_id user_name annotations subject_ids",
        "subject_ids",
        ["user_name"],
        "annotations.*",
        [partial(spread, column="annotations", key="task", within="workflow_id")],
        flags={"gold_standard": "gold"},
    ),
    Platform(
        "Potato",
        "instance_id *:::*",
        "instance_id",
        ["user", "user_id"],
        "label_annotations.*",
        [records.potato, partial(buttons, prefix="label_annotations.", mark=":::", any_word=True)],
    ),
    Platform(
        "Potato",  # as JSON Lines, of which each worker's folder has one
        "id displayed_text label_annotations.*",
        "id",
        ["user_id", FOLDER],
        "label_annotations.*",
        [partial(buttons, prefix="label_annotations.", any_word=True)],
    ),
    *(
        Platform("Argilla", marks, item, ["user_id"], "value", [records.argilla], status="status")
        for marks, item in [
            ("id responses.* _server_id", "id"),
            ("id *.responses *.responses.users", "id"),
            ("external_id *-suggestion", "external_id"),
        ]
    ),
    Platform(
        "SageMaker",  # its consolidation requests
        "datasetObjectId annotations",
        "datasetObjectId",
        ["workerId"],
        "answerContent.*",
        [
            partial(unpack, column="annotations"),
            partial(unpack, column="annotationData.content", prefix="answerContent."),
            partial(buttons, prefix="answerContent."),
        ],
    ),
    Platform(
        "SageMaker",  # its workers' responses, of which each item's folder has one
        "workerId answerContent.*",
        FOLDER,
        ["workerId"],
        "answerContent.*",
        [partial(buttons, prefix="answerContent.")],
    ),
    Platform("SageMaker", "source* *-metadata.job-name", "", [], None, [records.manifest]),
    DOCCANO := Platform(
        "doccano",
        "id label Comments",
        "id",
        [FILE],
        "label",
        [records.doccano],
        "status",
        separator="#",
    ),
)
PLAIN = Platform("", "", "", [], None, [buttons])  # any table with a column a question


def fits(heading: object, pattern: str) -> bool:
    """Letter case does not count, nor do spaces and `_` inside a heading."""
    return fnmatchcase(_squeezed(str(heading)), _squeezed(pattern))


@lru_cache(maxsize=4096)
def _squeezed(heading: str) -> str:
    return re.sub(r"(?<=.)[ _]", "", heading).casefold()


def platform_of(table: Table) -> Platform | None:
    """The platform whose headings the table has."""
    for platform in PLATFORMS:
        if all(any(fits(x, mark) for x in table.headings) for mark in platform.marks.split()):
            return platform if platform is not DOCCANO or _is_one_workers(table) else None
    return None


def _is_one_workers(table: Table) -> bool:
    """Anyone's sheet may have doccano's headings, but then it has its workers too."""
    if "Comments" not in table.headings or matches(table.headings, HEADINGS["worker"]):
        return False
    ids = table.head(matches(table.headings, ["id"])[:1]).iloc[:, 0]
    return FILE in table.headings or ids.is_unique
