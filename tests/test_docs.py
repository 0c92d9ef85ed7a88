"""The manual's code runs, and saved files of every format open."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import crowdppl as cp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page.name: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    for page in PAGES
}


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize("page", [page for page, code in CODE.items() if code])
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {"__name__": __name__}
    exec(CODE[page], names)
    plt.close("all")
    assert isinstance(names.get("fit", names.get("data")), cp.Fit | cp.Annotations)


def test_the_manual_lists_every_model_with_its_methods():
    rows = "".join(page.read_text() for page in PAGES)
    for name, methods in cp.zoo()["methods"].items():
        assert re.search(rf"^\|[^|]*`{name}`.*\| {', '.join(methods)} \|$", rows, re.M), name


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "saved").glob("*.nc")), ids=lambda x: x.stem
)
def test_saved_files_open_and_predict_as_they_did(path):
    fit, expected = cp.load(path), pd.read_csv(path.with_suffix(".csv"), index_col=0)
    np.testing.assert_allclose(fit.predict(fit.data.hold_out(gold=True)), expected, atol=1e-4)
    assert fit.probabilities.index.tolist() == expected.index.tolist()
    if fit.data.n_workers:
        assert fit.workers["accuracy_low"].notna().all()
        assert fit.to_arviz().posterior.sizes["worker"] == fit.data.n_workers
