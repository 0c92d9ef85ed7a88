"""Files in the shapes that real ones have give their rows, or an error whose advice does."""

import io
import re
import shlex

import pandas as pd
import pytest
from helpers import ROOT
from saving import saved

import crowdppl as cp
from crowdppl.cli.inputs import read_data
from crowdppl.cli.parser import build_parser
from crowdppl.data.names import spelling

FILES = ROOT / "tests" / "files"
NEED_NOTHING = """appen_full.csv doccano.zip gold_only_tag.json keyed_joined_lists.json
    keyed_worker_map.json label_studio_csv.csv label_studio_csv_multi.csv
    label_studio_email_only.json label_studio_min.json label_studio_per_item.json
    label_studio_reviews.json list_cells_as_label.csv mturk_radio.csv mturk_radio_group.csv
    mturk_radio_on.csv mturk_reject_column.csv mturk_task_answers.csv
    mturk_task_answers_two_fields.csv mturk_two_items_a_hit.csv potato.tsv
    prodigy_choice_spans.jsonl qualtrics.csv toloka_array.tsv zooniverse.csv"""
NEED_OPTIONS = {
    "constant_task.csv": "--item subject_ids --worker user_name",
    "file_per_worker_r*.csv": "--worker file --question shape",
    "google_forms.csv": "--wide --worker Timestamp",
    "label_list.jsonl": "--label meta.labels",
    "no_header_long.tsv": "--no-header --item 2 --worker 1 --label 3",
    "no_header_named_items.tsv": "--no-header --wide --map=-1=",
    "no_header_wide.csv": "--no-header --wide",
    "two_column_item.csv": "--item chat,turn",
    "wide_reference_column.csv": "--wide A,B,C,D",
    "wide_side_numbers.csv": "--wide 'Quality 1,Quality 2,Quality 3'",
    "workers_in_rows.csv": "--wide --worker rater",
}
OPTIONS = dict.fromkeys(NEED_NOTHING.split(), "") | NEED_OPTIONS
ALSO_RIGHT = [
    ("appen_full.csv", "--label label"),
    ("doccano.zip", "--worker file --item id"),
    ("keyed_joined_lists.json", "--worker annotators --label annotations"),
    ("keyed_worker_map.json", "--label annotations"),
    ("keyed_worker_map.json", "--worker annotators --label annotations"),
    ("label_list.jsonl", "--item uid --label meta.labels"),
    ("label_studio_csv.csv", "--item id --label colour"),
    ("label_studio_min.json", "--question colour"),
    ("list_cells_as_label.csv", "--item _unit_id --tag fibres"),
    ("mturk_radio.csv", "--question shape"),
    ("mturk_task_answers.csv", "--label Answer.taskAnswers"),
    ("mturk_task_answers_two_fields.csv", "--question colour"),
    ("mturk_two_items_a_hit.csv", "--question colour --item Input.tile"),
    ("no_header_wide.csv", "--no-header"),
    ("potato.tsv", "--item instance_id --worker user --question colour"),
    ("qualtrics.csv", "--wide Q1,Q2,Q3,Q4 --worker ResponseId"),
    ("qualtrics.csv", "--wide --worker ResponseId"),
    ("workers_in_rows.csv", "--wide"),
    ("zooniverse.csv", "--item subject_ids --worker user_name --question T0"),
    ("zooniverse.csv", "--item subject_ids --worker user_name --label annotations"),
]
# What a user might try first.
MISTAKES = [(name, "") for name in NEED_OPTIONS] + [
    ("constant_task.csv", "--worker user_name"),
    ("google_forms.csv", "--wide"),
    ("label_studio_csv_multi.csv", "--label colour"),
    ("list_cells_as_label.csv", "--item _unit_id --label fibres"),
    ("no_header_long.tsv", "--item 201 --worker WK0X --label 0"),
    ("no_header_long.tsv", "--no-header"),
    ("no_header_named_items.tsv", "--wide"),
    ("no_header_wide.csv", "--wide"),
    ("toloka_array.tsv", "--label colours"),
    ("two_column_item.csv", "--item chat"),
    ("two_column_item.csv", "--item turn"),
    ("wide_side_numbers.csv", "--wide"),
    ("workers_in_rows.csv", "--worker rater"),
]


def read(paths, options=""):
    arguments = ["inspect", *map(str, paths), *shlex.split(options)]
    return read_data(build_parser().parse_args(arguments))


def text_frame(path):
    separator = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, dtype=str, keep_default_na=False, sep=separator)


def plain(table, name):
    """Sorted rows of item, worker and label or ticked tag."""
    if "value" in table:
        table = table[table["value"].astype(int) == 1].drop(columns="value")
    rows = [(spelling(row[:-2]), *map(spelling, row[-2:])) for row in table.itertuples(index=False)]
    if name.startswith("label_list"):
        return sorted((item, label) for item, _, label in rows)
    if name.startswith(("no_header_named", "no_header_wide")):  # whose columns count from 1
        workers = sorted({worker for _, worker, _ in rows})
        return sorted((item, workers.index(worker), label) for item, worker, label in rows)
    return sorted(rows)


def assert_right(data, name):
    stem = name.partition(".")[0].removesuffix("_r*")
    assert plain(data.to_frame(), name) == plain(text_frame(FILES / f"{stem}.expected.csv"), name)


@pytest.mark.parametrize(("name", "options"), [*OPTIONS.items(), *ALSO_RIGHT])
def test_a_shape_gives_its_rows(name, options):
    assert_right(read(sorted(FILES.glob(name)), options), name)


@pytest.mark.parametrize(("name", "options"), MISTAKES)
def test_the_advice_of_an_error_leads_to_the_right_rows(name, options):
    paths, errors = sorted(FILES.glob(name)), []
    for _ in range(3):
        try:
            data = read(paths, options)
            break
        except cp.InputError as error:
            errors.append(str(error))
            options += " " + re.search(r"\((--.*?)\)[.,]", str(error))[1]
            options = re.sub(r"--item \w+ (?=.*--item)", "", options)
    assert errors
    assert_right(data, name)


@pytest.mark.parametrize("path", sorted(FILES.glob("*spans*.json*")), ids=lambda x: x.stem)
def test_spans_are_refused_as_such(path):
    if path.name not in OPTIONS:
        for reader in (cp.fit, cp.read, cp.read_tags, cp.read_questions):
            with pytest.raises(cp.InputError, match="spans"):
                reader(path)


TABLES = [name for name in OPTIONS if name.endswith("sv") and not re.match(r"no_h|.*\*", name)]


@pytest.mark.parametrize("name", TABLES)
def test_a_shape_as_people_and_spreadsheets_save_it(tmp_path, name):
    frame = text_frame(FILES / name)
    text = frame.to_csv(index=False, sep=";", lineterminator="\r\n")
    blank = ";" * (frame.shape[1] - 1)
    (tmp_path / "german.csv").write_bytes(f"Export{blank}\r\n{text}{blank}\r\n".encode("utf-8-sig"))
    frame.to_csv(tmp_path / "unicode.txt", index=False, sep="\t", encoding="utf-16")
    saved(
        frame.map(lambda x: {"true": True, "false": False, "": None}.get(x, x)),
        tmp_path / "book.xlsx",
    )
    saved(frame, tmp_path / "records.jsonl")
    for path in tmp_path.iterdir():
        assert_right(read([path], OPTIONS[name]), name)


@pytest.mark.parametrize("name", [x for x in TABLES if not OPTIONS[x]])
def test_an_export_as_pandas_reads_it(name):
    frame = pd.read_csv(FILES / name, sep="\t" if name.endswith("tsv") else ",")
    assert_right(cp.fit(frame, "majority-vote").data, name)


@pytest.mark.parametrize("name", [x for x in OPTIONS if x.startswith("no_header")])
def test_a_table_without_a_header_in_a_workbook(tmp_path, name):
    frame = pd.read_csv(FILES / name, header=None, sep="\t" if name.endswith("tsv") else ",")
    frame.to_excel(path := tmp_path / "book.xlsx", header=False, index=False)
    assert_right(read([path], OPTIONS[name]), name)
    with pytest.raises(cp.InputError, match="looks like data"):
        read([path])


@pytest.mark.parametrize("name", [x for x in OPTIONS if x.startswith("no_header")])
def test_a_table_without_a_header_below_a_title(tmp_path, name):
    (tmp_path / name).write_text(f"Batch 4\n\n{(FILES / name).read_text()}")
    assert_right(read([tmp_path / name], OPTIONS[name]), name)


@pytest.mark.parametrize("name", ["appen_full.csv", "mturk_task_answers.csv", "zooniverse.csv"])
def test_an_export_with_tidied_headings(name):
    frame = text_frame(FILES / name).rename(columns=lambda x: x.strip("_").upper())
    assert_right(cp.read(frame), name)


def test_control_answers_are_gold():
    appen = cp.read(FILES / "appen_full.csv")
    assert dict(
        zip(appen.items[appen.has_gold], appen.classes[appen.gold[appen.has_gold]], strict=True)
    ) == {"901": "red"}
    assert appen.notes == ("Dropped 4 answers that Appen marks 'tainted'.",)
    tags = cp.read_tags(FILES / "gold_only_tag.json")
    known = text_frame(FILES / "gold_only_tag.gold.csv").pivot(index="item", columns="tag")
    assert tags.tags.tolist() == known["value"].columns.tolist()
    assert tags.gold[tags.has_gold].tolist() == known.astype(int).to_numpy().tolist()


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1251", ["кот", "пёс"]), ("shift-jis", ["猫", "犬"])]
)
def test_an_encoding_serves_the_answers_and_their_gold(encoding, words):
    text = f"item,worker,label\n1,a,{words[0]}\n2,a,{words[1]}\n".encode(encoding)
    for gold in (encoding, "utf-8"):
        known = io.BytesIO(f"item,gold\n1,{words[1]}\n".encode(gold))
        data = cp.read(io.BytesIO(text), encoding=encoding, gold=known)
        assert data.to_frame()["label"].tolist() == words
        assert data.classes[data.gold[0]] == words[1]
    for wrong in ("ascii", "no-such"):
        with pytest.raises(cp.InputError, match=f"as '{wrong}'"):
            cp.read(io.BytesIO(text), encoding=wrong)


@pytest.mark.parametrize("name", [x for x in OPTIONS if "tag" not in x])
def test_a_fit_reads_its_own_shape_again_and_a_plain_table_too(name):
    paths = sorted(FILES.glob(name))
    fit = cp.fit(read(paths, OPTIONS[name]), "majority-vote")
    assert_right(fit.apply_to(paths)[0], name)
    assert_right(fit.apply_to(io.StringIO(fit.data.to_frame().to_csv(index=False)))[0], name)


def test_a_frames_columns_may_be_numbered_from_0():
    frame = pd.read_csv(FILES / "no_header_long.tsv", sep="\t", header=None)
    assert_right(cp.read(frame, worker=0, item=1, label=2), "no_header_long")
    survey = pd.DataFrame([["v", "x", "y"], ["w", "x", "x"]])
    assert cp.read(survey, wide=True, worker=0).workers.tolist() == ["v", "w"]
