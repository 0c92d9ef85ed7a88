"""Joint draws of the truth, against enumeration and against the fit that they come from."""

import itertools

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import dawid_skene_joint, table, tag_crowd
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import crowdppl as cp
from crowdppl.truth.coupling import coupled, tilted

pytestmark = pytest.mark.usefixtures("unoptimised")


def test_draws_match_the_enumerated_joint_posterior():
    said = ["ab", "ab", "ba", "aa", "bb"]
    rows = [(i, j, label) for i, labels in enumerate(said) for j, label in enumerate(labels)]
    data, prior = cp.read(table(rows), gold={4: "b"}), 1 + 2 * np.eye(2)
    model = cp.models.DawidSkene(confusion=dist.Dirichlet(prior))
    draws = cp.fit(data, model, method="gibbs", draws=5000).draw_truth(20_000)
    assert (draws.loc[4] == "b").all()

    truths, logs = np.array(list(itertools.product([0, 1], repeat=5)))[1::2], []
    for truth in truths:
        counts = np.zeros((2, 2, 2))
        np.add.at(counts, (data.worker, truth[data.item], data.label), 1)
        logs.append(dawid_skene_joint(prior)(counts, truth))
    exact = softmax(logs)
    found = np.mean((draws.to_numpy().T[:, None] == np.array(["a", "b"])[truths]).all(axis=2), 0)
    independent = np.prod(abs(1 - truths - exact @ truths), axis=1)
    assert abs(found - exact).sum() < 0.04
    assert abs(independent - exact).sum() > 0.2


def test_draws_keep_the_dependence_between_an_items_tags():
    rate, table = np.array([[0.9, 0.9], [0.1, 0.1]]), np.array([[0.6, 0.4], [0.4, 0.6]])

    def paired(data):
        cp.observe_tags(data, rate, table)

    frame = pd.DataFrame({"item": [0, 1], "worker": "w", "sea": [1, 0], "sun": [0, 0]})
    fit = cp.fit(cp.read_tags(frame), paired, method="lbfgs")
    draws = fit.draw_truth(4000).loc[0].astype(int)
    by_tag = np.stack([1 - rate, rate], axis=-1)
    joint = np.einsum("ca,cb,a,b->ab", by_tag[:, 0], by_tag[:, 1], table[:, 1], table[:, 0])
    found = pd.crosstab(draws.loc["sea"], draws.loc["sun"], normalize=True)
    np.testing.assert_allclose(found, joint / joint.sum(), atol=0.025)


def test_tags_that_were_fitted_one_by_one_are_drawn_independently():
    frame = tag_crowd(60)[0].assign(sea=lambda x: x["beach"])
    draws = cp.fit(cp.read_tags(frame), "dawid-skene").draw_truth(300)
    beach, sea = (draws.xs(tag, level=1).to_numpy(float) for tag in ("beach", "sea"))
    beach, sea = ((x - x.mean(axis=1, keepdims=True)).ravel() for x in (beach, sea))
    assert abs(np.corrcoef(beach, sea)[0, 1]) < 0.05


@given(st.integers(0, 1000), st.integers(2, 5))
def test_opposite_tilts_average_to_the_probabilities(seed, k):
    rng = np.random.default_rng(seed)
    probabilities, tilt = rng.dirichlet(np.full(k, 0.3), 8), rng.normal(0, 3, (8, k))
    up, down = tilted(probabilities, tilt), tilted(probabilities, -tilt)
    np.testing.assert_allclose(up + down, 2 * probabilities, atol=1e-12)
    np.testing.assert_allclose(up.sum(axis=1), 1)
    assert up.min() >= 0


@given(st.integers(0, 1000), st.integers(2, 5))
def test_coupling_reaches_the_target_and_moves_no_more_than_it_must(seed, k):
    rng = np.random.default_rng(seed)
    source, target = rng.dirichlet(np.full(k, 0.5), (2, 6))
    target[0] = np.eye(k)[0]
    draws = rng.multinomial(1, source, (2000, 6)).argmax(axis=2)
    moved = np.stack([coupled(x, source, target, rng) for x in draws])
    np.testing.assert_allclose(np.eye(k)[moved].mean(axis=0), target, atol=0.05)
    distance = abs(source - target).sum(axis=1) / 2
    np.testing.assert_allclose(np.mean(moved != draws, axis=0), distance, atol=0.05)
    assert not moved[:, 0].any()


def test_a_seed_fixes_the_draws_and_one_draw_has_the_doubt_of_many(gibbs_fit):
    many = gibbs_fit.draw_truth(200)
    pd.testing.assert_frame_equal(many, gibbs_fit.draw_truth(200))
    pd.testing.assert_frame_equal(many[[0]], gibbs_fit.draw_truth(1), check_column_type=False)
    assert not many.equals(gibbs_fit.draw_truth(200, seed=1))


def test_what_cannot_be_drawn_is_refused(data, gibbs_fit):
    with pytest.raises(cp.InputError, match="not a generative model"):
        cp.fit(data, "majority-vote").draw_truth(5)
    with pytest.raises(cp.InputError, match="whole number"):
        gibbs_fit.draw_truth(0)
