"""Answers with a distance: the container, the methods that select, and MAS."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from scipy import stats
from scipy.spatial.distance import cdist

import crowdppl as cp
from crowdppl.data.open_answers import MOST_COMPARED

NOISE = np.geomspace(0.3, 3, 8)


def euclidean(one, other):
    return np.linalg.norm(np.subtract(one, other))


def points(items=60, per_item=5, noise=NOISE, seed=0):
    rng = np.random.default_rng(seed)
    truth = pd.Series(list(10 * rng.normal(size=(items, 3))))
    rows = [
        (item, worker, true + noise[worker] * rng.normal(size=3))
        for item, true in truth.items()
        for worker in np.sort(rng.choice(len(noise), per_item, replace=False))
    ]
    return pd.DataFrame(rows, columns=["item", "worker", "answer"]), truth


TABLE, TRUTH = points()
DATA = cp.OpenAnswers(TABLE, distance=euclidean)


def test_the_medoid_is_the_answer_of_least_total_distance():
    found = cp.fit(DATA, "medoid").labels
    for item, answers in TABLE.groupby("item")["answer"]:
        own = np.stack(answers)
        assert (found[item] == own[cdist(own, own).sum(axis=1).argmin()]).all()


def test_the_default_learns_whom_to_trust_and_ranks_its_errors():
    default, plain = cp.fit(DATA), cp.fit(DATA, "medoid")
    assert cp.metrics.score(default, TRUTH).item() < 0.9 * cp.metrics.score(plain, TRUTH).item()
    workers = default.workers
    assert workers["distance_high"].iloc[0] < workers["distance_low"].iloc[-1]
    queue = cp.review(default, below=1)
    errors = [*map(euclidean, queue["answer"], TRUTH[queue.index])]
    assert np.mean(errors[:15]) > 1.3 * np.mean(errors[-15:])
    assert queue["errors_found"].iloc[-1] == pytest.approx(1)


def test_gold_overturns_the_trust_in_two_who_agree():
    table = pd.DataFrame({"item": np.repeat(range(9), 3), "worker": [*"abc"] * 9})
    table["answer"] = [0, 0, 1] * 9
    data = cp.OpenAnswers(table, euclidean, gold=dict.fromkeys(range(8), 1))
    assert cp.fit(data).labels[8] == 1
    assert cp.fit(data, "medoid").labels[8] == 0


def test_rasa_is_the_fixed_point_of_its_equations_on_the_vectors():
    fit = cp.fit(cp.OpenAnswers(TABLE, embedding=np.stack), "rasa", tol=1e-6)
    vectors, trust = np.stack(TABLE["answer"]).reshape(60, 5, 3), fit.workers["trust"].to_numpy()
    weights = trust[TABLE["worker"]].reshape(60, 5, 1)
    squares = ((vectors - np.average(vectors, 1, weights.repeat(3, 2))[:, None]) ** 2).sum(axis=2)
    totals = np.bincount(TABLE["worker"], squares.ravel() + 1e-3 * fit.data.unit**2)
    again = stats.chi2.ppf(0.975, fit.workers["labels"]) / totals
    np.testing.assert_allclose(again / np.median(again), trust, rtol=1e-2)
    assert (np.stack(fit.labels) == vectors[np.arange(60), squares.argmin(axis=1)]).all()
    in_column = cp.OpenAnswers(TABLE.assign(v=TABLE["answer"])[::-1], embedding="v")
    assert np.array_equal(in_column.label, fit.data.label)


def test_alpha_over_same_or_not_is_the_nominal_one():
    table = TABLE[:100].assign(answer=lambda x: [int(v[0] // 6) for v in x["answer"]]).drop([0, 7])
    found = cp.agreement(cp.OpenAnswers(table, distance=lambda a, b: a != b))
    nominal = cp.agreement(cp.read(table)).loc[["krippendorff"]]
    np.testing.assert_allclose(found["value"], nominal["value"], atol=1e-6)
    np.testing.assert_allclose(found, nominal, atol=0.01)


def test_an_item_with_many_answers_costs_a_fixed_number_of_distances_each():
    values, calls = np.random.default_rng(0).normal(size=500), []
    table = pd.DataFrame({"item": 0, "worker": range(500), "answer": np.sort(values)})
    fit = cp.fit(cp.OpenAnswers(table, lambda a, b: calls.append(0) or abs(a - b)), "medoid")
    assert len(calls) < 500 * MOST_COMPARED
    assert abs(fit.labels[0] - np.median(values)) < 0.4
    assert "picked at random" in str(fit.diagnose())


def test_a_saved_fit_holds_the_answers_and_no_code(tmp_path):
    answers = [{3, 1}, {"a": [1]}, np.arange(2000), None]
    table = pd.DataFrame({"item": [*"abcd"], "worker": "w", "answer": answers})
    cp.fit(cp.OpenAnswers(table, lambda a, b: 1)).save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.labels.tolist() == [[1, 3], {"a": [1]}, [*range(2000)], None]
    with pytest.raises(cp.InputError, match=r"as cp\.OpenAnswers"):
        loaded.predict(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs distance="),
        ({"distance": lambda a, b: -1}, "0 or more.*item '0'"),
        ({"distance": lambda a, b: np.nan}, "finite"),
        ({"embedding": lambda answers: answers[1:]}, "equally many"),
        ({"distance": euclidean, "gold": pd.Series([1, 2], [0, 0])}, "two gold answers"),
        ({"distance": euclidean, "answer": "tree"}, "No column 'tree'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.OpenAnswers(TABLE, **options)


def test_values_are_reviewed_by_their_doubt():
    table = TABLE.assign(answer=[x[0] for x in TABLE["answer"]]).drop([10, 11, 12, 13])
    queue = cp.review(cp.fit(cp.read_ratings(table), "mean"))
    assert len(queue) == 60
    assert queue["doubt"].is_monotonic_decreasing
    with pytest.raises(cp.InputError, match="no doubt"):
        cp.review(cp.fit(cp.read_ratings(table), "median"))


@pytest.mark.slow
def test_the_likelihood_of_mas_counts_each_pair_and_gold_once():
    data = cp.OpenAnswers(TABLE[:8], euclidean, gold=TRUTH[:1])
    trace = handlers.trace(handlers.seed(cp.models.MAS(), 0)).get_trace(data)
    at = {name: np.asarray(site["value"]) for name, site in trace.items()}
    spread = at["error"][data.worker] * at["difficulty"][data.item] / np.sqrt(8)
    position, noise = (
        data.unit * spread[:, None] * at["direction"],
        data.unit * (at["noise"] + 0.05),
    )
    said, expected = TABLE["answer"], np.zeros(2)
    pairs = [(a, said[b], position[b]) for a, b in combinations(range(8), 2) if a // 5 == b // 5]
    for a, other, place in pairs + [(a, TRUTH[0], 0) for a in range(5)]:
        seen, mean = euclidean(said[a], other), euclidean(position[a], place)
        expected[a // 5] += stats.norm.logpdf(seen, mean, noise.item())
    np.testing.assert_allclose(trace["responses"]["fn"].log_prob(data.label), expected, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_mas_recovers_simulated_workers_and_has_the_tools_of_a_program():
    error, short = np.geomspace(0.4, 2.5, 8), {"draws": 200, "max_iter": 1000}
    data, best, _ = cp.simulate("mas", items=60, workers=8, parameters={"error": error})
    fit = cp.fit(data, "mas", **short)
    drawn = fit.draw_truth(40)
    assert 0.4 < drawn.eq(fit.labels, axis=0).mean(axis=None) < 1
    assert np.corrcoef(np.log(fit.workers["error"]), np.log(error))[0, 1] > 0.9
    assert (fit.workers["error_low"] < fit.workers["error_high"]).all()
    assert (fit.labels == best).mean() > (cp.fit(data, "medoid").labels == best).mean()
    tree = fit.to_arviz()
    assert tree.posterior["error"].dims == ("chain", "draw", "worker")
    assert np.isfinite(tree.log_likelihood["responses"]).all()
    assert cp.check(fit, draws=50)["outside"].mean() < 0.5
    alike = cp.fit(data, replace(fit.model, error=1.0), **short)
    assert cp.compare({"mas": fit, "alike": alike}, folds=2).index[0] == "mas"
