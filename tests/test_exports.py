import io
import json

import pandas as pd
import pytest
from helpers import ROOT
from saving import rows_of, saved, typed

import crowdppl as cp
from crowdppl.io.readers.any_kind import read_any

EXPORTS = ROOT / "tests" / "exports"
SAMPLES = ["mturk.csv", "toloka.tsv", "label_studio.json", "label_studio_multi.json"]
SAMPLES += ["prodigy.jsonl", "peerannot.json", "wide.csv"]


def text_frame(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def expected(name):
    return sorted(text_frame(EXPORTS / f"{name}.expected.csv").itertuples(index=False, name=None))


def lines(records):
    return io.StringIO("\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_its_rows_and_its_gold(name):
    path = EXPORTS / name
    data = read_any(io.BytesIO(path.read_bytes()))
    assert [tuple(map(str, row)) for row in rows_of(data)] == expected(path.stem)
    gold = path.with_suffix(".gold.csv")
    known = dict(text_frame(gold).to_numpy()) if gold.exists() else {}
    assert set(data.items[data.has_gold]) == set(known)
    assert all(data.classes[data.gold[data.items.get_loc(x)]] == known[x] for x in known)


def test_what_is_dropped_is_counted_and_no_item_vanishes():
    assert cp.read(EXPORTS / "mturk.csv").notes == (
        "Dropped 1 answer that MTurk marks 'rejected'.",
        "Dropped 1 row with a missing label.",
    )
    assert "2" in cp.read(EXPORTS / "peerannot.json").items
    assert "unseen" in cp.read(EXPORTS / "wide.csv").items
    text = "HITId,WorkerId,AssignmentStatus,Answer.x\na,w,Approved,1\nb,v,Rejected,0\n"
    data = cp.read(io.StringIO(text))
    assert (data.items.tolist(), data.workers.tolist()) == (["a", "b"], ["w"])


@pytest.mark.parametrize(("name", "separator"), [("mturk.csv", ","), ("toloka.tsv", "\t")])
def test_an_export_as_a_frame_or_a_workbook(tmp_path, name, separator):
    frame, data = text_frame(EXPORTS / name, sep=separator), cp.read(EXPORTS / name)
    assert cp.read(pd.concat([frame[:5], frame[5:].reset_index(drop=True)])).same_answers(data)
    assert cp.read(saved(frame, tmp_path / "batch.xlsx")).same_answers(data)


def test_other_columns_of_an_export_can_be_used(tmp_path):
    gold = typed(tmp_path, "Input.parcel_id,damage\n007,None\n")
    options = {"item": "Input.parcel_id", "covariates": ["WorkTimeInSeconds"], "gold": gold}
    data = cp.read(EXPORTS / "mturk.csv", **options)
    assert data.items[data.has_gold].tolist() == ["007"]
    assert data.covariates["WorkTimeInSeconds"][0] == 11
    assert "007" in cp.read(EXPORTS / "label_studio.json", item="data.ref").items


def test_given_gold_overrules_control_answers():
    data = cp.read(EXPORTS / "toloka.tsv", gold={"007": "food", "7": "film"})
    known = dict(
        zip(data.items[data.has_gold], data.classes[data.gold[data.has_gold]], strict=True)
    )
    assert known == {"007": "food", "7": "film", "café crème": "food"}


def task(number, *annotations):
    def result(name, choices):
        return {"from_name": name, "value": {"choices": choices}}

    work = [
        {"completed_by": at, "ground_truth": x.pop("gold", False)}
        | {"result": [result(*answer) for answer in x.items()]}
        for at, x in enumerate(annotations)
    ]
    return {"id": number, "data": {}, "annotations": work}


def choice(options, chosen, **more):
    keys = {"_input_hash": 1, "_session_id": "0", "answer": "accept", "accept": chosen}
    return keys | {"options": [{"id": name} for name in options]} | more


TWO_QUESTIONS = {
    "mturk": "HITId,WorkerId,Answer.tone,Answer.topic,Answer.comment\n1,0,warm,cats,\n",
    "toloka": "INPUT:a\tOUTPUT:tone\tOUTPUT:topic\tASSIGNMENT:worker_id\n1\twarm\tcats\t0\n",
    "label studio": json.dumps([task(1, {"tone": ["warm"], "topic": ["cats"]})]),
    "prodigy": lines(
        [choice(["warm"], ["warm"], label="tone"), choice(["cats"], ["cats"], label="topic")]
    ).read(),
}


@pytest.mark.parametrize("platform", TWO_QUESTIONS)
def test_several_questions_are_listed_and_one_is_picked(platform):
    with pytest.raises(cp.InputError, match=r"tone', '.*topic'\. Pick one with question="):
        read_any(io.StringIO(TWO_QUESTIONS[platform]))
    with pytest.raises(cp.InputError, match="but not 'tome'"):
        cp.read(io.StringIO(TWO_QUESTIONS[platform]), question="tome")
    data = cp.read(io.StringIO(TWO_QUESTIONS[platform]), question="topic")
    assert (rows_of(data), data.notes) == ([("1", "0", "cats")], ())


@pytest.mark.parametrize(
    "text",
    [
        'HITId,WorkerId,Answer.x\n1,0,"a|b, c"\n1,1,\n1,2,"b, c"\n',
        'INPUT:q\tOUTPUT:x\tASSIGNMENT:worker_id\n1\t["a","b, c"]\t0\n1\t[]\t1\n1\t["b, c"]\t2\n',
        json.dumps([task(1, {"x": ["a", "b, c"]}, {}, {"x": ["b, c"]})]),
        lines(
            choice(["a", "b, c"], chosen, _annotator_id=str(at))
            for at, chosen in enumerate([["a", "b, c"], [], ["b, c"]])
        ).read(),
    ],
)
def test_an_export_of_tags_is_recognised(text):
    data = read_any(io.StringIO(text))
    assert data.tags.tolist() == ["a", "b, c"]
    assert data.label.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_control_answers_of_tags_become_gold():
    tasks = [task(1, {"x": ["a", "b"]}, {"x": ["b"], "gold": True}), task(2, {"x": ["a"]})]
    data = read_any(io.StringIO(json.dumps(tasks)))
    assert (data.gold.tolist(), data.n_answers) == ([[0, 1], [-1, -1]], 2)
    text = (
        "INPUT:l\tINPUT:r\tOUTPUT:a\tOUTPUT:b\tGOLDEN:a\tGOLDEN:b\tASSIGNMENT:worker_id\n"
        "1\t1\ttrue\tfalse\tfalse\ttrue\tw\n1\t2\tfalse\ttrue\t\t\tw\n"
    )
    with pytest.raises(cp.InputError, match="--tags"):
        read_any(io.StringIO(text))
    data = cp.read_tags(io.StringIO(text))
    assert data.items.tolist() == ["1 | 1", "1 | 2"]
    assert (data.label.tolist(), data.gold.tolist()) == ([[1, 0], [0, 1]], [[0, 1], [-1, -1]])


def test_prodigys_buttons_are_the_labels_of_a_binary_task():
    records = [
        {"_input_hash": 1, "_annotator_id": worker, "label": "SPAM", "answer": button}
        for worker, button in zip("abc", ["accept", "reject", "ignore"], strict=True)
    ]
    assert rows_of(read_any(lines(records))) == [("1", "a", "accept"), ("1", "b", "reject")]


def test_label_studios_csv():
    text = "annotation_id,annotator,id,lead_time,sentiment,text\n9,w,1,2.5,warm,Hello\n"
    data = cp.read(io.StringIO(text), item="id", label="sentiment")
    assert rows_of(data) == [("1", "w", "warm")]


def test_an_unknown_status_is_not_guessed():
    with pytest.raises(cp.InputError, match=r"Row 2 .* 'disputed'"):
        cp.read(io.StringIO("HITId,WorkerId,AssignmentStatus,Answer.x\na,w,Disputed,1\n"))


def test_label_studio_projects_that_reuse_an_id_are_not_merged():
    def exports(*shown):
        tasks = [task(1, {"tone": ["warm"]}) | {"data": data} for data in shown]
        return [io.StringIO(json.dumps([one])) for one in tasks]

    assert cp.read(exports({"text": "a"}, {"text": "a", "batch": 2})).n_items == 1
    for other in ({"text": "b"}, {"image": "a"}):
        with pytest.raises(cp.InputError, match=r"different data .* '1'.*'data.text'"):
            cp.read(exports({"text": "a"}, other))
    assert cp.read(exports({"text": "a"}, {"text": "b"}), item="data.text").n_items == 2
    assert cp.read(exports({"text": "a"}, {"text": "b"}), item="id").n_items == 1
