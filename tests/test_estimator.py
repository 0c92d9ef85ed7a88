"""`cp.Estimator` is a classifier by scikit-learn's own rules."""

import numpy as np
import pytest
from helpers import blobs
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import crowdppl as cp


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ["pl-knn", "aa-knn"])
def test_it_passes_every_check(model):
    results = check_estimator(cp.Estimator(model), on_fail=None)
    assert "check_classifiers_train" in {x["check_name"] for x in results}
    assert [(x["check_name"], x["exception"]) for x in results if x["status"] == "failed"] == []


@pytest.mark.parametrize("names", [[0, 1, 2], ["ant", "bee", "cat"]])
def test_sorted_labels_get_stratified_folds(names):
    features, truth = blobs(90, classes=3, gap=4)
    features, labels = features[truth.argsort()], np.array(names)[np.sort(truth)]
    estimator = cp.Estimator("pl-knn")
    own = cross_val_score(estimator, features, labels, cv=3)
    assert own.min() > 0.85
    predicted = cross_val_predict(estimator, features, labels, cv=3)
    assert np.mean(predicted == labels) == pytest.approx(own.mean(), abs=0.02)
