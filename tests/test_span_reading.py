"""Every way to write the same spans gives the same data, or an error that names the row."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from designs.spans import as_tags, crowd
from helpers import ROOT

import crowdppl as cp
from crowdppl.__main__ import main
from crowdppl.io.readers.any_kind import task_of

COLUMNS = ["item", "worker", "start", "end", "label"]
TEXTS = {1: "  Zoë saw New York.", 2: "Nothing here"}
# Bo saw the second item and marked nothing. Cy never saw it.
READINGS = {
    (1, "al"): [(2, 5, "PER"), (10, 18, "LOC")],
    (1, "bo"): [(10, 13, "LOC")],
    (1, "cy"): [(2, 5, "PER")],
    (2, "al"): [(8, 12, "LOC")],
    (2, "bo"): [],
}
ROWS = [(*who, *x) for who, own in READINGS.items() for x in own or [(None,) * 3]]
TABLE = pd.DataFrame(ROWS, columns=COLUMNS).assign(text=lambda x: x["item"].map(TEXTS))


def rows_of(data):
    table = data.to_frame().astype(object)
    return [(int(x[0]), *x[1:]) for x in table.where(table.notna(), None).itertuples(index=False)]


def lines(records):
    return io.StringIO("\n".join(map(json.dumps, records)))


def region(start, end, label):
    return {"from_name": "ner", "value": {"start": start, "end": end, "labels": [label]}}


def label_studio(*more):
    def annotations(item):
        remark = {"from_name": "note", "value": {"start": 0, "end": 3, "text": ["hm"]}}
        own = [(j, x) for (i, j), x in READINGS.items() if i == item]
        return [
            {"id": 9, "completed_by": j, "result": [*(region(*y) for y in x), remark]}
            for j, x in own
        ]

    tasks = [
        {"id": i, "data": {"body": x}, "annotations": annotations(i)} for i, x in TEXTS.items()
    ]
    tasks[1]["annotations"] += more
    return io.StringIO(json.dumps(tasks))


def label_studio_csv():
    rows = [
        (i, j, at, 1.0, TEXTS[i], json.dumps([region(*x)["value"] for x in own]) if own else "")
        for at, ((i, j), own) in enumerate(READINGS.items())
    ]
    columns = ["id", "annotator", "annotation_id", "lead_time", "text", "ner"]
    return io.StringIO(pd.DataFrame(rows, columns=columns).to_csv(index=False))


def prodigy():
    return lines(
        {"_input_hash": i, "_annotator_id": j, "answer": "accept", "text": TEXTS[i]}
        | ({"spans": [dict(zip(COLUMNS[2:], x, strict=True)) for x in own]} if own else {})
        for (i, j), own in READINGS.items()
    )


def doccano(as_objects=False):
    archive, keys = io.BytesIO(), ["start_offset", "end_offset", "label"]
    with zipfile.ZipFile(archive, "w") as files:
        for worker in ("al", "bo", "cy"):
            records = [
                {"id": i, "text": TEXTS[i], "Comments": []}
                | (
                    {"entities": [dict(zip(keys, x, strict=True)) for x in own]}
                    if as_objects
                    else {"label": own}
                )
                for (i, j), own in READINGS.items()
                if j == worker
            ]
            files.writestr(f"{worker}.jsonl", lines(records).read())
    return io.BytesIO(archive.getvalue())


SOURCES = {
    "frame": lambda: TABLE,
    "csv": lambda: io.StringIO(TABLE.to_csv(index=False)),
    "csv-from-r": lambda: io.StringIO(TABLE.to_csv(index=False, na_rep="NA", sep=";")),
    "lists": lambda: lines(
        {"item": i, "worker": j, "text": TEXTS[i], "spans": x} for (i, j), x in READINGS.items()
    ),
    "label-studio": label_studio,
    "label-studio-csv": label_studio_csv,
    "prodigy": prodigy,
    "doccano": doccano,
    "doccano-relations": lambda: doccano(as_objects=True),
}


@pytest.mark.filterwarnings("ignore:Took 1 example without spans")
@pytest.mark.parametrize("name", SOURCES)
def test_every_form_of_offsets(name):
    data = cp.read_spans(SOURCES[name]())
    assert rows_of(data) == ROWS
    assert data.overlap().tolist() == [3, 2]
    assert cp.fit(data, "token-vote").to_frame()["text"].tolist() == ["Zoë", "New", "here"]


def test_the_text_may_be_absent_apart_or_a_quotation():
    bare = TABLE.drop(columns="text")
    quoted = bare.assign(text=[x[2] and TEXTS[x[0]][x[2] : x[3]] for x in ROWS])
    for data in (cp.read_spans(bare), cp.read_spans(quoted)):
        assert (rows_of(data), data.text) == (ROWS, None)
    apart = io.StringIO(TABLE[["item", "text"]].to_csv(index=False))
    for documents in (TEXTS, apart):
        assert cp.read_spans(bare, documents=documents).text.tolist() == [*TEXTS.values()]


def test_label_studios_skips_gold_and_repeats():
    skipped = {"completed_by": "cy", "was_cancelled": True, "result": []}
    known = {"completed_by": "boss", "ground_truth": True, "result": [region(0, 7, "ORG")]}
    again = {"completed_by": "al", "result": [region(0, 12, "LOC")]}
    with pytest.warns(cp.DataWarning, match="skipped|repeated"):
        data = cp.read_spans(label_studio(skipped, known, again))
    assert data.workers.tolist() == ["al", "bo", "cy"]
    assert data.support()["item"][1] == 2 * data.length[1]
    assert cp.fit(data).labels["2"] == [(0, 7, "ORG")]


@pytest.mark.parametrize("name", ["label_studio_spans_only.json", "prodigy_blocks_spans.jsonl"])
def test_exports_that_hold_no_labels_read_as_spans(name):
    assert set(cp.fit(cp.read_spans(ROOT / "tests/files" / name)).to_frame()["text"]) <= {
        "tile",
        "Tile",
    }


def test_offsets_and_tags_agree_and_come_back():
    table, _ = crowd(np.random.default_rng(1), 30, 6, 3)
    by_tags, by_offsets = cp.read_spans(as_tags(table, 25)), cp.read_spans(table)
    assert rows_of(by_tags) == rows_of(by_offsets) == rows_of(cp.read_spans(by_tags.to_frame()))
    assert len(by_tags.to_frame().dropna()) == len(table.dropna())
    assert rows_of(by_tags.subset([7, 3])) == [
        x for i in (7, 3) for x in rows_of(by_tags) if x[0] == i
    ]


@pytest.mark.parametrize(
    ("tags", "spans"),
    [
        ("I-x I-x B-x O I-y I-x", [(0, 2, "x"), (2, 3, "x"), (4, 5, "y"), (5, 6, "x")]),
        ("S-x B-x E-x U-y I-y L-y", [(0, 1, "x"), (1, 3, "x"), (3, 4, "y"), (4, 6, "y")]),
        ("O PER PER LOC", [(1, 3, "PER"), (3, 4, "LOC")]),
        ("B I O B", [(0, 2, "span"), (3, 4, "span")]),
    ],
)
def test_other_schemes_of_tags(tags, spans):
    table = pd.DataFrame({"item": 0, "worker": "a", "label": tags.split()}).rename_axis("position")
    assert [x[2:] for x in rows_of(cp.read_spans(table))] == spans


def test_conll_with_a_column_or_a_file_a_worker(tmp_path):
    words = ["New NNP", "York NNP", "# SYM", "", "Ann NNP"]
    said = {"al": ["B-LOC", "I-LOC", "O", "", "B-PER"], "bo": ["O", "B-LOC", "O", "", "?"]}
    wanted = [(0, "al", 0, 2, "LOC"), (0, "bo", 1, 2, "LOC"), (1, "al", 0, 1, "PER")]
    body = "\n".join(map(" ".join, zip(words, *said.values(), strict=True)))
    assert rows_of(cp.read_spans(io.StringIO(f"token pos al bo\n{body}"))) == wanted
    assert cp.read_spans(io.StringIO(body)).n_workers == 2
    for name, tags in said.items():
        body = "\r\n".join(map(" ".join, zip(words, tags, strict=True)))
        (tmp_path / f"{name}.conll").write_text(f"# a remark\n-DOCSTART- -X- O\n\n{body}")
    data = cp.read_spans(tmp_path, gold=tmp_path / "al.conll")
    assert rows_of(data) == wanted
    assert cp.fit(data).to_frame()["text"].tolist() == ["New York", "Ann"]
    (tmp_path / "cy.conll").write_text("New NNP O\nJersey NNP O\n")
    with pytest.raises(cp.InputError, match=r"Row 2 of .*cy.conll has the token 'Jersey'"):
        cp.read_spans(tmp_path)


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("2,bo,8,13,LOC", "past the end of its text"),
        ("2,bo,3,3,LOC", "empty span"),
        ("2,bo,5,3,LOC", "empty span"),
        ("2,bo,-1,3,LOC", "not a whole number"),
        ("2,bo,0.5,3,LOC", "not a whole number"),
        ("2,bo,0,,LOC", "both a start and an end"),
        ("2,bo,0,3,", "no label"),
        ("2,bo,,,LOC", "no offsets"),
        ("2,,0,3,LOC", "no worker"),
        ("2,al,9,11,PER", "overlaps another"),
    ],
)
def test_a_bad_row_is_named(row, fault):
    with pytest.raises(cp.InputError, match=f"Row 8 .*{fault}"):
        cp.read_spans(io.StringIO(f"{TABLE.to_csv(index=False)}{row},{TEXTS[2]}\n"))


@pytest.mark.parametrize(
    ("row", "fault"),
    [("a,1,u,PER", "no BIO tag"), ("a,0,u,O", "second tag"), ("a,,u,O", "no position")],
)
def test_a_bad_tag_is_named(row, fault):
    with pytest.raises(cp.InputError, match=f"Row 3 .*{fault}"):
        cp.read_spans(io.StringIO(f"item,position,worker,label\na,0,u,B-x\n{row}\n"))


def test_overlaps_spaces_and_doubles_are_mended_as_asked():
    more = [(1, "al", 14, 18, "ORG"), (1, "bo", 9, 14, "LOC"), (2, "bo", 7, 8, "LOC")]
    table = pd.DataFrame(ROWS + more, columns=COLUMNS)
    with pytest.warns(cp.DataWarning, match="longer one|twice|spaces"):
        assert rows_of(cp.read_spans(table, documents=TEXTS, overlaps="longest")) == ROWS
    with pytest.warns(cp.DataWarning, match="spaces"):
        only = cp.read_spans(table, documents=TEXTS, types=["ORG"])
    assert (len(only.to_frame()), len(only.to_frame().dropna())) == (5, 1)


def test_several_columns_name_an_item_and_others_ride_along():
    table = TABLE.assign(book="b", year=TABLE["item"] + 2000)
    gold = pd.DataFrame({"book": ["b"], "item": [2], "start": [0], "end": [7], "label": ["PER"]})
    fit = cp.fit(cp.read_spans(table, item=["book", "item"], keep=["year"], gold=gold))
    assert fit.to_frame().loc[[("b", 2)], ["text", "year"]].to_numpy().tolist() == [
        ["Nothing", 2002]
    ]
    assert cp.review(fit).index.names == ["book", "item"]
    assert (
        cp.metrics.score(cp.fit(cp.read_spans(table, item=["book", "item"])), gold)["recall"] == 0
    )


def test_own_headings_several_tables_and_coded_types():
    table = TABLE.assign(label=TABLE["label"].map({"PER": 1, "LOC": 2}))
    own = table.rename(columns={"start": "from", "label": "kind"})
    fit = cp.fit(cp.read_spans([own[:3], own[3:]], start="from", label="kind"))
    assert fit.to_frame()["label"].dtype == int
    for new in (own, table):
        assert fit.predict(new).equals(fit.to_frame())
    with pytest.raises(cp.InputError, match="empty"):
        cp.read_spans(table[:0])


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("a.csv", index=False)
    as_tags(TABLE, 20).to_csv("tags.csv", index=False)
    for command in [
        "fit a.csv --out fit.csv --save fit.nc --workers workers.csv",
        "predict fit.nc a.csv --out new.csv",
        "fit tags.csv --abstain O --out rules.csv",
        "review a.csv --spans --out review.csv",
        "agreement a.csv --out agreement.csv",
        "report fit.nc --load --out report.html",
        "inspect tags.csv",
    ]:
        assert not main(command.split())
    assert [*pd.read_csv("fit.csv")] == ["item", "start", "end", "label", "probability", "text"]
    assert pd.read_csv("new.csv").equals(pd.read_csv("fit.csv"))
    assert pd.read_csv("rules.csv")["end"].tolist() == [5, 18, 12]


@pytest.mark.parametrize("start", [0, 1_700_000_000, "2024-01-01 10:00"])
def test_a_start_and_an_end_beside_single_labels_are_no_spans(start):
    answers = pd.DataFrame({"item": [*"aabb"], "worker": [*"xyxy"], "label": [*"ppqq"]})
    answers = answers.assign(start=start, end=start)
    assert task_of(answers) == "single-label"
    assert task_of(answers.assign(item="a")) == ("single-label" if start else "span")
