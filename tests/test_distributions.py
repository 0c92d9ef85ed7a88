"""Label distributions: the container, the measures, and each method against a known truth."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import simulated
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import rel_entr, softmax
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import crowdppl as cp
from crowdppl import metrics, models
from crowdppl.likelihoods.distributions import Distributions

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3)) * [1, 2, 0.5] + 4
MEANS = softmax((X - 4) @ RNG.normal(0, 0.5, (3, 5)), axis=1)
DEGREES = np.array([RNG.dirichlet(20 * row) for row in MEANS])
DATA = cp.LabelDistributions(X, DEGREES)
rows = st.lists(st.integers(0, 20), min_size=4, max_size=9).filter(lambda x: len(set(x)) > 1)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ([1.2, -0.2], "row 1 has a negative"),
        ([0.5, 0.4], "row 1 does not sum"),
        ([0, 0], "row 1 is all zeros"),
        ([np.nan, 1], "row 1 has a gap"),
    ],
)
def test_bad_rows_are_named(second, message):
    with pytest.raises(cp.InputError, match=message):
        cp.LabelDistributions(np.eye(2), [[0.5, 0.5], second])


def test_counts_degrees_and_rounding_are_told_apart():
    counts = cp.LabelDistributions(np.eye(2), [[3, 1, 0], [0, 0, 2]])
    assert counts.is_counts
    assert counts.distributions.to_numpy().tolist() == [[0.75, 0.25, 0], [0, 0, 1]]
    assert not cp.LabelDistributions(np.eye(2), [[30, 70], [2, 2]], counts=False).is_counts
    assert "1 rounded row" in cp.LabelDistributions(np.eye(2), [[0.33] * 3, [1, 0, 0]]).notes[0]


def test_a_crowds_votes_become_counts():
    table, truth = simulated([0.8] * 5, items=30, classes="abc")
    features = pd.DataFrame({"f": np.arange(29.0)}, truth.index[1:])
    data = cp.LabelDistributions.from_annotations(cp.read(table), features)
    np.testing.assert_array_equal(data.label, pd.crosstab(table["item"], table["label"])[1:])
    assert data.notes[-1] == "Left out 1 item without votes or features."
    assert cp.fit(cp.read(table, features=features), "aa-knn").data.same_answers(data)


@given(rows, st.floats(0.05, 1))
def test_kurtosis_is_scipys_and_ignores_flattening(counts, share):
    degrees = np.array(counts) / sum(counts)
    flatter = share * degrees[::-1] + (1 - share) / len(degrees)
    expected = stats.kurtosis(degrees, fisher=False)
    np.testing.assert_allclose(metrics.kurtosis([degrees, flatter]), expected, rtol=1e-2)
    assert metrics.laloss(degrees, degrees) == 0


def test_ambiguity_at_its_ends_and_for_few_labels():
    shapes = [[1, 0, 0, 0], [1 / 3, 1 / 3, 1 / 3, 0], [0.5, 0.5, 0, 0], [0.25] * 4]
    np.testing.assert_allclose(metrics.ambiguity(shapes), [0, 0, 1, 1], atol=1e-9)
    assert metrics.laloss(shapes[2:], shapes[:2]) == pytest.approx(1)
    assert np.isnan(metrics.ambiguity([[0.2, 0.3, 0.5]])).all()
    np.testing.assert_allclose(metrics.entropy(shapes), [0, np.log(3) / np.log(4), 0.5, 1])


def test_the_measures_match_a_worked_example():
    scores = metrics.score_distributions([[0.25, 0.75]], [[0.5, 0.5]])
    np.testing.assert_allclose(
        scores[:7], [0.25, 0.3887, 0.5333, 0.1438, 0.8944, 0.75, 1], atol=1e-4
    )
    assert np.isnan(scores["laloss"])
    table = pd.DataFrame(np.eye(2), [*"xy"], [*"ab"])
    assert metrics.score_distributions(table, table.iloc[::-1, ::-1])[["clark", "kl"]].sum() == 0


def kqa_by_hand(logits, degrees, alignment):
    predicted = softmax(logits, axis=1)
    own, true = (stats.kurtosis(x, axis=1, fisher=False) for x in (predicted, degrees))
    return true * rel_entr(degrees, predicted).sum(axis=1) + alignment * abs(own - true)


@pytest.mark.usefixtures("unoptimised")
def test_the_public_loss_and_its_gradient():
    logits, degrees = np.log(MEANS[:4]), np.vstack([DEGREES[:3], [0.5, 0.3, 0.2, 0, 0]])
    gradient = jax.jit(jax.grad(lambda x, d: cp.kqa_loss(x, d, alignment=0.5).sum()))
    np.testing.assert_allclose(
        cp.kqa_loss(logits, degrees, alignment=0.5), kqa_by_hand(logits, degrees, 0.5), rtol=1e-4
    )
    expected = optimize.approx_fprime(
        logits.ravel(), lambda x: kqa_by_hand(x.reshape(4, 5), degrees, 0.5).sum()
    )
    np.testing.assert_allclose(gradient(logits, degrees).ravel(), expected, atol=1e-3)
    assert np.isfinite(gradient(np.zeros((4, 5)), np.full((4, 5), 0.2))).all()


def test_the_linear_methods_share_one_optimum():
    def loss(vector):
        weights = vector.reshape(4, 5)
        return rel_entr(DEGREES, softmax(X @ weights[:3] + weights[3], axis=1)).sum()

    best = optimize.minimize(loss, np.zeros(20)).x.reshape(4, 5)
    expected = softmax(X @ best[:3] + best[3], axis=1)
    plain = models.LDLKQA(weighting=False, alignment=0)
    for model in ("sa-bfgs", "sa-iis", plain, models.LDLLC(ridge=0, correlation=0)):
        np.testing.assert_allclose(cp.fit(DATA, model).probabilities, expected, atol=3e-3)
    assert np.diff(cp.fit(DATA, "sa-iis").objective).min() > -1e-4


def test_a_sweep_of_iis_solves_its_equations():
    mild = (DEGREES + 0.8) / 5  # so that no step is cut short
    weights = cp.fit(cp.LabelDistributions(X, mild), models.SAIIS(ridge=0), max_iter=1).parameters[
        "weights"
    ]
    design = X - X.mean(axis=0)
    size = abs(design).sum(axis=1) + abs(design).sum(axis=1).mean() / 4
    for feature, label in np.ndindex(3, 5):
        column = design[:, feature]
        moved = np.sum(0.2 * column * np.exp(weights[feature, label] * np.sign(column) * size))
        assert moved == pytest.approx(column @ mild[:, label], abs=0.01)


def test_each_of_kqas_ideas_lowers_its_own_loss():
    def loss(model, alignment):
        return kqa_by_hand(cp.fit(DATA, model).scores.to_numpy(), DEGREES, alignment).sum()

    weighted = models.LDLKQA(alignment=False)
    assert loss(weighted, 0) < loss("sa-bfgs", 0) - 0.01
    assert loss(models.LDLKQA(alignment=0.3), 0.3) < loss(weighted, 0.3) - 0.1
    three = cp.LabelDistributions(X, DEGREES[:, :3], counts=False)
    with pytest.warns(cp.DataWarning, match="same kurtosis"):
        fit = cp.fit(three, "ldl-kqa")
    np.testing.assert_allclose(fit.probabilities, cp.fit(three, "sa-bfgs").probabilities, atol=1e-3)


def test_ldllc_draws_correlated_labels_together():
    def gaps(correlation):
        weights = cp.fit(DATA, models.LDLLC(correlation=correlation)).parameters["weights"][:-1]
        return np.linalg.norm(weights[:, :, None] - weights[:, None], axis=0), np.corrcoef(
            weights.T
        )

    (free, correlation), (held, _) = gaps(0), gaps(1)
    assert np.sum(np.sign(correlation) * (held - free)) < -0.05


def test_the_simple_methods_at_their_limits():
    top = DEGREES.argmax(axis=1)
    found = cp.fit(cp.LabelDistributions(X, np.eye(5)[top]), "pt-bayes").predict(X)
    expected = GaussianNB(var_smoothing=0.1).fit(X, top).predict_proba(X)
    np.testing.assert_allclose(found[np.unique(top)], expected, atol=1e-4)
    np.testing.assert_allclose(cp.fit(DATA, models.AAKNN(1)).probabilities, DEGREES)
    np.testing.assert_allclose(
        cp.fit(DATA, models.AAKNN(150)).predict(X[:1]).iloc[0], DEGREES.mean(0)
    )


@pytest.mark.usefixtures("unoptimised")
def test_the_likelihoods_are_scipys():
    counts = np.array([[3, 0, 1, 0, 7], [0, 1, 0, 0, 0]])
    alpha = MEANS[:2] / (1 / 20 + 1e-4)
    for values, expected in (
        (counts, stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum(axis=1))),
        (DEGREES[:2], list(map(stats.dirichlet.logpdf, DEGREES[:2], alpha))),
    ):
        data = cp.LabelDistributions(X[:2], values)
        found = Distributions(data, MEANS[:2], np.full(2, 20.0)).log_prob(values)
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("votes", [None, 12])
@pytest.mark.usefixtures("unoptimised")
def test_dirichlet_regression_recovers_the_truth_and_covers_it(votes):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(900, 3))
    mean = softmax(features @ rng.normal(0, 0.5, (3, 4)), axis=1)
    own = np.array([rng.dirichlet(15 * row) for row in mean])
    seen = own[:400].copy() if votes is None else rng.multinomial(votes, own[:400])
    seen[0] = [1, 0, 0, 0] if votes else [0, 0.3, 0.3, 0.4]
    fit = cp.fit(cp.LabelDistributions(features[:400], seen), "dirichlet-regression")
    assert fit.parameters["precision"] == pytest.approx(15, rel=0.25)
    assert abs(fit.predict(features[400:]) - mean[400:]).mean(axis=None) < 0.015
    bounds = fit.intervals(features[400:])
    inside = (bounds["low"] < own[400:]) & (own[400:] < bounds["high"])
    assert inside.mean(axis=None) == pytest.approx(0.9, abs=0.04)


def test_the_default_finds_curves_and_ignores_noise():
    rng = np.random.default_rng(2)
    features = rng.uniform(-2, 2, (400, 3))
    mean = softmax(np.sin(2 * features) @ rng.normal(size=(3, 4)), axis=1)
    counts = rng.multinomial(10, mean)

    def kl(model, features):
        fit = cp.fit(cp.LabelDistributions(features[:300], counts[:300]), model)
        return rel_entr(mean[300:], fit.predict(features[300:]).to_numpy()).sum(axis=1).mean()

    assert kl(None, features) < kl("sa-bfgs", features) / 3
    assert kl(None, rng.normal(size=(400, 30))) < 1.05 * kl(models.AAKNN(300), features)


def test_the_estimator_scores_by_divergence():
    search = GridSearchCV(cp.Estimator("sa-bfgs"), {"model__ridge": [1e4, 1]}, cv=3).fit(X, DEGREES)
    assert search.best_params_ == {"model__ridge": 1}
    expected = -rel_entr(DEGREES, search.predict_proba(X)).sum(axis=1).mean()
    assert search.score(X, DEGREES) == pytest.approx(expected)
    assert cp.Estimator().fit(X, DEGREES.tolist()).fit_.model.name == "ldl-stack"


@pytest.mark.parametrize(
    ("name", "most"),
    {None: 0.037, "ldl-kqa": 0.05, "sa-bfgs": 0.055, "sa-iis": 0.055, "aa-knn": 0.057}.items(),
)
def test_ten_fold_divergence_on_sjaffe(name, most, shared, monkeypatch):
    monkeypatch.setenv("CROWDPPL_DATA", str(shared / "ldl"))
    data, truth = cp.datasets.load("SJAFFE")
    folds = KFold(10, shuffle=True, random_state=0)
    assert -cross_val_score(cp.Estimator(name), data.features, truth, cv=folds).mean() < most


@pytest.mark.usefixtures("unoptimised")
def test_shares_with_many_zeros_are_fitted_and_covered():
    shares = np.random.default_rng(3).multinomial(6, MEANS) / 6
    fit = cp.fit(cp.LabelDistributions(X, shares), "dirichlet-regression", method="lbfgs")
    assert metrics.score_distributions(fit, MEANS)["kl"] < 0.06
    with pytest.raises(cp.InputError, match="none to review"):
        cp.review(fit)
    bounds = fit.intervals()
    assert ((bounds["low"] <= shares) & (shares <= bounds["high"])).mean(axis=None) > 0.85


def test_a_prefix_does_not_settle_an_ambiguous_table():
    table = pd.DataFrame({"f": [1, 2], "count_a": [1, 0], "count_b": [2, 5], "count_total": [3, 5]})
    assert cp.read_distributions(table).classes.tolist() == ["a", "b"]
    with pytest.raises(cp.InputError, match="could be the counts"):
        cp.read_distributions(table.assign(happy=[0.2, 0.5], sad=[0.8, 0.5]))
    assert cp.Estimator().fit(X[:3], [[3, 0, 0], [1, 1, 1], [0, 2, 1]]).fit_.data.is_counts


def test_the_default_wins_a_comparison_on_new_items():
    fits = {"poor": cp.fit(DATA, models.AAKNN(100)), "default": cp.fit(DATA)}
    assert fits["default"].model.name == "ldl-stack"
    table = cp.compare(fits, folds=3)
    assert table.index[0] == "default"
    assert table.loc["poor", "elpd_diff"] < -3 * table.loc["poor", "diff_se"]
