"""A job imports what it uses, and no more."""

import subprocess
import sys

import pytest
from helpers import ROOT

import crowdppl as cp
from crowdppl.kinds import KINDS
from crowdppl.models.catalogue import CATALOGUE


def imported_by(script):
    program = f"import sys, crowdppl as cp\n{script}\nprint(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_every_model_and_kind_is_found_by_its_own_name():
    assert all(CATALOGUE[name].name == name for name in CATALOGUE)
    assert all(KINDS[name].name == name for name in KINDS)
    assert not {"dawidskene", "program", "tables"} & CATALOGUE.keys()


def test_the_vote_the_default_agreement_and_inspect_need_no_jax():
    modules = imported_by("""
from crowdppl.cli import main
pets = "examples/pets.csv"
cp.agreement(cp.read(pets))
for model in "majority-vote", None:
    fit = cp.fit(pets, model)
    repr(fit), fit.to_frame(), fit.workers, fit.confusion, fit.predict(pets)
assert not main(["inspect", pets]) and not main(["fit", pets, "--model", "majority-vote"])
""")
    assert "crowdppl.models.default.calibrated" in modules
    assert not {"jax", "numpyro", "sklearn", "scipy.stats"} & modules
    assert not {"crowdppl.models.single_label.mace", "crowdppl.kinds.ratings"} & modules


@pytest.mark.parametrize(
    "script",
    [
        """
votes = pd.DataFrame({"left": list("abcab"), "right": list("bcaca"), "winner": list("abaab")})
for model in "bradley-terry", None:
    cp.fit(cp.read_comparisons(votes), model).to_frame()
""",
        """
ratings = table.assign(rating=table.pop("label") + table.index / 50)
for model in "p913", None:
    cp.fit(cp.read_ratings(ratings), model).to_frame()
""",
        """
first = table.groupby("item")["label"].first()
fit = cp.fit(cp.read(table, gold=first[::3]), "majority-vote")
assert cp.class_shares(fit, by=first.index.to_series() % 2).columns.name == "checked by gold"
""",
    ],
    ids=["comparisons", "ratings", "shares"],
)
def test_scores_and_shares_need_no_jax(script):
    table = """
import pandas as pd
rows = [(item, worker, int(item % 5 > worker)) for item in range(60) for worker in range(3)]
table = pd.DataFrame(rows, columns=["item", "worker", "label"])
"""
    assert not {"jax", "numpyro", "sklearn", "scipy.stats"} & imported_by(table + script)


def test_a_saved_fit_opens_in_a_process_that_has_not_seen_its_model(tmp_path):
    cp.fit(cp.read_texts(ROOT / "examples" / "texts.csv")).save(tmp_path / "fit.nc")
    modules = imported_by(f"cp.load({str(tmp_path / 'fit.nc')!r}).labels")
    assert "crowdppl.models.single_label.mace" not in modules


def test_the_defaults_for_spans_and_boxes_need_no_jax():
    modules = imported_by("""
cp.fit(cp.read_spans("examples/spans.csv")).to_frame()
cp.fit(cp.read_boxes("examples/boxes.csv")).to_frame()
""")
    assert {"crowdppl.models.span.bsc", "crowdppl.models.region.box_detection"} <= modules
    assert not {"jax", "numpyro", "scipy.stats", "scipy.cluster"} & modules
