"""Holding out items and groups, and how good a variational fit is, against closed forms."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import ROOT, dawid_skene_joint, enumerate_truths, simulated
from numpyro.infer.autoguide import AutoMultivariateNormal
from scipy.stats import genpareto, multivariate_normal

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.numerics.pareto import tail_shape
from crowdppl.workflow.holdout import _log_mean_exp

ROWS = 2 + 4 * np.eye(2)


@pytest.fixture(scope="module")
def tiny():
    frame, _ = simulated([0.9, 0.8, 0.7], items=8)
    frame["prompt"] = frame["item"].str[-1].astype(int) // 4
    data = cp.read(frame, keep=["prompt"])
    return cp.fit(
        data, cp.models.DawidSkene(dist.Dirichlet(ROWS)), method="gibbs", chains=1, draws=4000
    )


def log_evidence(data, hidden):
    return enumerate_truths(data.hold_out(hidden), dawid_skene_joint(ROWS))[1]


def test_a_held_out_prompt_agrees_with_enumeration(tiny):
    data, exact = tiny.data, 0
    for item in range(8):
        prompt = data.item // 4 == item // 4
        exact += log_evidence(data, prompt & (data.item != item)) - log_evidence(data, prompt)
    by_name = cp.compare({"fit": tiny}, unit="prompt").loc["fit"]
    assert by_name["elpd"] == pytest.approx(exact, abs=0.3)
    assert by_name[["estimator", "unit"]].tolist() == ["2-fold", "prompt"]
    groups = pd.Series(list("aaaabbbb"), data.items)[::-1]
    assert cp.compare({"fit": tiny}, unit=groups).loc["fit", "elpd"] == by_name["elpd"]


@pytest.mark.slow
def test_a_held_out_worker_agrees_with_enumeration(tiny):
    data, exact = tiny.data, 0
    for answer, worker in enumerate(data.worker):
        hidden = data.worker == worker
        exact += log_evidence(data, hidden & (np.arange(24) != answer)) - log_evidence(data, hidden)
    row = cp.compare({"fit": tiny}, unit="worker").loc["fit"]
    assert row["elpd"] == pytest.approx(exact, abs=0.4)
    assert row[["estimator", "unit"]].tolist() == ["3-fold", "worker"]


def test_a_unit_that_cannot_be_held_out_is_refused(tiny):
    items = tiny.data.items
    for unit, message in (
        ("promt", "Did you mean 'prompt'"),
        (pd.Series(1, items), "two groups"),
        (pd.Series([1, 2], items[:2]), "lack the item 'i0002'"),
    ):
        with pytest.raises(cp.InputError, match=message):
            cp.compare({"fit": tiny}, unit=unit)


@pytest.mark.usefixtures("unoptimised")
def test_a_held_out_item_takes_its_effect_from_the_prior():
    def noisy(data):
        truth = numpyro.sample("truth", dist.Normal().expand([data.n_items]))
        numpyro.sample("rating", dist.Normal(truth[data.item]), obs=data.label)

    marginal = multivariate_normal(cov=1 + np.eye(3))
    ratings = marginal.rvs(20, random_state=0)
    item, worker = np.indices(ratings.shape).reshape(2, -1)
    frame = pd.DataFrame({"item": item, "worker": worker, "rating": ratings.ravel()})
    fit = cp.fit(cp.read_ratings(frame), noisy, method="lbfgs")
    elpd = cp.compare({"fit": fit}, unit="item", folds=2).loc["fit", "elpd"]
    assert elpd == pytest.approx(marginal.logpdf(ratings).sum(), abs=0.7)


def test_the_command_holds_out_workers(capsys):
    arguments = ["--models", "one-coin", "--unit", "worker", "--folds", "2"]
    assert main(["compare", str(ROOT / "examples" / "pets.csv"), *arguments]) == 0
    assert "2-fold, holding out by worker" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [0.2, 0.6, 1.5])
def test_the_tail_shape_of_pareto_ratios(shape):
    ratios = genpareto(shape).rvs((20, 4000), random_state=0)
    assert np.mean([tail_shape(np.log(x)) for x in ratios]) == pytest.approx(shape, abs=0.1)


def test_mean_field_is_exact_only_where_the_truth_is_known(gibbs_fit):
    frame, truth = simulated([0.65] * 8, items=200, per_item=3)
    exact, rough = (cp.fit(cp.read(frame, gold=x), "dawid-skene") for x in (truth, None))
    assert exact.pareto_k < 0.3
    assert rough.pareto_k > 0.7
    assert "Pareto k" in str(rough.diagnose())
    assert np.isnan(gibbs_fit.pareto_k)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_pareto_k_tells_a_guide_that_can_fit_from_one_that_cannot():
    def ridge(data):
        """In the logs, the posterior is a normal with a correlation of -0.96."""
        parts = numpyro.sample("parts", dist.LogNormal().expand([2]))
        truth = numpyro.deterministic("truth", jnp.log(parts).sum() * np.ones(data.n_items))
        numpyro.sample("rating", dist.Normal(truth[data.item]), obs=data.label)

    data = cp.read_ratings(pd.DataFrame({"item": range(25), "worker": 0, "rating": 2.0}))
    fits = (cp.fit(data, ridge, method="svi", guide=x) for x in (None, AutoMultivariateNormal))
    independent, correlated = (fit.pareto_k for fit in fits)
    assert correlated < 0.5 < independent


def test_a_fold_scores_its_own_votes_as_the_whole_does(tiny):
    draws, votes = tiny.draws(most=20), np.array([1, 2, 11, 23])
    whole = draws.log_likelihood("answer")[:, votes]
    np.testing.assert_allclose(draws.of_votes(tiny.data, votes, 6), whole, rtol=1e-5)


def test_few_draws_do_not_lower_a_folds_score():
    """The log of a lognormal's mean is half its variance. Uncorrected, this is 0.0022 too low."""
    logs = np.random.default_rng(0).normal(0, 0.5, (64, 100_000))
    assert _log_mean_exp(logs).mean() == pytest.approx(0.125, abs=8e-4)


def test_pair_agreement_is_the_share_of_equal_answers(data, gibbs_fit):
    wide = data.to_frame().pivot(index="item", columns="worker", values="label")
    found = cp.check(gibbs_fit, draws=2).loc["pair agreement", "observed"]
    assert len(found)
    for pair, share in found.items():
        first, second = wide[pair.split(" & ")].dropna().to_numpy().T
        assert share == pytest.approx(np.mean(first == second))


def test_a_check_replicates_counts():
    def counts(data):
        with numpyro.plate("item", data.n_items):
            truth = numpyro.sample("truth", dist.Normal(1.0, 1e-3))
        numpyro.sample("count", dist.Poisson(jnp.exp(truth)[data.item]), obs=data.label)

    frame = pd.DataFrame({"item": np.arange(60) // 3, "worker": np.arange(60) % 3})
    data = cp.read_ratings(frame.assign(rating=np.arange(60) % 7))
    found = cp.check(counts, data, statistics=lambda x: x.label.mean())
    assert found["expected"].item() == pytest.approx(np.e, abs=0.1)
