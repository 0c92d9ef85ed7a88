"""Single labels with features: they help where they can, and the default is never hurt."""

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, table
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import crowdppl as cp
from crowdppl import models
from crowdppl.learners.forest import fit_forest

X, TRUTH = load_breast_cancer(return_X_y=True)
GOLD = pd.Series(TRUTH)[::10]


def answers(truth, accuracies, seed=0):
    right = np.random.default_rng(seed).random((len(truth), len(accuracies))) < accuracies
    labels = pd.DataFrame(np.where(right, truth[:, None], 1 - truth[:, None])).stack()
    return labels.rename("label").rename_axis(["item", "worker"]).reset_index()


ANSWERS = answers(TRUTH, np.linspace(0.6, 0.8, 5))
DATA = cp.read(ANSWERS, features=X, gold=GOLD)


def accuracy(fit):
    return cp.metrics.score(fit, pd.Series(TRUTH))["accuracy"]


@pytest.fixture(scope="module")
def alone():
    return cp.fit(DATA, "calibrated")


@pytest.fixture(scope="module")
def default():
    return cp.fit(DATA)


def test_good_features_help_every_method_and_gold_stays(alone, default):
    assert accuracy(default) > 0.95
    assert "The features were used" in repr(default)
    assert default.workers.equals(alone.workers)
    assert default.gold_accuracy().iloc[0, 0] > alone.gold_accuracy().iloc[0, 0]
    for fit in (
        default,
        cp.fit(DATA, "avnc"),
        cp.fit(DATA, "fa-method"),
        cp.fit(DATA, "raykar", method="em"),
    ):
        assert accuracy(fit) > accuracy(alone) + 0.03
        assert fit.labels[GOLD.index].tolist() == GOLD.tolist()
        assert np.mean(fit.predict(X).idxmax(axis=1) == TRUTH) > 0.9


def test_changes_list_what_the_features_overruled(alone, default):
    changes = default.changes()
    assert changes.equals(default.changes(alone))
    assert sorted(changes.index) == [*np.flatnonzero(default.labels != alone.labels)]
    assert changes["from"].tolist() == alone.labels[changes.index].tolist()
    assert changes["to"].tolist() == default.labels[changes.index].tolist()
    assert changes["confidence"].is_monotonic_decreasing


@pytest.mark.parametrize("kind", ["noise", "constant", "shuffled", "names"])
def test_useless_features_change_nothing(kind, alone):
    rng = np.random.default_rng(1)
    features = {
        "noise": rng.normal(size=(569, 200)),
        "constant": np.ones((569, 2)),
        "shuffled": rng.permutation(X),
        "names": pd.DataFrame({"text": [f"item {at}" for at in range(569)]}),
    }[kind]
    fit = cp.fit(cp.read(ANSWERS, features=features, gold=GOLD))
    np.testing.assert_allclose(fit.probabilities, alone.probabilities, atol=1e-12)
    assert "not used" in str(fit.diagnose())
    assert fit.changes().empty


def test_unchecked_single_answers_are_not_overruled():
    data = cp.read(answers(TRUTH[:500], [1.0]), features=X)
    for model in (None, "avnc"):
        fit = cp.fit(data, model)
        assert (fit.labels[:500] == TRUTH[:500]).all()
        assert np.mean(fit.labels[500:] == TRUTH[500:]) > 0.85


def test_mixed_features_match_by_name_and_either_side_may_lack_items(tmp_path):
    rng, items = np.random.default_rng(0), [f"{at:03}" for at in range(300)]
    truth = rng.integers(2, size=300)
    colours = np.where(truth, "red", rng.choice(["green", "blue"], 300))
    size = np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300))
    features = pd.DataFrame({"Item": items, "colour": colours, "size": size})
    features[20:].sample(frac=1, random_state=0).to_csv(tmp_path / "features.csv", index=False)
    votes = answers(truth[:250], [0.7] * 3).assign(item=lambda x: np.array(items)[x["item"]])
    fit = cp.fit(cp.read(votes, features=tmp_path / "features.csv"))
    assert fit.labels.index.tolist() == items
    assert np.mean(fit.labels[20:] == truth[20:]) > 0.98
    np.testing.assert_allclose(
        fit.probabilities[:20], cp.fit(cp.read(votes)).probabilities[:20], atol=1e-3
    )

    fit.save(tmp_path / "fit.nc")
    new = pd.DataFrame({"size": [0, None, 1], "colour": ["blue", "RED", "mauve"]}, [*"abc"])
    predicted = cp.load(tmp_path / "fit.nc").predict(new)
    assert predicted.equals(fit.predict(new))
    assert predicted.idxmax(axis=1)[:2].tolist() == [0, 1]
    disputed = cp.read(table([("a", 0, 1), ("b", 0, 0)]), features=new)
    assert fit.predict(disputed).idxmax(axis=1)[:2].tolist() == [0, 1]


def test_a_classifiers_probabilities_stand_in_for_features(alone):
    chances = LogisticRegression().fit(X[::7, :2], TRUTH[::7]).predict_proba(X[:, :2])
    fit = cp.fit(
        cp.read(ANSWERS, features=pd.DataFrame(chances[:, ::-1], None, ["p_1", "p_0"]), gold=GOLD)
    )
    assert "classifier's probabilities" in str(fit.diagnose())
    assert accuracy(fit) > max(accuracy(alone), np.mean(chances.argmax(axis=1) == TRUTH)) + 0.02


class Witness(ClassifierMixin, BaseEstimator):
    """Fails if it is asked about a row that it was trained on."""

    def fit(self, features, labels):
        self.seen_, self.inner_ = {x.tobytes() for x in features}, LinearSVC().fit(features, labels)
        return self

    def predict(self, features):
        assert self.seen_.isdisjoint(x.tobytes() for x in features)
        return self.inner_.predict(features)


@pytest.mark.parametrize("model", [models.AVNC, models.FAMethod])
def test_no_item_is_corrected_by_a_model_that_saw_it(model, tmp_path):
    features, truth = blobs(200, classes=2)
    features[150:], truth[150:] = features[50:100], truth[50:100]
    data = cp.read(answers(truth, [0.7] * 3), features=features, gold=pd.Series(truth[:30]))
    chosen = model("majority-vote", classifier=Witness())
    fit = cp.fit(data, chosen)
    assert np.mean(fit.labels == truth) > 0.9
    fit.save(tmp_path / "fit.nc")
    assert (
        cp.load(tmp_path / "fit.nc", chosen)
        .predict(features[:9] + 0.1)
        .equals(fit.predict(features[:9] + 0.1))
    )


def test_a_tree_never_scores_an_item_that_it_grew_on():
    design, targets = X[:100].astype(np.float32), np.eye(2)[TRUTH[:100]]
    forest, before = fit_forest(design, targets, np.ones(100), 0)
    assert np.mean(forest(design).argmax(axis=1) == TRUTH[:100]) > 0.95
    targets[7] = targets[7, ::-1]
    after = fit_forest(design, targets, np.ones(100), 0)[1]
    assert np.array_equal(before[7], after[7])
    assert not np.array_equal(before, after)


def test_correctors_take_any_aggregator_and_say_what_they_lack(tmp_path):
    fit = cp.fit(DATA, models.AVNC(models.OneCoin(ability=0.7)), method="em")
    fit.save(tmp_path / "fit.nc")
    assert repr(cp.load(tmp_path / "fit.nc").model) == "AVNC(aggregator=OneCoin(ability=0.7))"
    assert len(fit.changes()) <= 0.3 * (569 - len(GOLD))
    for data, model, message in (
        (cp.read(ANSWERS, features=X), "fa-method", "needs gold"),
        (cp.read(ANSWERS), "raykar", "needs features"),
    ):
        with pytest.raises(cp.InputError, match=message):
            cp.fit(data, model)
    with pytest.raises(cp.InputError, match=r"'a', 'b'.*'0', '1'"):
        cp.read(ANSWERS, features=pd.DataFrame(np.eye(2), [*"ab"]))


def test_raykar_without_informative_features_is_dawid_skene():
    fit = cp.fit(cp.read(ANSWERS, features=np.ones((569, 1))), "raykar", method="lbfgs")
    expected = cp.fit(cp.read(ANSWERS), cp.models.DawidSkene().program, method="lbfgs")
    np.testing.assert_allclose(fit.probabilities, expected.probabilities, atol=0.01)


@pytest.mark.parametrize(
    ("name", "least"), [("labelme", 0.03), ("music", -0.005), ("polarity", -0.005)]
)
def test_the_default_on_real_crowds(name, least, real):
    data = cp.read(real / name / "labels.csv", features=real / name / "features.npz")
    scores = [
        cp.metrics.score(cp.fit(data, x), real / name / "truth.csv") for x in (None, "calibrated")
    ]
    gain = scores[0] - scores[1]
    assert gain["accuracy"] >= least
    assert gain["brier"] <= 0


def test_gold_rules_out_a_feature_that_only_sways_the_workers():
    rng = np.random.default_rng(0)
    truth, length = rng.integers(2, size=400), rng.normal(size=(400, 1))
    said = pd.DataFrame(2.4 * truth[:, None] - 1.2 + length + rng.normal(size=(400, 3)) > 0)
    votes = said.astype(int).stack().rename("label").rename_axis(["item", "worker"]).reset_index()
    assert "Only gold could show" in repr(cp.fit(cp.read(votes, features=length)))
    fit = cp.fit(cp.read(votes, features=length, gold=pd.Series(truth[:60])))
    assert "misleads the workers" in repr(fit)
    assert fit.changes().empty


def test_features_that_name_the_team_or_repeat_the_vote_change_nothing():
    rng = np.random.default_rng(0)
    truth, team = rng.integers(2, size=(2, 600))
    right = rng.random((600, 3)) < np.where(truth == team, 0.97, 0.55)[:, None]
    votes = answers(truth, [1] * 3)
    votes["label"] = np.where(right.ravel(), votes["label"], 1 - votes["label"])
    votes["worker"] += 3 * team.repeat(3)
    crowd = cp.fit(cp.read(votes))
    for column in (team, crowd.labels.to_numpy()):
        fit = cp.fit(cp.read(votes, features=column[:, None]))
        np.testing.assert_allclose(fit.probabilities, crowd.probabilities, atol=1e-6)


def test_new_answers_bring_their_features_in_either_way(default):
    new = ANSWERS[:100]
    expected = default.predict(cp.read(new, features=X[:20]))
    assert default.predict(new, X[:20]).equals(expected)
    assert default.predict(new.join(pd.DataFrame(X), on="item")).equals(expected)
    assert not default.predict(new).equals(expected)


def test_a_classifier_of_counts_works_and_is_needed_again_after_saving(tmp_path):
    fit = cp.fit(DATA, models.AVNC("majority-vote", classifier=MultinomialNB(), rounds=1))
    assert accuracy(fit) > 0.8
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(cp.InputError, match="had its own"):
        cp.load(tmp_path / "fit.nc", "avnc")


@pytest.mark.slow
def test_decisions_follow_a_fit_with_features(default, tmp_path):
    item = default.changes().index[0]
    weights, odds = cp.explain(default, [item]), np.log(default.probabilities.loc[item]).diff()
    assert weights["weight"].sum() == pytest.approx(abs(odds.iloc[1]), abs=0.02)
    assert (
        weights.set_index("source").loc["prior", "weight"] > 0
    )  # the features overruled the crowd
    shares = cp.class_shares(default).loc[1]
    assert shares["share_low"] < TRUTH.mean() < shares["share_high"]
    cp.report(default, tmp_path / "report.html")
    assert "The features were used" in (tmp_path / "report.html").read_text()


def test_perfect_features_break_the_ties_of_two_good_workers():
    features, truth = blobs(600, classes=2, gap=3)
    fit = cp.fit(cp.read(answers(truth, [0.96, 0.96]), features=features))
    assert np.mean(fit.labels == truth) > 0.99
