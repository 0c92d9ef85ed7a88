"""SVI on minibatches: exactly unbiased, and at the full gradient's posterior."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import blobs, simulated
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.util import potential_energy
from scipy.special import softmax

import crowdppl as cp
from crowdppl.inference.gradient.minibatches import partition
from crowdppl.inference.programs.density import log_density
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.models.custom import Custom


def coin(right):
    return jnp.where(jnp.eye(2), right[..., None, None], 1 - right[..., None, None])


def everything(data):
    """Sites by worker, item and answer, each kind of covariate, features, and a second outcome."""
    slopes = numpyro.sample("slopes", dist.Normal(0, 1).expand([4]).to_event())
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    ability = numpyro.sample("ability", dist.Normal(1, 1).expand([data.n_workers]))
    ease = numpyro.sample("ease", dist.LogNormal(data.item_covariates["length"], spread))
    mood = numpyro.sample("mood", dist.Normal(0, spread).expand([data.n_answers]))
    numpyro.sample("seconds", dist.Normal(ease[data.item], 1), obs=data.covariates["seconds"])
    skill = ability + slopes[3] * data.worker_covariates["senior"]
    share = jax.nn.sigmoid(data.design @ slopes[:3])
    right = jax.nn.sigmoid(skill[data.worker] * ease[data.item] + mood)
    cp.observe(data, jnp.stack([share, 1 - share], axis=1), coin(right))


def uneven():
    """One item has most of the answers, some have none, and some answers are repeats."""
    rng, (frame, truth) = np.random.default_rng(0), simulated([0.8] * 90, items=23)
    frame = frame[(frame["item"] == "i0005") | (rng.random(len(frame)) < 0.02)]
    frame = pd.concat([frame, frame[:4].assign(label="yes")])
    frame = frame.assign(
        seconds=rng.normal(size=len(frame)),
        senior=frame["worker"] < "w30",
        length=frame["item"].str[-1].astype(float) / 9,
    )
    features = pd.DataFrame(blobs(23)[0], truth.index)
    covariates = ["seconds", "senior", "length"]
    return cp.read(frame, gold=truth[:5], features=features, covariates=covariates)


def tags():
    frame, _ = simulated([0.8] * 4, items=23, classes=["a", "b", "c", None], per_item=3)
    return cp.read_tags(frame.rename(columns={"label": "tag"}))


def candidates():
    features, truth = blobs(23)
    sets = np.eye(4, dtype=bool)[truth] | (np.random.default_rng(0).random((23, 4)) < 0.3)
    return cp.PartialLabels(features, sets.astype(int))


def degrees():
    features = blobs(23)[0]
    shares = softmax(features, axis=1) * (np.arange(69).reshape(23, 3) % 7 > 0)
    return cp.LabelDistributions(features, shares / shares.sum(axis=1, keepdims=True))


@pytest.mark.filterwarnings("ignore::crowdppl.DataWarning")
@pytest.mark.parametrize(
    ("build", "model"),
    [
        (uneven, Custom(everything)),
        pytest.param(tags, cp.models.TagFactor(traits=1), marks=pytest.mark.slow),
        (candidates, cp.models.LatentTruth()),
        pytest.param(degrees, cp.models.DirichletRegression(), marks=pytest.mark.slow),
    ],
)
def test_the_mean_over_batches_is_the_full_density_and_gradient(build, model):
    data, rng = model.prepared(build()), np.random.default_rng(0)
    sites = sites_of(model, data)
    position = {name: rng.normal(0, 0.5, x.free_shape) for name, x in sites.items()}
    batches = jax.device_put(partition(model, data, 5, seed=0))

    def on_batch(position, index):
        part, rows = batches.take(index)
        own = {name: x[rows.get(name, ...)] for name, x in position.items()}
        return -log_density(model, own, part)

    @jax.jit
    def both(position):
        each = jax.lax.map(lambda at: jax.value_and_grad(on_batch)(position, at), np.arange(5))
        whole = jax.value_and_grad(potential_energy, 3)(model, (data,), {}, position)
        return each, whole

    each, whole = jax.device_get(both(position))
    assert len(batches) == 5
    assert np.ptp(each[0]) > 1
    for parts, exact in zip(jax.tree.leaves(each), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(parts.mean(axis=0), exact, rtol=1e-4, atol=1e-4)


def test_a_batch_grows_neither_with_the_data_nor_by_more_than_its_longest_item():
    def shape(items):
        frame = simulated([0.8] * 5, items=items, per_item=3)[0]
        giant = pd.DataFrame({"item": "giant", "worker": np.arange(500).astype(str), "label": "no"})
        batch = partition(cp.models.OneCoin(), cp.read(pd.concat([frame, giant])), 100, 0).take(0)
        return batch.part.data.n_items, batch.part.data.n_answers

    assert shape(999) == shape(9999) == (100, 99 * 3 + 500)


def one_coin(data):
    prevalence = numpyro.sample("prevalence", dist.Dirichlet(jnp.ones(2)))
    with numpyro.plate("worker", data.n_workers):
        ability = numpyro.sample("ability", dist.Beta(4, 1))
    cp.observe(data, prevalence, coin(ability))


@pytest.fixture(scope="module")
def large():
    frame, truth = simulated(np.linspace(0.55, 0.95, 8), items=3000, per_item=4)
    return cp.read(frame, gold=truth[:20])


@pytest.mark.parametrize(
    ("guide", "slack"), [(None, 1), pytest.param(AutoNormal, 2, marks=pytest.mark.slow)]
)
def test_an_unchanged_program_reaches_the_full_gradients_posterior(large, guide, slack):
    whole = cp.fit(large, cp.models.OneCoin(ability=dist.Beta(4, 1)), method="svi")
    fit = cp.fit(large, one_coin, method="svi", batch_size=100, guide=guide)
    assert fit.converged
    np.testing.assert_allclose(fit.probabilities, whole.probabilities, atol=0.03 * slack)
    ours, theirs = (x.posterior.draws["ability"][0] for x in (fit, whole))
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.4 * slack * theirs.std(axis=0)).all()
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.2 * slack)


@pytest.mark.slow
def test_each_items_own_site_reaches_it_too(large):
    fit, whole = (cp.fit(large, "glad", method="svi", batch_size=x) for x in (100, None))
    assert fit.converged
    assert np.abs(fit.probabilities - whole.probabilities).mean(axis=None) < 0.01
    ours, theirs = (x.posterior.draws["expertise"][0] for x in (fit, whole))
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < theirs.std(axis=0)).all()
    ours, theirs = (x.posterior.draws["log_ease"][0] for x in (fit, whole))
    assert np.corrcoef(ours.mean(axis=0), theirs.mean(axis=0))[0, 1] > 0.95
    assert ours.std(axis=0).mean() == pytest.approx(theirs.std(axis=0).mean(), rel=0.05)


def test_what_a_batch_cannot_stand_for_is_refused(data):
    by_item = np.linspace(0, 1, data.n_items)

    def with_shift(shift):
        def model(data):
            right = jax.nn.sigmoid(numpyro.sample("skill", dist.Normal(1, 1)) + shift(data))
            cp.observe(data, np.ones(3) / 3, jnp.where(jnp.eye(3), right, (1 - right) / 2))

        return model

    def effects(shape):
        return dist.Normal().expand(shape)

    slips = {
        "covariates=": lambda data: jnp.asarray(by_item)[data.item].mean(),
        "share of 'a'": lambda data: numpyro.sample("a", effects([data.n_items]).to_event())[0],
        "share of 'b'": lambda data: numpyro.sample("b", effects([2 * data.n_items]))[0],
        "'c' depends on all": lambda data: numpyro.factor("c", data.weight.sum()) or 0,
    }
    for message, shift in slips.items():
        with pytest.raises(cp.InputError, match=message):
            cp.fit(data, with_shift(shift), method="svi", batch_size=10)
    with pytest.raises(cp.InputError, match="covariates="):
        cp.fit(data, cp.models.GLAD(log_ease=by_item), method="svi", batch_size=10)
    with pytest.raises(cp.InputError, match="default guide"):
        cp.fit(data, "glad", method="svi", batch_size=10, guide=AutoNormal)
    with pytest.raises(cp.InputError, match="batch_size must be a whole number"):
        cp.fit(data, "glad", method="svi", batch_size=0)
