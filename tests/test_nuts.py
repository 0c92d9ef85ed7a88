"""The NUTS kernel and its warm-up, on a posterior whose every margin is known."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import compiles, table
from numpyro.diagnostics import effective_sample_size
from scipy import stats

import crowdppl as cp

DATA = cp.read(table([(i, 0, i < 6) for i in range(8)]))
SCALES, CORRELATION = np.logspace(-3, 3, 7), 0.95
MARGINS = {
    "prevalence": stats.beta([3, 7], [7, 3]),
    "scaled": stats.norm(0, SCALES),
    "skewed": stats.gamma(0.7),
    "paired": stats.norm(),
}


def program(data):
    numpyro.sample("scaled", dist.Normal(0, SCALES).to_event(1))
    numpyro.sample("skewed", dist.Gamma(0.7))
    covariance = np.array([[1, CORRELATION], [CORRELATION, 1]])
    numpyro.sample("paired", dist.MultivariateNormal(np.zeros(2), covariance))
    cp.observe(data, numpyro.sample("prevalence", dist.Dirichlet(np.ones(2))), np.eye(2))


@pytest.fixture(scope="module")
def fit():
    return cp.fit(DATA, program, draws=4000)


@pytest.mark.parametrize("site", MARGINS)
def test_each_margin_has_its_quantiles(fit, site):
    ranks = MARGINS[site].cdf(fit.posterior.draws[site])
    for level in (0.02, 0.25, 0.5, 0.75, 0.98):
        below = ranks < level
        error = np.sqrt(level * (1 - level) / effective_sample_size(below.astype(float)))
        assert np.all(error < 0.015)
        assert np.all(abs(below.mean(axis=(0, 1)) - level) < 4.5 * error)


def test_the_warm_up_finds_scales_a_million_apart(fit):
    assert fit.posterior.sample_stats["n_steps"].mean() < 40
    pairs = fit.posterior.draws["paired"].reshape(-1, 2)
    assert np.corrcoef(pairs.T)[0, 1] == pytest.approx(CORRELATION, abs=0.01)


@pytest.mark.parametrize("target", [0.7, 0.97])
def test_a_target_is_met_without_compiling_again(fit, target):
    with compiles() as names:
        other = cp.fit(DATA, fit.model, draws=2000, warmup=700, target_accept_prob=target)
    assert names == []
    found = other.posterior.sample_stats
    assert 1 - found["acceptance_rate"].mean() == pytest.approx(1 - target, rel=0.35)
    assert not np.ptp(found["step_size"], axis=1).any()


def test_a_seed_fixes_the_draws(fit):
    again = cp.fit(DATA, fit.model, draws=4000)
    assert np.array_equal(again.posterior.draws["paired"], fit.posterior.draws["paired"])


@pytest.mark.parametrize("setting", [{"target_accept_prob": 1}, {"max_tree_depth": 0}])
def test_a_setting_out_of_range_is_refused(fit, setting):
    with pytest.raises(cp.InputError, match=next(iter(setting))):
        cp.fit(DATA, fit.model, **setting)


def test_svi_steps_alike_in_numpy_and_compiled(monkeypatch):
    def normal(data):
        numpyro.sample("scaled", dist.Normal(1.0, np.array([0.05, 2.0])).to_event(1))
        cp.observe(data, np.ones(2) / 2, np.eye(2))

    for most in (2, 1):
        monkeypatch.setattr("crowdppl.inference.gradient.small_svi.MOST_PARAMETERS", most)
        found = cp.fit(DATA, normal, method="svi", max_iter=1500, tol=0)
        draws = found.posterior.draws["scaled"][0]
        assert draws.mean(axis=0) == pytest.approx(1, abs=0.02)
        assert draws.std(axis=0) == pytest.approx([0.05, 2], rel=0.08)
        # The guide is exact, so the bound is the evidence.
        assert found.objective[-100:].mean() == pytest.approx(8 * np.log(0.5), abs=0.02)
