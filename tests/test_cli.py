import io
import re
import subprocess
import sys

import pandas as pd
import pytest
from helpers import CASES, ROOT, table

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.cli.parser import build_parser


@pytest.fixture
def path(tmp_path, crowd):
    crowd[0].to_csv(tmp_path / "labels.csv", index=False)
    return tmp_path / "labels.csv"


def run(capfd, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capfd.readouterr()


def test_fit_writes_what_python_gives(capfd, path, tmp_path):
    workers, saved = tmp_path / "workers.csv", tmp_path / "fit.nc"
    status, out, err = run(capfd, "fit", path, "--workers", workers, "--save", saved, "--diagnose")
    assert status == 0
    assert out.startswith("item,label,confidence,p_ant,p_bee,p_cat\n")
    result, fit = pd.read_csv(io.StringIO(out), index_col="item"), cp.fit(cp.read(path))
    assert result["label"].equals(fit.labels)
    assert result["p_bee"].to_numpy() == pytest.approx(
        fit.probabilities["bee"].to_numpy(), abs=1e-7
    )
    assert pd.read_csv(workers)["labels"].tolist() == [150] * 6
    assert cp.load(saved).labels.equals(fit.labels)
    assert "Converged after" in err and "no gold checks them" in err


def test_gold_is_kept_and_scored(capfd, path, crowd, tmp_path):
    crowd[1][:60].rename_axis("item").rename("label").to_csv(tmp_path / "gold.csv")
    _, out, err = run(capfd, "fit", path, "--gold", tmp_path / "gold.csv", "--model", "one-coin")
    assert (pd.read_csv(io.StringIO(out))["confidence"][:60] == 1).all()
    assert "Cross-validated accuracy" in err


def test_a_terminal_gets_a_short_table(capfd, path, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "Not shown: 130 rows" in run(capfd, "fit", path, "--model", "majority-vote")[1]


def test_text_never_becomes_a_formula(capfd, tmp_path):
    rows = [("=1+1", "w", "-1"), ("@x", "w", "+A1"), ('a,"b"', "w", "-1"), ("007", "w", "-1")]
    table(rows).to_csv(tmp_path / "in.csv", index=False)
    out = run(capfd, "fit", tmp_path / "in.csv", "--model", "majority-vote")[1]
    result = pd.read_csv(io.StringIO(out), dtype=str).set_index("item")["label"].to_dict()
    assert result == {"'=1+1": "-1", "'@x": "'+A1", 'a,"b"': "-1", "007": "-1"}


def test_mistakes_are_one_line_and_status_2(capfd, path):
    before = path.read_bytes()
    for arguments in (
        ["fit", "absent.csv"],
        ["fit", path, "--model", "nope"],
        ["fit", path, "--out", path],
        ["fit", path, "--out", path.parent / "absent" / "out.csv"],
        ["fit", path, "--nope"],
        [],
    ):
        status, out, err = run(capfd, *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
    assert path.read_bytes() == before


def test_models_and_compare(capfd, path):
    assert pd.read_csv(io.StringIO(run(capfd, "models")[1]))["name"].tolist() == list(
        cp.zoo().index
    )
    out = run(capfd, "compare", path, "--models", "dawid-skene,one-coin:bp")[1]
    assert pd.read_csv(io.StringIO(out))["name"].tolist() == ["one-coin:bp", "dawid-skene"]


def test_a_fit_reports_repeats_and_loads_nothing_idle():
    command = [sys.executable, "-Ximporttime", "-m", "crowdppl", "fit", CASES / "repeated_rows.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "\ni1,cat," in result.stdout
    assert "\ncrowdppl: Found 2 repeated answers" in result.stderr
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "pandas" in loaded
    assert not loaded & {
        "jax",
        "arviz",
        "matplotlib",
        "sklearn",
        "xarray",
        "scipy.stats",
        "networkx",
    }


def test_help_loads_nothing_heavy():
    script = """
import contextlib, sys
from crowdppl.__main__ import main
for command in ["", *sys.argv[1:]]:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
assert not {"jax", "pandas", "numpy", "pyarrow"} & sys.modules.keys()
"""
    names = re.findall(r"(?m)^    ([\w-]+)", build_parser().format_help())
    run = subprocess.run([sys.executable, "-c", script, *names], capture_output=True, check=True)
    assert run.stdout.count(b"usage: crowdppl") == len(names) + 1 > 10


def test_importing_is_lazy_and_changes_no_setting():
    script = """
import sys, crowdppl as cp, crowdppl.cli
assert not {"jax", "pandas", "numpy"} & sys.modules.keys()
cp.read
assert "jax" not in sys.modules
import jax, matplotlib, numpy
def settings(): return dict(jax.config.values), repr(matplotlib.rcParams), numpy.geterr()
before = settings()
[getattr(cp, name) for name in cp.__all__]
assert settings() == before
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.slow
def test_importing_neither_patches_numpyro_nor_breaks_its_lazy_loading():
    script = """
import numpyro.infer
del numpyro.distributions.distribution  # as it is after ArviZ's lazy loader
import crowdppl as cp
cp.fit, cp.observe
assert not hasattr(numpyro.distributions, "distribution")
"""
    lazy = (
        "import arviz, crowdppl as cp; cp.fit; import numpyro; numpyro.distributions.distribution"
    )
    for code in script, lazy:
        assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.slow
def test_gradients_work_when_arviz_was_imported_first():
    script = "import arviz, numpyro.distributions, crowdppl as cp, sys; cp.fit(sys.argv[1], 'glad')"
    assert (
        subprocess.run([sys.executable, "-c", script, CASES / "ties.csv"], check=False).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("birds", []),
        ("faces", []),
        ("pets", ["--features", ROOT / "examples" / "pets.features.csv"]),
    ],
)
def test_fits_with_features_are_saved_and_predict(name, options, tmp_path):
    source, saved, out = (
        ROOT / "examples" / f"{name}.csv",
        tmp_path / "fit.nc",
        tmp_path / "out.csv",
    )
    new = options[-1] if options else source
    assert main([*map(str, ["fit", source, *options, "--save", saved, "--out", out])]) == 0
    fitted = pd.read_csv(out)
    assert main([*map(str, ["predict", saved, new, "--out", out])]) == 0
    predicted = pd.read_csv(out)
    assert predicted.columns.equals(fitted.columns)
    assert (predicted["label"] == fitted["label"]).mean() > 0.85


def test_a_refused_output_leaves_every_other_as_it_was(tmp_path, capfd):
    table([("a", "w" * 40_000, "x"), ("b", "v", "y")]).to_csv(tmp_path / "in.csv", index=False)
    (out := tmp_path / "out.csv").write_text("yesterday")
    fit = ["fit", tmp_path / "in.csv", "--model", "majority-vote", "--out", out]
    assert run(capfd, *fit, "--workers", tmp_path / "workers.xlsx")[0] == 2
    assert run(capfd, *fit, "--save", "-")[0] == 2
    assert run(capfd, "report", *fit[1:])[0] == 2
    assert out.read_text() == "yesterday"
