import io
import json
import shutil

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


ANSWERS = [("0", "ann", "cat"), ("0", "bob", "dog"), ("1", "ann", "dog"), ("1", "bob", "dog")]


def by_item():
    return {item: [row[1:] for row in ANSWERS if row[0] == item] for item in "01"}


def argilla(shape, item, own):
    people, said = zip(*own, strict=True)
    if shape == "nested":
        responses = {"pet": [{"value": x, "user_id": who} for who, x in own]}
        responses["where"] = [{"value": [{"start": 0, "end": 2, "label": "x"}], "user_id": "ann"}]
        return {"id": item, "fields": {"text": "t"}, "responses": responses, "_server_id": "s"}
    statuses = ["submitted", "submitted", "draft"]
    if shape == "flat":
        lists = {"": [*said, "cat"], ".users": [*people, "cy"], ".status": statuses}
        columns = {f"pet.responses{end}": cells for end, cells in lists.items()}
        return {"id": item, "status": "pending", "pet.suggestion": "fox"} | columns
    pet = [{"user_id": who, "value": x, "status": "submitted"} for who, x in own]
    pet += [{"user_id": "cy", "value": "cat", "status": "discarded"}]
    return {"text": "t", "pet": pet, "pet-suggestion": "fox", "external_id": item}


@pytest.mark.parametrize("suffix", ["json", "parquet"])
@pytest.mark.parametrize("shape", ["nested", "flat", "first version"])
def test_argilla(tmp_path, shape, suffix):
    records = pd.DataFrame([argilla(shape, *entry) for entry in by_item().items()])
    found = cp.read_questions(saved(records, tmp_path / f"records.{suffix}"))
    assert list(found) == ["pet"]
    assert rows_of(found["pet"]) == ANSWERS


def test_sagemaker(tmp_path):
    def content(label):
        return {"crowd-classifier": {"label": label}}

    request = []
    for item, own in by_item().items():
        (folder := tmp_path / "worker-response" / "iteration-1" / item).mkdir(parents=True)
        answers = [{"workerId": who, "answerContent": content(x)} for who, x in own]
        (folder / "2025-01-01_10-00-00.json").write_text(json.dumps({"answers": answers}))
        work = [
            {"workerId": who, "annotationData": {"content": json.dumps(content(x))}}
            for who, x in own
        ]
        request.append(
            {"datasetObjectId": item, "dataObject": {"content": "t"}, "annotations": work}
        )
    archive = shutil.make_archive(tmp_path / "job", "zip", tmp_path / "worker-response")
    for source in (tmp_path / "worker-response", archive, io.StringIO(json.dumps(request))):
        assert rows_of(read_any(source)) == ANSWERS
    manifest = {"source": "t", "pet": 0, "pet-metadata": {"class-name": "cat", "job-name": "j"}}
    with pytest.raises(cp.InputError, match="worker-response"):
        read_any(lines([manifest] * 2))


def test_potatos_folder_for_each_worker(tmp_path):
    for worker in ("ann", "bob"):
        records = [
            {"id": item, "displayed_text": "t", "label_annotations": {"pet": {label: "0"}}}
            for item, who, label in ANSWERS
            if who == worker
        ]
        (tmp_path / worker).mkdir()
        (tmp_path / worker / "annotated_instances.jsonl").write_text(lines(records).read())
        (tmp_path / worker / "annotation_order.txt").write_text("0\n1\n")
    assert rows_of(read_any(tmp_path)) == ANSWERS


def test_prodigy_without_sessions(tmp_path):
    def records(rows):
        more = [{"_input_hash": item, "_session_id": None} for item, _, _ in rows]
        return lines(choice(["cat", "dog"], [x[2]], **y) for x, y in zip(rows, more, strict=True))

    data = read_any(records(ANSWERS))
    assert (data.n_workers, data.vote_counts().tolist()) == (1, [[1, 1], [0, 2]])
    files = [
        typed(tmp_path, records([x for x in ANSWERS if x[1] == who]).read(), f"{who}.jsonl")
        for who in ("ann", "bob")
    ]
    assert rows_of(read_any(files)) == ANSWERS


def test_appens_ticks_and_questions():
    text = (
        "_unit_id,_id,_worker_id,_ip,pets,size,pets_gold,size_gold,text\n"
        '1,7,a,x,"cat\ndog",big,"cat\nfox","big\nsmall",t\n1,8,b,y,cat,big,"cat\nfox","big\nsmall",t\n'
    )
    pets, size = cp.read_questions(io.StringIO(text)).values()
    assert (pets.tags.tolist(), pets.label.tolist()) == (
        ["cat", "dog", "fox"],
        [[1, 1, 0], [1, 0, 0]],
    )
    assert pets.gold.tolist() == [[1, 0, 1]]
    assert (size.classes.tolist(), size.has_gold.any()) == (["big"], False)


def test_zooniverse_keeps_workflows_apart_and_reads_surveys():
    def row(workflow, who, value, gold=""):
        work = json.dumps([{"task": "T0", "value": value}])
        return {"classification_id": 1, "user_name": who, "workflow_id": workflow} | {
            "gold_standard": gold,
            "annotations": work,
            "subject_ids": "9",
        }

    deer = [{"choice": "DEER", "answers": {"HOWMANY": "1"}}]
    rows = [
        row(1, "a", "yes"),
        row(1, "x", "no", "true"),
        row(2, "a", deer),
        row(3, "a", [{"x": 1, "y": 2}]),
    ]
    with pytest.warns(cp.DataWarning, match="'3:T0'.*regions"):
        found = cp.read_questions(pd.DataFrame(rows))
    assert {name: rows_of(x) for name, x in found.items()} == {
        "1:T0": [("9", "a", "yes")],
        "2:T0": [("9", "a", "DEER")],
    }
    assert found["1:T0"].classes[found["1:T0"].gold].tolist() == ["no"]


def test_label_studios_flat_exports_of_ratings_and_regions():
    def export(*cells):
        keys = {"id": 1, "annotation_id": 1, "lead_time": 1.0, "text": "t"}
        return pd.DataFrame(
            [keys | {"annotator": at, "q": json.dumps(x)} for at, x in enumerate(cells)]
        )

    assert read_any(export([{"rating": 4}], [{"rating": 5}])).classes.tolist() == ["4", "5"]
    with pytest.raises(cp.InputError, match="regions"):
        read_any(export(["red", "blue"], ["red", "red"]))


def test_a_comma_in_one_of_tolokas_classes_makes_no_tags():
    text = "INPUT:a\tOUTPUT:b\tASSIGNMENT:worker_id\n1\tyes, sure\tv\n1\tyes\tw\n2\t1,5\tw\n"
    assert read_any(io.StringIO(text)).classes.tolist() == ["1,5", "yes", "yes, sure"]


def test_one_of_mturks_buttons_or_slots_can_still_be_read():
    files = EXPORTS.with_name("files")
    assert cp.read(files / "mturk_radio.csv", question="shape.oval").classes.tolist() == [
        "false",
        "true",
    ]
    assert cp.read(files / "mturk_two_items_a_hit.csv", question="colour_2").items.tolist() == [
        "H1",
        "H2",
    ]
