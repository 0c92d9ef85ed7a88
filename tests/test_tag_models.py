"""Models of tags: their likelihoods against enumeration, and what each is meant to learn."""

import functools
import io
import itertools
from dataclasses import replace

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from designs.tags import ticks
from helpers import TAGS, compiles, tag_crowd
from numpyro.infer.util import log_density
from sklearn import metrics

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.inference.conjugate import small_mixture
from crowdppl.inference.programs.tracing import kept_values, trace_at
from crowdppl.likelihoods.base import likelihood_in
from crowdppl.models.multi_label.set_classes import best_matching

FRAME, TRUTH = tag_crowd(200)
GOLD = pd.concat([~TRUTH[:1], TRUTH[1:4]])
DATA = cp.read_tags(FRAME, gold=GOLD)


@functools.cache
def fitted(name, method=None):
    return cp.fit(DATA, name, method=method)


@functools.cache
def swept(name):
    """A fit cut short, as its refits are: whole sets take hundreds of sweeps to settle."""
    return cp.fit(DATA, name, max_iter=30, tol=0)


def f1(result, truth=TRUTH):
    return cp.metrics.score_tags(result, truth)["micro_f1"]


SMALL = cp.read_tags(
    pd.DataFrame(
        [
            (i, w, t, (i + w * t + t // 2) % 2)
            for i in range(2)
            for w in range(2)
            for t in range(3)
            if (i, w, t) != (1, 0, 2)
        ],
        columns=["item", "worker", "tag", "value"],
    ),
    gold=pd.DataFrame({"item": [0], "tag": [1], "value": [1]}),
)
SETS = list(itertools.product((0, 1), repeat=3))


def mixture_terms(sites, truth, worker, said):
    rate = sites["tag_rate"]
    prior = sites["cluster_share"] @ np.where(truth, rate, 1 - rate).prod(axis=1)
    return prior, sites["confusion"][worker, truth, said].prod()


def whole_set_terms(sites, truth, worker, said):
    z, y = SETS.index(tuple(truth)), SETS.index(tuple(said))
    return sites["prevalence"][0, z], sites["confusion"][worker, 0, z, y]


def pair_terms(sites, truth, worker, said):
    """Tags 0 and 2 are a pair; tag 1 stands beside a filler that is never asked."""
    z, y, tables = (
        [2 * truth[0] + truth[2], 2 * truth[1]],
        2 * said[0] + said[2],
        sites["confusion"][worker],
    )
    alone = tables[1, z[1], 2 * said[1] : 2 * said[1] + 2].sum()
    return sites["prevalence"][0, z[0]] * sites["prevalence"][1, z[1] : z[1] + 2].sum(), tables[
        0, z[0], y
    ] * alone


def tree_terms(sites, truth, worker, said):
    tags, parent = np.arange(3), np.array([truth[2], truth[0], 0])
    return sites["tag_rate"][tags, parent, truth].prod(), sites["confusion"][
        worker, tags, parent, truth, said
    ].prod()


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        (cp.models.TagMixture(2), mixture_terms),
        pytest.param(cp.models.DDS(), whole_set_terms, marks=pytest.mark.slow),
        pytest.param(cp.models.PDS([[0, 2]]), pair_terms, marks=pytest.mark.slow),
        (cp.models.NDDS([2, 0, -1]), tree_terms),
    ],
)
@pytest.mark.usefixtures("unoptimised")
def test_likelihoods_equal_enumeration(model, terms):
    @jax.jit
    def computed(key):
        trace = trace_at(model, SMALL, {}, key)
        likelihood, value = likelihood_in(trace, SMALL)
        results = (
            likelihood.log_prob(value),
            likelihood.probabilities(value),
            likelihood.vote_log_prob(value, *SMALL.votes()),
        )
        return kept_values(trace), *results, likelihood.second_moments()

    sites, log_prob, probabilities, by_vote, moments = jax.device_get(computed(jax.random.key(3)))
    truths = np.array(SETS)
    prior = np.array([terms(sites, z, 0, z)[0] for z in truths], float)
    prior /= prior.sum()
    by_answer = np.array(
        [
            [
                sum(terms(sites, z, worker, y)[1] for y in truths if (y == said)[asked > 0].all())
                for z in truths
            ]
            for worker, said, asked in zip(SMALL.worker, SMALL.label, SMALL.asked, strict=True)
        ]
    )
    joint = prior * by_answer.reshape(2, 2, -1).prod(axis=1)
    joint[0] *= truths[:, 1]
    np.testing.assert_allclose(log_prob, np.log(joint.sum(axis=1)), atol=1e-3)
    np.testing.assert_allclose(
        probabilities, joint @ truths / joint.sum(axis=1, keepdims=True), atol=1e-3
    )
    without = (joint[SMALL.item] / by_answer).sum(axis=1)
    np.testing.assert_allclose(by_vote, np.log(joint.sum(axis=1)[SMALL.item] / without), atol=1e-3)
    np.testing.assert_allclose(moments, (truths.T * prior) @ truths, atol=1e-3)


@pytest.mark.parametrize("name", ["tag-mixture", "d-ds", "p-ds", "nd-ds"])
def test_the_elbo_never_falls(name):
    objective = swept(name).objective
    assert len(objective) == 30
    assert np.diff(objective).min() > -1e-5 * abs(objective[-1])


def test_ems_objective_is_the_programs_log_density():
    fit = fitted("nd-ds", "em")
    density = jax.jit(lambda values: log_density(fit.model, (DATA,), {}, values)[0])(fit.parameters)
    assert fit.objective[-1] == pytest.approx(float(density), rel=1e-5)


def test_a_tree_without_edges_is_dawid_skene_once_a_tag():
    data = cp.read_tags(FRAME)
    tree, plain = (
        cp.fit(data, x, method="em", tol=1e-5) for x in (cp.models.NDDS([-1] * 5), "dawid-skene")
    )
    np.testing.assert_allclose(tree.probabilities, plain.probabilities, atol=2e-3)


def test_once_a_tag_equals_separate_fits_and_compiles_once():
    frame = cp.read_tags(FRAME).to_frame().sample(frac=0.8, random_state=0)
    one = frame[frame["tag"] == "dog"].rename(columns={"value": "label"})
    jax.clear_caches()
    with compiles() as first:
        alone = cp.fit(cp.read(one), "two-coin").probabilities[1]
    with compiles() as further:
        together = cp.fit(cp.read_tags(frame), "two-coin").probabilities["dog"]
    assert first
    assert not further
    np.testing.assert_allclose(together[alone.index], alone, atol=2e-3)


def test_pairs_are_the_best_matching_and_not_the_greedy_one():
    gain = np.zeros((5, 5))
    gain[1, 2], gain[0, 1], gain[2, 3] = 3, 2, 2
    assert best_matching(gain) == [[0, 1], [2, 3]]
    assert sorted(np.ravel(fitted("p-ds").model.pairs)) == [0, 1, 2, 3]  # the dog goes with nothing


@pytest.fixture(scope="module")
def sparse():
    frame, truth = tag_crowd(800, workers=10, per_item=2)
    return cp.read_tags(frame), truth


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("tag-mixture", marks=pytest.mark.slow),
        pytest.param("tag-factor", marks=pytest.mark.slow),
        "calibrated-tags",
    ],
)
def test_correlation_is_learned_and_beats_independent_tags(sparse, name):
    data, truth = sparse
    fit, independent = cp.fit(data, name), cp.fit(data, cp.models.TagMixture(clusters=1))
    assert f1(fit, truth) > f1(independent, truth) + 0.04
    np.testing.assert_allclose(fit.tag_correlation, truth.corr(), atol=0.25)  # priors shrink it
    table = cp.compare({"independent": independent, name: fit})
    assert table.loc["independent", "elpd_diff"] < -4 * table.loc["independent", "diff_se"]


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_compare_and_arviz_take_every_generative_model():
    fits = {
        name: swept(name)
        for name in ("dawid-skene", "tag-mixture", "d-ds", "p-ds", "nd-ds", "mlnb")
    }
    table = cp.compare(fits)
    assert table.loc["tag-mixture", "elpd"] > table.loc["dawid-skene", "elpd"]
    assert table["elpd"].isna().tolist() == [False] * 5 + [True]
    assert table["gold_accuracy"].between(0.5, 0.9).all()  # the first item's gold is wrong
    tree = fits["tag-mixture"].to_arviz()
    assert tree.posterior["tag_rate"].coords["tag"].values.tolist() == TAGS
    assert "confusion[0, present, present]" in az.summary(tree, kind="stats").index
    tree = fits["dawid-skene"].to_arviz()
    assert tree.log_likelihood["responses"].shape == (4, 250, 200)
    assert tree.posterior["confusion"].sel(tag="dog").dims[2:] == (
        "worker",
        "true_class",
        "response",
    )


def test_an_unasked_tag_is_inferred_from_its_twin():
    new = pd.DataFrame({"item": "new", "worker": [0, 1, 2], "tag": "sea", "value": 1})
    assert fitted("tag-mixture").predict(new).loc["new", "beach"] > 0.85
    with pytest.raises(cp.InputError, match="'cat'"):
        fitted("tag-mixture").predict(new.assign(tag="cat"))


@pytest.mark.usefixtures("unoptimised")
def test_a_users_program_of_tags():
    def model(data):
        rate = numpyro.sample("rate", dist.Beta(1, 1).expand([data.n_tags]).to_event())
        cp.observe_tags(data, rate, np.array([[0.8, 0.2], [0.2, 0.8]]))

    data, truth, sites = cp.simulate(model, items=3000, tags=TAGS)
    np.testing.assert_allclose(truth.mean(), sites["rate"], atol=0.03)
    fit = cp.fit(data, model, method="lbfgs")
    np.testing.assert_allclose(fit.parameters["rate"], sites["rate"], atol=0.04)
    assert cp.check(fit, draws=50)["outside"].mean() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["d-ds", "p-ds", "nd-ds"])
@pytest.mark.usefixtures("unoptimised")
def test_replicates_resemble_the_data(name):
    assert cp.check(swept(name), draws=50).loc["class share", "outside"].mean() < 0.3


def numpy_silrtc(tensor, mask, sweeps, threshold=10 / 3):
    completed = np.where(mask, tensor, 0.0)
    for _ in range(sweeps):
        blend = np.zeros(tensor.shape)
        for mode in range(tensor.ndim):
            moved = np.moveaxis(completed, mode, 0)
            left, singular, right = np.linalg.svd(
                moved.reshape(len(moved), -1), full_matrices=False
            )
            shrunk = left * (singular - threshold).clip(0) @ right
            blend += np.moveaxis(shrunk.reshape(moved.shape), 0, mode) / tensor.ndim
        completed = np.where(mask, tensor, blend)
    return completed


@pytest.mark.parametrize("shape", [(60, 5, 7), (20, 5, 7), (6, 4, 50)])
def test_silrtc_matches_an_svd_and_keeps_what_was_observed(shape):
    tensor, mask = ticks(*shape)
    result = cp.silrtc(tensor, mask, tol=1e-4)
    np.testing.assert_allclose(result.tensor, numpy_silrtc(tensor, mask, 600), atol=3e-3)
    assert result.n_iter < 100
    assert np.array_equal(result.tensor[mask], tensor[mask])
    assert np.diff(result.objective).max() < 1e-5 * result.objective[0]


def test_silrtc_recovers_a_low_rank_tensor_of_any_order():
    rng = np.random.default_rng(0)
    tensor = np.einsum("ar,br,cr,dr->abcd", *(rng.normal(size=(n, 2)) for n in (12, 10, 9, 8)))
    mask = rng.random(tensor.shape) < 0.6
    result = cp.silrtc(np.where(mask, tensor, np.nan), mask, beta=0.5)
    assert result.converged
    assert result.n_iter > 10
    assert np.linalg.norm(result.tensor - tensor) < 0.05 * np.linalg.norm(tensor)


def test_fusions():
    data, value = cp.read_tags(FRAME), cp.fit(cp.read_tags(FRAME), "tenc-val").scores
    np.testing.assert_allclose(cp.fit(data, cp.models.TencEnt(kappa=0)).scores, value, atol=1e-6)
    negated = cp.read_tags(FRAME.assign(**~FRAME[TAGS]))
    for name in ("tenc-sign", "tenc-val", "tenc-ent"):
        np.testing.assert_allclose(
            cp.fit(negated, name).scores, -cp.fit(data, name).scores, atol=1e-4
        )
    full = cp.read_tags(tag_crowd(30, workers=5, per_item=5)[0])
    np.testing.assert_allclose(
        cp.fit(full, "tenc-val").probabilities, full.vote_shares(), atol=1e-6
    )


def test_what_is_too_large_or_of_the_wrong_kind_is_refused(data):
    wide = cp.read_tags(pd.DataFrame({"item": range(20_000), "worker": range(20_000), "tags": "x"}))
    with pytest.raises(cp.InputError, match=r"too large.*tag-mixture"):
        cp.fit(wide, "tenc-val")
    many = pd.DataFrame(np.random.default_rng(0).integers(2, size=(500, 12))).assign(
        item=range(500), worker=0
    )
    with pytest.raises(cp.InputError, match="p-ds"):
        cp.fit(cp.read_tags(many), "d-ds")
    with pytest.raises(cp.InputError, match="read_tags"):
        cp.fit(data, "tag-mixture")


def test_scores_match_scikit_learn():
    result, truth = fitted("tag-mixture").probabilities, TRUTH[TRUTH.any(axis=1)]
    scores, chosen = result.loc[truth.index], result.loc[truth.index] > 0.5
    expected = [
        metrics.hamming_loss(truth, chosen),
        metrics.f1_score(truth, chosen, average="micro"),
        metrics.f1_score(truth, chosen, average="macro"),
        metrics.label_ranking_average_precision_score(truth, scores),
        metrics.label_ranking_loss(truth, scores),
        metrics.average_precision_score(truth, scores, average="micro"),
        metrics.mean_squared_error(truth, scores),
    ]
    assert cp.metrics.score_tags(result, truth).tolist() == pytest.approx(expected)
    assert cp.metrics.oracle_top_k(result, truth).sum(axis=1).tolist() == truth.sum(axis=1).tolist()


@pytest.mark.parametrize("n_gold", [15, 80])
def test_a_threshold_from_gold_mends_shy_workers(n_gold):
    truth = tag_crowd(500)[1]
    shy = truth.loc[truth.index.repeat(7)] & (np.random.default_rng(0).random((3500, 5)) < 0.35)
    data = cp.read_tags(
        shy.assign(item=shy.index, worker=np.tile(range(7), 500)).reset_index(drop=True),
        gold=truth[:n_gold],
    )
    fit = cp.fit(data, "majority-vote")
    assert f1(fit, truth) < 0.5
    assert cp.metrics.score_tags(fit, truth, fit.tuned_labels())["micro_f1"] > 0.9


@pytest.mark.usefixtures("unoptimised")
def test_the_command_and_the_plots(tmp_path, capfd):
    DATA.to_frame().to_csv(tmp_path / "long.csv", index=False)
    FRAME.to_csv(tmp_path / "wide.csv", index=False)
    assert (
        main(["fit", str(tmp_path / "long.csv"), "--correlation", str(tmp_path / "tags.csv")]) == 0
    )
    long = pd.read_csv(io.StringIO(capfd.readouterr().out), keep_default_na=False)
    assert main(["fit", str(tmp_path / "wide.csv"), "--tags"]) == 0
    wide = pd.read_csv(io.StringIO(capfd.readouterr().out), keep_default_na=False)
    np.testing.assert_allclose(long["p_sea"], wide["p_sea"], atol=1e-4)
    assert long["tags"].str.contains("sea").equals(long["p_sea"] > 0.5)
    assert pd.read_csv(tmp_path / "tags.csv", index_col="tag").loc["sea", "beach"] > 0.4

    fit = fitted("calibrated-tags")
    assert "item-tag pairs" in str(fit.diagnose())
    assert [text.get_text() for text in cp.plots.tag_correlation(fit).get_yticklabels()] == TAGS
    for axes in (
        cp.plots.workers(fit),
        cp.plots.confusion(fit),
        cp.plots.uncertainty(fit),
        cp.plots.reliability(fit, TRUTH),
    ):
        np.ravel(axes)[0].figure.canvas.draw()


def test_the_default_on_the_real_sets(real):
    from common import tag_sets

    sets = tag_sets().values()
    scores = pd.DataFrame([cp.metrics.score(cp.fit(data), truth) for data, truth in sets]).mean()
    assert scores["micro_f1"] > 0.783
    assert scores["pr_auc"] > 0.825
    assert scores["brier"] < 0.088


def test_the_default_sweeps_alike_in_numpy_and_compiled(monkeypatch):
    rng = np.random.default_rng(0)
    data = replace(
        DATA,
        weight=rng.choice(np.float32([0, 0.5, 1]), DATA.n_answers),
        asked=DATA.asked * (rng.random(DATA.asked.shape) < 0.9),
    )
    small = cp.fit(data, max_iter=5, tol=0).posterior
    monkeypatch.setattr(small_mixture, "MOST_ENTRIES", 0)
    large = cp.fit(data, max_iter=5, tol=0).posterior
    np.testing.assert_allclose(small.probabilities, large.probabilities, atol=1e-3)
    np.testing.assert_allclose(small.objective, large.objective, rtol=1e-4)
    for part in "estimates", "factors", "tables":
        assert getattr(small, part).keys() == getattr(large, part).keys()
        for name, values in getattr(small, part).items():
            np.testing.assert_allclose(values, getattr(large, part)[name], rtol=1e-3, atol=1e-3)
