"""The manual's code runs, and saved files of every format open."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import crowdppl as cp
from crowdppl.cli.parser import build_parser
from crowdppl.cli.running import main

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
ARCHITECTURE = ROOT / "docs" / "architecture.md"  # its code edits the package


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def commands(page):
    """The arguments of each line that calls the command, by itself or through uv."""
    lines = re.findall(r"(?:^|uv run )crowdppl (.*)", "".join(blocks(page, "sh")), re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_readmes_first_command_ends_as_it_shows(clone, capsys):
    assert main(commands(README)[0]) == 0
    out, err = capsys.readouterr()
    (shown,) = blocks(README, "text")
    # The confidence may round the other way on another CPU.
    assert re.sub(r"\.\d%", "", err).endswith(re.sub(r"\.\d%", "", shown))
    assert not out and err.count("\n") < 10


@pytest.mark.slow
@pytest.mark.parametrize("arguments", commands(README)[1:], ids=" ".join)
def test_the_readme_does_a_job_of_each_kind(arguments, clone, capsys):
    assert main(arguments) == 0
    out, err = capsys.readouterr()
    written = Path(arguments[-1]).read_text(encoding="utf-8") if "--out" in arguments else out
    assert written.count("\n") > 3
    assert "NOT converged" not in err


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(x, id=x.name, marks=() if x.parent == ROOT else pytest.mark.slow)
        for x in PAGES
        if blocks(x, "python") and x != ARCHITECTURE
    ],
)
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {"__name__": __name__}
    exec("\n".join(blocks(page, "python")), names)
    plt.close("all")
    assert isinstance(names["fit"], cp.Fit)


def test_one_file_and_one_line_add_a_model(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    file, line, use = blocks(ARCHITECTURE, "python")
    for block in (file, line):
        path = block.splitlines()[0].removeprefix("# ")
        with (tmp_path / path).open("a", encoding="utf-8") as source:
            source.write(block)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    printed = subprocess.check_output(
        [sys.executable, "-c", use], cwd=ROOT, env=environment, text=True
    )
    story, accuracy = printed.splitlines()
    assert story.startswith("A worker recognises each class")
    assert float(accuracy) > 0.9


def test_the_commands_parse():
    every = [arguments for page in PAGES for arguments in commands(page)]
    assert every
    for arguments in every:
        assert build_parser().parse_args(arguments).command == arguments[0]


def test_the_zoo_table_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "scripts" / "zoo_table.py"))
    committed = script["PAGE"].read_text(encoding="utf-8")
    assert committed == script["page"](), "Run docs/scripts/zoo_table.py."
    assert all(f"| `{name}`<br>" in committed for name in cp.zoo().index)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "saved").glob("*.nc")), ids=lambda x: x.stem
)
def test_saved_files_open_and_predict_as_they_did(path):
    fit, expected = cp.load(path), pd.read_csv(path.with_suffix(".csv"), index_col=0)
    predicted, others = fit.predict(fit.data.hold_out(gold=True)), ~fit.data.has_gold
    if "calibrated" in repr(fit.model).lower() and fit.model.name != "calibrated-tags":
        # The default is refitted in order to predict, and keeps what it had found.
        if fit.data.features is None:  # with them, an item's own features predict it too well
            np.testing.assert_allclose(fit.probabilities[others], expected[others], atol=1e-4)
        assert np.abs(predicted.to_numpy() - expected.to_numpy()).mean() < 0.08
    else:
        np.testing.assert_allclose(predicted, expected, atol=1e-4)
    if (workers := path.with_suffix(".workers.csv")).exists():
        saved = pd.read_csv(workers, index_col=0)
        # Once a tag, the intervals were drawn at random.
        loosely = 0.015 if fit.data.task == "multi-label" else 1e-5
        np.testing.assert_allclose(fit.workers[saved.columns], saved, atol=loosely)
        np.testing.assert_allclose(fit.workers["accuracy"], saved["accuracy"], atol=1e-5)
    assert fit.probabilities.index.tolist() == expected.index.tolist()
    if fit.data.n_workers:
        assert fit.workers["accuracy_low"].notna().all()
        assert fit.to_arviz().posterior.sizes["worker"] == fit.data.n_workers
