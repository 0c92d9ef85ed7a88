"""Comparison, checks, simulation, metrics and plots."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import dawid_skene_joint, enumerate_truths, from_tables, optimising, simulated, table
from sklearn import metrics

import crowdppl as cp

LOPSIDED = [[[0.9, 0.05, 0.05], [0.5, 0.45, 0.05], [0.05, 0.05, 0.9]]] * 3 + [
    [[0.6, 0.02, 0.38], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]]
] * 3


@pytest.fixture(scope="module")
def lopsided():
    return cp.read(from_tables(LOPSIDED, 150, ["ant", "bee", "cat"])[0])


@pytest.mark.parametrize(
    ("method", "estimator"),
    [
        pytest.param("gibbs", "psis-loo", marks=pytest.mark.slow),
        ("mean-field", "5-fold"),
        ("em", "5-fold"),
    ],
)
def test_compare_picks_the_generating_model(data, lopsided, method, estimator):
    for source, winner in ((data, "one-coin"), (lopsided, "dawid-skene")):
        fits = {name: cp.fit(source, name, method=method) for name in ("one-coin", "dawid-skene")}
        result = cp.compare(fits)
        assert result.index[0] == winner
        assert result.loc[winner, "weight"] > 0.7
        assert result["weight"].sum() == pytest.approx(1)
        assert set(result["estimator"]) == {estimator}
        differ = (fits["one-coin"].labels != fits["dawid-skene"].labels).sum()
        assert result["labels_differ"].tolist() == [0, differ]


@pytest.mark.parametrize("unit", ["item", "answer"])
def test_compare_agrees_with_arviz(gibbs_fit, unit):
    result = cp.compare({"only": gibbs_fit}, unit=unit).iloc[0]
    loo = az.loo(gibbs_fit.to_arviz(unit), pointwise=True, reff=1.0)
    assert result["elpd"] == pytest.approx(loo.elpd, abs=0.05)
    assert result["pareto_k"] == pytest.approx(float(loo.pareto_k.max()), abs=0.02)


@pytest.mark.parametrize("unit", ["item", "answer"])
def test_psis_agrees_with_exact_refits(unit):
    data, rows = cp.read(simulated([0.9, 0.8, 0.7], items=8)[0]), 2 + 4 * np.eye(2)

    def evidence(hidden):
        return enumerate_truths(data.hold_out(hidden), dawid_skene_joint(rows))[1]

    units = data.item if unit == "item" else np.arange(data.n_answers)
    exact = sum(evidence(False) - evidence(units == one) for one in np.unique(units))
    fit = cp.fit(data, cp.models.DawidSkene(dist.Dirichlet(rows)), method="gibbs", draws=4000)
    assert cp.compare({"fit": fit}, unit=unit).loc["fit", "elpd"] == pytest.approx(exact, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [None, "item"])
def test_an_approximation_is_not_ranked_above_its_exact_posterior(unit):
    data = cp.read(simulated(np.linspace(0.55, 0.9, 100), items=300, per_item=3)[0])
    exact = cp.fit(data, "dawid-skene", method="gibbs", chains=1)
    result = cp.compare({"exact": exact, "mean field": cp.fit(data, "dawid-skene")}, unit=unit)
    assert set(result["estimator"]) == {"5-fold"}
    assert set(result["unit"]) == {unit or "answer"}
    assert result.loc["exact", "elpd_diff"] >= -2 * result.loc["exact", "diff_se"]


def test_folds_of_single_items_agree_with_enumeration():
    data, rows = cp.read(simulated([0.9, 0.8, 0.7], items=8)[0]), 2 + 4 * np.eye(2)
    evidence = [
        enumerate_truths(data.hold_out(data.item == item), dawid_skene_joint(rows))[1]
        for item in range(-1, 8)
    ]
    fit = cp.fit(data, cp.models.DawidSkene(dist.Dirichlet(rows)), method="gibbs", draws=4000)
    elpd = cp.compare({"fit": fit}, unit="item", folds=8).loc["fit", "elpd"]
    assert elpd == pytest.approx(8 * evidence[0] - sum(evidence[1:]), abs=0.3)


@pytest.mark.slow
def test_compare_uses_answers_once_a_model_has_item_effects(data):
    fits = {"dawid-skene": cp.fit(data, "dawid-skene")}
    with optimising(False):
        fits["glad"] = cp.fit(data, "glad", method="svi", max_iter=500, draws=200)
    assert set(cp.compare(fits)["unit"]) == {"answer"}


@pytest.mark.slow
def test_compare_falls_back_to_folds_when_psis_fails():
    frame, _ = simulated([0.7] * 40, items=30, classes="abc", per_item=3)
    vague = cp.models.DawidSkene(dist.Dirichlet(0.1 + 0.3 * np.eye(3)))
    fit = cp.fit(frame, vague, method="gibbs", chains=1, warmup=100)
    assert cp.compare({"vague": fit}).loc["vague", "estimator"] == "5-fold"


def test_compare_scores_gold_out_of_fold_and_lists_the_vote(crowd):
    frame, truth = crowd
    data = cp.read(frame, gold=truth)
    result = cp.compare({name: cp.fit(data, name) for name in ("majority-vote", "one-coin")})
    assert result.index.tolist() == ["one-coin", "majority-vote"]
    assert np.isnan(result.loc["majority-vote", "elpd"])
    assert result["estimator"].tolist() == ["5-fold", "not scored"]
    vote = cp.metrics.score(cp.fit(frame, "majority-vote"), truth)["accuracy"]
    assert result.loc["majority-vote", "gold_accuracy"] == pytest.approx(vote)
    assert vote < result.loc["one-coin", "gold_accuracy"] < 1


def test_compare_refuses_different_data(gibbs_fit, lopsided):
    with pytest.raises(cp.InputError, match="different data"):
        cp.compare({"a": gibbs_fit, "b": cp.fit(lopsided, "one-coin")})


def test_checks_expose_the_wrong_model(lopsided):
    wrong, right = (cp.check(cp.fit(lopsided, name)) for name in ("one-coin", "dawid-skene"))
    assert wrong.loc["class share", "outside"].mean() > 0.4
    assert right["outside"].mean() < 0.15
    wide = lopsided.to_frame().pivot(index="item", columns="worker", values="label")
    agreement = (wide["w00"] == wide["w04"]).mean()
    assert right.loc[("pair agreement", "w00 & w04"), "observed"] == pytest.approx(agreement)
    unanimous = (wide.nunique(axis=1) == 1).mean()
    assert right.loc[("item agreement", "unanimous"), "observed"] == pytest.approx(unanimous)


@pytest.mark.usefixtures("unoptimised")
def test_a_prior_check_has_the_closed_form_agreement(data):
    result = cp.check(cp.models.OneCoin(ability=0.7), data)
    assert result.loc["pair agreement", "expected"].mean() == pytest.approx(0.49 + 0.045, abs=0.01)


@pytest.mark.usefixtures("unoptimised")
def test_simulated_workers_have_their_drawn_abilities():
    data, truth, parameters = cp.simulate("one-coin", items=4000, classes=["x", "y", "z"])
    frame = data.to_frame()
    assert (frame.groupby("item")["worker"].nunique() == 5).all()
    right = (frame["label"] == truth[frame["item"]].to_numpy()).groupby(frame["worker"]).mean()
    np.testing.assert_allclose(right, parameters["ability"], atol=0.04)
    shares = truth.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(shares, parameters["prevalence"], atol=0.03)


@pytest.mark.usefixtures("unoptimised")
def test_simulation_reuses_a_design_and_given_parameters(data):
    replica, truth, _ = cp.simulate("one-coin", data, parameters={"ability": 1.0})
    assert np.array_equal(replica.worker, data.worker)
    assert (replica.to_frame()["label"] == truth.to_numpy()[replica.item]).all()
    with pytest.raises(cp.InputError, match="not a generative model"):
        cp.simulate("kos")


def test_scores_match_scikit_learn(crowd, gibbs_fit):
    truth, probabilities, labels = crowd[1], gibbs_fit.probabilities, gibbs_fit.labels
    expected = {
        "accuracy": metrics.accuracy_score(truth, labels),
        "f1": metrics.f1_score(truth, labels, average="macro"),
        "brier": metrics.brier_score_loss(truth, probabilities),
        "log_loss": metrics.log_loss(truth, probabilities),
    }
    assert cp.metrics.score(gibbs_fit, truth).drop("ece").to_dict() == pytest.approx(expected)


def test_calibration_error_and_ties_by_hand():
    probabilities = pd.DataFrame(
        [[0.95, 0.05], [0.05, 0.95], [0.5, 0.5], [0.7, 0.3]], columns=["a", "b"]
    )
    result = cp.metrics.score(probabilities, dict(enumerate("aaaa")))
    assert result["accuracy"] == pytest.approx(2.5 / 4)
    assert result["ece"] == pytest.approx((2 * 0.45 + 0 + 0.3) / 4)


@pytest.mark.parametrize(
    ("level", "alpha"), [("nominal", 0.743), ("ordinal", 0.815), ("interval", 0.849)]
)
def test_krippendorffs_worked_example(level, alpha):
    """From Krippendorff (2011), "Computing Krippendorff's alpha-reliability"."""
    coders = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    rows = [(i, w, int(x)) for w, row in enumerate(coders) for i, x in enumerate(row) if x != "."]
    assert cp.metrics.krippendorff_alpha(cp.read(table(rows)), level) == pytest.approx(
        alpha, abs=5e-4
    )


def test_repeating_oneself_is_not_agreement(crowd):
    once, twice = (cp.read(pd.concat([crowd[0]] * n)) for n in (1, 2))
    assert cp.metrics.krippendorff_alpha(twice) == pytest.approx(
        cp.metrics.krippendorff_alpha(once)
    )


def test_plots_draw_and_carry_the_users_names(crowd):
    frame, truth = crowd
    fit = cp.fit(frame.replace({"w00": r"$\oops$"}), "dawid-skene", method="gibbs")
    expected = {
        "oops": cp.plots.workers(fit),
        "bee": cp.plots.confusion(fit),
        fit.probabilities.max(axis=1).idxmin(): cp.plots.uncertainty(fit),
        "mine": cp.plots.comparison(cp.compare({"mine": fit})),
        "unanimous": cp.plots.checks(cp.check(fit)),
        "converged": cp.plots.convergence(fit),
        "ECE": cp.plots.reliability(fit, truth),
    }
    for word, axes in expected.items():
        figure = np.ravel(axes)[0].figure
        figure.canvas.draw()
        assert any(word in text.get_text() for text in figure.findobj(plt.Text))
    plt.close("all")


def test_five_hundred_workers_get_a_few_names():
    fit = cp.fit(simulated(np.linspace(0.5, 0.95, 500), items=900, per_item=5)[0], "one-coin")
    ax = cp.plots.workers(fit)
    assert not ax.get_yticklabels()
    assert fit.workers["accuracy"].idxmin() in ax.texts[1].get_text()
    plt.close("all")
