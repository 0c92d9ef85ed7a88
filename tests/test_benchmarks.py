"""The command that rewrites the benchmarks' tables, and the clocks of the speed studies."""

import re

import numpy as np
import pandas as pd
import pytest
import run
from speed import timing
from studies.speed.kinds import jobs

PAGE = "a\n<!-- study x/y -->\nold\n<!-- end -->\nb\n<!-- study x/yz -->\n<!-- end -->\n"


def test_every_study_has_one_table_on_the_page():
    page = run.PAGE.read_text("utf-8")
    assert sorted(re.findall(r"<!-- study (\S+) -->", page)) == run.names()
    for name in run.names():
        run.place(page, name)
        assert callable(run.load(name).study)


def test_a_table_has_its_index_and_each_columns_format():
    table = pd.DataFrame({"n": [3, 4], "x": [-1e-9, np.nan], "share": [0.5, 1]}, ["a", "b"])
    assert run.markdown(table.rename_axis("Set"), {"share": ".0%"}).splitlines() == [
        "| Set | n | x | share |",
        "|---|---|---|---|",
        "| a | 3 | 0.000 | 50% |",
        "| b | 4 |  | 100% |",
    ]


def test_a_study_rewrites_its_own_table_alone():
    assert run.rewritten(PAGE, "x/y", "new") == PAGE.replace("old", "new")


@pytest.mark.parametrize("page", ["", PAGE.replace("<!-- end -->", "", 1)])
def test_a_study_without_its_markers_is_refused(page):
    with pytest.raises(SystemExit, match="needs the lines"):
        run.rewritten(page, "x/y", "new")


def test_the_low_end_sets_their_best_run_against_our_worst():
    theirs, ours = ([{"cold": x} for x in runs] for runs in ([6, 12, 30], [1, 1, 4]))
    assert timing.times_faster(theirs, ours) == "12 (1.5)"


def test_a_cold_process_has_its_own_source_and_no_compiled_code(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "crowdppl.py").write_text("version = 'old'")
    code = """
import crowdppl, json, os
cached = os.listdir(os.environ["XDG_CACHE_HOME"]) + [x for x in os.environ if x.startswith("JAX_")]
print(json.dumps({"version": crowdppl.version, "cached": cached}))
"""
    found = timing.run(timing.Script(code, tmp_path / "old"), tmp_path)
    assert (found["version"], found["cached"]) == ("old", [])


def test_the_last_line_of_every_timed_script_is_a_whole_call():
    for job in jobs():
        for code in (job.ours, job.peer):
            compile(code.strip().rpartition("\n")[2], job.name, "exec")
