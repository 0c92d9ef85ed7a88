"""A job imports what it uses, and no more."""

import subprocess
import sys

from helpers import ROOT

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


def test_a_fit_imports_only_its_own_model_and_kind():
    modules = imported_by("cp.fit('examples/pets.csv', 'majority-vote')")
    assert "crowdppl.models.single_label.majority_vote" in modules
    assert not {"crowdppl.models.single_label.mace", "crowdppl.kinds.ratings"} & modules


def test_the_stacks_and_tensor_completion_need_no_jax():
    script = """
import numpy as np
features = np.random.default_rng(0).random((30, 3))
cp.fit(cp.PartialLabels(features, features >= np.median(features, axis=1, keepdims=True)))
cp.fit(cp.LabelDistributions(features, features / features.sum(axis=1, keepdims=True)))
cp.fit(cp.read_tags('examples/scenes.csv'), 'tenc-val')
"""
    assert "jax" not in imported_by(script)
