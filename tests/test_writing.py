import gzip
import io
import json
import os
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT, table
from hypothesis import given
from hypothesis import strategies as st
from saving import rows_of, saved, typed

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.io import writing
from crowdppl.io.writing import write

TEXTS = ["=1+1", "{=A1}", "@x", "007", "1e3", "http://a.example", "<r><t>x</t></r>", "中文", "a;=1"]
WRITTEN = ["csv", "tsv", "XLSX", "parquet", "jsonl", "json", "csv.gz", "jsonl.gz", "xlsx.gz"]
names = st.sampled_from(["007", "7", "NA", "a,b", 'say "x"', "中文", "a;b\tc", "two\nlines", "-1"])


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=8), st.sampled_from(WRITTEN))
def test_what_is_written_reads_back(tmp_path_factory, rows, suffix):
    path = tmp_path_factory.mktemp("out") / f"out.{suffix}"
    write(table(rows), path)
    assert rows_of(cp.read(path, unknown="keep")) == sorted(rows)


def test_other_programs_find_text_as_text_and_numbers_as_numbers(tmp_path):
    frame = pd.DataFrame({"=p": 0.25, "big": 2**60, "gap": np.nan}, pd.Index(TEXTS, name="item"))
    for name in ("a.xlsx", "a.parquet", "a.jsonl.gz", "a.csv"):
        write(frame, tmp_path / name)
    header, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.iter_rows()
    assert {cell.data_type for cell in (*header, *(row[0] for row in rows))} == {"s"}
    assert [[x.value for x in row] for row in rows] == [[x, 0.25, str(2**60), None] for x in TEXTS]
    expected = [{"item": text, "=p": 0.25, "big": 2**60, "gap": None} for text in TEXTS]
    assert pl.read_parquet(tmp_path / "a.parquet").to_dicts() == expected
    content = gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes())
    assert list(map(json.loads, content.splitlines())) == expected
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert (lines[0], lines[1][:7], lines[-1][:6]) == ("item,'=p,big,gap", '"\'=1+1"', '"a;=1"')


@pytest.mark.parametrize(
    ("frame", "name", "message"),
    [
        (pd.DataFrame({"x": np.zeros(2**20)}), "a.xlsx", "1,048,575 rows"),
        (pd.DataFrame(np.zeros((1, 16_385))), "a.xlsx", "16,384 columns"),
        (pd.DataFrame({"x": ["a" * 40_000]}), "a.xlsx", "32,767 characters"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "a.jsonl", "Two columns"),
        (pd.DataFrame({"x": [1]}), "a.xls", r"\.xlsx"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, frame, name, message):
    path = typed(tmp_path, "earlier", name)
    with pytest.raises(cp.InputError, match=message):
        write(frame, path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]


def test_an_interruption_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(writing.arrow_csv, "write_csv", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(table([(1, 2, 3)]), typed(tmp_path, "earlier"))
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]


def fit(*arguments):
    return main(["fit", *map(str, arguments), "--model", "majority-vote"])


def test_the_command_takes_an_export_from_a_pipe(capfd, monkeypatch):
    content = gzip.compress((ROOT / "tests" / "exports" / "label_studio_multi.json").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert fit("-") == 0
    assert capfd.readouterr().out.startswith('"item","tags","p_007",')


def test_the_command_resolves_labels(capfd, tmp_path):
    path = typed(tmp_path, "photo,ann,bob\n1,yes,y=1\n2,no,ERROR 429\n3,no,skip\n")
    options = "--wide", "--classes", "no,yes", "--map", "y=1=yes", "--map", "skip="
    assert fit(path, *options) == 2
    assert fit(path, *options, "--unknown", "drop") == 0
    assert capfd.readouterr().out.splitlines()[1:] == ["1,yes,1,0,1", "2,no,1,1,0", "3,no,1,1,0"]


def test_a_job_that_grows(tmp_path):
    monday = saved(table([(1, "v", "cat"), (2, "v", "dog")]), tmp_path / "monday.parquet")
    tuesday = typed(tmp_path, "task,rater,answer\n1,w,dog\n1,x,dog\n2,w,dog\n3,w,cat\n")
    model, changes = tmp_path / "fit.nc", tmp_path / "changes.xlsx"
    assert fit(monday, "--save", model) == 0
    assert fit(monday, tuesday, "--init", model, "--save", model, "--changes", changes) == 0
    assert pd.read_excel(changes, engine="openpyxl").iloc[:, :3].to_numpy().tolist() == [
        [1, "cat", "dog"]
    ]
    assert cp.load(model).labels.to_dict() == {"1": "dog", "2": "dog", "3": "cat"}

    os.link(tuesday, tmp_path / "alias.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for clash in (
        ["--init", model, "--out", model],
        ["--init", model, "--save", model, "--workers", model],
        ["--out", tuesday],
        ["--out", tmp_path / "alias.csv"],
        ["--gold", f"{changes}#Sheet1", "--out", changes],
    ):
        assert fit(monday, tuesday, *clash) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_names_that_were_escaped_read_back_as_gold(tmp_path):
    labels = pd.Series(
        ["+A", "-B", "'x"], pd.Index(["=1+1", "@a", "'b"], name="item"), name="label"
    )
    cp.write(labels, tmp_path / "gold.csv")
    answers = labels.reset_index().assign(worker="w")
    data = cp.read(answers, gold=tmp_path / "gold.csv")
    assert dict(zip(data.items, data.classes[data.gold], strict=True)) == labels.to_dict()
    assert data.notes == ()
