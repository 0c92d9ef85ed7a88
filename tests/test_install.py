"""Living beside other software. CI also runs these on the lowest versions of the dependencies."""

import multiprocessing
import subprocess
import sys

import arviz as az
import numpy as np
import pytest
from helpers import ROOT

FORKING = """
import multiprocessing, sys, crowdppl as cp

def labels(model):
    return len(cp.fit(data, model).labels)

def predicted(_):
    return len(fit.predict(data))

def in_fork(work, argument):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(work, [argument]).get(timeout=120))
        except RuntimeError as error:
            print("spawn" if "get_context('spawn')" in str(error) else error)

data = cp.read(sys.argv[1]).hold_out(gold=True)
print(labels("majority-vote"))  # which does not start JAX
in_fork(labels, "one-coin")
fit = cp.fit(data, "one-coin")
print(predicted(None))
in_fork(labels, "one-coin")  # compiled already
in_fork(labels, "dawid-skene")
in_fork(predicted, None)  # in NumPy
in_fork(labels, "majority-vote")
print(labels("one-coin"))
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_pool_is_told_to_spawn_only_where_it_would_hang(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text("item,worker,label\na,ann,cat\na,bob,cat\nb,ann,dog\nb,bob,dog\n")
    printed = subprocess.check_output([sys.executable, "-c", FORKING, path], text=True)
    assert printed.split() == ["2", "2", "2", "spawn", "spawn", "2", "2", "2"]


def test_arviz_of_either_generation_reads_a_fit(gibbs_fit):
    tree = gibbs_fit.to_arviz()
    posterior = az.from_datatree(tree) if az.__version__.startswith("0.") else tree
    summary = az.summary(posterior, var_names="prevalence", round_to="none")
    assert summary.index.tolist() == ["prevalence[ant]", "prevalence[bee]", "prevalence[cat]"]
    np.testing.assert_allclose(summary["mean"], gibbs_fit.parameters["prevalence"], atol=1e-3)
    assert az.loo(posterior).n_data_points == 150


def test_ci_runs_the_readmes_test_command():
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    (command,) = (line.partition("#")[0].strip() for line in lines if "run pytest" in line)
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8").splitlines()
