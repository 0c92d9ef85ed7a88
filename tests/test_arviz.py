"""ArviZ's functions work on a fit's tree as typed, and its groups hold what they say."""

import arviz as az
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import simulated, tag_crowd
from scipy.stats import beta, dirichlet, norm

import crowdppl as cp

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module")
def fit():
    frame, _ = simulated([0.9, 0.8, 0.7, 0.6], items=60)
    return cp.fit(frame, cp.models.OneCoin(dist.Beta(6, 2)))


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_arviz(full=True)


def assert_lines_up(tree):
    observed = tree.observed_data["responses"]
    for group in ("log_likelihood", "posterior_predictive", "prior_predictive"):
        one = tree[group]["responses"][0, 0].drop_vars(["chain", "draw"])
        assert one.dims == observed.dims
        assert one.coords.equals(observed.coords)


@pytest.mark.parametrize("unit", ["item", "answer"])
def test_a_true_model_has_even_loo_pit_values(fit, unit):
    tree = fit.to_arviz(unit, full=True)
    assert_lines_up(tree)
    expected = fit.data.label if unit == "answer" else fit.data.vote_counts().max(axis=1)
    np.testing.assert_array_equal(tree.observed_data["responses"], expected)
    pit = az.loo_pit(tree)["responses"].to_numpy()
    np.testing.assert_allclose(np.quantile(pit, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.13)


def test_the_prior_groups_have_their_closed_forms(tree):
    assert tree.prior["ability"].dims == tree.posterior["ability"].dims
    assert float(tree.prior["ability"].mean()) == pytest.approx(0.75, abs=0.015)
    draw = tree.posterior.isel(chain=2, draw=7)
    found = tree.log_prior.isel(chain=2, draw=7)
    assert float(found["ability"]) == pytest.approx(beta(6, 2).logpdf(draw["ability"]).sum(), 1e-3)
    shares = draw["prevalence"].to_numpy().astype(float)
    flat = dirichlet([1, 1]).logpdf(shares / shares.sum())
    assert float(found["prevalence"]) == pytest.approx(flat, abs=1e-4)
    # Workers who are each right three times in four are unanimous this often.
    unanimous = float((tree.prior_predictive["responses"] == 4).mean())
    assert unanimous == pytest.approx(0.75**4 + 0.25**4, abs=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(discrete|binary|chain dimension to be longer)")
def test_arviz_plots_take_the_tree_and_the_table(fit, tree):
    for plot in (az.plot_ppc_dist, az.plot_ppc_rootogram, az.plot_loo_pit):
        plot(tree)
    for plot in (az.plot_prior_posterior, az.plot_rank):
        plot(tree, var_names="prevalence")
    assert np.isfinite(az.psense(tree)["ability"]).all()
    az.plot_compare(cp.compare({"coin": fit, "vote": cp.fit(fit.data, "majority-vote")}))
    plt.close("all")


@pytest.mark.slow
def test_the_default_has_a_full_tree(fit):
    tree = cp.fit(fit.data).to_arviz(full=True)
    assert_lines_up(tree)
    assert set(tree.prior) == set(tree.posterior)
    assert tree.prior["confusion"].dims == tree.posterior["confusion"].dims
    assert tree.prior["prevalence"].std() > 2 * tree.posterior["prevalence"].std()
    assert np.isfinite(az.psense(tree, var_names="prevalence")["prevalence"]).all()


@pytest.mark.slow
def test_a_fit_once_a_tag_has_a_full_tree():
    fit = cp.fit(cp.read_tags(tag_crowd(40)[0]), "one-coin")
    tree = fit.to_arviz(full=True)
    assert_lines_up(tree)
    ticks = fit.data.to_frame().groupby("item")["value"].sum()
    np.testing.assert_array_equal(tree.observed_data["responses"], ticks)
    assert float(tree.posterior_predictive["responses"].mean()) == pytest.approx(ticks.mean(), 0.1)


@pytest.mark.slow
def test_a_second_observed_site_has_its_own_variables():
    frame, _ = simulated([0.9, 0.8, 0.7], items=30)
    frame["seconds"] = np.random.default_rng(0).normal(3, 1, len(frame))

    def timed(data):
        pace = numpyro.sample("pace", dist.Normal(0, 10))
        numpyro.sample("seconds", dist.Normal(pace, 1), obs=data.covariates["seconds"])
        cp.observe(data, jnp.full(2, 0.5), 0.2 + 0.6 * jnp.eye(2))

    fit = cp.fit(cp.read(frame, covariates=["seconds"]), timed, method="svi", draws=400)
    tree, seconds = fit.to_arviz(full=True), fit.data.covariates["seconds"]
    np.testing.assert_allclose(tree.observed_data["seconds"], seconds, rtol=1e-6)
    exact = norm.logpdf(seconds, tree.posterior["pace"][1, 3])
    np.testing.assert_allclose(tree.log_likelihood["seconds"][1, 3], exact, atol=1e-4)
    assert float(tree.posterior_predictive["seconds"].mean()) == pytest.approx(seconds.mean(), 0.03)
    assert cp.compare({"timed": fit}, folds=2).loc["timed", "sites_not_scored"] == "seconds"
    assert fit.pareto_k < 0.5  # the posterior is normal, as the guide is
