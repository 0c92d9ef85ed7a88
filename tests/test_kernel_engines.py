"""The kernels, EM, mean field and belief propagation, against independent truth."""

from itertools import accumulate

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import (
    accuracy,
    dawid_skene_joint,
    discrete_joint,
    enumerate_truths,
    one_coin_joint,
    simulated,
    table,
)
from numpyro.infer.util import log_density
from scipy import special, stats

import crowdppl as cp
from crowdppl.inference.conjugate import factors, variates
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.numerics.loop import chain_keys

TINY = table([(i, w, "ab"[(i * w + i // 2) % 2]) for i in range(6) for w in range(3)])


@pytest.mark.parametrize("shape", [0.01, 0.5, 1.0, 3.7, 1e5])
def test_gamma_variates_have_the_gamma_distribution(shape):
    logs = jax.jit(variates.log_gamma)(chain_keys(0, 1)[0], np.full(20_000, shape, "f4"))
    assert stats.kstest(np.asarray(logs, float), stats.loggamma(shape).cdf).pvalue > 0.001


def test_an_overrelaxed_move_keeps_the_dirichlet_and_crosses_its_centre():
    shapes = np.array([[1.0, 1.0, 4.0], [1.5, 30.0, 2000.0], [0.3, 2.0, 5.0]])
    rng, size = np.random.default_rng(0), 10_000
    first = np.stack([rng.dirichlet(row, size) for row in shapes], axis=1)
    site = {"x": factors.Dirichlet(np.broadcast_to(shapes, first.shape))}
    move = jax.jit(lambda key, old: variates.draw_statistics(site, key, (), old, False))
    path = list(
        accumulate(chain_keys(0, 5), lambda x, key: move(key, x), initial={"x": np.log(first)})
    )
    last, rests = np.exp(path[-1]["x"]), shapes.sum(axis=1, keepdims=True) - shapes
    assert stats.kstest(stats.beta(shapes, rests).cdf(last), "uniform").pvalue.min() > 1e-4
    correlation = stats.pearsonr(first, np.exp(path[1]["x"])).statistic
    assert correlation[:2].max() < -0.3
    assert abs(correlation[2]).max() < 0.05  # a row with a shape below 1 is drawn afresh


def test_dirichlet_moments_match_scipy():
    parameter = np.array([[1e-3, 0.5, 1.0], [2.0, 7.5, 30.0], [300.0, 1e3, 4.0]])
    factor = factors.Dirichlet(parameter)
    expected = special.digamma(parameter) - special.digamma(parameter.sum(1, keepdims=True))
    np.testing.assert_allclose(factor.expected(), expected, rtol=1e-5, atol=2e-6)
    entropy = [stats.dirichlet(row).entropy() for row in parameter]
    np.testing.assert_allclose(factor.entropy(), entropy, rtol=1e-3)


def random_tree(seed, k, gold=None):
    """Each new item or worker joins the graph by one answer, so there is no loop."""
    rng = np.random.default_rng(seed)
    rows, items, workers = [(0, 0, 0)], 1, 1
    while items < 6:
        new_item = rng.random() < 0.5
        pair = (items, rng.integers(workers)) if new_item else (rng.integers(items), workers)
        items, workers = items + new_item, workers + (not new_item)
        rows.append((*pair, rng.integers(k)))
    return cp.read(table(rows), classes=range(k), gold=gold)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("prevalence", "a", "b"), [([0.3, 0.7], 2, 1), ([0.2, 0.3, 0.5], 2.5, 0.7)]
)
def test_bp_is_exact_on_trees(seed, prevalence, a, b):
    data = random_tree(seed, len(prevalence), gold={1: 1} if seed % 2 else None)
    model = cp.models.OneCoin(ability=dist.Beta(a, b), prevalence=prevalence)
    exact, _ = enumerate_truths(data, one_coin_joint(a, b, prevalence))
    np.testing.assert_allclose(cp.fit(data, model, method="bp").probabilities, exact, atol=1e-4)


def test_bp_is_exact_under_a_discrete_prior():
    data, levels, weights = random_tree(5, 3), np.array([0.1, 0.4, 0.9]), np.array([0.1, 0.3, 0.6])
    model = cp.models.SpammerHammer(levels, dist.Categorical(weights), np.ones(3) / 3)
    exact, _ = enumerate_truths(data, discrete_joint(levels, weights, np.ones(3) / 3))
    np.testing.assert_allclose(cp.fit(data, model, method="bp").probabilities, exact, atol=1e-4)


def test_bp_is_exact_for_two_coins():
    data = random_tree(6, 2)
    model = cp.models.TwoCoin(dist.Beta(5, 2), dist.Beta(2, 1), [0.4, 0.6])
    exact, _ = enumerate_truths(data, dawid_skene_joint(np.array([[2, 1], [2, 5]]), [0.4, 0.6]))
    np.testing.assert_allclose(cp.fit(data, model, method="bp").probabilities, exact, atol=1e-4)


def test_bp_is_exact_with_a_prior_for_each_worker():
    data = random_tree(7, 2)
    a, b = np.full(data.n_workers, 3.0), np.full(data.n_workers, 1.5)
    a[1], b[1] = 40, 2
    model = cp.models.OneCoin(ability={1: dist.Beta(40, 2)}, prevalence=[0.5, 0.5])
    exact, _ = enumerate_truths(data, one_coin_joint(a, b, [0.5, 0.5]))
    np.testing.assert_allclose(cp.fit(data, model, method="bp").probabilities, exact, atol=1e-4)


def test_bp_resolves_a_busy_worker():
    gold = {i: int(i < 3500) for i in range(5000)}
    data = cp.read(table([(i, 0, 1) for i in range(5001)]), classes=[0, 1], gold=gold)
    fit = cp.fit(data, cp.models.OneCoin(dist.Beta(2, 1), [0.5, 0.5]), method="bp")
    assert fit.probabilities.loc[5000, 1] == pytest.approx(3502 / 5003, abs=2e-4)
    interval = fit.workers.loc[0, ["accuracy_low", "accuracy_high"]].tolist()
    assert interval == pytest.approx(stats.beta(3502, 1501).interval(0.9), abs=2e-3)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        (name, method)
        for name in ("one-coin", "spammer-hammer", "two-coin", "dawid-skene")
        for method in ("em", "mean-field")
    ]
    + [("mace", "mean-field"), ("bwa", "em"), ("ebcc", "mean-field")],
)
def test_objectives_never_fall(name, method):
    frame, _ = simulated(np.linspace(0.45, 0.9, 12), per_item=3)
    objective = cp.fit(frame, name, method=method, max_iter=40, tol=0).objective
    assert len(objective) == 40
    assert objective[-1] > objective[0]
    assert np.diff(objective).min() > -1e-5 * abs(objective[-1])


@pytest.mark.parametrize("name", ["one-coin", "spammer-hammer", "two-coin", "dawid-skene"])
@pytest.mark.parametrize("abstain", [None, pytest.param("?", marks=pytest.mark.slow)])
def test_ems_objective_is_the_programs_log_density(name, abstain):
    frame, truth = simulated(np.linspace(0.55, 0.9, 8), per_item=4)
    frame.loc[::3, "label"] = abstain or "no"
    data = cp.read(frame.iloc[[*range(len(frame)), 0, 0]], gold=truth[:5], abstain=abstain)
    fit = cp.fit(data, name, method="em")
    density = jax.jit(lambda values: log_density(fit.model, (data,), {}, values)[0])(fit.parameters)
    assert fit.objective[-1] == pytest.approx(float(density), rel=1e-5)


@pytest.mark.slow
def test_the_elbo_is_the_programs_expected_log_joint_plus_entropy():
    data = cp.read(TINY)
    fit = cp.fit(data, "dawid-skene", tol=1e-6)
    beliefs = fit.probabilities.to_numpy()
    guides = {name: dist.Dirichlet(x) for name, x in fit.posterior.factors.items()}

    def log_ratio(key):
        values = {name: q.sample(jax.random.fold_in(key, len(name))) for name, q in guides.items()}
        total, trace = log_density(fit.model, (data,), {}, values)
        likelihood = trace["responses"]["fn"]
        total += (
            likelihood.anchored_log_prob(data.label, beliefs) - likelihood.log_prob(data.label)
        ).sum()
        return total - sum(q.log_prob(values[name]).sum() for name, q in guides.items())

    ratios = jax.jit(jax.vmap(log_ratio))(jax.random.split(jax.random.key(0), 500))
    assert fit.objective[-1] == pytest.approx(
        float(ratios.mean()) + special.entr(beliefs).sum(), abs=0.01
    )


def test_the_elbo_bounds_the_evidence_and_meets_it_when_all_is_gold():
    rows = 1 + 3 * np.eye(2)
    model = cp.models.DawidSkene(dist.Dirichlet(rows))
    for gold, slack in ((None, 3), (dict(enumerate("abbaab")), 1e-3)):
        data = cp.read(TINY, gold=gold)
        gap = enumerate_truths(data, dawid_skene_joint(rows))[1] - cp.fit(data, model).objective[-1]
        assert -1e-3 < gap < slack


def test_first_order_mean_field_is_em_under_one_more_count(data):
    def fit(a, b, **options):
        model = cp.models.OneCoin(dist.Beta(a, b), np.ones(3) / 3)
        return cp.fit(data, model, max_iter=3, tol=0, **options).probabilities

    np.testing.assert_allclose(fit(2, 1, first_order=True), fit(3, 2, method="em"), atol=1e-5)


def test_known_abilities_give_bayes_rule():
    model = cp.models.OneCoin(ability={"a": 0.9, "b": 0.6}, prevalence=[0.5, 0.5])
    for method in ("mean-field", "em", "bp"):
        fit = cp.fit(table([(0, "a", "x"), (0, "b", "y")]), model, method=method)
        assert fit.probabilities.loc[0, "x"] == pytest.approx(0.36 / 0.42, abs=1e-5)
        assert fit.workers["accuracy"].tolist() == pytest.approx([0.9, 0.6])


def test_kos_matches_a_plain_loop():
    frame, _ = simulated([0.9, 0.5, 0.8, 0.5, 0.7], items=30, per_item=3)
    data = cp.read(frame)
    sign, trust = 2.0 * data.label - 1, np.ones(data.n_answers)
    others = 1 - np.eye(data.n_answers)
    for _ in range(5):
        belief = (others * (data.item[:, None] == data.item)) @ (sign * trust)
        trust = (others * (data.worker[:, None] == data.worker)) @ (sign * belief)
    expected = np.bincount(data.item, sign * trust) / np.abs(trust).mean()
    scores = cp.fit(data, "kos", max_iter=5, tol=0).scores
    np.testing.assert_allclose(scores["yes"] - scores["no"], expected, atol=1e-4)


def test_workers_are_recovered_with_honest_intervals():
    abilities = np.linspace(0.5, 0.95, 30)
    frame, truth = simulated(abilities, items=1500, classes="abcd", per_item=6)
    fit = cp.fit(frame, "one-coin", method="bp")
    workers = fit.workers
    assert abs(workers["accuracy"] - abilities).max() < 0.08
    assert (
        np.mean((workers["accuracy_low"] < abilities) & (abilities < workers["accuracy_high"]))
        > 0.75
    )
    assert accuracy(fit, truth) > accuracy(cp.fit(frame, "majority-vote"), truth)


def test_dawid_and_skenes_class_shares(real):
    data = cp.read(real / "anesthesia" / "labels.csv", repeats="keep")
    fit = cp.fit(data, cp.models.DawidSkene(confusion=dist.Dirichlet(np.ones(4))), method="em")
    assert fit.parameters["prevalence"] == pytest.approx([0.40, 0.42, 0.11, 0.07], abs=0.005)


@pytest.mark.parametrize(("name", "floor"), [("dawid-skene", 0.832), ("bwa", 0.8289 - 0.005)])
def test_mean_accuracy_on_the_public_sets(real, name, floor):
    sets = map(cp.datasets.load, cp.datasets.names())
    assert (
        np.mean([cp.metrics.score(cp.fit(x, name), truth)["accuracy"] for x, truth in sets])
        >= floor
    )


def test_minimax_entropy_on_web(real):
    data, truth = cp.datasets.load("web")
    for ordinal in (False, True):
        assert accuracy(cp.fit(data, cp.models.MinimaxEntropy(ordinal)), truth) >= 0.87


def test_mace_goes_on_while_only_the_workers_move():
    frame, truth = simulated([1.0, 0.5], items=300)
    competence = cp.fit(cp.read(frame, gold=truth), "mace").parameters["competence"]
    assert competence[0] > 0.97 > 0.3 > competence[1]


@pytest.mark.parametrize(
    ("bounds", "starts", "tried"),
    [([0, 0.1, 0.2, 9], None, 3), ([0, 0, 5, 9, *[1] * 6], None, 10), ([0, 0, 0, 9], 4, 4)],
)
def test_ebcc_stops_early_only_where_its_first_starts_agree(bounds, starts, tried, monkeypatch):
    seeds = []

    def engine(model, data, run, **options):
        seeds.append(run.seed)
        return Posterior(objective=np.array([bounds[run.seed]]))

    monkeypatch.setattr(cp.models.EBCC, "engines", {"mean-field": engine})
    best = cp.models.EBCC().fit_mean_field(None, Run(), starts=starts)
    assert (seeds, best.objective[-1]) == ([*range(tried)], max(bounds[:tried]))
