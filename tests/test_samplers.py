"""Gibbs, NUTS and SVI, and the likelihood that they rest on."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from calibration_of_samplers import uniformity_of_ranks
from helpers import dawid_skene_joint, discrete_joint, enumerate_truths, optimising, table
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, log_likelihood
from numpyro.infer.autoguide import AutoDelta, AutoNormal

import crowdppl as cp

ROWS = 1 + 3 * np.eye(2)
TINY = cp.read(
    table([(i, w, "ab"[(i * w + i // 2) % 2]) for i in range(6) for w in range(3)]), gold={0: "a"}
)


def sampled(model, method):
    with optimising(method == "gibbs"):  # whose compiled code serves longer chains elsewhere
        return cp.fit(TINY, model, method=method, draws=3000)


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_samplers_agree_with_enumeration(method):
    fit = sampled(cp.models.DawidSkene(dist.Dirichlet(ROWS)), method)
    exact, _ = enumerate_truths(TINY, dawid_skene_joint(ROWS))
    np.testing.assert_allclose(fit.probabilities, exact, atol=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_samplers_agree_with_enumeration_under_a_discrete_prior(method):
    fit = sampled("spammer-hammer", method)
    fixed = discrete_joint(np.array([0.5, 0.9]), np.ones(2) / 2, np.ones(2))
    flat = dawid_skene_joint(ROWS)
    exact, _ = enumerate_truths(TINY, lambda counts, z: fixed(counts, z) + flat(0 * counts, z))
    np.testing.assert_allclose(fit.probabilities, exact, atol=0.025)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_gibbs_nuts_and_svi_agree(data, gibbs_fit):
    nuts, svi = (cp.fit(data, "dawid-skene", method=method) for method in ("nuts", "svi"))
    for fit in (nuts, gibbs_fit):
        assert [finding.topic for finding in fit.diagnose().problems] == ["panel"]
    assert svi.converged
    for fit, tolerance in ((nuts, 0.012), (svi, 0.04)):
        np.testing.assert_allclose(fit.confusion, gibbs_fit.confusion, atol=tolerance)
        np.testing.assert_allclose(fit.workers, gibbs_fit.workers, atol=tolerance)
    spreads = [fit.posterior.draws["confusion"].std(axis=(0, 1)) for fit in (nuts, gibbs_fit)]
    np.testing.assert_allclose(*spreads, rtol=0.2)


def test_gibbs_records_the_programs_log_density(data, gibbs_fit):
    draw = {name: x[2, 17] for name, x in gibbs_fit.posterior.draws.items()}
    density = jax.jit(
        lambda: numpyro.infer.util.log_density(gibbs_fit.model, (data,), {}, draw)[0]
    )()
    assert gibbs_fit.posterior.sample_stats["lp"][2, 17] == pytest.approx(float(density), rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_simulation_based_calibration(method):
    assert uniformity_of_ranks(method, runs=60).min() > 0.002


def test_seeds_fix_the_draws(data, gibbs_fit):
    again, other = (cp.fit(data, "dawid-skene", method="gibbs", seed=seed) for seed in (0, 1))
    draws = [fit.posterior.draws["confusion"] for fit in (gibbs_fit, again, other)]
    assert np.array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0], draws[2])
    assert not np.array_equal(draws[0][0], draws[0][1])


def test_a_short_run_is_flagged(data):
    with pytest.warns(cp.ConvergenceWarning, match="R-hat"):
        fit = cp.fit(data, "dawid-skene", method="gibbs", draws=20, warmup=20)
    assert {finding.topic for finding in fit.diagnose().problems} == {"r-hat", "ess", "panel"}


@pytest.mark.usefixtures("unoptimised")
def test_sampler_settings_reach_numpyro():
    fit = cp.fit(
        TINY,
        "one-coin",
        method="nuts",
        warmup=0,
        draws=50,
        chains=2,
        step_size=50.0,
        adapt_step_size=False,
    )
    assert "divergences" in {finding.topic for finding in fit.diagnose().problems}
    with pytest.raises(cp.InputError, match="target_accept_prob"):
        cp.fit(TINY, "one-coin", method="nuts", target_accept=0.9)


@pytest.mark.usefixtures("unoptimised")
def test_svi_takes_a_guide_an_optimiser_and_starting_values():
    start = {"ability": [0.2, 0.4, 0.6], "prevalence": [0.1, 0.9]}
    frozen = numpyro.optim.SGD(0.0)
    fit = cp.fit(
        TINY, "one-coin", method="svi", guide=AutoDelta, optimizer=frozen, init=start, max_iter=5
    )
    assert len(fit.objective) == 5
    assert fit.parameters["ability"] == pytest.approx(start["ability"], abs=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_svi_takes_a_guide_of_ones_own():
    def model(data):
        cp.observe(data, numpyro.sample("prevalence", dist.Dirichlet(jnp.ones(2))), jnp.eye(2))

    def guide(data):
        counts = numpyro.param("counts", jnp.ones(2), constraint=dist.constraints.positive)
        numpyro.sample("prevalence", dist.Dirichlet(counts))

    fit = cp.fit(table([(i, 0, i < 6) for i in range(8)]), model, method="svi", guide=guide)
    assert fit.parameters["prevalence"] == pytest.approx([0.3, 0.7], abs=0.04)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_a_prior_that_is_not_conjugate_goes_to_nuts():
    model = cp.models.OneCoin(ability=dist.Uniform(0.6, 0.9))
    fit = cp.fit(TINY, model, draws=50, warmup=50)
    assert fit.method == "nuts"
    assert 0.6 <= fit.posterior.draws["ability"].min() < fit.posterior.draws["ability"].max() <= 0.9
    with pytest.raises(cp.InputError, match="nuts"):
        cp.fit(TINY, model, method="gibbs")


@pytest.mark.parametrize("name", ["dog", "rte", "caries", "anesthesia"])
def test_default_gibbs_converges_on_real_sets(real, name):
    import arviz as az

    fit = cp.fit(real / name / "labels.csv", "dawid-skene", method="gibbs")
    assert fit.converged
    assert max(float(x.max()) for x in az.rhat(fit.to_arviz()).values()) <= 1.01


@pytest.mark.usefixtures("unoptimised")
class TestObserve:
    prevalence = np.array([0.3, 0.7])
    confusion = np.array(
        [[[0.9, 0.1], [0.2, 0.8]], [[0.6, 0.4], [0.0, 1.0]], [[0.7, 0.3], [0.4, 0.6]]]
    )

    def exact(self):
        joint = np.tile(self.prevalence, (6, 1))
        np.multiply.at(joint, TINY.item, self.confusion[TINY.worker, :, TINY.label])
        joint[0, 1] = 0
        return np.log(joint.sum(axis=1))

    @pytest.mark.parametrize("form", ["worker", "answer", "item prior", "function"])
    def test_every_form_gives_one_log_probability_an_item(self, form):
        prevalence = np.tile(self.prevalence, (6, 1)) if form == "item prior" else self.prevalence
        confusion = self.confusion[TINY.worker] if form == "answer" else self.confusion
        if form == "function":

            def confusion(label):
                return jnp.log(self.confusion)[TINY.worker, :, label]

        site = numpyro.handlers.trace(cp.observe).get_trace(TINY, prevalence, confusion)[
            "responses"
        ]
        assert (site["fn"].batch_shape, site["fn"].event_shape) == ((), (18,))
        np.testing.assert_allclose(site["fn"].log_prob(site["value"]), self.exact(), rtol=1e-5)

    def test_exact_zeros_leave_gradients_finite(self):
        def density(confusion):
            return numpyro.infer.util.log_density(
                cp.observe, (TINY, self.prevalence, confusion), {}, {}
            )[0]

        assert np.isfinite(jax.jit(jax.grad(density))(self.confusion)).all()

    def test_one_truth_is_drawn_for_each_item(self):
        draw = Predictive(
            lambda data: cp.observe(data, self.prevalence, np.eye(2)), num_samples=500
        )
        answers = np.reshape(
            jax.jit(draw)(jax.random.key(0), TINY.without_labels())["responses"], (500, 6, 3)
        )
        assert (answers == answers[..., :1]).all()
        assert answers[:, 0].max() == 0  # its gold label
        assert answers[:, 1:].mean() == pytest.approx(0.7, abs=0.03)

    def test_wrong_shapes_are_explained(self):
        with pytest.raises(cp.InputError, match="3 workers, 18 answers"):
            cp.observe(TINY, self.prevalence, np.ones((5, 2, 2)))
        with pytest.raises(cp.InputError, match=r"cp\.observe"):
            cp.fit(TINY, lambda data: None)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_a_model_runs_under_plain_numpyro():
    model, key = cp.models.DawidSkene(prevalence=[0.5, 0.5]), jax.random.key(0)
    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=1000, progress_bar=False)
    mcmc.run(key, TINY)
    draws = mcmc.get_samples()
    assert log_likelihood(model, draws, TINY)["responses"].shape == (1000, 6)
    gibbs = cp.fit(TINY, model, method="gibbs").parameters["confusion"]
    np.testing.assert_allclose(draws["confusion"].mean(axis=0), gibbs, atol=0.04)
    svi = SVI(model, AutoNormal(model), numpyro.optim.Adam(0.05), Trace_ELBO())
    result = svi.run(key, 300, TINY, progress_bar=False)
    assert result.losses[-50:].mean() < result.losses[:5].mean()
    assert np.isfinite(jax.jit(svi.update)(result.state, TINY)[1])
    assert "confusion -> responses" in numpyro.render_model(model, (TINY,)).source
