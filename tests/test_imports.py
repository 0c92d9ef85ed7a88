"""A job imports what it uses, and no more."""

import subprocess
import sys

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


def test_a_saved_fit_opens_in_a_process_that_has_not_seen_its_model(tmp_path):
    cp.fit(cp.read_texts(ROOT / "examples" / "texts.csv")).save(tmp_path / "fit.nc")
    modules = imported_by(f"cp.load({str(tmp_path / 'fit.nc')!r}).labels")
    assert "crowdppl.models.single_label.mace" not in modules
