"""A program's own discrete sites: summed out, sampled, or refused."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import simulated

import crowdppl as cp
from crowdppl.inference.programs.tracing import ANY_KEY, trace_at
from crowdppl.models.custom import Custom

pytestmark = pytest.mark.usefixtures("unoptimised")

MARK = {"enumerate": "parallel"}
RIGHT, SHARES = np.array([0.95, 0.7, 0.5]), np.array([0.5, 0.3, 0.2])
ANSWERS, TRUTH = simulated([0.9, 0.55] * 4, items=100)
DATA = cp.read(ANSWERS, gold=TRUTH[:3])


def coin(right):
    return jnp.where(jnp.eye(2), right[..., None, None], 1 - right[..., None, None])


def by_difficulty(data):
    with numpyro.plate("item", data.n_items):
        level = numpyro.sample("level", dist.Categorical(SHARES), infer=MARK)
    cp.observe(data, jnp.array([0.4, 0.6]), coin(jnp.asarray(RIGHT)[level][data.item]))


def test_a_marked_site_by_item_is_summed_out_exactly():
    fit = cp.fit(DATA, by_difficulty, method="lbfgs")
    votes = DATA.vote_counts()[:, None, :]
    joint = RIGHT[:, None] ** votes * (1 - RIGHT[:, None]) ** (8 - votes)
    joint *= np.outer(SHARES, [0.4, 0.6]) * (DATA.clamp(np.ones((100, 2))) > 0)[:, None]
    evidence = joint.sum(axis=(1, 2))[:, None]
    np.testing.assert_allclose(fit.probabilities, joint.sum(axis=1) / evidence, atol=1e-5)
    np.testing.assert_allclose(fit.parameters["level"], joint.sum(axis=2) / evidence, atol=1e-5)
    np.testing.assert_allclose(fit.draws().log_likelihood("item"), np.log(evidence.T), rtol=1e-5)


def in_plain_numpyro(data):
    prevalence = numpyro.sample("prevalence", dist.Dirichlet(jnp.ones(2)))
    with numpyro.plate("worker", data.n_workers):
        confusion = coin(numpyro.sample("ability", dist.Beta(3, 1.5)))
    with numpyro.plate("item", data.n_items):
        truth = numpyro.sample("truth", dist.Categorical(prevalence), infer=MARK)
    with numpyro.plate("answer", data.n_answers):
        rows = confusion[data.worker, truth[data.item]]
        numpyro.sample("said", dist.Categorical(rows), obs=data.label)


def test_an_enumerated_truth_is_the_same_model_as_observe():
    values = {"prevalence": np.array([0.3, 0.7]), "ability": np.linspace(0.4, 0.9, 8)}
    mine, twin = (
        trace_at(model, DATA, values, ANY_KEY)["responses"]["fn"].log_joint(DATA.label)
        for model in (Custom(in_plain_numpyro), cp.models.OneCoin())
    )
    np.testing.assert_allclose(mine, twin, rtol=1e-5)


def test_a_marked_site_on_which_another_depends_is_refused():
    def model(data):
        with numpyro.plate("item", data.n_items):
            hard = numpyro.sample("hard", dist.Bernoulli(0.3), infer=MARK)
            right = numpyro.sample("right", dist.Beta(9 - 6 * hard, 2))
        cp.observe(data, jnp.ones(2) / 2, coin(right[data.item]))

    with pytest.raises(cp.InputError, match="Only the answers may depend on 'hard'"):
        cp.fit(DATA, model)


def communities(prior, **infer):
    def model(data):
        right = numpyro.sample("right", dist.Beta(jnp.array([90, 5, 55]), jnp.array([10, 95, 45])))
        with numpyro.plate("worker", data.n_workers):
            own = right[numpyro.sample("community", prior, infer=infer)]
        cp.observe(data, jnp.ones(2) / 2, coin(own))

    return model


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lbfgs"},
        {"method": "svi"},
        {"method": "svi", "guide": lambda data: None},
        {"method": "svi", "batch_size": 10},
    ],
)
def test_gradients_alone_refuse_a_discrete_site_by_worker(options):
    with pytest.raises(cp.InputError, match=r"'community' is discrete.*nuts"):
        cp.fit(DATA, communities(dist.Bernoulli(0.5), **MARK), **options)


@pytest.mark.slow
def test_nuts_gives_each_community_its_probability():
    model = communities(dist.Categorical(np.ones(3) / 3), **MARK)
    fit = cp.fit(DATA, model, chains=1, warmup=60, draws=60)
    np.testing.assert_allclose(fit.parameters["community"], np.eye(3)[[0, 2] * 4], atol=0.1)


@pytest.mark.parametrize("prior", [dist.Poisson(1.0), dist.DiscreteUniform(1, 2)])
def test_nuts_refuses_values_that_do_not_count_from_0(prior):
    with pytest.raises(cp.InputError, match="count from 0"):
        cp.fit(DATA, communities(prior))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mean-field", "bp", "gibbs"])
def test_the_fast_engines_give_probabilities_too(method):
    model = cp.models.SpammerHammer(levels=[0.9, 0.05, 0.55])
    fit = cp.fit(cp.read(ANSWERS, gold=TRUTH[:60]), model, method=method)
    np.testing.assert_allclose(fit.parameters["kind"], np.eye(3)[[0, 2] * 4], atol=0.1)
    assert fit.parameters["kind"].dims == ("worker", "value")
    again = cp.simulate(model, DATA, parameters=fit.parameters)
    assert again.parameters["kind"].tolist() == [0, 2] * 4
