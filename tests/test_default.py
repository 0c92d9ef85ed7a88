"""The default model, `correlated-workers`, and the hard cases."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import CASES, accuracy, from_tables, simulated, table

import crowdppl as cp
from crowdppl.inference.programs.tracing import trace_at
from crowdppl.likelihoods.base import likelihood_in


def case(stem, model=None, **options):
    fit = cp.fit(cp.read(CASES / f"{stem}.csv", **options), model)
    return fit, cp.metrics.score(fit, CASES / f"{stem}.truth.csv")


def confidence(fit):
    return fit.probabilities.max(axis=1).mean()


def test_sparse_data_match_the_vote_with_honest_confidence():
    fit, score = case("sparse")
    assert score["accuracy"] >= case("sparse", "majority-vote")[1]["accuracy"]
    assert confidence(fit) == pytest.approx(score["accuracy"], abs=0.06)


@pytest.mark.parametrize("model", [None, "correlated-workers"])
def test_copies_count_as_one_and_are_named(model):
    fit, score = case("copied_judges", model)
    assert score["accuracy"] > 0.95
    assert "'copy1', 'copy2', 'copy3', 'weak'" in str(fit.diagnose())
    assert "effective size is 4.1 of 7" in str(fit.diagnose())


def test_spammers_carry_little_weight():
    fit, score = case("spammers")
    assert score["accuracy"] > 0.76
    good = fit.workers["accuracy"].nlargest(6).index
    frame = fit.data.to_frame()
    unseen = fit.probabilities.drop(frame[frame["worker"].isin(good)]["item"])
    assert len(unseen) == 30
    assert unseen.max(axis=1).mean() < 0.45


@pytest.mark.parametrize("model", [None, "dawid-skene", "one-coin", "glad"])
def test_adversaries_are_turned_by_five_gold_labels_or_by_most_workers(model):
    gold = pd.read_csv(CASES / "adversaries.truth.csv")[:5]
    assert case("adversaries", model, gold=gold)[1]["accuracy"] == 1
    fit, score = case("adversaries", model)
    assert score["accuracy"] == 1
    assert "mirror image" in str(fit.diagnose())


@pytest.mark.parametrize("model", [None, "dawid-skene", "one-coin"])
def test_gold_overrules_a_crowd_that_swaps_two_classes(model):
    swapped = 0.05 + 0.85 * np.eye(3)[[1, 0, 2]]
    frame, truth = from_tables([swapped] * 5, 200, "abc")
    fit = cp.fit(cp.read(frame, gold=truth[:25]), model)
    assert (accuracy(fit, truth) > 0.9) == (model != "one-coin")  # which cannot express a swap


def test_one_wrong_gold_label_does_not_turn_every_item():
    frame, truth = simulated([0.95] * 9)
    wrong = {"i0000": "no" if truth.iloc[0] == "yes" else "yes"}
    assert accuracy(cp.fit(cp.read(frame, gold=wrong)), truth[1:]) == 1


@pytest.mark.parametrize("model", [None, "dawid-skene", "majority-vote"])
def test_small_cases(model):
    for stem in (
        "label_named_task",
        "label_named_label",
        "label_named_none",
        "category_dtype",
        "repeated_rows",
    ):
        assert case(stem, model)[1]["accuracy"] == 1

    fit = cp.fit(CASES / "ties.csv", model)
    assert fit.ties.to_dict() == {"i1": True, "i2": False, "i3": False}

    with pytest.warns(cp.DataWarning, match="one class says nothing about workers"):
        fit = cp.fit(CASES / "one_class.csv", model)
    assert (fit.labels == "ok").all()
    assert fit.workers["accuracy"].isna().all()
    assert not fit.diagnose().ok


@pytest.mark.parametrize("model", [None, "dawid-skene"])
def test_a_newcomer_is_typical_and_uncertain(model):
    fit = cp.fit(CASES / "one_label_worker.csv", model)
    newcomer, others = fit.workers.loc["newcomer"], fit.workers.drop("newcomer")
    assert newcomer["accuracy"] == pytest.approx(others["accuracy"].mean(), abs=0.05)
    assert newcomer["accuracy_high"] - newcomer["accuracy_low"] > 0.3
    assert 0.65 < fit.probabilities.loc["i40", "cat"] < 0.95


def test_independent_samples_count_and_identical_repeats_do_not():
    frame, truth = simulated([0.75] * 10, items=1000)
    fit = cp.fit(frame.assign(worker=frame["worker"] < "w05"))
    assert accuracy(fit, truth) > 0.92
    assert confidence(fit) > 0.88
    once, thrice = (cp.fit(pd.concat([frame] * n)).probabilities for n in (1, 3))
    np.testing.assert_allclose(thrice, once, atol=1e-3)


@pytest.mark.parametrize(
    "model", [None, "dawid-skene", pytest.param("correlated-workers", marks=pytest.mark.slow)]
)
def test_the_silence_of_one_sided_functions_is_evidence(model):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.integers(2, size=2000))
    rows = [
        (item, j, side if rng.random() < (0.5 if true == side else 0.08) else -1)
        for item, true in truth.items()
        for j, side in enumerate([1] * 7 + [0])
    ]
    data = cp.read(table(rows), abstain=-1)
    fit = cp.fit(data, model)
    assert accuracy(fit, truth) > accuracy(cp.fit(data, "majority-vote"), truth) + 0.05
    assert fit.confusion.loc[(0, 0), -1] == pytest.approx(0.92, abs=0.04)


def test_it_is_calibrated_on_an_independent_crowd():
    frame, truth = simulated(np.linspace(0.4, 0.9, 40), items=3000, classes="abcd", per_item=4)
    fit = cp.fit(frame)
    assert cp.metrics.score(fit, truth)["ece"] < 0.05
    assert "No pair of workers" in str(fit.diagnose())
    np.testing.assert_allclose(fit.predict(frame), fit.probabilities, atol=1e-5)


def test_accurate_workers_are_not_taken_for_copies():
    fit = cp.fit(simulated([0.98] * 4 + [0.7] * 3, items=1000)[0], "correlated-workers")
    assert fit.workers["worth"].sum() == 7


def test_a_hundred_classes():
    frame, truth = simulated(np.linspace(0.3, 0.9, 30), items=2000, classes=range(100), per_item=5)
    assert accuracy(cp.fit(frame), truth) > accuracy(cp.fit(frame, "majority-vote"), truth)


@pytest.fixture(scope="module")
def hard_items():
    """On a third of the items, the whole crowd is a little worse than chance."""
    easy, truth = simulated([0.9] * 7, items=1000)
    hard, _ = simulated([0.4] * 7, items=1000)
    return easy.where(easy["item"] < "i0667", hard), truth


def test_every_output_describes_one_posterior(hard_items):
    frame, truth = hard_items
    fit = cp.fit(cp.read(frame, gold=truth.sample(40, random_state=0)))
    assert list(fit.posterior.children) == ["plain", "contested"]
    at_means = fit.model.draws(fit.posterior.without_factors(), fit.data)
    from_program = at_means.mean(
        lambda draw, _: draw.likelihood()[0].probabilities(draw.data.label)
    )
    others = ~fit.data.has_gold
    np.testing.assert_allclose(from_program[others], fit.probabilities[others], atol=1e-4)

    posterior, share = fit.to_arviz().posterior.to_dataset(), fit.probabilities["yes"].mean()
    means = posterior.mean(["chain", "draw"])
    assert means["prevalence"].sel({"class": "yes"}) == pytest.approx(share, abs=0.005)
    assert fit.draw_truth(50).eq("yes").mean(axis=None) == pytest.approx(share, abs=0.02)
    assert posterior["confusion"].dims[2:] == ("worker", "true_class", "response")
    accuracy = np.einsum("k,wkk->w", means["prevalence"], means["confusion"])
    np.testing.assert_allclose(accuracy, fit.workers["accuracy"], atol=0.02)


@pytest.mark.slow
def test_the_fast_engine_and_nuts_give_the_same_posterior():
    frame, _ = simulated(np.linspace(0.55, 0.9, 6), items=400, classes="abc", per_item=4)
    fast, exact = cp.fit(frame), cp.fit(frame, method="nuts", draws=200, warmup=200, chains=1)
    assert np.abs(fast.probabilities - exact.probabilities).to_numpy().mean() < 0.015
    np.testing.assert_allclose(fast.workers, exact.workers, atol=0.025)
    tables = (fit.posterior.children["plain"].estimates["confusion"] for fit in (fast, exact))
    np.testing.assert_allclose(*tables, atol=0.04)


def test_fair_gold_recalibrates_and_easy_gold_does_not():
    frame, truth = simulated([0.8] * 7, items=1000)
    truth[::5] = truth[::5].map({"no": "yes", "yes": "no"})  # these mislead the whole crowd
    sample = truth.sample(300, random_state=0)
    rest, fit = truth.drop(sample.index), cp.fit(cp.read(frame, gold=sample))
    assert "Gold corrected" in str(fit.diagnose())
    gain = cp.metrics.score(cp.fit(frame), rest) - cp.metrics.score(fit, rest)
    assert (gain[["ece", "log_loss"]] > 0.05).all()
    np.testing.assert_allclose(fit.predict(fit.data), fit.probabilities, atol=1e-5)
    unanimous = truth[frame.groupby("item")["label"].nunique() == 1]
    assert "correct no item" in str(cp.fit(cp.read(frame, gold=unanimous)).diagnose())


@pytest.mark.slow
def test_named_groups_recover_loyalty_and_win_the_comparison():
    model = cp.models.CorrelatedWorkers(groups=[[0, 1, 2], [3, 4]])
    loyalty, rows = np.array([0.9, 0.7, 0.5, 0.8, 0.8, 0, 0]), [[0.8, 0.2], [0.2, 0.8]]
    sites = {"loyalty": loyalty, "group_confusion": rows, "own_confusion": rows, "prevalence": 0.5}
    data, *_ = cp.simulate(
        model, items=3000, workers=7, classes=2, answers_per_item=7, parameters=sites
    )
    fit = cp.fit(data, model)
    assert fit.parameters["loyalty"][:3] == pytest.approx(loyalty[:3], abs=0.08)
    assert cp.fit(data, "correlated-workers").workers["group"].equals(fit.workers["group"])
    assert cp.compare({"grouped": fit, "plain": cp.fit(data, "dawid-skene")}).index[0] == "grouped"


@pytest.mark.slow
def test_the_grouped_likelihood_is_a_distribution_with_the_right_conditionals():
    patterns = np.indices((2, 2, 2)).reshape(3, -1).T
    data = cp.read(table([(i, w, y) for i, row in enumerate(patterns) for w, y in enumerate(row)]))

    @jax.jit
    def log_probabilities(key):
        model = cp.models.CorrelatedWorkers(groups={0: "family", 2: "family"})
        likelihood, value = likelihood_in(trace_at(model, data, {}, key), data)
        return likelihood.log_prob(value), likelihood.vote_log_prob(value, *data.votes())

    joint, conditional = map(np.exp, log_probabilities(jax.random.key(0)))
    assert joint.sum() == pytest.approx(1, abs=1e-5)
    cube = joint.reshape(2, 2, 2)
    exact = np.stack([(cube / cube.sum(axis, keepdims=True)).ravel() for axis in range(3)], axis=1)
    np.testing.assert_allclose(conditional, exact.ravel(), atol=1e-5)


@pytest.mark.slow
def test_ordinal_recovers_bias_and_spread():
    bias, spread = np.linspace(-0.6, 0.6, 8), np.tile([0.2, 0.45], 4)
    sites = {"bias": bias, "spread": spread, "lapse": 0.03, "cut_shift": 0.0, "prevalence": 0.2}
    data, *_ = cp.simulate("ordinal", items=1500, workers=8, classes=5, parameters=sites)
    workers = cp.fit(data, "ordinal").workers
    np.testing.assert_allclose(workers["bias"], bias, atol=0.15)
    np.testing.assert_allclose(workers["spread"], spread, atol=0.08)


def test_the_public_sets_score_as_the_manual_says(real):
    sets = [cp.datasets.load(name) for name in cp.datasets.names()]
    default, vote = (
        pd.DataFrame([cp.metrics.score(cp.fit(data, model), truth) for data, truth in sets])
        for model in (None, "majority-vote")
    )
    assert default["accuracy"].mean() >= 0.845
    assert (default[["brier", "ece", "log_loss"]].mean() <= [0.23, 0.06, 0.44]).all()
    assert (default["accuracy"] - vote["accuracy"]).min() > -0.015


def test_a_short_flawless_record_leaves_room_for_errors():
    fit = cp.fit(table([(i, w, i % 2) for i in range(8) for w in "xyz"]))
    assert (fit.workers["accuracy_low"] < 0.92).all()
    assert confidence(fit) > 0.95


def test_a_model_that_cannot_follow_its_gold_says_so():
    fit, _ = case("adversaries", "bwa", gold=pd.read_csv(CASES / "adversaries.truth.csv")[:5])
    assert "gold" in {finding.topic for finding in fit.diagnose().problems}


@pytest.mark.parametrize("sharpness", [0.3, 3])
def test_answers_given_as_probabilities_do_as_well_as_their_mean(sharpness):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=400)
    noise = rng.normal(size=(400, 4, 3)) * np.array([0.7, 0.9, 1.2, 2.5])[:, None]
    rows = np.exp(sharpness * (np.eye(3)[truth][:, None] + noise))
    rows /= rows.sum(axis=2, keepdims=True)
    answers = pd.DataFrame(rows.reshape(-1, 3)).add_prefix("p_")
    answers = answers.assign(item=np.arange(400).repeat(4), worker=[*"abcd"] * 400)
    for model in ("dawid-skene", None):
        fit = cp.fit(cp.read(answers), model)
        right = np.mean(fit.labels.astype(int) == truth)
        assert right > np.mean(rows.mean(axis=1).argmax(axis=1) == truth) - 0.02
        np.testing.assert_allclose(fit.predict(answers), fit.probabilities, atol=0.02)
    assert fit.probabilities.max(axis=1).mean() == pytest.approx(right, abs=0.08)
    np.testing.assert_allclose(cp.read(answers).to_frame()["probability"], rows.ravel(), atol=1e-6)


def test_lone_answers_stand():
    frame, _ = simulated(np.linspace(0.5, 0.9, 30), items=800, classes="abcd", per_item=1)
    fit = cp.fit(cp.read(frame))
    assert fit.labels.tolist() == frame["label"].tolist()
    assert 0.5 < fit.probabilities.max(axis=1).mean() < 0.9


def test_answers_that_nothing_checks_leave_accuracy_in_doubt():
    workers = cp.fit(simulated([0.95, 0.8, 0.55], items=3000, per_item=1)[0]).workers
    assert (workers["accuracy_high"] - workers["accuracy_low"] > 0.4).all()


def test_near_miss_recovers_lean_and_sharpness():
    lean, sharpness = np.linspace(-0.6, 0.6, 8), np.tile([1.0, 2.0], 4)
    sites = {"lean": lean, "sharpness": sharpness, "prevalence": 0.2}
    data, *_ = cp.simulate("near-miss", items=1500, workers=8, classes=5, parameters=sites)
    workers = cp.fit(data, "near-miss").workers
    np.testing.assert_allclose(workers["lean"], lean, atol=0.2)
    np.testing.assert_allclose(workers["sharpness"], sharpness, rtol=0.2)
