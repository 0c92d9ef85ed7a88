"""The crowd likelihood and the layers that train a user's classifier."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import enumerate_truths, from_tables, simulated
from hypothesis import given
from hypothesis import strategies as st
from numpyro import optim
from scipy.special import log_softmax

import crowdppl as cp
from crowdppl.neural import CoNAL, Confusions, CrowdLayer, batches, log_likelihood

pytestmark = pytest.mark.usefixtures("unoptimised")

ANSWERS, TRUTH = simulated([0.9, 0.7, 0.6, 0.5], items=6, classes="abc")
TINY = cp.read(ANSWERS.sample(frac=0.7, random_state=0), gold=TRUTH[:1])
UNEVEN = cp.read(simulated([0.8] * 9, items=40)[0].sample(frac=0.4, random_state=0))


@given(st.integers(1, 50), st.integers(0, 9))
def test_each_epoch_deals_every_answer_once_in_one_shape(size, seed):
    dealt = list(batches(UNEVEN, size, epochs=2, seed=seed))
    assert len({tuple(x.shape for x in batch) for batch in dealt}) == 1
    assert len(dealt[0].rows) <= size
    for epoch in (dealt[: len(dealt) // 2], dealt[len(dealt) // 2 :]):
        answers = [np.c_[x.rows[x.item], x.worker, x.label][x.weight > 0] for x in epoch]
        wanted = np.c_[UNEVEN.item, UNEVEN.worker, UNEVEN.label].tolist()
        assert sorted(np.concatenate(answers).tolist()) == sorted(wanted)
        assert sum(x.is_real.sum() for x in epoch) == UNEVEN.n_items


def test_the_likelihood_matches_enumeration_however_it_is_batched():
    rng = np.random.default_rng(0)
    logits, tables = rng.normal(size=(6, 3)), log_softmax(rng.normal(size=(4, 3, 3)), axis=-1)

    def log_joint(counts, truth):
        return (counts * tables).sum() + log_softmax(logits, axis=1)[np.arange(6), truth].sum()

    exact, evidence = enumerate_truths(TINY, log_joint)
    for size in (None, 2):
        terms = [jax.jit(log_likelihood)(logits[x.rows], tables, x) for x in batches(TINY, size)]
        assert np.sum(terms) == pytest.approx(evidence, rel=1e-5)
    (whole,) = batches(TINY)
    workers = Confusions(tables, np.ones((3, 3)), 6)
    found = jax.jit(Confusions.probabilities)(workers, logits[whole.rows], whole)
    np.testing.assert_allclose(found, exact[whole.rows], atol=1e-5)
    with pytest.raises(cp.InputError, match=r"batch\.rows"):
        log_likelihood(logits[:2], tables, whole)


def test_conal_whose_matrices_agree_is_the_crowd_layer():
    (whole,), logits = batches(TINY), np.random.default_rng(0).normal(size=(6, 3))
    chances = np.exp(log_softmax(logits, axis=1))
    said = log_softmax(np.log(14 / 3) * chances, axis=1)[whole.item, whole.label]
    gold = np.log(chances[whole.gold >= 0, whole.gold.max()])
    expected = pytest.approx(-(said @ whole.weight + gold.sum()) / 6, rel=1e-5)
    assert jax.jit(CrowdLayer.loss)(CrowdLayer.init(TINY), logits, whole) == expected
    assert jax.jit(CoNAL.loss)(CoNAL.init(TINY, 3), logits, whole, logits) == expected


@pytest.mark.parametrize("layer", [Confusions, CrowdLayer, CoNAL])
def test_a_linear_classifier_sees_through_a_bias_that_sways_the_vote(layer):
    """Three of five workers mostly call b a, so the vote's boundary lies deep inside b."""
    biased, careful = [[0.98, 0.02], [0.8, 0.2]], [[0.95, 0.05], [0.1, 0.9]]
    answers, truth = from_tables([biased] * 3 + [careful] * 2, 600, "ab", per_item=3)
    is_b = (truth == "b").to_numpy()
    inputs = np.random.default_rng(0).normal(size=(600, 2)) + 2.5 * (is_b[:, None] - 0.5)
    data, adam = cp.read(answers), optim.Adam(0.05)

    def loss(model, inputs, batch):
        (weights, intercept), workers = model
        return workers.loss(inputs @ weights + intercept, batch, *[inputs] * (layer is CoNAL))

    @jax.jit
    def step(state, inputs, batch):
        return adam.update(jax.grad(loss)(adam.get_params(state), inputs, batch), state)

    workers = layer.init(data, *[2] * (layer is CoNAL))
    state = adam.init(((jnp.zeros((2, 2)), jnp.zeros(2)), workers))
    for batch in batches(data, 100, epochs=40):
        state = step(state, inputs[batch.rows], batch)
    (weights, intercept), workers = jax.device_get(adam.get_params(state))
    assert pd.Series(data.vote_shares().argmax(axis=1) == is_b).mean() < 0.8
    assert np.mean((inputs @ weights + intercept).argmax(axis=1) == is_b) > 0.93
    if layer is Confusions:
        np.testing.assert_allclose(workers.confusion, [biased] * 3 + [careful] * 2, atol=0.08)
