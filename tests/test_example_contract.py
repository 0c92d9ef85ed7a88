"""What holds for every model of candidate sets and of label distributions."""

import functools

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from scipy.special import softmax

import crowdppl as cp
from crowdppl.models.catalogue import CATALOGUE

ZOO = cp.zoo().query("task in ['partial-label', 'distribution']")
PROGRAMS = [name for name in ZOO.index if "nuts" in ZOO.loc[name, "methods"]]
NAMES = np.array(["ant", "bee", "cat", "dog"])
X, TRUTH = blobs(160)
FEATURES = pd.DataFrame(X, [f"i{at}" for at in range(160)], ["x", "y", "z"])
SETS = pd.DataFrame(cp.corrupt(X, TRUTH).candidates, FEATURES.index, NAMES)
MEANS = softmax(X @ np.array([X[k == TRUTH].mean(axis=0) for k in range(4)]).T / 8, axis=1)
DEGREES = pd.DataFrame(
    [np.random.default_rng(at).dirichlet(100 * x) for at, x in enumerate(MEANS)],
    FEATURES.index,
    NAMES,
)
TRAIN, TEST = np.arange(120), np.arange(120, 160)
SHORT = {"nuts": {"draws": 100, "warmup": 100, "chains": 2, "max_tree_depth": 6}}
# Their random choices, or a network's input, follow the order of the rows or the classes.
CHANCY = {"pl-svm", "m3pl", "pl-ecoc", "paloc", "cpnn", *PROGRAMS}

every_model = pytest.mark.parametrize("name", ZOO.index)


def container(name, features, rows, columns=NAMES):
    if ZOO.loc[name, "task"] == "partial-label":
        return cp.PartialLabels(features.iloc[rows], SETS.iloc[rows][columns])
    return cp.LabelDistributions(features.iloc[rows], DEGREES.iloc[rows][columns])


@functools.cache
def fitted(name, method=None):
    return cp.fit(container(name, FEATURES, TRAIN), name, method=method, **SHORT.get(method, {}))


@pytest.mark.parametrize(
    ("name", "method"), [(name, x) for name, methods in ZOO["methods"].items() for x in methods]
)
def test_every_method_learns(name, method):
    fit = fitted(name, None if method == ZOO.loc[name, "methods"][0] else method)
    predicted = fit.predict(FEATURES.iloc[TEST])
    assert predicted.index.tolist() == FEATURES.index[TEST].tolist()
    for table in (fit.probabilities, predicted):
        np.testing.assert_allclose(table.sum(axis=1), 1)
    if fit.data.task == "partial-label":
        assert (fit.probabilities.to_numpy()[~SETS.to_numpy()[TRAIN]] == 0).all()
        assert np.mean(fit.labels == NAMES[TRUTH[TRAIN]]) > 0.85
        assert np.mean(predicted.idxmax(axis=1) == NAMES[TRUTH[TEST]]) > 0.75
    else:
        constant = np.tile(MEANS.mean(axis=0), (len(TEST), 1))
        kl, baseline = (
            cp.metrics.score_distributions(x, MEANS[TEST])["kl"] for x in (predicted, constant)
        )
        assert kl < baseline / 3


@every_model
def test_the_order_of_rows_and_classes_hardly_matters(name):
    if name in PROGRAMS:  # one more compile of SVI would show nothing that the mode does not
        fit, other = fitted(name, "lbfgs"), {"method": "lbfgs"}
    else:
        fit, other = fitted(name), {}
    turned = cp.fit(container(name, FEATURES, TRAIN[::-1], NAMES[::-1]), name, **other)
    assert turned.probabilities.index.tolist() == FEATURES.index[TRAIN[::-1]].tolist()
    gap = abs(turned.probabilities - fit.probabilities).to_numpy()
    assert gap.mean() < 0.05 if name in CHANCY - {*PROGRAMS} else gap.max() < 0.01


@every_model
def test_a_seed_repeats_and_a_saved_fit_predicts_the_same(name, tmp_path):
    fit = fitted(name)
    assert cp.fit(container(name, FEATURES, TRAIN), name).probabilities.equals(fit.probabilities)
    fit.save(tmp_path / "fit.nc")
    loaded, new = cp.load(tmp_path / "fit.nc"), FEATURES.iloc[TEST]
    assert loaded.probabilities.equals(fit.probabilities)
    assert repr(loaded) == repr(fit)
    np.testing.assert_allclose(loaded.predict(new[["z", "x", "y"]]), fit.predict(new), atol=1e-5)
    np.testing.assert_allclose(loaded.predict(new.to_numpy()), fit.predict(new), atol=1e-5)
    assert loaded.diagnose().ok


@pytest.mark.parametrize("features", [[[0, 1], [0, 2], [0, 4]], [[1, 1]] * 3, [[5, 5]]])
@pytest.mark.parametrize("name", ZOO.index.difference([*PROGRAMS, "pl-em"]))
def test_tiny_and_constant_data(name, features):
    said = np.array([[1, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0]])[: len(features)]
    if CATALOGUE[name].task == "partial-label":
        data = cp.PartialLabels(features, said)
    else:
        data = cp.LabelDistributions(features, said / said.sum(axis=1, keepdims=True))
    if (name, len(features)) == ("pl-ecoc", 1):
        with pytest.raises(cp.InputError, match="no split"):
            cp.fit(data, name)
        return
    fit = cp.fit(data, name)
    assert fit.labels[0] == 0
    np.testing.assert_allclose(fit.predict([[0, 3], [1e4, -1e4]]).sum(axis=1), 1)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_a_program_has_the_whole_workflow(name):
    fit = fitted(name)
    tree = fit.to_arviz()
    assert tree.posterior["weights"].dims == ("chain", "draw", "feature", "class")
    assert tree.posterior["feature"].to_numpy().tolist() == ["x", "y", "z"]
    assert np.isfinite(az.loo(tree).elpd)
    assert cp.check(fit, draws=100)["outside"].mean() < 0.5
    data, truth, _ = cp.simulate(name, items=30, classes=4)
    assert (data.task, data.n_items, len(truth)) == (fit.data.task, 30, 30)


@pytest.mark.parametrize("name", ["pl-stack", "ldl-stack"])
def test_defaults_are_compared_on_new_items(name):
    data = container(name, FEATURES, TRAIN)
    assert cp.fit(data).model.name == name
    poor = cp.models.PLKNN(100) if name == "pl-stack" else cp.models.AAKNN(100)
    table = cp.compare({"poor": cp.fit(data, poor), "default": fitted(name)}, folds=3)
    assert table.index[0] == "default"
    assert table.loc["poor", "elpd_diff"] < -3 * table.loc["poor", "diff_se"]


def test_what_a_fit_lacks_is_explained():
    fit = fitted("clpl")
    for ask, message in {
        lambda: fit.workers: "no workers",
        fit.to_arviz: "latent-truth",
        fit.intervals: "label distributions",
        lambda: fit.predict(np.ones((2, 5))): "3 features",
        lambda: fit.predict([[1, 2, np.nan]]): "row 0",
        lambda: cp.fit(fit.data, "sa-bfgs"): "read_distributions",
        lambda: cp.models.PLKNN(neighbours=0): "neighbours",
        lambda: cp.models.CLPL(cost=-1): "cost",
    }.items():
        with pytest.raises(cp.InputError, match=message):
            ask()
