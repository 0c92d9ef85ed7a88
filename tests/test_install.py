"""Living beside other software. CI also runs these on the lowest versions of the dependencies."""

import arviz as az
import numpy as np
from helpers import ROOT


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
