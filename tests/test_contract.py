"""What holds for every model of single labels."""

import functools

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, simulated, table

import crowdppl as cp
from crowdppl.models import catalogue
from crowdppl.models.feature_model import FeatureModel
from crowdppl.models.with_features.corrector import Corrector

CATALOGUE = {name: x for name, x in catalogue.CATALOGUE.items() if x.task == "single-label"}
FRAME, TRUTH = simulated([0.9, 0.85, 0.8, 0.7, 0.6], items=120, per_item=4)
GOLD = pd.Series({"i0000": "no" if TRUTH.iloc[0] == "yes" else "yes", **TRUTH[1:16]})
NOISE = np.random.default_rng(0).normal(size=(len(TRUTH), 2))
FEATURES = pd.DataFrame(NOISE + 3 * (TRUTH == "yes").to_numpy()[:, None], TRUTH.index)
SHORT = {"nuts": {"draws": 150, "warmup": 150, "chains": 2}, "svi": {"max_iter": 1000}}

every_model = pytest.mark.parametrize("name", list(CATALOGUE))


def quick_fit(name, method=None, frame=FRAME, gold=GOLD, features=FEATURES, **options):
    needed = issubclass(CATALOGUE[name], FeatureModel)
    data = cp.read(frame, gold=gold, features=features if needed else None, **options)
    return cp.fit(data, name, method=method, **SHORT.get(method or CATALOGUE[name].methods[0], {}))


def own_methods(model):
    """A corrector's other methods are its aggregator's, which has its own row."""
    return model.methods[:1] if issubclass(model, Corrector) else model.methods


@functools.cache
def fitted(name, method=None):
    return quick_fit(name, method)


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, method) for name, x in CATALOGUE.items() for method in own_methods(x)],
)
def test_every_method_finds_the_truth_and_keeps_gold(name, method):
    fit = fitted(name, None if method == CATALOGUE[name].methods[0] else method)
    assert (fit.method, fit.model.name) == (method, name)
    assert accuracy(fit, TRUTH[16:]) > 0.8
    np.testing.assert_allclose(fit.probabilities.sum(axis=1), 1, atol=1e-9)
    assert all(fit.probabilities.loc[item, label] == 1 for item, label in GOLD.items())
    assert fit.workers.loc["w00", "accuracy"] > fit.workers.loc["w04", "accuracy"]


@every_model
def test_row_order_changes_nothing(name):
    shuffled = quick_fit(
        name, None, FRAME.sample(frac=1, random_state=0), GOLD[::-1], FEATURES[::-1]
    )
    assert shuffled.probabilities.equals(fitted(name).probabilities)


@every_model
def test_the_order_of_the_classes_changes_nothing(name):
    fit = quick_fit(name, classes=["yes", "no"])
    tolerance = 0.12 if fit.posterior.draws else 2e-3
    np.testing.assert_allclose(
        fit.probabilities[["no", "yes"]], fitted(name).probabilities, atol=tolerance
    )


@every_model
def test_a_saved_fit_predicts_the_same(name, tmp_path):
    fit, new = (
        fitted(name),
        table([("a", "w00", "yes"), ("b", "stranger", "no"), ("c", "w00", "no")]),
    )
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    predicted = loaded.predict(new)
    assert predicted.equals(fit.predict(new))
    assert predicted.idxmax(axis=1).to_dict() == {"a": "yes", "b": "no", "c": "no"}
    assert loaded.probabilities.equals(fit.probabilities)
    assert loaded.workers.equals(fit.workers)
    assert repr(loaded) == repr(fit)


@every_model
def test_tiny_data_with_abstentions_and_an_unanswered_item(name):
    rows = [
        ("a", 0, "x"),
        ("a", 1, "x"),
        ("b", 0, "y"),
        ("b", 1, "?"),
        ("c", 2, "?"),
        ("d", 0, None),
    ]
    gold = {"a": "x", "b": "y"} if name == "fa-method" else None
    fit = quick_fit(name, None, table(rows), gold, FEATURES[:4].set_axis([*"abcd"]), abstain="?")
    assert fit.probabilities.shape == (4, 2)
    assert fit.labels["a"] == "x"
    assert fit.workers["accuracy"].between(0, 1).all()
    assert "differ from the majority vote" in str(fit.diagnose())


@pytest.mark.parametrize("name", [name for name, x in CATALOGUE.items() if x.is_generative])
def test_a_generative_model_simulates_and_checks(name):
    data, truth, _ = cp.simulate(name, items=30, classes=2)
    assert (data.n_answers, len(truth)) == (150, 30)
    result = cp.check(fitted(name), draws=50)
    assert result["outside"].mean() < 0.5


def test_the_zoo_lists_the_catalogue():
    zoo = cp.zoo()
    assert zoo.loc["one-coin", "methods"][:2] == ("mean-field", "bp")
    assert all(getattr(cp.models, model.__name__) is model for model in CATALOGUE.values())
    assert zoo["citation"].str.len().min() > 0
