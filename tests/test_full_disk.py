"""A full disk gives one line and a failing status, and leaves every file as it was."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from helpers import simulated

from crowdppl.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and RLIMIT_FSIZE")
ROOM = 1000  # bytes
TABLES = ("csv", "tsv", "csv.gz", "xlsx", "parquet", "json", "jsonl")


@contextmanager
def little_room(room=ROOM):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "answers.csv"
    simulated([0.8] * 3, items=1000)[0].to_csv(path, index=False)
    return [str(path), "--model", "majority-vote"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("command", "option", "suffix"),
    [*(("fit", "--out", x) for x in TABLES), ("fit", "--save", "nc"), ("report", "--out", "html")],
)
def test_a_file_that_does_not_fit_is_left_as_it_was(capsys, job, tmp_path, command, option, suffix):
    path = tmp_path / f"result.{suffix}"
    assert main([command, *job, option, str(path)]) == 0  # which also fills the compile cache
    capsys.readouterr()
    path.write_text("before")
    with little_room():
        status = main([command, *job, option, str(path)])
    assert status == 2
    assert capsys.readouterr() == ("", f"crowdppl: Cannot write {path}: File too large.\n")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["before"]


@pytest.mark.parametrize("option", ["--out", "--save", "--workers"])
def test_a_full_device_is_named(capsys, job, option):
    assert main(["fit", *job, option, "/dev/full"]) == 2
    assert capsys.readouterr().err == "crowdppl: Cannot write /dev/full: No space left on device.\n"


@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [("fit", "1"), pytest.param("fit", "", marks=pytest.mark.slow), ("--help", "1")],
)
def test_standard_output_that_fills_up_fails(job, tmp_path, arguments, unbuffered):
    workers = tmp_path / "workers.csv"
    command = [sys.executable, "-m", "crowdppl", arguments, *job, "--workers", workers]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with (tmp_path / "out").open("wb") as out, little_room(300):
        run = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, env=environment)
    assert run.returncode == 2
    assert run.stderr == b"crowdppl: Cannot write to standard output: File too large.\n"
    assert not workers.exists()
