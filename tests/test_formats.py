"""Every format gives the same answers, from a file, a pipe or several files."""

import gzip
import io
import json
import sys

import pandas as pd
import polars as pl
import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st
from saving import SUFFIXES, rows_of, saved, typed, workbook

import crowdppl as cp
from crowdppl.io.formats import streams
from crowdppl.io.readers.any_kind import read_any

ROWS = [("007", "José", "NA"), ("007", "None", "None"), ("7", "José", "None"), ("1e3", "x", "NA")]
HEADER = ("item", "worker", "label")
names = st.sampled_from(["007", "7", "NA", "a,b", 'say "x"', "中文", "a;b\tc", "two\nlines", "{}"])


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=8), st.sampled_from(SUFFIXES))
def test_any_format_round_trips(tmp_path_factory, rows, suffix):
    path = saved(table(rows), tmp_path_factory.mktemp("rows") / f"labels.{suffix}")
    assert rows_of(cp.read(path, unknown="keep")) == sorted(rows)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_pipe_is_read_once_and_told_by_its_content(tmp_path, monkeypatch, suffix):
    content = saved(table(ROWS), tmp_path / f"labels.{suffix}").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert rows_of(read_any("-")) == sorted(ROWS)


@given(content=st.binary(max_size=30), at=st.integers(0, 400), suffix=st.sampled_from(SUFFIXES))
def test_a_damaged_file_never_crashes(tmp_path_factory, content, at, suffix):
    whole = saved(table(ROWS), tmp_path_factory.mktemp("rows") / f"x.{suffix}").read_bytes()
    for damaged in (whole[:at], whole[:at] + content + whole[at + len(content) :]):
        try:
            assert read_any(io.BytesIO(damaged)).n_answers > 0
        except cp.InputError as error:
            assert str(error)


def test_polars_frames_keep_their_types():
    frame = pl.DataFrame({"Task ID": [2**60, 1, 1], "rater": [*"aab"], "answer": [1, None, 0]})
    for source in (frame, frame.lazy(), frame.cast({"rater": pl.Categorical})):
        assert rows_of(cp.read(source)) == [(1, "b", 0), (2**60, "a", 1)]
    gold = pl.DataFrame({"item": [1], "label": [1]})
    assert cp.read(frame, gold=gold).gold.tolist() == [1, -1]


@pytest.mark.parametrize(
    "text",
    [
        "Task ID,Annotator,ANSWER\na,w,x",
        "item_id,judge,verdict,seconds\na,w,x,3",
        "question,worker,answer\na,w,x",
        "id,model,output\na,w,x",
        "task,item,rater,answer,label\nsentiment,a,w,long text,x",
        'item, worker, label\n"a", "w", "x"',
        "item,worker,label\na,w,x,,\n",
        "item,worker,label,comment\na,w,x\n",
        '{"data": [{"item": "a", "worker": "w", "label": ["x"]}]}',
        '{"item": {"0": "a"}, "worker": {"0": "w"}, "label": {"0": "x"}}',
        '{"item": " a", "worker": {"id": "w"}, "label": "x", "text": "\\ud83d"}',
        "item,worker,label\na,w,x\n\ufeffitem,worker,label\n",
        '{"item": ["a"], "worker": ["w"], "label": ["x"], "text": ["' + '[\\"' * 200 + '"]}',
        "[draft] batch 4\nitem,worker,label\na,w,x",
    ],
)
def test_usual_headings_and_shapes(text):
    assert rows_of(cp.read(io.StringIO(text))) == [("a", "w", "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n,,,\n", "no header"),
        ("item,rater,judge,label\na,b,c,d", "'rater', 'judge' could be the worker.*--worker"),
        ("id,photo,worker,label\n1,a,b,c", "No column 'item'.*'photo'.*--item"),
        ("item,worker,label\na,w,x\nb,w,y\nc,w", "Row 4 .* 2 cells"),
        ('{"item": 1, "worker": 2, "label": 3}\n{"item": 1, "wor', "line 2.*cut off"),
        ('{"item": 1, "worker": 2, "label": 3}\n7', "Record 2 .* not an object"),
        ('{"item": 1, "worker": 2, "label": [3, 4]}', "several choices.*read_tags"),
        ('{"item": ' + "[" * 101 + "]" * 101 + "}", "100 levels"),
        ("item,worker,question,label\na,w,tone,x\na,w,facts,y", "'facts', 'tone'.*--question"),
    ],
)
def test_an_unclear_table_gets_its_cause(text, message):
    with pytest.raises(cp.InputError, match=message):
        cp.read(io.StringIO(text))


def test_a_question_is_picked_from_a_long_table():
    text = "item,worker,question,label\na,w,tone,x\na,w,facts,y"
    assert rows_of(cp.read(io.StringIO(text), question="Facts")) == [("a", "w", "y")]


def test_a_workbook_with_titles_numbers_and_sheets(tmp_path):
    answers = [["Batch 4"], [], [None, *HEADER], [None, 7, "w", 1.0], [], [None, "007", "w", 2]]
    gold = [["item", "label"], [7, 2]]
    path = workbook(tmp_path / "job.xlsx", Notes=[["by hand"]], Answers=answers, Gold=gold)
    data = cp.read(path, gold=f"{path}#Gold")
    assert rows_of(data) == [("007", "w", "2"), ("7", "w", "1")]
    assert data.gold.tolist() == [-1, 1]
    workbook(path, Monday=answers, Tuesday=[HEADER, ["b", "v", 1]])
    with pytest.raises(cp.InputError, match=r"'Monday', 'Tuesday'.*job\.xlsx#Monday"):
        cp.read(path)
    assert cp.read([f"{path}#Monday", f"{path}#Tuesday"]).n_answers == 3


def test_the_limit_is_on_what_a_file_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_BYTES", 20_000)
    frame = table([("a" * 50, "w", "x")] * 500)
    for suffix in ("csv.gz", "csv.xz", "xlsx"):
        path = saved(frame, tmp_path / f"large.{suffix}")
        assert path.stat().st_size < 20_000
        with pytest.raises(cp.InputError, match="the limit"):
            cp.read(path)


def test_several_files_in_different_formats_are_one(tmp_path):
    first = saved(table([(1, "w", 0), (2, "w", 1)]), tmp_path / "monday.parquet")
    second = typed(tmp_path, "photo;rater;answer\n2;w;0.0\n3;v;1\n")
    third = tmp_path / "more"
    third.write_bytes(gzip.compress(json.dumps({"1": {"v": 1}}).encode()))
    data = cp.read([first, second, third], item="photo", repeats="last")
    assert rows_of(data) == [("1", "v", "1"), ("1", "w", "0"), ("2", "w", "0"), ("3", "v", "1")]
    with pytest.raises(cp.InputError, match="No column 'foto'"):
        cp.read([first, second], item="foto")
    with pytest.raises(cp.InputError, match=r"Row 2 of .*bad\.csv has a label but no worker"):
        cp.read([first, typed(tmp_path, "item,worker,label\n1,,0\n", "bad.csv")])


def test_several_files_of_tags(tmp_path):
    lists = pd.DataFrame({"item": [1, 2], "worker": "w", "tags": [["a", "b"], []]})
    parts = [saved(lists, tmp_path / "a.parquet"), typed(tmp_path, "task,rater,labels\n1,v,b|c\n")]
    assert read_any(parts).label.tolist() == [[0, 1, 1], [1, 1, 0], [0, 0, 0]]
    with pytest.raises(cp.InputError, match="different ways"):
        cp.read_tags([parts[0], typed(tmp_path, "item,worker,a,b\n1,v,0,1\n")])


@pytest.mark.parametrize("label", ["±", "→", "\u22122"])
def test_a_lone_symbol_in_utf8_is_not_taken_for_another_encoding(label):
    assert cp.read(io.StringIO(f"item,worker,label\na,w,{label}\n")).classes.tolist() == [label]


def test_an_accent_stored_in_two_ways_is_one_name():
    data = cp.read(table([(0, "José", "x"), (1, "Jose\u0301", "y")]))
    assert data.workers.tolist() == ["José"]
